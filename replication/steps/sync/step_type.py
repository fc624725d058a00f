"""A sync. It is done when the destination has a replication snapshot from after the call.

A switchover has two: a trial, and after the attestation a final sync, whose snapshot proves that no write is lost.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from replication.common.formatting import format_duration, format_timestamp
from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.integrations.netapp.types import ErrorCategory, PairObservation, ReadRequest
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import get_next_transfer_time
from replication.jobs.domain.prompts import build_try_again_option
from replication.jobs.domain.step import StepPhase, StepState, Transition
from replication.jobs.domain.step_type import Delivery, OperatorInput, PromptOption
from replication.plans.domain.checks.overwrite import find_final_sync_snapshot
from replication.plans.domain.drift import find_pair_drift
from replication.steps.netapp.context import NetAppObservation, PairContext
from replication.steps.netapp.operations import OperationStepType
from replication.steps.netapp.transitions import finish_step, retry_step, schedule_poll

SYNC_REFUSED_PROMPT = "sync-refused"
SYNC_OVERDUE_PROMPT = "sync-overdue"

MAX_SYNC_RETRIES = 3
TRANSFER_TIMEOUT = timedelta(minutes=15)
# The time in a snapshot's name is rounded down to this.
_SNAPSHOT_TIME_RESOLUTION = timedelta(seconds=1)
# Long waits are polled as if the project had at least so many pairs, which gives delays of 10 and 30 seconds.
_SCHEDULE_POLL_PAIR_COUNT = 25
_REFUSAL_POLL_PAIR_COUNT = 75


def _use_schedule(operator_input: OperatorInput[PairState]) -> Transition:
    message = "Using the schedule instead of a sync."
    step = StepState(operator_input.step.type_name, status_message=message, uses_scheduled_transfer=True)
    return Transition(step, operator_input.pair)


class SyncStepType(OperationStepType):
    name = ApiMethod.SYNC.value
    label = "Sync"
    delivery = Delivery.IDEMPOTENT
    # Longer than `TRANSFER_TIMEOUT`, which has its own prompt.
    completion_timeout = timedelta(minutes=20)
    verified_errors = frozenset(ErrorCategory)
    # If the trial sync chose the schedule, so does the final one.
    inherited_flags = ("uses_scheduled_transfer",)
    prompts = {
        SYNC_REFUSED_PROMPT: (
            PromptOption("wait-for-schedule", "Wait for the schedule", _use_schedule),
            build_try_again_option("Try the sync again"),
        ),
        SYNC_OVERDUE_PROMPT: (build_try_again_option("Send another sync"),),
    }

    def get_label(self, position: int) -> str:
        """A switchover's final sync is the only one that is not its pair's first step."""
        return "Final sync and proof" if position else self.label

    def get_timeout_deadline(self, step: StepState, timer_started_at: datetime) -> datetime | None:
        if step.uses_scheduled_transfer and step.phase is not StepPhase.WAITING:
            return None  # `_await_transfer` times this wait
        return super().get_timeout_deadline(step, timer_started_at)

    def decide_without_call(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition | None:
        if step.uses_scheduled_transfer:
            next_transfer = _describe_next_transfer(pair, context, now)
            if context.job.attested_at:
                return Transition(replace(step, phase=StepPhase.CONFIRMING, status_message=next_transfer), pair)
            message = f"Sync does not work here, so the proof will wait for the schedule. {next_transfer}"
            return finish_step(step, pair, StepPhase.DONE, message)
        # A transfer that begins before the threshold proves nothing, so the final sync waits for it.
        threshold = context.final_sync_threshold
        clock = observation.reads.clock
        if not (context.job.attested_at and threshold and clock):
            return None
        remaining = threshold - clock.google_time
        if remaining <= timedelta(0) or clock.is_skewed:  # the checks before the call refuse a skewed clock
            return None
        message = f"Waiting until {format_timestamp(threshold)}, in case Google's servers differ in their clocks."
        return Transition(replace(step, status_message=message), pair, min(remaining, MAX_CLOCK_SKEW))

    def build_verification_read_request(self, step: StepState, pair: PairState, context: PairContext) -> ReadRequest:
        return ReadRequest((pair.destination,))

    def verify_result(
        self, step: StepState, pair: PairState, context: PairContext, observation: NetAppObservation, now: datetime
    ) -> Transition:
        if drift := find_pair_drift(context.action, context.pair_plan, pair):
            return finish_step(step, pair, StepPhase.FAILED, " ".join(["The pair is not as approved.", *drift]))
        destination = pair.destination.short_name
        if proof := find_final_sync_snapshot(observation.reads, pair.destination, context.final_sync_threshold):
            message = f"Proven: {destination} holds everything up to {format_timestamp(proof)}"
            return finish_step(step, pair, StepPhase.DONE, f"{message}, after the writers stopped.")
        if step.uses_scheduled_transfer and (earliest_at := _estimate_final_sync_threshold(context)):
            due_at = get_next_transfer_time(pair.schedule, earliest_at) or earliest_at
            message = f"Waiting for the transfer that is scheduled for {format_timestamp(due_at)}."
            return _await_transfer(step, pair, context, due_at, now, message)
        if step.error:
            return _apply_sync_error(step, pair, context, now)
        sent_at = step.first_sent_at or now
        snapshot_at = _find_new_snapshot_time(step, pair, observation.reads, sent_at)
        if snapshot_at is None:
            message = f"Waiting for the transfer to reach {destination}."
            return _await_transfer(step, pair, context, sent_at, now, message)
        if context.job.attested_at:
            step = replace(step.return_to_waiting("That transfer began too early to prove it."), first_sent_at=None)
            return Transition(step, pair, MAX_CLOCK_SKEW + _SNAPSHOT_TIME_RESOLUTION)
        message = f"{destination} holds everything up to {format_timestamp(snapshot_at)}."
        return finish_step(step, pair, StepPhase.DONE, f"{message} The sync took {format_duration(now - sent_at)}.")


def _find_new_snapshot_time(
    step: StepState, pair: PairState, observation: PairObservation, sent_at: datetime
) -> datetime | None:
    """Return the time of the destination's newest snapshot, if that arrived after the call."""
    snapshot_at = observation.snapshot_times.get(pair.destination)
    if snapshot_at is None:
        return None
    sent_at_google = sent_at + observation.clock.offset if observation.clock else sent_at
    is_after_call = snapshot_at > sent_at_google - _SNAPSHOT_TIME_RESOLUTION
    is_after_recovery_point = snapshot_at > (step.previous_recovery_point or sent_at_google)
    return snapshot_at if is_after_call or is_after_recovery_point else None


