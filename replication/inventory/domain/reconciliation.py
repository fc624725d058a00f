"""Applying an observation of Google's state to a stored `PairState`.

Invariants: a read can clear a stopped pair's active volume, but never sets it (rule 2). A failed or stale read changes
neither the pair's direction nor whether it is stopped (rules 7 and 9).
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from replication.audit.domain.events import AuditEvent
from replication.common.formatting import format_duration, format_timestamp
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW, STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import (
    BASELINE_STATES,
    MIRRORED_STATES,
    UNRECOGNIZED_STATE,
    LocationStatus,
    PairObservation,
    ReplicationEndpoint,
)
from replication.inventory.domain.availability import record_availability, update_last_observed_time
from replication.inventory.domain.changes import PairChange, ReconciliationResult, build_unexpected_state_change
from replication.inventory.domain.operation_tracking import apply_operations
from replication.inventory.domain.pair_state import DELETED_MESSAGE, RETIRED_MESSAGE, PairState
from replication.inventory.domain.timing import ACTIVE_VOLUME_TIMEOUT
from replication.inventory.domain.write_activity import update_write_times

ENDPOINT_MISMATCH_MESSAGE = "The two ends disagree about the direction or state of the mirror."


def create_pair_state(endpoint: ReplicationEndpoint, read_at: datetime) -> PairState:
    """Return the state of a newly discovered pair.

    If it is stopped, it has no active volume, and no recovery point until a snapshot is read.
    """
    return PairState(
        source=endpoint.source,
        destination=endpoint.destination,
        mirror_state=endpoint.mirror_state,
        first_seen_at=read_at,
        read_at=read_at,
        last_poll_attempt_at=read_at,
        last_observed_at=read_at,
        stopped_at=read_at if endpoint.is_stopped else None,
    )


def apply_observation(
    pair: PairState, observation: PairObservation, locations: Mapping[str, LocationStatus], now: datetime
) -> ReconciliationResult:
    """Return the state of `pair` after `observation`, and the changes to audit.

    `locations` is the listing status of each project location. Of an observation that is older than the pair's last
    read, only the operations are applied.
    """
    pair, expiry_changes = expire_active_volume(pair, now)
    pair, operation_changes = apply_operations(pair, observation)
    if observation.started_at < pair.read_at:
        return pair, expiry_changes + operation_changes
    pair, endpoint_changes = _apply_endpoints(pair, observation, locations, now)
    pair, transfer_changes = _update_recovery_point(pair, observation)
    pair = update_write_times(pair, observation)
    pair = record_availability(pair, observation, locations, now)
    pair = update_last_observed_time(pair, observation, locations)
    return pair, expiry_changes + operation_changes + endpoint_changes + transfer_changes


def expire_active_volume(pair: PairState, now: datetime) -> ReconciliationResult:
    """Clear the active volume of a stopped pair that has not been observed for `ACTIVE_VOLUME_TIMEOUT`.

    Applications may have moved to the other volume meanwhile (rule 2).
    """
    unobserved_duration = now - pair.last_observed_at
    if not pair.is_stopped or unobserved_duration < ACTIVE_VOLUME_TIMEOUT:
        return pair, []
    expired_pair = replace(pair.clear_active_volume(), last_observed_at=now)
    if pair.declared_active_volume is None:
        return expired_pair, []
    message = (
        f"{pair.declared_active_volume.short_name} was unreachable or unwatched for "
        f"{format_duration(unobserved_duration)}, so the live side is now undeclared."
    )
    return expired_pair, [PairChange(AuditEvent.PAIR_ACTIVE_VOLUME_CLEARED, message)]


def get_effective_state(pair: PairState, now: datetime) -> PairState:
    """Return `pair` for display: its active volume may have expired since it was saved."""
    effective_pair, _ = expire_active_volume(pair, now)
    return effective_pair


def retire_pair(pair: PairState, now: datetime) -> PairState:
    """Mark a pair that is no longer polled as removed. The next successful read restores it."""
    return replace(pair.clear_active_volume(), removed_at=now, read_error=RETIRED_MESSAGE)


def select_authoritative_endpoint(pair: PairState, observation: PairObservation) -> ReplicationEndpoint | None:
    """Return the endpoint that determines the pair's state, or None if the observation is inconclusive.

    Where the endpoints disagree, the destination takes precedence (rule 7).
    """
    endpoints = [endpoint for endpoint in observation.endpoints if endpoint.mirror_state != UNRECOGNIZED_STATE]
    if destinations := [endpoint for endpoint in endpoints if endpoint.volume == endpoint.destination]:
        # If both report that they are the destination, prefer the stored destination.
        return min(destinations, key=lambda endpoint: endpoint.volume != pair.destination)
    if len(endpoints) != 1:
        return None
    # A source that is partitioned from its destination may be unaware of a stop, so it can only confirm the state.
    (endpoint,) = endpoints
    if endpoint.volume == pair.destination or endpoint.mirror_status == pair.mirror_status or pair.is_hybrid:
        return endpoint
    return None


def _apply_endpoints(
    pair: PairState, observation: PairObservation, locations: Mapping[str, LocationStatus], now: datetime
) -> ReconciliationResult:
    observed_names = {str(endpoint.volume): endpoint.name for endpoint in observation.endpoints}
    replication_names = {**pair.replication_names, **observed_names}
    endpoint = select_authoritative_endpoint(pair, observation)
    if endpoint is None:
        if observation.endpoints or observation.failures or observation.volumes_without_replication:
            pair = replace(pair, replication_names=replication_names, last_poll_attempt_at=observation.started_at)
        return _apply_inconclusive_read(pair, observation, locations, now)

    changes = [PairChange(AuditEvent.OUT_OF_BAND_CREATION, "The replication is back.")] if pair.removed_at else []
    previous_read_at = pair.read_at
    pair = replace(
        pair,
        replication_names=replication_names,
        last_poll_attempt_at=observation.started_at,
        read_at=observation.started_at,
        schedule=endpoint.schedule,
        is_hybrid=endpoint.is_external,
        labels=endpoint.labels,
        replication_state=endpoint.replication_state,
        removed_at=None,
        read_error="",
    )
    has_status_changed = endpoint.mirror_status != pair.mirror_status
    if _is_awaiting_state_propagation(pair, observation):
        if has_status_changed:
            return pair, changes
    elif any(other.mirror_status != endpoint.mirror_status for other in observation.endpoints):
        pair = replace(pair, read_error=ENDPOINT_MISMATCH_MESSAGE)

    if has_status_changed:
        if not (pair.in_flight_call and pair.in_flight_call.explains_endpoint(endpoint)):
            changes.append(build_unexpected_state_change(pair, endpoint, observation.started_at))
            pair = pair.clear_active_volume()
            if endpoint.source != pair.source:
                pair = replace(pair, original_source=pair.original_source or pair.source or None)
        if endpoint.is_stopped and not pair.is_stopped:
            # The previous read showed the mirror running, and may have been stale.
            lower_bounds = filter(None, [previous_read_at - STATE_PROPAGATION_DELAY, pair.recovery_point])
            pair = replace(pair, min_stopped_at=max(lower_bounds))
        pair = _apply_mirror_status(pair, endpoint, observation.started_at)
    pair = _apply_transfer_status(pair, endpoint)
    return _clear_failover_state_if_mirroring(pair, observation.started_at), changes


def _is_awaiting_state_propagation(pair: PairState, observation: PairObservation) -> bool:
    """Return whether a read that contradicts Mirrordeck's last call counts as stale (rule 7)."""
    if pair.last_call_applied_at is None:
        return False
    return observation.started_at < pair.last_call_applied_at + STATE_PROPAGATION_DELAY


