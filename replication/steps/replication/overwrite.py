"""Resume and reverse, which overwrite a volume. Rule 6: such a call is accepted at most once."""

from dataclasses import replace
from datetime import datetime, timedelta

from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.types import ErrorCategory, PairObservation, ReplicationEndpoint
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.step import Prompt, StepPhase, StepState, Transition
from replication.jobs.domain.step_type import Delivery
from replication.steps.netapp.context import PairContext
from replication.steps.netapp.lost_responses import describe_observation
from replication.steps.netapp.transitions import finish_step, schedule_poll
from replication.steps.replication.effects import apply_overwrite
from replication.steps.replication.step_type import MirrorStepType


class OverwriteStepType(MirrorStepType):
    delivery = Delivery.AT_MOST_ONCE
    is_destructive = True
    completion_timeout = timedelta(minutes=15)
    retryable_errors = frozenset({ErrorCategory.QUOTA, ErrorCategory.BUSY})

    def is_effect_visible(self, endpoint: ReplicationEndpoint, context: PairContext) -> bool:
        return endpoint.source == context.pair_plan.kept_volume and not endpoint.is_stopped

    def apply_effect(self, pair: PairState, context: PairContext, applied_at: datetime) -> PairState:
        return apply_overwrite(pair, context, applied_at)

    def complete_step(self, step: StepState, pair: PairState, context: PairContext, remark: str) -> Transition:
        pair_plan = context.pair_plan
        message = f"{pair_plan.kept_volume.short_name} is being mirrored to {pair_plan.peer_volume.short_name}."
        return finish_step(step, pair, StepPhase.DONE, f"{message} {remark}".strip())

    def is_awaiting_propagation(self, step: StepState) -> bool:
        return step.phase is StepPhase.CONFIRMING

    def resolve_unknown_outcome(
        self, step: StepState, pair: PairState, context: PairContext, observation: PairObservation, now: datetime
    ) -> Transition:
        """Complete the step if the state shows the effect. Otherwise prompt an operator, and keep polling."""
        if self.is_effect_observed(pair, context, observation):
            pair = self.apply_effect(pair, context, now)
            return self.complete_step(step, pair, context, "The reply was lost; the state proves it.")
        message = f"It is unknown whether Google carried out the {self.name} call, and it is never sent twice."
        if step.error:
            message = f"The call ended with: {step.error} {message}"
        details = describe_observation(pair, observation)
        step = replace(step, phase=StepPhase.UNKNOWN, prompt=Prompt.UNKNOWN_OUTCOME, prompt_details=details)
        # This wait can be long, so it gets half of the usual quota.
        return schedule_poll(step, pair, now, message, pair_count=2 * context.project_pair_count)

    def record_abandoned_request(self, step: StepState, pair: PairState, now: datetime) -> PairState:
        """The call may still take effect, so reads count as stale, and a running operation blocks other overwrites."""
        last_possible_effect_at = now
        if step.phase in (StepPhase.SENDING, StepPhase.UNKNOWN) and step.deadline:
            last_possible_effect_at = max(now, step.deadline)
        pair = replace(pair.extend_stale_read_window(last_possible_effect_at), abandoned_call=pair.in_flight_call)
        if step.phase is StepPhase.RUNNING:
            return replace(pair, running_operation_names=(*pair.running_operation_names, step.operation_name))
        return pair


class ResumeStepType(OverwriteStepType):
    name = ApiMethod.RESUME.value
    label = "Resume"


class ReverseStepType(OverwriteStepType):
    name = ApiMethod.REVERSE.value
    label = "Reverse"

    def record_call(self, pair: PairState, context: PairContext, now: datetime) -> PairState:
        """A switchover's kept volume becomes the active one when its reverse is committed."""
        pair = super().record_call(pair, context, now)
        if not context.action.requires_attestation:
            return pair
        kept_volume = context.pair_plan.kept_volume
        return replace(pair, declared_active_volume=kept_volume, promoted_volume=kept_volume, paused_source_volume=None)
