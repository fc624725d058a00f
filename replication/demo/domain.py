"""Generating a plausible lag history for the demo's pairs. It is deterministic for each pair key."""

from dataclasses import replace
from datetime import timedelta
from random import Random

from replication.inventory.domain.lag_history import (
    SAMPLE_RETENTION_DAYS,
    SECONDS_PER_DAY,
    LagInterval,
    OpenLagInterval,
    TransferStatistics,
    close_lag_interval,
    from_unix_time,
    to_unix_time,
)
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import SCHEDULE_INTERVALS

_HOUR_SECONDS = 3600
_TRANSFER_BYTES_PER_SECOND = 40_000


def generate_lag_history(pair: PairState) -> tuple[PairState, list[LagInterval]]:
    """Return `pair` with a backdated first read and drill, and the lag intervals up to its recovery point.

    Some pairs have stalled transfers, and every pair has one night without observations.
    """
    random = Random(pair.key)
    schedule_seconds = int(SCHEDULE_INTERVALS[pair.schedule].total_seconds())
    latest_point = to_unix_time(pair.recovery_point or pair.read_at)
    history_end = to_unix_time(pair.first_seen_at)
    history_start = history_end - SAMPLE_RETENTION_DAYS * SECONDS_PER_DAY
    stalls = _generate_stalls(random, history_end, schedule_seconds)
    gap_start = history_end - 12 * SECONDS_PER_DAY
    observation_gap = range(gap_start, gap_start + 9 * _HOUR_SECONDS)
    typical_transfer_seconds = schedule_seconds // random.randint(20, 60)

    intervals: list[LagInterval] = []
    interval_start = history_start
    current_point = latest_point - ((latest_point - history_start) // schedule_seconds + 1) * schedule_seconds
    for next_point in range(current_point + schedule_seconds, latest_point + 1, schedule_seconds):
        if next_point != latest_point and any(next_point in stall for stall in stalls):
            continue
        backlog_factor = ((next_point - current_point) / schedule_seconds) ** 0.5
        transfer_seconds = int(typical_transfer_seconds * (0.6 + random.random()) * backlog_factor) + 1
        interval_end = max(interval_start, min(history_end, next_point + transfer_seconds))
        if interval_start not in observation_gap and interval_end > interval_start:
            open_interval = OpenLagInterval(interval_start, interval_end, current_point, schedule_seconds)
            *earlier_intervals, last_interval = close_lag_interval(open_interval, interval_end)
            transfer = TransferStatistics(transfer_seconds, transfer_seconds * _TRANSFER_BYTES_PER_SECOND)
            intervals += [*earlier_intervals, last_interval._replace(transfer=transfer)]
        interval_start = interval_end
        current_point = next_point
    open_interval = OpenLagInterval(interval_start, history_end, current_point, schedule_seconds)
    intervals += close_lag_interval(open_interval, history_end)

    drill_age_days = random.choice([None, 9, 9, 9, 23, 23, 23, 58, 58, 104])
    backdated_pair = replace(
        pair,
        first_seen_at=from_unix_time(history_start),
        last_drill_passed_at=pair.read_at - timedelta(days=drill_age_days) if drill_age_days else None,
    )
    return backdated_pair, intervals


def _generate_stalls(random: Random, history_end: int, schedule_seconds: int) -> list[range]:
    """Return the ranges of Unix time in which no transfer starts."""
    stalls = []
    for _ in range(random.choice([0, 0, 1, 2, 4])):
        start = history_end - random.randrange(_HOUR_SECONDS, 29 * SECONDS_PER_DAY)
        duration = random.randint(3, 9) * min(schedule_seconds, 8 * _HOUR_SECONDS)
        stalls.append(range(start, start + duration))
    return stalls