def _estimate_final_sync_threshold(context: PairContext) -> datetime | None:
    """Return `final_sync_threshold`, or else an estimate on the local clock, which serves only to find a due time."""
    attested_at = context.job.attested_at
    return context.final_sync_threshold or (attested_at and attested_at + MAX_CLOCK_SKEW)


def _describe_next_transfer(pair: PairState, context: PairContext, now: datetime) -> str:
    earliest_at = max(now, _estimate_final_sync_threshold(context) or now)
    if transfer_at := get_next_transfer_time(pair.schedule, earliest_at):
        return f"The next scheduled transfer begins at {format_timestamp(transfer_at)}."
    return "The schedule is unknown."


def _await_transfer(
    step: StepState, pair: PairState, context: PairContext, due_at: datetime, now: datetime, message: str
) -> Transition:
    """Poll for the transfer. After `TRANSFER_TIMEOUT`, also prompt an operator, since applications may be down."""
    if now - due_at > TRANSFER_TIMEOUT:
        message = (
            f"No transfer has arrived since {format_timestamp(due_at)}. "
            "Mirrordeck is still waiting; you can also cancel."
        )
        step = step.open_prompt(SYNC_OVERDUE_PROMPT, message)
    pair_count = context.project_pair_count
    if step.uses_scheduled_transfer:
        pair_count = max(pair_count, _SCHEDULE_POLL_PAIR_COUNT)
    return schedule_poll(step, pair, now, message, pair_count=pair_count)


def _apply_sync_error(step: StepState, pair: PairState, context: PairContext, now: datetime) -> Transition:
    if pair.mirror_state == "TRANSFERRING" and step.prompt != SYNC_REFUSED_PROMPT:
        message = "Another transfer is running. The sync follows it."
        return _await_transfer(step, pair, context, step.first_sent_at or now, now, message)
    reason = f"The sync did not go through: {step.error}"
    if not context.action.requires_attestation or step.retry_count < MAX_SYNC_RETRIES:
        return retry_step(step, pair, reason, max_retries=MAX_SYNC_RETRIES)
    # Polling continues, because a scheduled transfer may supply the proof before an operator responds.
    message = f"{reason} {_describe_next_transfer(pair, context, now)}"
    pair_count = max(context.project_pair_count, _REFUSAL_POLL_PAIR_COUNT)
    return schedule_poll(step.open_prompt(SYNC_REFUSED_PROMPT, message), pair, now, message, pair_count=pair_count)
