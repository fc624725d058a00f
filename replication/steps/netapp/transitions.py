"""The transitions that all NetApp step types use: finish, prompt, retry and poll."""

from dataclasses import replace
from datetime import datetime, timedelta

from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.types import ErrorCategory, PairObservation
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.step import StepPhase, StepState, Transition

# With the backoff, reads are retried for six minutes, which exceeds the propagation delay, and calls for 15 minutes.
MAX_READ_RETRIES = 16
MAX_CALL_RETRIES = 35
QUOTA_RETRY_DELAY = timedelta(seconds=30)
# For each pair that a job polls in a project, so that polling them all takes 300 calls a minute.
POLL_DELAY_PER_PROJECT_PAIR = timedelta(seconds=0.4)


def finish_step(step: StepState, pair: PairState, phase: StepPhase, message: str) -> Transition:
    """Return the transition to the terminal `phase`. The pair keeps a record of a stop that may have taken effect."""
    call = pair.in_flight_call
    if call and call.method is ApiMethod.STOP:
        if step.may_have_applied:
            pair = pair.extend_stale_read_window(call.deadline)
        if call.is_promote and (step.may_have_applied or step.phase in (StepPhase.SENDING, StepPhase.RUNNING)):
            pair = pair.mark_promoted(call.target_volume)
    return Transition(step.finish(phase, message), replace(pair, in_flight_call=None), delay=None)


def prompt_operator(step: StepState, pair: PairState, prompt: str, message: str) -> Transition:
    return Transition(step.open_prompt(prompt, message), pair, delay=None)


def retry_step(step: StepState, pair: PairState, reason: str, *, max_retries: int) -> Transition:
    """Return the transition back to `WAITING`, with backoff, or to `FAILED` after `max_retries`."""
    if step.retry_count >= max_retries:
        message = f"{reason} Mirrordeck tried {max_retries + 1} times, and has given up."
        return finish_step(step, pair, StepPhase.FAILED, message)
    waiting = replace(step.return_to_waiting(f"{reason} Trying again."), retry_count=step.retry_count + 1)
    return Transition(waiting, pair, step.retry_delay)


def retry_read(step: StepState, pair: PairState, observation: PairObservation, reason: str) -> Transition:
    """Like `retry_step`, but counted in `failed_read_count`. A read that failed for quota is not counted."""
    if any(failure.cause is ErrorCategory.QUOTA for failure in observation.failures.values()):
        return Transition(replace(step, status_message=f"{reason} Waiting for quota."), pair, QUOTA_RETRY_DELAY)
    retry = retry_step(replace(step, retry_count=step.failed_read_count), pair, reason, max_retries=MAX_READ_RETRIES)
    counted_step = replace(retry.step, retry_count=step.retry_count, failed_read_count=step.failed_read_count + 1)
    return replace(retry, step=counted_step)


def schedule_poll(step: StepState, pair: PairState, now: datetime, message: str, *, pair_count: int = 1) -> Transition:
    """Return the transition that reads again later. The delay leaves enough quota to poll `pair_count` pairs."""
    delay = max(step.get_poll_delay(now), pair_count * POLL_DELAY_PER_PROJECT_PAIR)
    return Transition(replace(step, status_message=message), pair, delay)
