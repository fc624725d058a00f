"""Rule 12: a step that has not ended in time prompts an operator. It is still polled, and may end by itself."""

from dataclasses import replace
from datetime import datetime, timedelta

from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.step import StepState, Transition
from replication.jobs.domain.step_type import AnyStepType


def has_timed_out(step_type: AnyStepType, step: StepState, now: datetime) -> bool:
    if step.timer_started_at is None:
        return False
    deadline = step_type.get_timeout_deadline(step, step.timer_started_at)
    return deadline is not None and now >= deadline


def is_overdue_at(step_type: AnyStepType, step: StepState, now: datetime) -> bool:
    """Return whether `step` has a timeout prompt already, or has timed out by `now`."""
    return step.is_overdue or has_timed_out(step_type, step, now)


def apply_timeout[Pair: PairState | None](
    step_type: AnyStepType, previous_step: StepState, transition: Transition[Pair], now: datetime
) -> Transition[Pair]:
    """Return `transition` with the step's timer running, and with the timeout prompt if the step is overdue.

    The timer is stopped while the step has any other prompt.
    """
    step = transition.step
    if step.phase.is_terminal:
        return transition
    if step.prompt and not step.is_overdue:
        return replace(transition, step=replace(step, timer_started_at=None))
    has_progressed = step_type.is_awaiting_propagation(step) and not step_type.is_awaiting_propagation(previous_step)
    is_still_overdue = previous_step.is_overdue and not has_progressed
    # The next decision may end the step, so a prompt now would be premature.
    is_next_decision_due = transition.delay == timedelta(0) and step.phase is not previous_step.phase
    is_newly_overdue = has_timed_out(step_type, step, now) and not is_next_decision_due
    prompt = step_type.timeout_prompt if is_still_overdue or is_newly_overdue else None
    if step.timer_started_at and step.prompt == prompt:
        return transition
    return replace(transition, step=replace(step, prompt=prompt, timer_started_at=step.timer_started_at or now))
