"""The base class of stop, resume and reverse. Rule 7: once a call has ended, the mirror's state decides its result."""

from abc import abstractmethod
from dataclasses import replace
from datetime import datetime, timedelta

from replication.common.formatting import format_timestamp
from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import PairObservation, ReadRequest, ReplicationEndpoint
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import select_authoritative_endpoint
from replication.jobs.domain.step import StepPhase, StepState, Transition
from replication.steps.netapp.context import NetAppObservation, PairContext
from replication.steps.netapp.operations import OperationStepType
from replication.steps.netapp.transitions import finish_step, schedule_poll

# How long the state may take to show a finished operation, including two minutes in which it cannot be read.
PROPAGATION_TIMEOUT = STATE_PROPAGATION_DELAY + timedelta(minutes=2)


class MirrorStepType(OperationStepType):
    changes_mirror = True

    @abstractmethod
    def is_effect_visible(self, endpoint: ReplicationEndpoint, context: PairContext) -> bool:
        """Return whether `endpoint` has the state that the call produces."""

    @abstractmethod
    def apply_effect(self, pair: PairState, context: PairContext, applied_at: datetime) -> PairState:
        """Return `pair` after the call took effect at `applied_at`."""

    @abstractmethod
    def complete_step(self, step: StepState, pair: PairState, context: PairContext, remark: str) -> Transition:
        """Return the final transition of a call that took effect. `remark` is appended to the status message."""

    def is_effect_observed(self, pair: PairState, context: PairContext, observation: PairObservation) -> bool:
        endpoint = select_authoritative_endpoint(pair, observation)
        return endpoint is not None and self.is_effect_visible(endpoint, context)

    def record_call(self, pair: PairState, context: PairContext, now: datetime) -> PairState:
        pair = super().record_call(pair, context, now)
        if context.action.opens_test_copy:
            return replace(pair, drill_volume=context.pair_plan.destination)
        return pair

    def complete_operation(
        self, step: StepState, pair: PairState, context: PairContext, *, ended_at: datetime, responded_at: datetime
    ) -> Transition:
        # An adopted operation may be an out-of-band edit, so then only the state counts.
        if not step.is_operation_adopted:
            pair = self.apply_effect(pair, context, ended_at)
        return super().complete_operation(step, pair, context, ended_at=ended_at, responded_at=responded_at)

    def get_timeout_deadline(self, step: StepState, timer_started_at: datetime) -> datetime | None:
        if self.is_awaiting_propagation(step):
            return step.responded_at and max(timer_started_at, step.responded_at) + PROPAGATION_TIMEOUT
        return super().get_timeout_deadline(step, timer_started_at)

    def build_verification_read_request(self, step: StepState, pair: PairState, context: PairContext) -> ReadRequest:
        return ReadRequest(pair.volumes)

    def verify_result(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition:
        """Poll until the state shows the effect, or is recent enough to disprove it."""
        endpoint = select_authoritative_endpoint(pair, observation.reads)
        if endpoint and self.is_effect_visible(endpoint, context):
            if step.error or step.is_operation_adopted:
                pair = self.apply_effect(pair, context, now)
            remark = f"It worked despite Google's error: {step.error}" if step.error else ""
            return self.complete_step(step, pair, context, remark)
        propagated_at = (step.responded_at or now) + STATE_PROPAGATION_DELAY
        if not pair.removed_at and (endpoint is None or observation.reads.started_at < propagated_at):
            message = _describe_propagation_wait(step, propagated_at)
            return schedule_poll(step, pair, now, message, pair_count=context.project_pair_count)
        outcome = f"failed: {step.error}" if step.error else "finished, but the state does not show it."
        state = "no longer exists" if pair.removed_at else f"is {pair.mirror_state}, from {pair.source.short_name}"
        message = f"The operation {outcome} The mirror {state}. Going on needs a new request."
        return finish_step(step, replace(pair, generation=pair.generation + 1), StepPhase.FAILED, message)


def _describe_propagation_wait(step: StepState, propagated_at: datetime) -> str:
    if not step.error:
        return "Google finished the operation. Its state can take five minutes to show that."
    return (
        f"Google reported an error: {step.error} The call may have worked all the same, "
        f"so the pair is watched until {format_timestamp(propagated_at)}."
    )
