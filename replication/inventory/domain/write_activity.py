"""What Cloud Monitoring's samples show about writes to a volume. An interval with no sample is unknown (rule 9)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from replication.common.formatting import format_timestamp
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.timing import MAX_SAMPLE_AGE
from replication.integrations.netapp.types import PairObservation, WriteSample
from replication.inventory.domain.pair_state import PairState

_MIN_SAMPLE_RETENTION = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class SampleGap:
    """An interval that no sample covers. `end` is None if there is no recent sample after it."""

    start: datetime
    end: datetime | None

    def get_risk_time(self, now: datetime) -> datetime | None:
        """Return the time that bounds this gap's risk. An old gap uses its start: its end moves as samples expire."""
        return self.start if self.end and now - self.end > _MIN_SAMPLE_RETENTION else self.end


def find_last_gap(
    samples: Sequence[WriteSample], since: datetime, now: datetime, required_until: datetime | None = None
) -> SampleGap | None:
    """Return the latest interval after `since` that `samples`, oldest first, do not cover.

    The normal reporting delay, up to `MAX_SAMPLE_AGE`, is not a gap once a whole sample has followed `since` and the
    samples reach `required_until`.
    """
    gap = None
    covered_until = since
    for sample in samples:
        jitter_tolerance = (sample.end - sample.start) / 10
        if sample.start - covered_until > jitter_tolerance:
            gap = SampleGap(covered_until, sample.start)
        covered_until = max(covered_until, sample.end)
    is_recent = now - covered_until <= MAX_SAMPLE_AGE and not (required_until and required_until > covered_until)
    if not samples or samples[-1].start < since or not is_recent:
        return SampleGap(covered_until, None)
    return gap


def get_required_coverage(pair: PairState, volume: VolumeName) -> datetime | None:
    """Return the time that samples of `volume` must reach: the latest that `pair` stopped, or its location failed."""
    times = [pair.stopped_at, pair.get_last_failure_time(volume)] if pair.is_stopped else []
    return max(filter(None, times), default=None)


def describe_gap(gap: SampleGap, volume: VolumeName, observation: PairObservation) -> str:
    if failure := observation.monitoring_failures.get(volume):
        return f"Cloud Monitoring could not be queried for writes to {volume.short_name}: {failure.message}"
    interval = f"since {format_timestamp(gap.start)}"
    if gap.end:
        interval = f"from {format_timestamp(gap.start)} to {format_timestamp(gap.end)}"
    return f"Cloud Monitoring has no data on writes to {volume.short_name} {interval}."


def update_write_times(pair: PairState, observation: PairObservation) -> PairState:
    """Return `pair` with the write times of its current stop updated, or cleared if it is not stopped."""
    has_stored_writes = pair.source_written_at or pair.destination_written_at or pair.source_diverged_at
    if not (observation.write_samples or has_stored_writes):
        return pair

    def find_last_write(volume: VolumeName, stored_time: datetime | None, since: datetime | None) -> datetime | None:
        if not (pair.is_stopped and since):
            return None
        if volume == pair.drill_volume and pair.declared_active_volume == pair.get_peer_volume(volume):
            return None  # Test writes are expected during a drill.
        samples = observation.write_samples.get(volume, ())
        write_times = (sample.end for sample in samples if sample.has_writes and sample.start >= since)
        return max(write_times, default=stored_time)

    newest_samples = [samples[-1] for samples in observation.write_samples.values() if samples]
    idle_times = [sample.end for sample in newest_samples if not sample.has_writes]
    return replace(
        pair,
        idle_sample_at=max(idle_times, default=pair.idle_sample_at),
        source_written_at=find_last_write(pair.source, pair.source_written_at, pair.stopped_at),
        source_diverged_at=find_last_write(pair.source, pair.source_diverged_at, pair.diverging_since),
        # The destination was read-only until the stop, so any write to it followed the stop.
        destination_written_at=find_last_write(pair.destination, pair.destination_written_at, pair.diverging_since),
    )
