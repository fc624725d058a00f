"""Rule 4: when an operator must confirm fresh checks before a destructive request."""

from dataclasses import dataclass
from datetime import datetime

from replication.jobs.domain.step import JobContext, Prompt, StepState
from replication.plans.domain.plan import PairPlan


@dataclass(frozen=True, slots=True)
class RequiredConfirmation:
    prompt: Prompt
    # The first clause of the step's status message.
    cause: str


def get_planned_check_time(job: JobContext, pair_plan: PairPlan | None) -> datetime:
    """Return when the checks in the approved plan were run."""
    # A plan's times are immutable, so after a clock setback only `submitted_at` is on the current clock.
    return min(pair_plan.checked_at, job.submitted_at) if pair_plan else job.submitted_at


def find_required_confirmation(
    step: StepState, job: JobContext, pair_plan: PairPlan | None, now: datetime
) -> RequiredConfirmation | None:
    """Return why the destructive `step` needs a confirmation, or None if its request may be sent."""
    is_confirmed = step.confirmed_until is not None and now < step.confirmed_until
    checked_at = step.checked_at if is_confirmed and step.checked_at else get_planned_check_time(job, pair_plan)
    # The database may be a restored disk snapshot, from before this job was cancelled.
    if job.is_interrupted_since(checked_at):
        return RequiredConfirmation(Prompt.INTERRUPTED, "Mirrordeck was not running for a time after the last checks")
    if now >= job.expires_at and not is_confirmed:
        return RequiredConfirmation(Prompt.EXPIRED, "The approval has expired")
    # Only for a pair that was stopped when it was planned: a switchover's mirror was running, and a drill records
    # such a gap as a risk.
    if pair_plan and pair_plan.is_stopped and job.polling_stalled_at and job.polling_stalled_at > checked_at:
        cause = "Polling stopped for a time after the last checks, and could have missed an outage"
        return RequiredConfirmation(Prompt.INTERRUPTED, cause)
    return None
