"""The base class of the step types that call a method of a replication and poll its long-running operation."""

from abc import abstractmethod
from dataclasses import replace
from datetime import datetime

from replication.integrations.netapp.calls import InFlightCall
from replication.integrations.netapp.types import ErrorCategory, PairObservation, ReadRequest
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.step import StepPhase, StepState, Transition
from replication.jobs.domain.step_type import Accepted, Milestone, OutcomeUnknown, Rejected, Response
from replication.jobs.domain.timeouts import is_overdue_at
from replication.steps.netapp.context import NetAppObservation, PairContext
from replication.steps.netapp.lost_responses import add_known_operation, describe_observation, mark_response_received
from replication.steps.netapp.step_type import NetAppStepType
from replication.steps.netapp.transitions import MAX_CALL_RETRIES, finish_step, retry_step, schedule_poll

# One listing returns the operations of many pairs, so polling them takes far less quota than reading the pairs.
_PAIRS_PER_OPERATION_LISTING = 50


class OperationStepType(NetAppStepType):
    """Follows the operation to its end. A subclass then verifies the result from the state (rule 7)."""

    # After a rejection with one of these codes, the call is sent again.
    retryable_errors = frozenset(
        {ErrorCategory.QUOTA, ErrorCategory.BUSY, ErrorCategory.NOT_SENT, ErrorCategory.CREDENTIALS}
    )
    # After one of these, `verify_result` decides. Any other rejection fails the step.
    verified_errors: frozenset[ErrorCategory] = frozenset()

    @abstractmethod
    def build_verification_read_request(self, step: StepState, pair: PairState, context: PairContext) -> ReadRequest:
        """Return the reads that `verify_result` and `resolve_unknown_outcome` need."""

    @abstractmethod
    def verify_result(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition:
        """Return the transition of a step whose call or operation has ended, with or without `step.error`."""

    def resolve_unknown_outcome(
        self, step: StepState, pair: PairState, context: PairContext, observation: PairObservation, now: datetime
    ) -> Transition:
        """Return the transition of a step that has neither a response nor an operation."""
        return self.apply_response(step, pair, OutcomeUnknown("There was no answer."), now)

    def is_effect_observed(self, pair: PairState, context: PairContext, observation: PairObservation) -> bool:
        """Return whether `observation` shows the call's effect, which replaces the result of an overdue operation."""
        return False

    def complete_operation(
        self, step: StepState, pair: PairState, context: PairContext, *, ended_at: datetime, responded_at: datetime
    ) -> Transition:
        """Return the transition for an operation that succeeded at `ended_at`."""
        message = "Google finished the operation."
        step = replace(step, phase=StepPhase.CONFIRMING, responded_at=responded_at, error="", status_message=message)
        return Transition(step, pair)

    def get_target(self, step: StepState, pair: PairState, context: PairContext, now: datetime) -> str | None:
        """Every call goes through the destination, so that a promote needs nothing from the source (rule 8)."""
        return pair.replication_names.get(context.pair_plan.destination)

    def record_call(self, pair: PairState, context: PairContext, now: datetime) -> PairState:
        previous_call = pair.in_flight_call
        # The operation of an earlier attempt with no response may still appear.
        sent_at = previous_call.sent_at if previous_call and not previous_call.has_response else now
        call = InFlightCall(
            self.method,
            context.pair_plan.destination,
            sent_at,
            now + context.job.request_timeout,
            is_promote=context.action.promotes_kept_volume,
        )
        return replace(pair, in_flight_call=call)

    def build_progress_read_request(
        self, step: StepState, pair: PairState, context: PairContext, now: datetime
    ) -> ReadRequest:
        if step.phase is not StepPhase.RUNNING:
            return self.build_verification_read_request(step, pair, context)
        if not is_overdue_at(self, step, now):
            return ReadRequest(operation_name=step.operation_name)
        volumes = (pair.destination,) if context.action.is_emergency else pair.volumes
        return ReadRequest(volumes, operation_name=step.operation_name)

    def decide_after_send(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition:
        match step.phase:
            case StepPhase.SENDING | StepPhase.UNKNOWN:
                return self.resolve_unknown_outcome(step, pair, context, observation.reads, now)
            case StepPhase.RUNNING:
                return self._poll_operation(step, pair, context, observation.reads, now)
            case _:
                return self.verify_result(step, pair, context, observation, now)

    def apply_response(self, step: StepState, pair: PairState, response: Response, now: datetime) -> Transition:
        step = replace(step, prompt=None)
        if isinstance(response, OutcomeUnknown):
            return Transition(record_call_error(replace(step, has_lost_response=True), response.message, now), pair)
        if not step.has_lost_response:
            pair = mark_response_received(pair)
        if isinstance(response, Accepted):
            step = replace(step, phase=StepPhase.RUNNING, operation_name=response.operation_name)
            pair = add_known_operation(pair, response.operation_name)
            return schedule_poll(step, pair, now, "Google accepted the call.")
        return self._apply_rejection(step, pair, response, now)

    def get_milestones(self, step: StepState) -> list[Milestone]:
        return [
            Milestone("Read again", bool(step.deadline)),
            Milestone("Call accepted", bool(step.operation_name or step.responded_at)),
            Milestone("Operation ended", bool(step.responded_at)),
            Milestone("State confirmed", step.phase is StepPhase.DONE),
        ]

    def _apply_rejection(self, step: StepState, pair: PairState, rejection: Rejected, now: datetime) -> Transition:
        reason = f"The call was not accepted: {rejection.message}"
        if rejection.code in self.retryable_errors:
            if not step.may_have_applied:
                # No call is in flight, so any change before the next attempt is an out-of-band change.
                pair = replace(pair, in_flight_call=None)
            return retry_step(step, pair, reason, max_retries=MAX_CALL_RETRIES)
        if rejection.code in self.verified_errors:
            is_refused = rejection.code == ErrorCategory.REFUSED
            return Transition(record_call_error(step, rejection.message, now, is_refused=is_refused), pair)
        # From `WAITING`, because `finish_step` would take a step in `SENDING` to have a call in flight.
        unsent_step = replace(step, phase=StepPhase.WAITING)
        return finish_step(unsent_step, pair, StepPhase.FAILED, f"{reason} {step.describe_send_status()}")

    def _poll_operation(
        self, step: StepState, pair: PairState, context: PairContext, observation: PairObservation, now: datetime
    ) -> Transition:
        operation = observation.get_operation(step.operation_name)
        if (operation is None or operation.ended_at is None) and is_overdue_at(self, step, now):
            return self._poll_overdue_operation(step, pair, context, observation, now)
        if operation is None:
            return self._apply_unreadable_operation(step, pair, observation, now)
        if operation.ended_at is None:
            pair_count = context.project_pair_count // _PAIRS_PER_OPERATION_LISTING
            return schedule_poll(step, pair, now, "Google is running the operation.", pair_count=pair_count)
        # Timeouts run from this, so it must not be in the future even if Google's clock is ahead and is not measured.
        responded_at = min(operation.ended_at, now)
        if error := operation.error:
            is_refused = error.cause is ErrorCategory.REFUSED
            return Transition(record_call_error(step, error.message, responded_at, is_refused=is_refused), pair)
        return self.complete_operation(step, pair, context, ended_at=operation.ended_at, responded_at=responded_at)

    def _apply_unreadable_operation(
        self, step: StepState, pair: PairState, observation: PairObservation, now: datetime
    ) -> Transition:
        failure = next(iter(observation.failures.values()))
        is_transient = failure.cause in (ErrorCategory.UNREACHABLE, ErrorCategory.QUOTA)
        # An overwrite that may be running keeps its pair locked. Any other call can be verified from the state.
        if is_transient or (self.is_destructive and failure.cause is not ErrorCategory.NOT_FOUND):
            return schedule_poll(step, pair, now, f"The operation cannot be read just now: {failure.message}")
        return Transition(record_call_error(step, f"The operation cannot be read. {failure.message}", now), pair)

    def _poll_overdue_operation(
        self, step: StepState, pair: PairState, context: PairContext, observation: PairObservation, now: datetime
    ) -> Transition:
        """Rule 7: the state decides for an operation that does not end."""
        if self.is_effect_observed(pair, context, observation):
            # As after a lost response, the effect may be that of an out-of-band call.
            step = replace(step, has_lost_response=True)
            return Transition(record_call_error(step, "The operation has not ended.", now), pair)
        status = "is still running" if observation.get_operation(step.operation_name) else "cannot be read"
        step = replace(step, prompt_details=describe_observation(pair, observation))
        message = f"Google's {self.name} operation {status}."
        return schedule_poll(step, pair, now, message, pair_count=context.project_pair_count)


def record_call_error(step: StepState, error: str, responded_at: datetime, *, is_refused: bool = False) -> StepState:
    """Return `step` in `CONFIRMING` with `error`. Unless Google refused the call, it may have taken effect."""
    outcome = "Google refused the call" if is_refused else "The call did not succeed"
    return replace(
        step,
        phase=StepPhase.CONFIRMING,
        status_message=f"{outcome}: {error}",
        responded_at=responded_at,
        error=error,
        is_refused=is_refused,
        may_have_applied=step.may_have_applied or not is_refused,
    )
