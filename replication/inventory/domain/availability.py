"""Tracking when a pair's volumes were reachable.

During an outage, applications may move to the other volume, and Cloud Monitoring has no samples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import ErrorCategory, LocationStatus, PairObservation
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import MAX_READ_AGE

_OUTAGE_ERROR_CATEGORIES = (ErrorCategory.UNREACHABLE, ErrorCategory.ERROR)


def record_availability(
    pair: PairState, observation: PairObservation, locations: Mapping[str, LocationStatus], now: datetime
) -> PairState:
    """Return a stopped `pair` with its outage times updated.

    This uses the volume listings in `locations`, which every poll reads, even if the quota defers the pair's own read.
    """
    if not pair.is_stopped:
        return pair
    if _is_in_outage(pair.source, observation, locations):
        pair = replace(pair, source_failed_at=now)
    if _is_in_outage(pair.destination, observation, locations):
        pair = replace(pair, destination_failed_at=now)

    volumes = _get_possibly_active_volumes(pair)
    seen_at = max(pair.active_volume_seen_at or pair.last_observed_at, pair.stopped_at or pair.first_seen_at)
    is_failing = any(_is_failing(pair, volume, observation, locations) for volume in volumes)
    # A drill's test copy is already mounted, so during a drill a gap in Mirrordeck's own reads counts too.
    if now - seen_at > MAX_READ_AGE and (is_failing or pair.drill_volume):
        pair = replace(pair, observation_gap_started_at=seen_at)
    if not is_failing:
        read_times = [_get_last_read_time(volume, observation, locations) or seen_at for volume in volumes]
        seen_at = max(seen_at, min(read_times))
    if seen_at == pair.active_volume_seen_at:
        return pair
    return replace(pair, active_volume_seen_at=seen_at)


def update_last_observed_time(
    pair: PairState, observation: PairObservation, locations: Mapping[str, LocationStatus]
) -> PairState:
    """Advance `last_observed_at` to the latest time by which both the pair and its active volume had been read."""
    read_times = [pair.read_at]
    for volume in _get_possibly_active_volumes(pair):
        if not observation.get_endpoint(volume):
            read_times.append(_get_location_status(volume, locations).read_at or pair.last_observed_at)
    return replace(pair, last_observed_at=max(pair.last_observed_at, min(read_times)))


def _get_possibly_active_volumes(pair: PairState) -> Sequence[VolumeName]:
    return [pair.active_volume] if pair.active_volume else pair.volumes


def _get_location_status(volume: VolumeName, locations: Mapping[str, LocationStatus]) -> LocationStatus:
    return locations.get(volume.project_location, LocationStatus())


def _get_last_read_time(
    volume: VolumeName, observation: PairObservation, locations: Mapping[str, LocationStatus]
) -> datetime | None:
    if observation.get_endpoint(volume):
        return observation.started_at
    return _get_location_status(volume, locations).read_at


def _is_in_outage(volume: VolumeName, observation: PairObservation, locations: Mapping[str, LocationStatus]) -> bool:
    cause = _get_location_status(volume, locations).cause
    return cause in _OUTAGE_ERROR_CATEGORIES and not observation.get_endpoint(volume)


def _is_failing(
    pair: PairState, volume: VolumeName, observation: PairObservation, locations: Mapping[str, LocationStatus]
) -> bool:
    """Return whether `volume` is unavailable, or unreadable for any cause other than quota."""
    if pair.get_volume_condition(volume).is_unavailable:
        return True
    cause = _get_location_status(volume, locations).cause
    return cause not in (None, ErrorCategory.QUOTA) and not observation.get_endpoint(volume)