def _apply_mirror_status(pair: PairState, endpoint: ReplicationEndpoint, read_at: datetime) -> PairState:
    """Apply a stop, resume or reverse. `mirror_state` itself is left to `_apply_transfer_status`."""
    is_reversed = endpoint.source != pair.source
    if is_reversed or not endpoint.is_stopped:
        pair = replace(pair, restarted_at=read_at)
    if is_reversed:
        pair = replace(
            pair,
            source=endpoint.source,
            destination=endpoint.destination,
            is_reversal_unsynced=True,
            is_recovery_point_final=False,
            stopped_at=pair.stopped_at or pair.recovery_point or read_at,
            source_written_at=pair.destination_written_at,
            source_diverged_at=None,
            destination_written_at=pair.source_written_at or pair.source_diverged_at,
        )
    if not endpoint.is_stopped:
        return pair.mark_mirroring()
    if pair.is_stopped:
        return pair
    return replace(
        pair, stopped_at=read_at, last_observed_at=read_at, is_recovery_point_final=False, declared_active_volume=None
    )


def _apply_transfer_status(pair: PairState, endpoint: ReplicationEndpoint) -> PairState:
    # `replace` dominates the cost of a read, and most reads change nothing.
    stored_values = (pair.mirror_state, pair.is_healthy, pair.transfer_error)
    if stored_values == (endpoint.mirror_state, endpoint.is_healthy, endpoint.transfer_error):
        return pair
    return replace(
        pair, mirror_state=endpoint.mirror_state, is_healthy=endpoint.is_healthy, transfer_error=endpoint.transfer_error
    )


