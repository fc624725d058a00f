"""Two volumes and the mirror between them.

There is no background timer. `advance_to` replays the schedule up to a given time, and must run before any read or
change of the pair. No write can have happened in between, so all but the last few runs are skipped.
"""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Literal, NamedTuple

from replication.emulator.behaviour import Behaviour
from replication.emulator.volume import EmulatedVolume, Snapshot, Write

Schedule = Literal["EVERY_10_MINUTES", "HOURLY", "DAILY"]
MirrorState = Literal["MIRRORED", "TRANSFERRING", "PREPARING", "BASELINE_TRANSFERRING", "STOPPED"]

SCHEDULE_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
FAR_FUTURE = datetime(9000, 1, 1, tzinfo=UTC)
# History is kept this much longer than the current staleness needs, since the staleness may be raised later.
SPARE_HISTORY_SECONDS = 900


class ScheduleTiming(NamedTuple):
    interval: timedelta
    # Any time at which the schedule ran.
    origin: datetime


SCHEDULE_TIMINGS: Mapping[Schedule, ScheduleTiming] = {
    "EVERY_10_MINUTES": ScheduleTiming(timedelta(minutes=10), SCHEDULE_EPOCH),
    "HOURLY": ScheduleTiming(timedelta(hours=1), SCHEDULE_EPOCH + timedelta(minutes=5)),
    "DAILY": ScheduleTiming(timedelta(days=1), SCHEDULE_EPOCH + timedelta(minutes=10)),
}
# A pair with a fixed lag moves its recovery point in small steps, so that the lag stays almost constant.
FIXED_LAG_TIMING = ScheduleTiming(timedelta(minutes=1), SCHEDULE_EPOCH)


def get_last_run_time(timing: ScheduleTiming, at: datetime) -> datetime:
    """Return the latest scheduled time that is not after `at`."""
    return at - (at - timing.origin) % timing.interval


@dataclass(frozen=True, slots=True)
class Mirror:
    """The actual state of a pair, from `started_at` until its next change."""

    started_at: datetime
    source: str
    destination: str
    state: MirrorState
    recovery_point: datetime | None
    is_healthy: bool = True
    is_just_reversed: bool = False
    stopped_or_reversed_at: datetime = SCHEDULE_EPOCH  # a "frozen" lag is measured at this time
    transfer_count: int = 0
    last_transfer_ended_at: datetime | None = None
    last_transfer_duration: timedelta = timedelta()
    total_transfer_duration: timedelta = timedelta()


@dataclass(slots=True)
class Transfer:
    snapshot: Snapshot
    writes: tuple[Write, ...]
    started_at: datetime
    ends_at: datetime


