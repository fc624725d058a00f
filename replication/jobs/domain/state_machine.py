"""The transitions of a step, with the rules that no step type can bypass.

    waiting → sending → running → confirming → done or failed
                 ↘ unknown ↗

Invariant: an `AT_MOST_ONCE` request leaves `waiting` at most once, unless its response proves that it was rejected
(rule 6). A worker may die at any point, because `decide_transition` continues from any stored step. Where the plan does
not determine what to do, a step awaits an operator's input. Every other wait has a timeout (rule 12).
"""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.confirmation import find_required_confirmation
from replication.jobs.domain.step import StepContext, StepPhase, StepState, Transition
from replication.jobs.domain.step_type import (
    AnyStepType,
    Delivery,
    OutcomeUnknown,
    Rejected,
    Response,
    StepType,
)
from replication.jobs.domain.timeouts import apply_timeout

INTERNAL_ERROR_DELAY = timedelta(seconds=30)
GLOBAL_PAUSE_POLL_DELAY = timedelta(seconds=5)


class IllegalTransitionError(Exception):
    """A step type returned a transition that could send a request twice. Nothing is committed or sent."""

    def __init__(self, previous_step: StepState, step: StepState) -> None:
        super().__init__(f"A {step.type_name} step cannot go from {previous_step.phase} to {step.phase}.")


def decide_transition[Pair: PairState | None, Observation](
    step_type: StepType[Pair, Observation], context: StepContext[Pair], observation: Observation, now: datetime
) -> Transition[Pair]:
    """Return the next transition of a step. `context.pair` must already reflect `observation`.

    Raise `IllegalTransitionError` if the step type's decision breaks the delivery rules.
    """
    previous_step = context.step
    job = context.job
    if previous_step.phase is StepPhase.WAITING:
        if job.is_cancelled:
            return abandon_step(step_type, previous_step, context.pair, "The job was cancelled.", now)
        if job.is_expired_before_start(now):
            return step_type.expire_step(context, "The approval expired before the job could start. Nothing was sent.")
    transition = step_type.decide_transition(context, observation, now)
    _validate_transition(step_type, previous_step, transition.step)
    if transition.step.phase is StepPhase.SENDING and step_type.is_destructive:
        transition = _hold_destructive_request(context, now) or transition
    transition = apply_timeout(step_type, previous_step, transition, now)
    if job.is_cancelled and transition.step.is_overdue:
        return abandon_step(step_type, transition.step, transition.pair, "The job was cancelled.", now)
    return transition


def apply_response[Pair: PairState | None](
    step_type: StepType[Pair, Any], step: StepState, pair: Pair, response: Response, now: datetime
) -> Transition[Pair]:
    """Return the transition for the `response` to the latest request of `step`.

    Raise `IllegalTransitionError` if the step type's decision breaks the delivery rules.
    """
    if isinstance(response, OutcomeUnknown) and step_type.delivery is Delivery.AT_MOST_ONCE:
        message = f"The outcome of the call is unknown: {response.message}"
        unknown = replace(step, phase=StepPhase.UNKNOWN, error=response.message, status_message=message, prompt=None)
        transition = Transition(unknown, pair)
    else:
        transition = step_type.apply_response(step, pair, response, now)
        _validate_transition(step_type, step, transition.step, is_rejected=isinstance(response, Rejected))
    return apply_timeout(step_type, step, transition, now)


def apply_internal_error[Pair: PairState | None](
    step_type: StepType[Pair, Any], step: StepState, pair: Pair, now: datetime
) -> Transition[Pair]:
    """Return the transition of a step whose read or decision raised an exception: try again, subject to its timeout."""
    message = "Mirrordeck failed to process this step, and is trying again. The worker's log has the error."
    transition = Transition(replace(step, status_message=message), pair, INTERNAL_ERROR_DELAY)
    return apply_timeout(step_type, step, transition, now)


def is_followed_after_cancel(step_type: AnyStepType, step: StepState) -> bool:
    """Return whether `step` has a request in flight that changes the mirror, and is not overdue."""
    return step_type.changes_mirror and step.phase.is_in_flight and not step.is_overdue


def cancel_step[Pair: PairState | None](
    step_type: StepType[Pair, Any], step: StepState, pair: Pair, reason: str, now: datetime
) -> Transition[Pair] | None:
    """Return the transition of a step whose job is being cancelled, or None if the step is followed to its end."""
    if is_followed_after_cancel(step_type, step):
        return None
    return abandon_step(step_type, step, pair, reason, now)


def abandon_step[Pair: PairState | None](
    step_type: StepType[Pair, Any], step: StepState, pair: Pair, reason: str, now: datetime
) -> Transition[Pair]:
    """Return the transition to `CANCELLED`, even if a request is in flight."""
    if not step.phase.is_in_flight:
        return step_type.finish_step(step, pair, StepPhase.CANCELLED, f"{reason} {step.describe_send_status()}")
    pair = step_type.record_abandoned_request(step, pair, now)
    message = f"{reason} The {step.type_name} call was already out, and may take effect."
    return step_type.finish_step(step, pair, StepPhase.CANCELLED, message)


def _validate_transition(
    step_type: AnyStepType, previous_step: StepState, step: StepState, *, is_rejected: bool = False
) -> None:
    if step.phase is StepPhase.SENDING and previous_step.phase is not StepPhase.WAITING:
        raise IllegalTransitionError(previous_step, step)
    is_retry = step.phase is StepPhase.WAITING and previous_step.phase.is_in_flight
    if is_retry and step_type.delivery is Delivery.AT_MOST_ONCE and not is_rejected:
        raise IllegalTransitionError(previous_step, step)


def _hold_destructive_request[Pair: PairState | None](
    context: StepContext[Pair], now: datetime
) -> Transition[Pair] | None:
    """Return the transition that replaces a destructive request, or None if the request may be sent.

    A step type can test the same conditions first, in order to show its own checks with the prompt.
    """
    step = context.step
    job = context.job
    if job.global_pause_reason:
        return Transition(replace(step, status_message=job.global_pause_reason), context.pair, GLOBAL_PAUSE_POLL_DELAY)
    if confirmation := find_required_confirmation(step, job, context.pair_plan, now):
        message = f"{confirmation.cause}, so a person must confirm the {step.type_name} call."
        return Transition(replace(step, checked_at=now).open_prompt(confirmation.prompt, message), context.pair, None)
    return None
