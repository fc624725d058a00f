"""Deciding from the state whether a stop took effect, and whether it was this job's stop."""

from dataclasses import replace
from datetime import datetime

from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import ErrorCategory, PairObservation
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import select_authoritative_endpoint
from replication.jobs.domain.step import StepPhase, StepState, Transition
from replication.steps.netapp.context import NetAppObservation, PairContext
from replication.steps.netapp.transitions import MAX_CALL_RETRIES, finish_step, retry_step
from replication.steps.replication.effects import apply_observed_stop


def complete_stop(step: StepState, pair: PairState, context: PairContext, remark: str = "") -> Transition:
    """Return the final transition of a stop that took effect. A drill's fails if the active volume is unknown."""
    pair_plan = context.pair_plan
    active_volume = pair.declared_active_volume
    if active_volume:
        message = f"The mirror is stopped. {active_volume.short_name} is writable and live."
    else:
        message = "The mirror is stopped. Its live side is undeclared."
    if context.action.opens_test_copy and not active_volume:
        warning = f"Do not test on {pair_plan.peer_volume.short_name}: it may be in use. Going on needs a new request."
        return finish_step(step, pair, StepPhase.FAILED, " ".join(filter(None, [message, remark, warning])))
    # The drill may be newer than the plan, which then has no risk statement for it.
    if pair.drill_volume == pair_plan.kept_volume:
        message += " It holds a drill's test writes."
    return finish_step(step, pair, StepPhase.DONE, f"{message} {remark}".strip())


def should_force_stop(step: StepState, context: PairContext) -> bool:
    return step.is_refused and context.job.plan.should_force_stop and not step.is_forced


def verify_failed_stop(
    step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
) -> Transition:
    """Return the transition of a stop whose call or operation ended with an error, or had no response."""
    if pair.removed_at:
        return finish_step(step, pair, StepPhase.FAILED, "The replication no longer exists.")
    if should_force_stop(step, context):
        message = "Google refused a plain stop, so it is forced."
        return Transition(replace(step, phase=StepPhase.WAITING, is_forced=True, status_message=message), pair)
    endpoint = select_authoritative_endpoint(pair, observation.reads)
    if not (endpoint and endpoint.is_stopped):
        return retry_step(step, pair, f"The stop did not go through: {step.error}", max_retries=MAX_CALL_RETRIES)
    if not context.action.is_emergency:
        return _attribute_stop(step, pair, context, observation.reads, now)
    if _is_stop_certain(step, pair, observation):
        pair = apply_observed_stop(pair, context, min(now, step.deadline or now), now)
        return complete_stop(step, pair, context, "It was stopped already." if step.was_stopped else "")
    if operation_names := pair.running_operation_names:
        reason = f"The pair reads as stopped, but the running operation {operation_names[0]} may restart it."
    else:
        reason = "The pair reads as stopped and is probably writable, but that read may be stale."
    return retry_step(step, pair, reason, max_retries=MAX_CALL_RETRIES)


def _attribute_stop(
    step: StepState, pair: PairState, context: PairContext, observation: PairObservation, now: datetime
) -> Transition:
    """An out-of-band stop may be a failover, so only this job's stop makes the source the active volume."""
    is_pair_unchanged = pair.generation == context.pair_plan.generation
    are_both_volumes_listed = len(observation.volumes_with_listed_operations) == len(pair.volumes)
    if not (step.may_have_applied and is_pair_unchanged and are_both_volumes_listed):
        message = "The mirror is stopped, but perhaps by someone else, so its live side is undeclared."
        return finish_step(step, pair.clear_active_volume(), StepPhase.FAILED, message)
    pair = apply_observed_stop(pair, context, step.first_sent_at or now, now)
    has_abandoned_stop = pair.abandoned_call is not None and pair.abandoned_call.method is ApiMethod.STOP
    # A switchover keeps the destination next, so for it the origin of the stop does not matter.
    if (step.has_lost_response or has_abandoned_stop) and context.action.kept_side == "source":
        remark = "Google did not confirm the stop, so it may be someone else's."
        return complete_stop(step, pair.clear_active_volume(), context, remark)
    return complete_stop(step, pair, context)


def _is_stop_certain(step: StepState, pair: PairState, observation: NetAppObservation) -> bool:
    """Return whether a read of STOPPED cannot be a stale one from before a resume."""
    reads = observation.reads
    if pair.may_be_stale(reads.started_at):
        return False
    if step.may_have_applied and not step.was_stopped:
        return True
    if not step.is_refused:
        return False
    # The read reflects every change before this time.
    propagated_until = reads.started_at - STATE_PROPAGATION_DELAY
    if step.first_sent_at and step.first_sent_at <= propagated_until:
        return True
    if pair.destination not in reads.volumes_with_listed_operations:
        return False
    if pair.source in reads.volumes_with_listed_operations:
        return True
    # A resume needs both volumes, so none can have run while the source's location was unreachable.
    location = observation.source_location
    return (
        location.cause is ErrorCategory.UNREACHABLE
        and location.failing_since is not None
        and location.failing_since <= propagated_until
        and not reads.get_endpoint(pair.source)
    )
