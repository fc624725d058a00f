"""The responses that an operator can give to a step's prompt."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from enum import StrEnum

from replication.common.errors import DomainError
from replication.common.formatting import format_timestamp
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import CHECKS_TTL
from replication.jobs.domain.state_machine import abandon_step
from replication.jobs.domain.step import Prompt, StepPhase, StepState, Transition
from replication.jobs.domain.step_type import STEP_TYPES, OperatorInput, PromptOption


class PromptResponse(StrEnum):
    """The responses that the engine defines. A step type adds its own in `StepType.prompts`."""

    NOT_SENT = "not-sent"
    TRY_AGAIN = "try-again"
    CONFIRM = "confirm"
    CHECK_AGAIN = "check-again"
    KEEP_WAITING = "keep-waiting"
    STOP_WAITING = "stop-waiting"


class PromptClosedError(DomainError):
    code = "question_closed"

    def __init__(self) -> None:
        super().__init__("That question is no longer open. Look at the job again.")


def confirm_step[Pair: PairState | None](step: StepState, pair: Pair, message: str, now: datetime) -> Transition[Pair]:
    """Return the transition that allows a destructive request for the next `CHECKS_TTL`."""
    return Transition(replace(step.return_to_waiting(message), confirmed_until=now + CHECKS_TTL), pair)


def restart_step(step: StepState) -> StepState:
    """Return a new step of the same type, without the state of earlier attempts."""
    return StepState(step.type_name, status_message="Trying again.")


def _try_again[Pair: PairState | None](operator_input: OperatorInput[Pair]) -> Transition[Pair]:
    return Transition(restart_step(operator_input.step), operator_input.pair)


def _confirm_checks[Pair: PairState | None](operator_input: OperatorInput[Pair]) -> Transition[Pair]:
    return confirm_step(operator_input.step, operator_input.pair, "The fresh checks are confirmed.", operator_input.now)


def _check_again[Pair: PairState | None](operator_input: OperatorInput[Pair]) -> Transition[Pair]:
    return Transition(operator_input.step.return_to_waiting("Checking again."), operator_input.pair)


def _keep_waiting[Pair: PairState | None](operator_input: OperatorInput[Pair]) -> Transition[Pair]:
    step = operator_input.step
    now = operator_input.now
    delay = timedelta(0)
    if step.phase is StepPhase.SENDING and step.deadline:  # the response may still arrive
        delay = max(step.deadline - now, delay)
    return Transition(replace(step, prompt=None, timer_started_at=now), operator_input.pair, delay)


def _stop_waiting[Pair: PairState | None](operator_input: OperatorInput[Pair]) -> Transition[Pair]:
    step = operator_input.step
    pair = operator_input.pair
    return abandon_step(operator_input.step_type, step, pair, "An operator stopped waiting.", operator_input.now)


def _resolve_as_not_sent(operator_input: OperatorInput[PairState | None]) -> Transition[PairState | None]:
    step = operator_input.step
    pair = operator_input.pair
    if step.resolvable_at and operator_input.now < step.resolvable_at:
        raise DomainError(
            f"The call may still land, or not show yet. Settle it from {format_timestamp(step.resolvable_at)}.",
            code="too_early_to_settle",
        )
    if pair is not None:
        pair = replace(pair, generation=pair.generation + 1)  # invalidates the pair's other plans
    message = f"Settled as never having reached Google: “{operator_input.comment}” Going on needs a new request."
    return operator_input.step_type.finish_step(step, pair, StepPhase.FAILED, message)


def build_try_again_option(label: str) -> PromptOption:
    return PromptOption(PromptResponse.TRY_AGAIN, label, _try_again)


TIMEOUT_OPTIONS = (
    PromptOption(PromptResponse.KEEP_WAITING, "Keep waiting", _keep_waiting),
    PromptOption(PromptResponse.STOP_WAITING, "Stop waiting, and cancel", _stop_waiting),
)
_CONFIRMATION_OPTIONS = (
    PromptOption(PromptResponse.CONFIRM, "Confirm the checks, and overwrite", _confirm_checks, is_dangerous=True),
    PromptOption(PromptResponse.CHECK_AGAIN, "Check again", _check_again),
)
_ENGINE_PROMPTS: dict[str, Sequence[PromptOption]] = {
    Prompt.UNKNOWN_OUTCOME: (
        PromptOption(PromptResponse.NOT_SENT, "Settle as not sent", _resolve_as_not_sent, requires_comment=True),
    ),
    Prompt.EXPIRED: _CONFIRMATION_OPTIONS,
    Prompt.INTERRUPTED: _CONFIRMATION_OPTIONS,
    Prompt.OVERDUE: TIMEOUT_OPTIONS,
    # Ending a drill takes fresh checks and a typed confirmation, so `replication.drills` closes this prompt.
    Prompt.TESTING: (),
}


def get_all_prompts() -> dict[str, Sequence[PromptOption]]:
    """Return the options of each prompt of the engine and of the registered step types."""
    prompts = dict(_ENGINE_PROMPTS)
    for step_type in STEP_TYPES.values():
        prompts.update(step_type.prompts)
    return prompts


def get_prompt_options(prompt: str | None) -> Sequence[PromptOption]:
    """Return the options of `prompt`, or none if it is None or unknown."""
    return get_all_prompts().get(prompt or "", ())


def get_prompt_option(prompt: str | None, response: str) -> PromptOption:
    """Return the option of `prompt` for `response`. Raise `PromptClosedError` if there is none."""
    for option in get_prompt_options(prompt):
        if option.response == response:
            return option
    raise PromptClosedError


def apply_prompt_response[Pair: PairState | None](
    operator_input: OperatorInput[Pair], response: str
) -> Transition[Pair]:
    """Return the transition for an operator's `response`. Raise `DomainError` if the step does not accept it."""
    option = get_prompt_option(operator_input.step.prompt, response)
    if option.requires_comment and not operator_input.comment:
        raise DomainError("Say why in the comment, for the audit log.", code="comment_required")
    return option.apply(operator_input)
