"""The stored state of a pair, including what Google does not record: which volume is active."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from replication.integrations.netapp.calls import InFlightCall
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.integrations.netapp.timing import MAX_SAMPLE_AGE, STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import (
    BASELINE_STATES,
    FAILED_REPLICATION_STATES,
    MIRRORED_STATES,
    PENDING_REPLICATION_STATES,
    STOPPED,
    UNRECOGNIZED_STATE,
    Operation,
)
from replication.inventory.domain.volume_conditions import VolumeCondition

# Stored in `read_error`, where it identifies a retired pair. Changing the text needs a data migration.
RETIRED_MESSAGE = "MIRRORDECK_PROJECTS no longer names the project of either end, so the pair is not watched."
DELETED_MESSAGE = "The replication no longer exists."


@dataclass(frozen=True, slots=True)
class PairState:
    """Two volumes and the replication between them. Each field is a column of `Pair` with the same name."""

    source: VolumeName
    destination: VolumeName
    mirror_state: str
    first_seen_at: datetime
    # The start of the last conclusive read, and of the last read whatever its result.
    read_at: datetime
    last_poll_attempt_at: datetime
    # The latest time at which the pair was read and its active volume (both volumes, if unknown) was reachable.
    last_observed_at: datetime
    # The replication's resource name, by volume. The two replication ids may differ.
    replication_names: Mapping[str, str] = field(default_factory=dict)
    schedule: str = ""
    # Google's `healthy` field.
    is_healthy: bool | None = None
    # One volume is on an ONTAP system outside Google Cloud.
    is_hybrid: bool = False
    transfer_error: str = ""
    replication_state: str = ""
    # From the stored volume listings, as of the end of the last poll.
    volume_conditions: tuple[VolumeCondition, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    # Why the last read failed or was inconclusive.
    read_error: str = ""
    # When the replication was found deleted, or the pair was retired.
    removed_at: datetime | None = None

    recovery_point: datetime | None = None
    # True once the recovery point of the current stop has been read from a snapshot.
    is_recovery_point_final: bool = False
    # Set from a stop until the first transfer after it completes.
    stopped_at: datetime | None = None
    # A lower bound for the stop time, if no operation dates the stop or the host's clock was ahead.
    min_stopped_at: datetime | None = None
    # The direction changed, and no transfer has completed since.
    is_reversal_unsynced: bool = False

    # The active volume during the current stop. See `active_volume`.
    declared_active_volume: VolumeName | None = None
    # Holds promoted data. It never expires, so overwriting this volume always needs an accepted risk.
    promoted_volume: VolumeName | None = None
    # The source that Mirrordeck's own stop left active. It never expires, so an out-of-band overwrite is detected.
    paused_source_volume: VolumeName | None = None
    # The source before the first promote or out-of-band reverse, until the mirror runs from it again.
    original_source: VolumeName | None = None
    # May hold a drill's test writes, until it is overwritten.
    drill_volume: VolumeName | None = None
    # While stopped: the start of the last gap over `MAX_READ_AGE` in observing the active volume, even if the gap was
    # too short for the active volume to expire.
    observation_gap_started_at: datetime | None = None
    # While stopped: when the active volume (both volumes, if unknown) was last known to be available.
    active_volume_seen_at: datetime | None = None
    # While stopped: when each volume's location was last failing. Cloud Monitoring has no samples for that time.
    source_failed_at: datetime | None = None
    destination_failed_at: datetime | None = None
    # The latest write that Cloud Monitoring has shown on each volume during the current stop.
    source_written_at: datetime | None = None
    destination_written_at: datetime | None = None
    # The latest write to the source since `diverging_since`. It may precede the stop, so it blocks an overwrite but
    # raises no alert.
    source_diverged_at: datetime | None = None
    # The end of the newest sample during the current stop that showed a volume with no writes.
    idle_sample_at: datetime | None = None
    # When a read last showed that the mirror had been resumed or reversed.
    restarted_at: datetime | None = None
    # When a tester last confirmed in a drill that the copy worked. A failed drill clears it.
    last_drill_passed_at: datetime | None = None
    # Incremented whenever the active volume or direction may have changed. A plan is valid for one generation.
    generation: int = 0

    # Operations that Mirrordeck started or has audited, and the unfinished ones among them that no job is tracking.
    known_operation_names: tuple[str, ...] = ()
    running_operation_names: tuple[str, ...] = ()
    # Operations that ended by this time are also known, although their names are no longer stored.
    operations_pruned_until: datetime | None = None
    # The call that a job is tracking, and a call whose job ended before its outcome was known.
    in_flight_call: InFlightCall | None = None
    abandoned_call: InFlightCall | None = None
    # When Mirrordeck's last call took effect. For `STATE_PROPAGATION_DELAY`, reads that contradict it are stale.
    last_call_applied_at: datetime | None = None
    # Reads before this time may not yet show the effect of an operation that no job tracked to its end.
    stale_reads_until: datetime | None = None

    @property
    def key(self) -> str:
        return compute_pair_key(self.source, self.destination)

    @property
    def display_name(self) -> str:
        """The distinct volume ids, in an order that a reverse does not change."""
        return " / ".join(dict.fromkeys(volume.id for volume in sorted(self.volumes) if volume))

    @property
    def display_projects(self) -> str:
        return " / ".join(dict.fromkeys(volume.project for volume in sorted(self.volumes) if volume))

    @property
    def volumes(self) -> tuple[VolumeName, VolumeName]:
        return self.source, self.destination

    @property
    def is_stopped(self) -> bool:
        return self.mirror_state == STOPPED

    @property
    def is_managed_by_ontap(self) -> bool:
        """Whether the destination is on ONTAP, so that Google does not see the state of the mirror."""
        return self.is_hybrid and (not self.destination or self.mirror_state == "EXTERNALLY_MANAGED")

    @property
    def has_failed_transfer(self) -> bool:
        if self.is_stopped:
            return False
        return bool(self.transfer_error) or (self.is_healthy is False and self.stopped_at is None)

    @property
    def has_unavailable_volume(self) -> bool:
        return any(condition.is_unavailable for condition in self.volume_conditions)

    @property
    def has_abnormal_replication_state(self) -> bool:
        return self.replication_state in (*FAILED_REPLICATION_STATES, *PENDING_REPLICATION_STATES, UNRECOGNIZED_STATE)

    def get_volume_condition(self, volume: VolumeName) -> VolumeCondition:
        """Return the condition of `volume`, which is empty if nothing is wrong with it."""
        conditions = (condition for condition in self.volume_conditions if condition.volume == volume)
        return next(conditions, VolumeCondition(volume))

    def describe_abnormal_states(self) -> str:
        """Return a message for the replication and for each volume whose `state` is abnormal, or ""."""
        messages = [condition.describe_state() for condition in self.volume_conditions if condition.abnormal_state]
        if self.has_abnormal_replication_state:
            messages.insert(0, f"The replication is in state {self.replication_state}.")
        return " ".join(messages)

    @property
    def is_retired(self) -> bool:
        """Whether neither project is configured any more. The replication may still exist."""
        return self.removed_at is not None and self.read_error == RETIRED_MESSAGE

    @property
    def removal_reason(self) -> str:
        return RETIRED_MESSAGE if self.is_retired else DELETED_MESSAGE

    @property
    def mirror_status(self) -> tuple[VolumeName, bool]:
        """The direction, and whether the mirror is stopped. Comparable with an endpoint's `mirror_status`."""
        return self.source, self.is_stopped

    @property
    def active_volume(self) -> VolumeName | None:
        """The volume whose data must survive, or None if it is unknown."""
        if self.is_stopped:
            return self.declared_active_volume
        return self.source or None

    @property
    def has_in_flight_call(self) -> bool:
        """Whether a stop, resume or reverse is in flight. A sync or backup does not count."""
        return self.in_flight_call is not None and self.in_flight_call.method.changes_mirror_status

    @property
    def is_catching_up(self) -> bool:
        """Whether the mirror runs again after a stop, but has not completed a transfer."""
        return not self.is_stopped and self.stopped_at is not None

    @property
    def has_copy(self) -> bool:
        """Whether the destination is known to hold a complete copy."""
        if self.mirror_state in BASELINE_STATES:
            return False
        return self.recovery_point is not None or self.mirror_state in MIRRORED_STATES

    @property
    def diverging_since(self) -> datetime | None:
        """The time after which a write may exist on one volume only.

        The stop time is known only for Mirrordeck's own stops. For any other, this is the recovery point.
        """
        if self.declared_active_volume or self.promoted_volume:
            return self.earliest_stop_time
        return self.recovery_point or self.stopped_at

    @property
    def earliest_stop_time(self) -> datetime | None:
        """The lower bound of the stop time, for comparing with Cloud Monitoring's samples."""
        return self.stopped_at and min(self.stopped_at, self.min_stopped_at or self.stopped_at)

    @property
    def unprotected_since(self) -> datetime | None:
        """The time of the oldest write to a stopped pair that may exist on one volume only.

        The source's exposure starts at the recovery point. A promoted destination was read-only until the stop.
        """
        if self.promoted_volume:
            return self.stopped_at
        return self.recovery_point or self.stopped_at

    @property
    def is_failed_over(self) -> bool:
        """Whether the pair has been failed over and not yet switched back."""
        return self.original_source is not None and self.active_volume != self.original_source

    def has_observation_gap_since(self, start: datetime) -> bool:
        return self.observation_gap_started_at is not None and self.observation_gap_started_at >= start

    def is_known_operation(self, operation: Operation) -> bool:
        """Return whether `operation` is Mirrordeck's own or has already been reported."""
        if operation.name in self.known_operation_names:
            return True
        pruned_until = self.operations_pruned_until
        return bool(pruned_until and operation.ended_at and operation.ended_at <= pruned_until)

    def get_last_write_time(self, volume: VolumeName) -> datetime | None:
        if volume == self.destination:
            return self.destination_written_at
        return max(filter(None, [self.source_written_at, self.source_diverged_at]), default=None)

    def get_last_failure_time(self, volume: VolumeName) -> datetime | None:
        return self.source_failed_at if volume == self.source else self.destination_failed_at

    def has_writes_on_both_volumes(self, now: datetime) -> bool:
        write_times = (self.source_written_at, self.destination_written_at)
        return self.is_stopped and all(time and now - time < MAX_SAMPLE_AGE for time in write_times)

    def get_peer_volume(self, volume: VolumeName) -> VolumeName:
        return self.destination if volume == self.source else self.source

    def may_be_stale(self, read_at: datetime) -> bool:
        return self.stale_reads_until is not None and read_at < self.stale_reads_until

    def extend_stale_read_window(self, changed_at: datetime) -> Self:
        """Return a copy whose reads count as stale until at least `changed_at + STATE_PROPAGATION_DELAY`."""
        stale_until = changed_at + STATE_PROPAGATION_DELAY
        return replace(self, stale_reads_until=max(stale_until, self.stale_reads_until or stale_until))

    def mark_promoted(self, volume: VolumeName) -> Self:
        """Return a copy in which `volume` is promoted. It may take writes from now on, whatever the stop's outcome."""
        return replace(
            self,
            promoted_volume=volume,
            paused_source_volume=None,
            original_source=self.original_source or self.get_peer_volume(volume),
        )

    def mark_mirroring(self) -> Self:
        """Return a copy without the state of the last stop. While the mirror runs, the source is active."""
        return replace(self, declared_active_volume=None, paused_source_volume=None, min_stopped_at=None)

    def clear_active_volume(self) -> Self:
        """Return a copy with no declared active volume and an incremented `generation`.

        The increment invalidates every plan for this pair, except a promote.
        """
        return replace(self, declared_active_volume=None, last_call_applied_at=None, generation=self.generation + 1)
