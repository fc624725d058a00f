"""The interface between the engine and a type of step.

A step type has two parts. Its `StepType` holds the decisions, which are pure functions. Its `StepDriver`
(`jobs.services.drivers`) does the I/O. `registrations.py` registers the two together.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any, Protocol

from replication.accounts.domain.roles import Role
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.step import Prompt, StepContext, StepPhase, StepState, Transition
from replication.plans.domain.plan import Plan


class Delivery(Enum):
    # The request may be sent again after a lost response.
    IDEMPOTENT = auto()
    # Rule 6: the request is sent again only after a `Rejected` response.
    AT_MOST_ONCE = auto()


@dataclass(frozen=True, slots=True)
class Accepted:
    operation_name: str = ""


@dataclass(frozen=True, slots=True)
class Rejected:
    """The request certainly had no effect. `code` is defined by the driver."""

    message: str
    code: str = ""


@dataclass(frozen=True, slots=True)
class OutcomeUnknown:
    """The request may have been accepted."""

    message: str


type Response = Accepted | Rejected | OutcomeUnknown


@dataclass(frozen=True, slots=True)
class OperatorInput[Pair: PairState | None]:
    """The arguments of `PromptOption.apply`."""

    step_type: StepType[Pair, Any]
    step: StepState
    pair: Pair
    comment: str
    now: datetime


@dataclass(frozen=True, slots=True)
class PromptOption:
    """A response that an operator can give to a prompt."""

    response: str
    label: str
    apply: Callable[[OperatorInput[Any]], Transition[Any]]
    # An approver's option cannot be chosen by the requester.
    role: Role = Role.OPERATOR
    requires_comment: bool = False
    # Completes the label of the comment field.
    comment_hint: str = ""
    is_dangerous: bool = False


@dataclass(frozen=True, slots=True)
class Milestone:
    label: str
    is_reached: bool


class StepType[Pair: PairState | None, Observation](Protocol):
    """The rules of one type of step. Subclass this to inherit the defaults.

    `Pair` is `PairState`, or `None` for steps that have no pair. `Observation` is what the driver reads.
    """

    # Stored in plans, steps and audit entries, and shown by the API, so it must never change.
    name: str
    label: str
    delivery: Delivery
    # Rule 12: an operator is prompted if the step has not ended after this time.
    completion_timeout: timedelta
    # Rule 4: the request erases data, so it is never sent on an expired approval, or during the global pause.
    is_destructive: bool = False
    # A cancelled job follows such a request to its end, since it changes which volume is writable.
    changes_mirror: bool = False

    # The type's own prompts, whose names must be unique among all step types.
    prompts: Mapping[str, Sequence[PromptOption]] = {}
    timeout_prompt: str = Prompt.OVERDUE
    # Field lookups on `Step`. An open step that matches any of them does not delay the next stage.
    stage_completion_lookups: Sequence[Mapping[str, object]] = ()
    # Boolean fields of `StepState` that an ended step passes on to its pair's later steps of the same type.
    inherited_flags: Sequence[str] = ()

    # Renders the details of `step` on a job's page.
    template_name: str = "jobs/step_request.html"

    def decide_transition(
        self, context: StepContext[Pair], observation: Observation, now: datetime
    ) -> Transition[Pair]:
        """Return the next transition. To send a request, return `step.start_attempt(...)` from `WAITING`.

        A step that is in `SENDING` here has lost its worker, so the outcome of its request is unknown.
        """

    def apply_response(self, step: StepState, pair: Pair, response: Response, now: datetime) -> Transition[Pair]:
        """Return the transition for `response`. For `AT_MOST_ONCE`, the engine handles `OutcomeUnknown` itself."""

    def get_timeout_deadline(self, step: StepState, timer_started_at: datetime) -> datetime | None:
        """Return when `step` becomes overdue, or None if the step type times the current wait itself."""
        return timer_started_at + self.completion_timeout

    def is_awaiting_propagation(self, step: StepState) -> bool:
        """Return whether the operation has ended and its result is not visible yet. That closes a timeout prompt."""
        return False

    def finish_step(self, step: StepState, pair: Pair, phase: StepPhase, message: str) -> Transition[Pair]:
        """Return the transition to the terminal `phase`, when the engine or an operator ends the step."""
        return Transition(step.finish(phase, message), pair, delay=None)

    def expire_step(self, context: StepContext[Pair], message: str) -> Transition[Pair]:
        """Return the transition of a step whose approval expired before its job sent anything."""
        return self.finish_step(context.step, context.pair, StepPhase.FAILED, message)

    def record_abandoned_request(self, step: StepState, pair: Pair, now: datetime) -> Pair:
        """Return `pair` after its job has stopped following a request that is in flight."""
        return pair

    def record_late_operation(self, pair: Pair, operation_name: str) -> Pair:
        """Return `pair` after an `Accepted` response for which its step was no longer waiting."""
        return pair

    def get_label(self, position: int) -> str:
        """Return the display name of the step at index `position` among its pair's steps."""
        return self.label

    def describe_abandonment(self, *, has_sent_request: bool) -> str:
        """Return the clause that completes "If you stop waiting, it cancels the step", or an empty string."""
        return "but a call that Google has accepted may still take effect" if has_sent_request else ""

    def get_milestones(self, step: StepState) -> list[Milestone]:
        """Return the segments of the step's progress bar."""
        return [Milestone("Sent", bool(step.deadline)), Milestone("Done", step.phase is StepPhase.DONE)]


# The engine passes each type's pair and observation through without inspecting them.
type AnyStepType = StepType[Any, Any]

# Filled by `register_step_type`.
STEP_TYPES: dict[str, AnyStepType] = {}


def has_destructive_step(plan: Plan) -> bool:
    return any(STEP_TYPES[step.type_name].is_destructive for stage in plan.stages for step in stage.steps)