def _clear_failover_state_if_mirroring(pair: PairState, read_at: datetime) -> PairState:
    """Clear the record of a promote or drill once the mirror is certain to be running."""
    if not (pair.promoted_volume or pair.drill_volume or pair.original_source):
        return pair
    if pair.is_stopped or pair.has_in_flight_call or pair.may_be_stale(read_at):
        return pair
    original_source = pair.original_source if pair.is_failed_over else None
    return replace(pair, promoted_volume=None, drill_volume=None, original_source=original_source)


def _apply_inconclusive_read(
    pair: PairState, observation: PairObservation, locations: Mapping[str, LocationStatus], now: datetime
) -> ReconciliationResult:
    """Apply an observation with no authoritative endpoint: set `read_error`, or mark the pair as deleted."""
    if observation.endpoints:
        if _is_awaiting_state_propagation(pair, observation):
            return pair, []
        if any(endpoint.mirror_state == UNRECOGNIZED_STATE for endpoint in observation.endpoints):
            return replace(pair, read_error="Google reports a mirror state that Mirrordeck does not know."), []
        return replace(pair, read_error=ENDPOINT_MISMATCH_MESSAGE), []
    # Rule 9: a pair is deleted only if a volume has no replication and that volume's location was listed completely.
    is_deleted = any(
        volume.project_location in locations and not locations[volume.project_location].cause
        for volume in observation.volumes_without_replication
    )
    if is_deleted:
        changes = [] if pair.removed_at else [PairChange(AuditEvent.OUT_OF_BAND_DELETION, DELETED_MESSAGE)]
        return replace(pair.clear_active_volume(), removed_at=pair.removed_at or now), changes
    if observation.failures or observation.volumes_without_replication:
        reasons = [f"{volume.short_name}: {failure.message}" for volume, failure in observation.failures.items()]
        return replace(pair, read_error=" ".join(["The last read failed.", *reasons])), []
    return pair, []


def _update_recovery_point(pair: PairState, observation: PairObservation) -> ReconciliationResult:
    snapshot_time = observation.snapshot_times.get(pair.destination)
    if pair.mirror_state in BASELINE_STATES:
        return replace(pair, recovery_point=None), []
    if pair.is_stopped:
        if snapshot_time and not pair.has_in_flight_call:
            return _update_stopped_recovery_point(pair, snapshot_time, observation)
        return pair, []

    # Transfer statistics are unreliable while stopped or preparing, and until a transfer has followed a stop.
    endpoint = select_authoritative_endpoint(pair, observation)
    if endpoint and (endpoint.mirror_status != pair.mirror_status or endpoint.mirror_state not in MIRRORED_STATES):
        endpoint = None
    if pair.stopped_at:
        transferred_at = snapshot_time or (endpoint.last_transfer_at if endpoint else None)
        if not transferred_at or observation.to_local_time(transferred_at) < pair.stopped_at.replace(microsecond=0):
            return pair, []
        pair = replace(pair, stopped_at=None, is_reversal_unsynced=False, is_recovery_point_final=False)
    candidates = [pair.recovery_point, endpoint.recovery_point if endpoint else None]
    recovery_point = snapshot_time or max(filter(None, candidates), default=None)
    if recovery_point != pair.recovery_point:
        pair = replace(pair, recovery_point=recovery_point)
    return pair, []


def _update_stopped_recovery_point(
    pair: PairState, snapshot_time: datetime, observation: PairObservation
) -> ReconciliationResult:
    """A stop makes the recovery point final (rule 8), so a newer snapshot means that the mirror has run since."""
    local_time = observation.to_local_time(snapshot_time)
    if pair.is_recovery_point_final:
        is_after_stop = pair.recovery_point is not None and snapshot_time > pair.recovery_point
    else:
        is_after_stop = pair.stopped_at is not None and local_time > pair.stopped_at + MAX_CLOCK_SKEW
    if pair.is_recovery_point_final and not is_after_stop:
        return pair, []
    pair = replace(pair, recovery_point=snapshot_time, is_recovery_point_final=True)
    if not is_after_stop:
        return pair, []
    message = (
        f"A transfer from {format_timestamp(snapshot_time)} reached {pair.destination.short_name} after the stop, "
        "so the mirror ran outside Mirrordeck. The live side is undeclared."
    )
    pair = pair.clear_active_volume().extend_stale_read_window(local_time)
    return pair, [PairChange(AuditEvent.OUT_OF_BAND_TRANSFER, message)]