@dataclass(slots=True, eq=False, kw_only=True)
class EmulatedPair:
    source: EmulatedVolume
    destination: EmulatedVolume
    schedule: Schedule
    labels: Mapping[str, str]
    history: list[Mirror]  # oldest first
    id: str = ""
    description: str = ""
    is_hybrid: bool = False
    fixed_lag: timedelta | None = None
    is_healthy_with_fixed_lag: bool = True
    is_disconnected: bool = False
    has_missed_transfer: bool = False
    has_running_operation: bool = False
    sync_times: list[datetime] = field(default_factory=list)
    transfer: Transfer | None = None
    overrides: tuple[Mapping[str, object], ...] = ()  # from `Cloud.override`, oldest first
    original_source: EmulatedVolume = field(init=False)
    common_writes: tuple[Write, ...] = field(init=False)  # the contents at the last complete transfer
    next_run_at: datetime = field(init=False)

    def __post_init__(self) -> None:
        self.original_source = self.source
        self.id = self.id or f"{self.source.path.resource_id}-replication"
        self.common_writes = ()
        self.next_run_at = self._get_next_run_time(self.mirror.started_at)
        if recovery_point := self.mirror.recovery_point:
            self.source.snapshots += (Snapshot.for_transfer(recovery_point),)
            self.destination.snapshots = self.source.snapshots
            self.common_writes = self.source.writes
            self.destination.writes = self.common_writes

    @property
    def mirror(self) -> Mirror:
        return self.history[-1]

    def get_mirror_at(self, at: datetime) -> Mirror:
        """Return the state at the time `at`, or the oldest state if `at` precedes the history."""
        index = bisect_right(self.history, at, key=attrgetter("started_at")) - 1
        return self.history[max(index, 0)]

    def get_peer(self, volume: EmulatedVolume) -> EmulatedVolume:
        return self.destination if volume is self.source else self.source

    def is_read_only(self, volume: EmulatedVolume) -> bool:
        return volume is self.destination and self.mirror.state != "STOPPED"

    def get_replication_name(self, volume: EmulatedVolume, behaviour: Behaviour) -> str:
        suffix = "-peer" if behaviour.distinct_replication_ids and volume is not self.original_source else ""
        return f"{volume.name}/replications/{self.id}{suffix}"

    def advance_to(self, until: datetime, behaviour: Behaviour) -> None:
        while self.mirror.state != "STOPPED":
            if self.transfer and not self.is_disconnected and self.transfer.ends_at <= min(until, self.next_run_at):
                self._finish_transfer(self.transfer)
            elif self.next_run_at <= until:
                self._run_schedule(until, behaviour)
            else:
                return

    def start_unscheduled_transfer(self, at: datetime, seconds: float, state: MirrorState | None = None) -> None:
        """Start a transfer that takes `seconds`. It replaces any running transfer, and clears `fixed_lag`."""
        self.fixed_lag = None
        self.next_run_at = self._get_next_run_time(at)
        self._start_transfer(at, seconds, state)

    def set_schedule(self, at: datetime, schedule: Schedule) -> None:
        self.schedule = schedule
        self.next_run_at = self._get_next_run_time(at)

    def stop_mirror(self, at: datetime) -> None:
        self.transfer = None
        self.has_missed_transfer = False
        self.history.append(replace(self.mirror, started_at=at, state="STOPPED", stopped_or_reversed_at=at))

    def resume_mirror(self, at: datetime, seconds: float) -> None:
        """Roll the destination back to the last complete transfer, erasing its later writes, and start a transfer."""
        recovery_point = self.mirror.recovery_point or SCHEDULE_EPOCH
        self.destination.writes = self.common_writes
        self.destination.sync_settings_from(self.source)
        self.destination.snapshots = tuple(
            snapshot for snapshot in self.destination.snapshots if snapshot.created_at <= recovery_point
        )
        self.start_unscheduled_transfer(at, seconds, "PREPARING")

    def swap_roles(self, at: datetime) -> None:
        self.source, self.destination = self.destination, self.source
        reversed_mirror = replace(
            self.mirror,
            started_at=at,
            source=self.source.name,
            destination=self.destination.name,
            stopped_or_reversed_at=at,
            is_just_reversed=True,
            # Google's cumulative statistics may reset.
            transfer_count=0,
            total_transfer_duration=timedelta(),
        )
        self.history.append(reversed_mirror)

    def set_connectivity(self, at: datetime, behaviour: Behaviour, *, is_disconnected: bool) -> None:
        """Record that the link between the volumes is down or up. A transfer stalls while it is down."""
        if is_disconnected == self.is_disconnected:
            return
        self.advance_to(at, behaviour)
        self.is_disconnected = is_disconnected
        if is_disconnected:
            return
        if self.transfer:
            self.transfer.ends_at = max(self.transfer.ends_at, at)
            self.advance_to(at, behaviour)
        if self.has_missed_transfer and not self.transfer:
            self._start_transfer(at, behaviour.transfer_seconds)
        self.has_missed_transfer = False

    def _get_schedule_timing(self) -> ScheduleTiming:
        return SCHEDULE_TIMINGS[self.schedule] if self.fixed_lag is None else FIXED_LAG_TIMING

    def _get_next_run_time(self, at: datetime) -> datetime:
        timing = self._get_schedule_timing()
        return get_last_run_time(timing, at) + timing.interval

    def _run_schedule(self, until: datetime, behaviour: Behaviour) -> None:
        """Handle the run that is due at `next_run_at`. Runs too old to be visible at `until` are skipped."""
        visible_seconds = behaviour.stale_seconds + behaviour.source_stale_seconds + behaviour.transfer_seconds
        history_cutoff = until - timedelta(seconds=visible_seconds + SPARE_HISTORY_SECONDS)
        if self.is_disconnected:
            self.has_missed_transfer = True
            self.history.append(replace(self.mirror, started_at=self.next_run_at, is_healthy=False))
            self.next_run_at = self._get_next_run_time(until)
        elif self.transfer:
            self.next_run_at = self._get_next_run_time(min(self.transfer.ends_at, until))
        else:
            at = max(self.next_run_at, get_last_run_time(self._get_schedule_timing(), history_cutoff))
            self._start_transfer(at, behaviour.transfer_seconds)
            self.next_run_at = self._get_next_run_time(at)
        while len(self.history) > 1 and self.history[1].started_at <= history_cutoff:
            del self.history[0]

    def _start_transfer(self, at: datetime, seconds: float, state: MirrorState | None = None) -> None:
        snapshot_time = at
        writes = self.source.writes
        if self.fixed_lag is not None:
            snapshot_time = at - self.fixed_lag
            seconds = 0
            write_count = sum(write.written_at <= snapshot_time for write in writes)
            writes = writes[: max(len(self.common_writes), write_count)]
        snapshot = Snapshot.for_transfer(snapshot_time)
        self.source.snapshots += (snapshot,)
        ends_at = FAR_FUTURE if seconds == float("inf") else at + timedelta(seconds=seconds)
        self.transfer = Transfer(snapshot, writes, at, ends_at)
        if state is None:
            state = "TRANSFERRING" if self.mirror.state == "MIRRORED" else self.mirror.state
        self.history.append(replace(self.mirror, started_at=at, state=state))

    def _finish_transfer(self, transfer: Transfer) -> None:
        previous_mirror = self.mirror
        recovery_point = transfer.snapshot.created_at
        # Only the two newest replication snapshots are retained.
        retained_times = (previous_mirror.recovery_point, recovery_point)
        self.source.snapshots = tuple(
            dict.fromkeys(
                snapshot
                for snapshot in self.source.snapshots
                if not snapshot.is_for_transfer or snapshot.created_at in retained_times
            )
        )
        self.destination.snapshots = tuple(
            snapshot for snapshot in self.source.snapshots if snapshot.created_at <= recovery_point
        )
        self.common_writes = transfer.writes
        self.destination.writes = transfer.writes
        self.transfer = None
        duration = transfer.ends_at - transfer.started_at
        self.history.append(
            Mirror(
                started_at=transfer.ends_at,
                source=previous_mirror.source,
                destination=previous_mirror.destination,
                state="MIRRORED",
                recovery_point=recovery_point,
                is_healthy=self.fixed_lag is None or self.is_healthy_with_fixed_lag,
                transfer_count=previous_mirror.transfer_count + 1,
                last_transfer_ended_at=transfer.ends_at,
                last_transfer_duration=duration,
                total_transfer_duration=previous_mirror.total_transfer_duration + duration,
            )
        )
