"""The base class of the step types that call the NetApp API for a pair."""

from abc import abstractmethod
from dataclasses import replace
from datetime import datetime

from replication.integrations.netapp.calls import ApiMethod, MutationRequest
from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import PairObservation, ReadRequest
from replication.inventory.domain.pair_state import PairState
from replication.jobs.domain.step import StepContext, StepPhase, StepState, Transition
from replication.jobs.domain.step_type import StepType
from replication.plans.domain.checks.registry import build_check_read_request
from replication.steps.netapp.context import NetAppObservation, PairContext
from replication.steps.netapp.lost_responses import add_known_operation, find_lost_operation, mark_response_received
from replication.steps.netapp.preconditions import check_hold_conditions, check_send_preconditions
from replication.steps.netapp.transitions import MAX_CALL_RETRIES, finish_step, retry_step

# With more pairs than this in one project, three calls for each do not fit beside polling in a minute's quota.
LARGE_PROJECT_PAIR_COUNT = 150


class NetAppStepType(StepType[PairState, NetAppObservation]):
    """Runs the checks and sends the call. A subclass decides what follows. `name` is a value of `ApiMethod`."""

    @property
    def method(self) -> ApiMethod:
        return ApiMethod(self.name)

    @abstractmethod
    def build_progress_read_request(
        self, step: StepState, pair: PairState, context: PairContext, now: datetime
    ) -> ReadRequest:
        """Return the reads that `decide_after_send` needs."""

    @abstractmethod
    def decide_after_send(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition:
        """Return the transition of a step that has left `WAITING`."""

    @abstractmethod
    def get_target(self, step: StepState, pair: PairState, context: PairContext, now: datetime) -> str | None:
        """Return the resource name that the call takes, or None if it is not known yet."""

    def decide_without_call(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition | None:
        """Return the transition of a waiting step that must not send its call now, or None to run the checks."""
        return None

    def record_call(self, pair: PairState, context: PairContext, now: datetime) -> PairState:
        """Return the state of `pair` that is committed before the call is sent."""
        return pair

    def build_mutation_request(self, step: StepState, context: PairContext) -> MutationRequest:
        assert step.deadline
        return MutationRequest(self.method, step.target, step.deadline, is_forced=step.is_forced)

    def build_read_request(self, step_context: StepContext[PairState], now: datetime) -> ReadRequest:
        """Return the reads that `decide_transition` needs."""
        step = step_context.step
        pair = step_context.pair
        job = step_context.job
        context = PairContext.from_step_context(step_context)
        if step.phase is not StepPhase.WAITING:
            return self.build_progress_read_request(step, pair, context, now)
        if job.is_cancelled or job.is_expired_before_start(now) or check_hold_conditions(step, pair, context, now):
            return ReadRequest()
        if context.action.is_emergency:
            if step.first_sent_at and not (step.may_have_applied or step.has_lost_response or step.is_refused):
                # Google rejected the call without processing it. The checks are not run again, and reads would use
                # the quota that the call is waiting for.
                return ReadRequest()
            is_large_project = context.project_pair_count > LARGE_PROJECT_PAIR_COUNT
            if is_large_project and not step.retry_count and now - pair.read_at < STATE_PROPAGATION_DELAY:
                # Reading every pair would use the quota that the stops need. The stored state is as fresh as Google's.
                return ReadRequest(operations_volume=pair.destination, use_short_timeout=True)
        request = build_check_read_request(context.action, pair, is_planning=False, attested_at=job.attested_at)
        return replace(request, use_short_timeout=request.use_short_timeout and not step.retry_count)

    def decide_transition(
        self, context: StepContext[PairState], observation: NetAppObservation, now: datetime
    ) -> Transition:
        step = context.step
        pair = context.pair
        pair_context = PairContext.from_step_context(context)
        if operation := find_lost_operation(pair, observation.reads):
            pair = add_known_operation(mark_response_received(pair), operation.name)
            if step.phase is not StepPhase.WAITING and not step.operation_name and not step.is_refused:
                return Transition(_adopt_operation(step, operation.name), pair)
        if step.phase is not StepPhase.WAITING:
            return self.decide_after_send(step, pair, pair_context, observation, now)
        return (
            check_hold_conditions(step, pair, pair_context, now)
            or self.decide_without_call(step, pair, pair_context, observation, now)
            or self._check_and_send(step, pair, pair_context, observation.reads, now)
        )

    def finish_step(self, step: StepState, pair: PairState, phase: StepPhase, message: str) -> Transition:
        return finish_step(step, pair, phase, message)

    def record_late_operation(self, pair: PairState, operation_name: str) -> PairState:
        # A late overwrite stays unknown, so that it clears the active volume as an out-of-band change does.
        return pair if self.is_destructive else add_known_operation(pair, operation_name)

    def _check_and_send(
        self, step: StepState, pair: PairState, context: PairContext, observation: PairObservation, now: datetime
    ) -> Transition:
        if transition := check_send_preconditions(step, pair, context, observation, now):
            return transition
        target = self.get_target(step, pair, context, now)
        if target is None:
            reason = f"{context.pair_plan.destination.short_name} has never been read."
            return retry_step(step, pair, reason, max_retries=MAX_CALL_RETRIES)
        location = target.split("/")[3]
        message = f"Sending {self.name}{' with force' if step.is_forced else ''} through {location}."
        sending_step = replace(
            step.start_attempt(target, message, now=now, timeout=context.job.request_timeout),
            was_stopped=step.was_stopped if step.first_sent_at else pair.is_stopped,
            previous_recovery_point=pair.recovery_point,
            is_refused=False,
            is_operation_adopted=False,
            failed_read_count=0,
        )
        return Transition(sending_step, self.record_call(pair, context, now))


def _adopt_operation(step: StepState, operation_name: str) -> StepState:
    return replace(
        step,
        phase=StepPhase.RUNNING,
        status_message="The reply was lost, but the operation was found by its target and time.",
        prompt=None,
        operation_name=operation_name,
        is_operation_adopted=True,
        has_lost_response=True,
    )
