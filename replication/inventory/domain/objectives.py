"""A pair's objectives: its RPO target and its drill interval."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from replication.common.formatting import format_count
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import SCHEDULE_INTERVALS

DEFAULT_DRILL_INTERVAL_DAYS = 90
# The value of `drill_interval_days` that requires no drills.
NO_DRILL_INTERVAL = 0
MIN_RPO_TARGET = timedelta(minutes=10)
MAX_RPO_TARGET = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class ObjectiveSettings:
    """The objectives configured for a pair or a group. None selects the default."""

    rpo_target_seconds: int | None = None
    drill_interval_days: int | None = None


def resolve_objective_settings(
    pair_settings: ObjectiveSettings, group_settings: Iterable[ObjectiveSettings]
) -> ObjectiveSettings:
    """Return a pair's effective settings: for each objective its own value, or else the strictest of its groups'."""
    groups = list(group_settings)
    group_target = min((group.rpo_target_seconds for group in groups if group.rpo_target_seconds), default=None)
    drill_interval_days = pair_settings.drill_interval_days
    if drill_interval_days is None:
        intervals = [group.drill_interval_days for group in groups if group.drill_interval_days is not None]
        drill_interval_days = min(intervals, key=lambda days: (days == NO_DRILL_INTERVAL, days), default=None)
    return ObjectiveSettings(pair_settings.rpo_target_seconds or group_target, drill_interval_days)


def get_rpo_target(schedule: str, configured_seconds: int | None) -> timedelta | None:
    """Return the configured target, or else the lag at which the pair is late, or None if `schedule` is unknown."""
    if configured_seconds:
        return timedelta(seconds=configured_seconds)
    return 2 * SCHEDULE_INTERVALS[schedule] if schedule in SCHEDULE_INTERVALS else None


def is_target_unattainable(schedule: str, target_seconds: int | None) -> bool:
    """Return whether `schedule` cannot meet the target. Lag peaks at one interval plus a transfer's duration."""
    interval = SCHEDULE_INTERVALS.get(schedule)
    return bool(target_seconds and interval and target_seconds <= interval.total_seconds())


def describe_unattainable_targets(pair_count: int) -> str:
    return (
        f"The schedule of {format_count(pair_count, 'pair')} cannot meet the RPO target, because lag exceeds the "
        "schedule's interval before every transfer ends. Shorten the schedule, or set a target longer than its "
        "interval."
    )


def relaxes_group_target(before: int | None, after: int | None, group_target: int | None) -> bool:
    """Return whether changing a pair's own target from `before` to `after` moves it further beyond its group's."""
    return bool(after and group_target and after > max(group_target, before or 0))


def get_rpo_deadline(pair: PairState, objectives: ObjectiveSettings) -> datetime | None:
    """Return when the current copy exceeds the configured RPO target. The default target has no deadline."""
    if not (objectives.rpo_target_seconds and pair.recovery_point) or pair.removed_at:
        return None
    return pair.recovery_point + timedelta(seconds=objectives.rpo_target_seconds)


def get_drill_due_time(pair: PairState, objectives: ObjectiveSettings) -> datetime | None:
    """Return when the next drill is due, or None if the pair requires none."""
    if pair.is_hybrid or pair.removed_at or objectives.drill_interval_days == NO_DRILL_INTERVAL:
        return None
    interval = timedelta(days=objectives.drill_interval_days or DEFAULT_DRILL_INTERVAL_DAYS)
    return (pair.last_drill_passed_at or pair.first_seen_at) + interval
