"""Updating each pair's lag history. A read that changes nothing writes no history row."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from datetime import date

import msgspec
from django.db import DatabaseError, transaction
from django.db.models import Q

from replication.common.serialization import decode_value, to_column_values
from replication.integrations.netapp.types import ReplicationEndpoint
from replication.inventory.domain.health import get_freshness_deadline
from replication.inventory.domain.lag_history import (
    LAG_COLUMN_NAMES,
    LagColumns,
    LagInterval,
    LagTotals,
    TransferStatistics,
    advance_lag_interval,
    encode_lag_intervals,
    get_transferred_kib,
    get_utc_date,
    sum_lag_intervals,
    to_unix_time,
)
from replication.inventory.domain.objectives import ObjectiveSettings
from replication.inventory.domain.pair_state import PairState
from replication.inventory.models.lag_history import DailyLagSamples, DailyLagSummary
from replication.inventory.models.pairs import MonitoringColumns, Pair

# By pair key: intervals that follow those stored for their day, and the RPO target in seconds that applied to them.
type ClosedLagIntervals = Mapping[str, tuple[Sequence[LagInterval], int]]

_logger = logging.getLogger(__name__)
_PAIR_COLUMN_NAMES = {*(field.name for field in fields(MonitoringColumns)), *LAG_COLUMN_NAMES}
_TOTALS_COLUMN_NAMES = [field.name for field in fields(LagTotals)]


def update_lag_history(
    pairs: Sequence[PairState],
    endpoints: Mapping[str, ReplicationEndpoint],
    objective_settings: Mapping[str, ObjectiveSettings],
    poll_delays: Mapping[str, int],
) -> dict[str, MonitoringColumns]:
    """Store the intervals that the new states close, and return each pair's new monitoring columns by key.

    Call it before the rows of `pairs` are replaced. `save_pairs` describes the other parameters.
    """
    rows = Pair.objects.filter(key__in=[pair.key for pair in pairs]).values("key", *_PAIR_COLUMN_NAMES)
    stored_rows = {row["key"]: row for row in rows}
    columns_by_key = {}
    closed_intervals = {}
    retargeted_keys = []
    for pair in pairs:
        key = pair.key
        endpoint = endpoints.get(key)
        byte_counter = endpoint.transferred_bytes if endpoint else None
        if key not in stored_rows:
            columns_by_key[key] = MonitoringColumns(
                lag_interval_start=to_unix_time(pair.read_at),
                transferred_bytes_baseline=byte_counter,
                poll_delay_seconds=poll_delays.get(key, 0),
            )
            continue

        columns = decode_value(MonitoringColumns, stored_rows[key])
        if objectives := objective_settings.get(key):
            columns = replace(
                columns,
                rpo_target_seconds=objectives.rpo_target_seconds,
                drill_interval_days=objectives.drill_interval_days,
            )
        poll_delay = poll_delays.get(key, columns.poll_delay_seconds)
        fresh_until = get_freshness_deadline(pair, poll_delay)
        before = decode_value(LagColumns, stored_rows[key])
        after = LagColumns.from_state(pair, columns.lag_interval_start, columns.rpo_target_seconds, fresh_until)
        previous_interval = before.open_interval
        current_interval = after.open_interval
        transfer = TransferStatistics(
            duration_seconds=endpoint.last_transfer_seconds if endpoint else None,
            transferred_kib=get_transferred_kib(columns.transferred_bytes_baseline, byte_counter),
        )
        intervals, next_start = advance_lag_interval(previous_interval, current_interval, transfer)
        if intervals and previous_interval.target_seconds:
            closed_intervals[key] = (intervals, previous_interval.target_seconds)
        if byte_counter is not None and current_interval.recovery_point != previous_interval.recovery_point:
            columns = replace(columns, transferred_bytes_baseline=byte_counter)
        if after.effective_target_seconds != before.effective_target_seconds:
            columns = replace(
                columns, target_changed_at=next_start, prior_compliant_seconds=0, prior_noncompliant_seconds=0
            )
            retargeted_keys.append(key)
        columns_by_key[key] = replace(columns, lag_interval_start=next_start, poll_delay_seconds=poll_delay)

    if closed_intervals:
        _try_store_lag_intervals(closed_intervals)
    return columns_by_key | _load_prior_durations({key: columns_by_key[key] for key in retargeted_keys})


def store_lag_intervals(closed_intervals: ClosedLagIntervals) -> None:
    """Append the intervals to each day's samples, and add them to its summary."""
    intervals_by_record = defaultdict[tuple[date, str], list[LagInterval]](list)
    for key, (intervals, _) in closed_intervals.items():
        for interval in intervals:
            intervals_by_record[get_utc_date(interval.start), key].append(interval)
    condition = Q(day__in={day for day, _ in intervals_by_record}, key__in=list(closed_intervals))
    stored_samples = {
        (row.day, row.key): bytes(row.encoded_intervals) for row in DailyLagSamples.objects.filter(condition)
    }
    stored_summaries = {(row.day, row.key): row for row in DailyLagSummary.objects.filter(condition)}

    samples = []
    summaries = []
    for (day, key), day_intervals in intervals_by_record.items():
        encoded_intervals = encode_lag_intervals(day_intervals, stored_samples.get((day, key)))
        samples.append(DailyLagSamples(day=day, key=key, encoded_intervals=encoded_intervals))
        _, target_seconds = closed_intervals[key]
        totals = sum_lag_intervals(day_intervals, target_seconds)
        day_target: int | None = target_seconds
        if stored_summary := stored_summaries.get((day, key)):
            totals += decode_value(LagTotals, stored_summary)
            if stored_summary.rpo_target_seconds != target_seconds:
                day_target = None
        summaries.append(DailyLagSummary(day=day, key=key, rpo_target_seconds=day_target, **to_column_values(totals)))
    DailyLagSamples.objects.bulk_create(
        samples, update_conflicts=True, unique_fields=["day", "key"], update_fields=["encoded_intervals"]
    )
    DailyLagSummary.objects.bulk_create(
        summaries,
        update_conflicts=True,
        unique_fields=["day", "key"],
        update_fields=[*_TOTALS_COLUMN_NAMES, "rpo_target_seconds"],
    )


def _try_store_lag_intervals(closed_intervals: ClosedLagIntervals) -> None:
    """Log a failure and continue, so that it cannot prevent a promote (rule 8). Lost intervals count as unobserved."""
    try:
        with transaction.atomic():
            store_lag_intervals(closed_intervals)
    except DatabaseError, msgspec.DecodeError:
        _logger.exception("Failed to store the lag history of %d pairs", len(closed_intervals))


def _load_prior_durations(columns_by_key: Mapping[str, MonitoringColumns]) -> dict[str, MonitoringColumns]:
    """For pairs whose RPO target just changed, return the columns with that day's durations under earlier targets."""
    change_days = {key: get_utc_date(columns.target_changed_at) for key, columns in columns_by_key.items()}
    summaries = DailyLagSummary.objects.filter(key__in=change_days, day__in=set(change_days.values()))
    return {
        summary.key: replace(
            columns_by_key[summary.key],
            prior_compliant_seconds=summary.compliant_seconds,
            prior_noncompliant_seconds=summary.noncompliant_seconds,
        )
        for summary in summaries
        if summary.day == change_days[summary.key]
    }
