"""The stop of a mirror. It overwrites nothing, so it is sent again until the pair is certainly stopped."""

from dataclasses import replace
from datetime import datetime, timedelta

from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import ErrorCategory, PairObservation, ReadRequest, ReplicationEndpoint
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.prompts import TIMEOUT_OPTIONS
from replication.jobs.domain.step import StepContext, StepPhase, StepState, Transition
from replication.jobs.domain.step_type import Delivery, OperatorInput, PromptOption
from replication.steps.netapp.context import NetAppObservation, PairContext
from replication.steps.netapp.operations import record_call_error
from replication.steps.replication.effects import apply_stop
from replication.steps.replication.step_type import MirrorStepType
from replication.steps.replication.stop_verification import complete_stop, should_force_stop, verify_failed_stop

STOP_OVERDUE_PROMPT = "stop-overdue"

# A step stores the deadline of its latest attempt, and not its send time. This much earlier, that attempt had not been
# sent, with any request timeout up to this value.
_SEND_TIME_MARGIN = timedelta(seconds=30)
# A refused promote reads with the short timeout until it has been retried this often.
_SHORT_TIMEOUT_RETRY_COUNT = 2


def _send_again(operator_input: OperatorInput[PairState]) -> Transition:
    step = operator_input.step
    waiting_step = replace(
        step.return_to_waiting("Sending the stop again."),
        timer_started_at=operator_input.now,
        retry_count=1,
        may_have_applied=step.may_have_applied or step.phase in (StepPhase.SENDING, StepPhase.RUNNING),
    )
    return Transition(waiting_step, operator_input.pair)


class StopStepType(MirrorStepType):
    name = ApiMethod.STOP.value
    label = "Stop"
    delivery = Delivery.IDEMPOTENT
    # A step is polled at least every 30 seconds, so the operator is prompted within five minutes.
    completion_timeout = timedelta(minutes=4)
    timeout_prompt = STOP_OVERDUE_PROMPT
    prompts = {STOP_OVERDUE_PROMPT: (PromptOption("send-again", "Send the stop again", _send_again), *TIMEOUT_OPTIONS)}
    verified_errors = frozenset({ErrorCategory.REFUSED})
    # The destination is writable, although the state does not prove it yet:
    stage_completion_lookups = (
        # The operation succeeded.
        {"phase": StepPhase.CONFIRMING, "error": ""},
        # The pair already read as stopped, and Google says that there is nothing to stop.
        {"phase": StepPhase.WAITING, "was_stopped": True, "is_refused": True, "retry_count__gt": 0},
    )

    def is_effect_visible(self, endpoint: ReplicationEndpoint, context: PairContext) -> bool:
        return endpoint.is_stopped

    def apply_effect(self, pair: PairState, context: PairContext, applied_at: datetime) -> PairState:
        return apply_stop(pair, context, applied_at)

    def complete_step(self, step: StepState, pair: PairState, context: PairContext, remark: str) -> Transition:
        return complete_stop(step, pair, context, remark)

    def is_awaiting_propagation(self, step: StepState) -> bool:
        return step.phase is StepPhase.CONFIRMING and not step.error

    def get_timeout_deadline(self, step: StepState, timer_started_at: datetime) -> datetime | None:
        is_running = step.phase is StepPhase.RUNNING
        if self.is_awaiting_propagation(step) or not (step.was_stopped and (step.is_refused or is_running)):
            return super().get_timeout_deadline(step, timer_started_at)
        # The stop of a stopped pair is repeated until a STOPPED read cannot be stale. That time is not counted, but
        # the time of a single slow operation is.
        counted_from = timer_started_at + STATE_PROPAGATION_DELAY
        if is_running and step.deadline:
            counted_from = max(timer_started_at, min(counted_from, step.deadline - _SEND_TIME_MARGIN))
        return counted_from + self.completion_timeout

    def decide_transition(
        self, context: StepContext[PairState], observation: NetAppObservation, now: datetime
    ) -> Transition:
        transition = super().decide_transition(context, observation, now)
        if transition.pair.last_call_applied_at not in (None, context.pair.last_call_applied_at):
            transition = replace(transition, pair=_adjust_stop_time_for_skew(transition.pair, observation.reads))
        return _protect_failed_promote(transition, PairContext.from_step_context(context))

    def expire_step(self, context: StepContext[PairState], message: str) -> Transition:
        return _protect_failed_promote(super().expire_step(context, message), PairContext.from_step_context(context))

    def decide_without_call(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition | None:
        if step.may_have_applied and pair.is_stopped and not context.action.is_emergency:
            return verify_failed_stop(step, pair, context, observation, now)
        return None

    def complete_operation(
        self, step: StepState, pair: PairState, context: PairContext, *, ended_at: datetime, responded_at: datetime
    ) -> Transition:
        if step.is_operation_adopted:
            error = "An operation that may be ours has finished."
            return Transition(record_call_error(step, error, responded_at), pair)
        return super().complete_operation(step, pair, context, ended_at=ended_at, responded_at=responded_at)

    def build_verification_read_request(self, step: StepState, pair: PairState, context: PairContext) -> ReadRequest:
        if not context.action.is_emergency:
            return ReadRequest(pair.volumes)
        if should_force_stop(step, context):
            return ReadRequest()
        # Rule 8: a promote reads the source only after Google has said that there is nothing to stop.
        if step.is_refused:
            return ReadRequest(pair.volumes, use_short_timeout=step.retry_count < _SHORT_TIMEOUT_RETRY_COUNT)
        return ReadRequest((context.pair_plan.kept_volume,))

    def verify_result(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition:
        if step.error:
            return verify_failed_stop(step, pair, context, observation, now)
        return super().verify_result(step, pair, context, observation, now)

    def record_abandoned_request(self, step: StepState, pair: PairState, now: datetime) -> PairState:
        if step.phase is StepPhase.RUNNING and step.is_overdue:
            return replace(pair, abandoned_call=pair.in_flight_call)
        return pair


def _adjust_stop_time_for_skew(pair: PairState, observation: PairObservation) -> PairState:
    """Bound the earliest stop time by Google's clock too, so that it stays valid however the local one is corrected."""
    clock = observation.clock
    stopped_at = pair.earliest_stop_time
    if clock and clock.is_skewed and stopped_at and pair.is_stopped:
        return replace(pair, min_stopped_at=min(stopped_at, stopped_at + clock.offset))
    return pair


def _protect_failed_promote(transition: Transition, context: PairContext) -> Transition:
    """Rule 2: if a promote fails while its volume is writable, that volume counts as promoted.

    Applications may have moved there, and the request no longer blocks a resume.
    """
    pair = transition.pair
    kept_volume = context.pair_plan.kept_volume
    is_failed_promote = context.action.promotes_kept_volume and transition.step.phase is StepPhase.FAILED
    if is_failed_promote and pair.is_stopped and pair.destination == kept_volume:
        return replace(transition, pair=pair.mark_promoted(kept_volume))
    return transition
