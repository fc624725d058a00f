"""Rule 12: how long each step has gone without ending or prompting an operator, on the emulator's clock."""

from collections import Counter
from datetime import timedelta

from django.utils import timezone

from tests.chaos.data_loss import Violation

MAX_STATE_DELAY = timedelta(minutes=6)
# By call. An overwrite has 15 minutes for its operation, and then the state has 8 to show the result.
TIMEOUTS = {
    "stop": timedelta(minutes=5),
    "resume": timedelta(minutes=24),
    "reverseDirection": timedelta(minutes=24),
    "sync": timedelta(minutes=21),
    "createBackup": timedelta(minutes=61),
}
# The destination of a stopped mirror is already writable, and the step only waits for a read that cannot be stale.
STOPPED_MIRROR_TIMEOUT = timedelta(minutes=15)
SCHEDULED_TRANSFER_TIMEOUT = timedelta(days=1, minutes=20)
# Simulated workers are often late. A step that they find overdue may finish its next call before it prompts.
MAX_OVERDUE_BATCHES = 5


class StepTimers:
    def __init__(self):
        self._start_times = {}
        self._overdue_batch_counts = Counter()

    def reset_timers(self, step_ids=None):
        """Restart the timers of `step_ids`, or all of them, at each step's next batch."""
        for step_id in list(self._start_times) if step_ids is None else step_ids:
            self._start_times.pop(step_id, None)
            self._overdue_batch_counts.pop(step_id, None)

    def check_step(self, step, last_stopped_at, now):
        """Return a `Violation` if `step`, on which a worker has just decided, is not due again before its timeout.

        `last_stopped_at` is the latest time at which its mirror was stopped.
        """
        if step.prompt or step.state.phase.is_terminal:
            self.reset_timers([step.id])
            return None
        started_at = self._start_times.setdefault(step.id, now)
        timeout = SCHEDULED_TRANSFER_TIMEOUT if step.uses_scheduled_transfer else TIMEOUTS[step.type_name]
        if step.type_name == "stop" and last_stopped_at >= started_at - MAX_STATE_DELAY:
            timeout = STOPPED_MIRROR_TIMEOUT
        if step.due_at and (now - started_at) + (step.due_at - timezone.now()) <= timeout:
            return None
        self._overdue_batch_counts[step.id] += 1
        is_progressing = step.phase == "sending" or step.due_at == timezone.now()
        if is_progressing and self._overdue_batch_counts[step.id] <= MAX_OVERDUE_BATCHES:
            return None
        self.reset_timers([step.id])
        message = (
            f"job {step.job_id}'s {step.type_name} is {step.phase} with no prompt after {timeout}: "
            f"{step.status_message}"
        )
        return Violation("stop-timeout" if step.type_name == "stop" else "step-timeout", message)
