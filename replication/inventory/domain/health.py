"""A pair's health. It is never better than the worst fact about the pair (rule 9)."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum

from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.integrations.netapp.types import (
    FAILED_REPLICATION_STATES,
    MIRRORED_STATES,
    PENDING_REPLICATION_STATES,
    UNRECOGNIZED_STATE,
    LocationStatus,
)
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import ACTIVE_VOLUME_TIMEOUT, MAX_READ_AGE, SCHEDULE_INTERVALS


class Health(StrEnum):
    """The members are ordered worst first."""

    CRITICAL = "critical"
    UNKNOWN = "unknown"
    STOPPED = "stopped"
    LATE = "late"
    PREPARING = "preparing"
    EXTERNAL = "external"
    OK = "ok"


def get_mirror_health(pair: PairState, locations: Mapping[str, LocationStatus], now: datetime) -> Health:
    """Return the health of the mirror alone: its state, and its lag against its schedule."""
    if pair.read_error or pair.removed_at:
        return Health.UNKNOWN
    if pair.is_managed_by_ontap:
        return Health.EXTERNAL
    if pair.is_stopped:
        return Health.STOPPED
    if pair.mirror_state == "ABORTED":
        return Health.CRITICAL
    is_readable = all(
        volume.project_location in locations and not locations[volume.project_location].cause
        for volume in pair.volumes
        if volume
    )
    if pair.is_catching_up or pair.mirror_state not in MIRRORED_STATES:
        return Health.PREPARING if is_readable else Health.UNKNOWN
    interval = SCHEDULE_INTERVALS.get(pair.schedule)
    if interval is None or pair.recovery_point is None:
        return Health.UNKNOWN
    lag = now - pair.recovery_point
    if lag > 3 * interval:
        return Health.CRITICAL
    if lag > 2 * interval:
        return Health.LATE
    if not is_readable:
        return Health.UNKNOWN
    if pair.replication_state in PENDING_REPLICATION_STATES:
        return Health.PREPARING
    return Health.EXTERNAL if pair.is_hybrid else Health.OK


def get_overall_health(
    pair: PairState, mirror_health: Health, *, is_rpo_target_missed: bool, is_overwritten: bool = False
) -> Health:
    """Return the worst of `mirror_health`, the resources' states, the last transfer and the RPO target.

    `is_overwritten` means that an out-of-band overwrite has not been acknowledged.
    """
    if pair.read_error or pair.removed_at:
        return Health.UNKNOWN
    if is_overwritten or pair.replication_state in FAILED_REPLICATION_STATES or pair.has_unavailable_volume:
        return Health.CRITICAL
    candidates = [mirror_health]
    if pair.replication_state == UNRECOGNIZED_STATE or any(
        condition.abnormal_state for condition in pair.volume_conditions
    ):
        candidates.append(Health.UNKNOWN)
    # Google's transfer statistics are not meaningful while a mirror is preparing.
    if is_rpo_target_missed or (pair.has_failed_transfer and mirror_health is not Health.PREPARING):
        candidates.append(Health.LATE)
    return min(candidates, key=list(Health).index)


def describe_last_transfer(pair: PairState, mirror_health: str) -> str:
    """Return the status label of the last transfer.

    Google's `healthy` can be true while the lag is beyond the schedule, so the lag takes precedence.
    """
    if pair.is_healthy is False:
        return "Missed"
    if pair.transfer_error:
        return "Failed"
    if pair.mirror_state == "ABORTED":
        return "Aborted"
    if mirror_health in (Health.LATE, Health.CRITICAL):
        return "Overdue"
    if mirror_health == Health.PREPARING:
        return "Not finished"
    return "Succeeded" if pair.is_healthy and mirror_health != Health.UNKNOWN else "Not reported"


def get_freshness_deadline(pair: PairState, poll_delay_seconds: int, rpo_deadline: datetime | None = None) -> datetime:
    """Return the time after which the pair's health is unknown, unless it is read again.

    `poll_delay_seconds` extends `MAX_READ_AGE`, but never past the time at which the pair may have become late.
    """
    default_deadline = pair.read_at + MAX_READ_AGE
    limits = [default_deadline + timedelta(seconds=poll_delay_seconds), pair.read_at + ACTIVE_VOLUME_TIMEOUT]
    if pair.recovery_point and pair.schedule in SCHEDULE_INTERVALS and not pair.is_stopped:
        late_at = pair.recovery_point + 2 * SCHEDULE_INTERVALS[pair.schedule]
        if late_at >= pair.read_at:
            limits.append(late_at)
    if rpo_deadline and rpo_deadline >= pair.read_at and not pair.is_stopped:
        limits.append(rpo_deadline)
    return max(default_deadline, min(limits))


def get_unhealthy_since(pair: PairState, health: Health, previous_value: datetime | None) -> datetime | None:
    """Return since when the pair has been lagging or failing, or None. Unknown health keeps `previous_value`.

    This distinguishes a problem that an outage caused from one that preceded it.
    """
    if health in (Health.LATE, Health.CRITICAL) or pair.transfer_error or pair.is_healthy is False:
        return previous_value or pair.read_at
    return previous_value if health is Health.UNKNOWN else None


def get_next_problem_time(
    pair: PairState, health: Health, fresh_until: datetime, *deadlines: datetime | None
) -> datetime:
    """Return the earliest time at which the pair can have a problem, so that problem queries skip most pairs."""
    if health is not Health.OK or pair.transfer_error or pair.is_healthy is False:
        # Any past time is correct. This one sorts the oldest copies first in the index, which supplies examples.
        return min(pair.recovery_point or pair.first_seen_at, pair.read_at) - MAX_CLOCK_SKEW
    return min(filter(None, [fresh_until, *deadlines]))
