"""The stored state of a step, the inputs of a decision about it, and the result of that decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Self

from replication.inventory.domain.pair_state import PairState
from replication.plans.domain.checks.findings import Risk
from replication.plans.domain.plan import PairPlan, Plan
from replication.plans.domain.planned_steps import StepParameters

# Rule 6: how long after a request's deadline an operator may declare that it never arrived.
MIN_RESOLUTION_DELAY = timedelta(minutes=6)
MAX_RETRY_DELAY_SECONDS = 30
MIN_POLL_DELAY = timedelta(seconds=1)
MAX_POLL_DELAY = timedelta(seconds=15)
# Between those limits, the poll delay is the time since the first request divided by this.
_POLL_DELAY_DIVISOR = 30


class StepPhase(StrEnum):
    WAITING = "waiting"
    SENDING = "sending"
    UNKNOWN = "unknown"
    RUNNING = "running"
    CONFIRMING = "confirming"
    AWAITING_INPUT = "asking"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"  # an earlier step of the same pair did not succeed

    @property
    def is_terminal(self) -> bool:
        return self in (StepPhase.DONE, StepPhase.FAILED, StepPhase.CANCELLED, StepPhase.SKIPPED)

    @property
    def is_in_flight(self) -> bool:
        """Whether a request has been committed and its result is not established."""
        return self in (StepPhase.SENDING, StepPhase.UNKNOWN, StepPhase.RUNNING, StepPhase.CONFIRMING)


class Prompt(StrEnum):
    """The prompts that the engine defines. A step type adds its own in `StepType.prompts`."""

    UNKNOWN_OUTCOME = "unknown-outcome"
    EXPIRED = "expired"
    INTERRUPTED = "interrupted"
    TESTING = "testing"
    OVERDUE = "overdue"


def is_timeout_prompt(prompt: str | None, phase: str) -> bool:
    """Return whether a step in `phase` has `prompt` because it timed out (rule 12).

    An overdue step keeps its phase. Every other prompt has a phase of its own, `AWAITING_INPUT` or `UNKNOWN`.
    """
    return prompt not in (None, Prompt.UNKNOWN_OUTCOME) and phase != StepPhase.AWAITING_INPUT


@dataclass(frozen=True, slots=True)
class StepState:
    """The columns of a `Step` that decisions read and change."""

    type_name: str
    phase: StepPhase = StepPhase.WAITING
    status_message: str = ""
    # How often the step has returned to `WAITING`.
    retry_count: int = 0
    first_sent_at: datetime | None = None
    # Whether an attempt that failed may have taken effect.
    may_have_applied: bool = False
    # When the timeout began to run. None before the first decision, and while the step awaits an operator.
    timer_started_at: datetime | None = None
    # The step type's own state and results.
    outputs: Mapping[str, str] = field(default_factory=dict)

    # The latest attempt.
    target: str = ""
    deadline: datetime | None = None
    operation_name: str = ""
    responded_at: datetime | None = None
    error: str = ""

    # The open prompt, and the facts that are displayed with it.
    prompt: str | None = None
    prompt_details: tuple[str, ...] = ()
    # Until when an operator's confirmation replaces an expired approval.
    confirmed_until: datetime | None = None
    # When the checks that an operator sees, or has confirmed, were run.
    checked_at: datetime | None = None
    # The risks that a drill's tester accepted.
    confirmed_risks: tuple[Risk, ...] = ()

    # Only the NetApp step types use the remaining fields. A new step type uses `outputs`.
    failed_read_count: int = 0  # consecutive
    is_forced: bool = False
    is_refused: bool = False  # a failed precondition
    is_operation_adopted: bool = False  # the operation was identified by its target and time
    # If an attempt got no response, an effect that is attributed to it may be an out-of-band change.
    has_lost_response: bool = False
    was_stopped: bool = False  # before the first attempt
    previous_recovery_point: datetime | None = None  # before the latest attempt
    uses_scheduled_transfer: bool = False  # an operator chose the schedule instead of a sync

    @property
    def is_overdue(self) -> bool:
        return is_timeout_prompt(self.prompt, self.phase)

    @property
    def resolvable_at(self) -> datetime | None:
        """When an operator may resolve an unknown outcome. By then, the effect of the request would be visible."""
        if self.phase is StepPhase.UNKNOWN and self.deadline:
            return self.deadline + MIN_RESOLUTION_DELAY
        return None

    @property
    def retry_delay(self) -> timedelta:
        """The delay before the next attempt, with exponential backoff."""
        return timedelta(seconds=min(MAX_RETRY_DELAY_SECONDS, 2**self.retry_count))

    def get_poll_delay(self, now: datetime) -> timedelta:
        """Return the delay before the next read, which grows with the time since the first request."""
        elapsed = now - (self.first_sent_at or now)
        return min(max(elapsed / _POLL_DELAY_DIVISOR, MIN_POLL_DELAY), MAX_POLL_DELAY)

    def start_attempt(self, target: str, message: str, *, now: datetime, timeout: timedelta) -> Self:
        """Return a copy in `SENDING`, without the results of the previous attempt."""
        return replace(
            self,
            phase=StepPhase.SENDING,
            status_message=message,
            target=target,
            deadline=now + timeout,
            first_sent_at=self.first_sent_at or now,
            operation_name="",
            responded_at=None,
            error="",
            prompt_details=(),
        )

    def return_to_waiting(self, message: str) -> Self:
        return replace(self, phase=StepPhase.WAITING, status_message=message, prompt=None)

    def open_prompt(self, prompt: str, message: str) -> Self:
        """Return a copy in `AWAITING_INPUT`. Any earlier confirmation is revoked."""
        return replace(
            self, phase=StepPhase.AWAITING_INPUT, prompt=prompt, status_message=message, confirmed_until=None
        )

    def finish(self, phase: StepPhase, message: str) -> Self:
        return replace(self, phase=phase, status_message=message, prompt=None)

    def describe_send_status(self) -> str:
        """Return a sentence that says whether a step with no request in flight may have changed anything."""
        if self.may_have_applied:
            return f"An earlier {self.type_name} call may have taken effect."
        return f"No {self.type_name} call was {'carried out' if self.first_sent_at else 'sent'}."


@dataclass(frozen=True, slots=True, kw_only=True)
class JobContext:
    """What was approved, and the conditions that apply to every step of the job."""

    plan: Plan
    submitted_at: datetime
    expires_at: datetime
    request_timeout: timedelta
    has_started: bool = False
    is_cancelled: bool = False
    attested_at: datetime | None = None
    # Google's clock at the first read after the attestation.
    attested_at_google: datetime | None = None
    configured_projects: tuple[str, ...] = ()

    # The remaining fields are loaded only for a job with a destructive step.
    # The end of the latest interval in which no process ran.
    interrupted_at: datetime | None = None
    # When polling last became overdue. From then, an outage of the active volume could have been missed.
    polling_stalled_at: datetime | None = None
    global_pause_reason: str = ""
    lock_reasons_by_pair: Mapping[str, str] = field(default_factory=dict)
    pending_promote_ids_by_volume: Mapping[str, int] = field(default_factory=dict)

    def is_expired_before_start(self, now: datetime) -> bool:
        return now >= self.expires_at and not self.has_started

    def is_interrupted_since(self, time: datetime) -> bool:
        return self.interrupted_at is not None and self.interrupted_at > time


@dataclass(frozen=True, slots=True)
class StepContext[Pair: PairState | None]:
    """The inputs of a decision about one step. `pair` is None for a step that has no pair."""

    step: StepState
    pair: Pair
    job: JobContext
    parameters: StepParameters = field(default_factory=dict)

    @property
    def pair_plan(self) -> PairPlan | None:
        return None if self.pair is None else self.job.plan.pairs_by_key[self.pair.key]


@dataclass(frozen=True, slots=True)
class Transition[Pair: PairState | None = PairState]:
    """The states to commit. If `step` is in `SENDING`, its request is sent after the commit."""

    step: StepState
    pair: Pair
    # The time until the next decision. None if there is nothing to do until an operator responds.
    delay: timedelta | None = timedelta(0)
