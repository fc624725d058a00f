"""Reading lag history and RPO compliance. A period of `day_count` days is today and that many whole days before it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from django.db.models import Sum

from replication.common.bulk import build_in_subquery
from replication.common.serialization import decode_value
from replication.inventory.domain.compliance import ComplianceDurations, build_compliance
from replication.inventory.domain.lag_history import (
    SUMMARY_RETENTION_DAYS,
    LagColumns,
    LagInterval,
    LagTotals,
    OpenLagInterval,
    clip_lag_intervals,
    close_lag_interval,
    decode_lag_intervals,
    get_day_start,
    get_measurement_end,
    get_utc_date,
    sum_lag_intervals,
    to_unix_time,
)
from replication.inventory.domain.objectives import is_target_unattainable
from replication.inventory.models.lag_history import DailyLagSamples, DailyLagSummary
from replication.inventory.models.pairs import Pair


@dataclass(frozen=True, slots=True)
class _ComplianceColumns(LagColumns):
    """The columns of `Pair` that `get_compliance_by_pair` reads."""

    key: str
    first_seen_at: datetime
    removed_at: datetime | None
    target_changed_at: int
    prior_compliant_seconds: int
    prior_noncompliant_seconds: int


def list_period_days(day_count: int, now: datetime) -> list[date]:
    """Return the days of the period, oldest first."""
    return [now.date() - timedelta(days=days_ago) for days_ago in range(day_count, -1, -1)]


def list_lag_intervals(pair: Pair, day_count: int, now: datetime) -> list[LagInterval]:
    """Return the period's intervals, oldest first, including the open one."""
    rows = DailyLagSamples.objects.filter(key=pair.key, day__in=list_period_days(day_count, now)).order_by("day")
    intervals = [interval for row in rows for interval in decode_lag_intervals(row.day, bytes(row.encoded_intervals))]
    # A poll may have closed the open interval since `pair` was loaded.
    stored_until = intervals[-1].end if intervals else 0
    return intervals + _list_open_intervals(_get_open_interval(pair), min_start=stored_until)


def get_pair_measurement_end(pair: Pair, now: datetime) -> int:
    return get_measurement_end(_get_open_interval(pair), now)


def get_daily_totals(pair: Pair, day_count: int, now: datetime) -> dict[date, LagTotals]:
    """Return the totals of each observed day in the period, oldest first."""
    days = list_period_days(day_count, now)
    rows = DailyLagSummary.objects.filter(key=pair.key, day__in=days).values()
    totals = defaultdict(LagTotals, {row["day"]: decode_value(LagTotals, row) for row in rows})
    open_interval = _get_open_interval(pair)
    for interval in _list_open_intervals(open_interval):
        totals[get_utc_date(interval.start)] += sum_lag_intervals([interval], open_interval.target_seconds or 0)
    return {day: totals[day] for day in days if day in totals}


def get_daily_targets(pair: Pair) -> dict[date, int | None]:
    """Return the RPO target that each observed day was measured against, or None where there was no single one."""
    days = list_period_days(SUMMARY_RETENTION_DAYS, pair.read_at)
    targets = dict(DailyLagSummary.objects.filter(key=pair.key, day__in=days).values_list("day", "rpo_target_seconds"))
    open_interval = _get_open_interval(pair)
    current_target = open_interval.target_seconds
    for interval in _list_open_intervals(open_interval):
        day = get_utc_date(interval.start)
        targets[day] = current_target if targets.get(day, current_target) == current_target else None
    return targets


def get_compliance_from_intervals(
    pair: Pair, intervals: Iterable[LagInterval], start: datetime, now: datetime
) -> ComplianceDurations:
    """Return the compliance since `start`, which need not be a midnight. `intervals` must cover that period."""
    columns = decode_value(LagColumns, pair)
    measured_since = max(to_unix_time(max(start, pair.first_seen_at)), pair.target_changed_at)
    totals = sum_lag_intervals(clip_lag_intervals(intervals, measured_since), columns.effective_target_seconds or 0)
    return build_compliance(columns, totals, measured_since, pair.removed_at or now)


def get_compliance_by_pair(keys: Collection[str], day_count: int, now: datetime) -> dict[str, ComplianceDurations]:
    """Return each pair's compliance over the period, by key.

    Measurement starts no earlier than the pair's first read or last target change, and ends at its removal.
    """
    days = list_period_days(day_count, now)
    period_start = get_day_start(days[0])
    rows = Pair.objects.filter(key__in=keys).values(*_ComplianceColumns.__dataclass_fields__)
    pairs = [decode_value(_ComplianceColumns, row) for row in rows]
    stored_totals = _sum_daily_summaries(keys, days)
    earlier_totals = _sum_before_target_change([pair for pair in pairs if pair.target_changed_at >= period_start], days)

    compliance_by_key = {}
    for pair in pairs:
        open_interval = pair.open_interval
        open_intervals = _list_open_intervals(open_interval, min_start=period_start)
        open_totals = sum_lag_intervals(open_intervals, open_interval.target_seconds or 0)
        period_totals = stored_totals.get(pair.key, LagTotals()) + open_totals
        earlier = earlier_totals.get(pair.key, LagTotals())
        current = LagTotals(
            compliant_seconds=period_totals.compliant_seconds - earlier.compliant_seconds,
            noncompliant_seconds=period_totals.noncompliant_seconds - earlier.noncompliant_seconds,
        )
        measured_since = max(period_start, to_unix_time(pair.first_seen_at), pair.target_changed_at)
        compliance_by_key[pair.key] = build_compliance(pair, current, measured_since, pair.removed_at or now, earlier)
    return compliance_by_key


def count_unattainable_targets(keys: Iterable[str]) -> int:
    """Return how many of the pairs have a schedule that cannot meet their RPO target."""
    rows = Pair.objects.monitored().filter(key__in=build_in_subquery(keys))
    return sum(is_target_unattainable(*values) for values in rows.values_list("schedule", "rpo_target_seconds"))


def _get_open_interval(pair: Pair) -> OpenLagInterval:
    return decode_value(LagColumns, pair).open_interval


def _list_open_intervals(interval: OpenLagInterval, *, min_start: int = 0) -> list[LagInterval]:
    """Return the part of `interval` from `min_start` to its last read, split by day."""
    return close_lag_interval(interval._replace(start=max(interval.start, min_start)), interval.read_at)


def _sum_before_target_change(pairs: Collection[_ComplianceColumns], days: Collection[date]) -> dict[str, LagTotals]:
    """Return, by pair key, the time in `days` that was measured against earlier targets."""
    keys_by_change_day = defaultdict(list)
    for pair in pairs:
        keys_by_change_day[get_utc_date(pair.target_changed_at)].append(pair.key)
    totals: defaultdict[str, LagTotals] = defaultdict(LagTotals)
    for change_day, keys in keys_by_change_day.items():
        totals.update(_sum_daily_summaries(keys, [day for day in days if day < change_day]))
    for pair in pairs:
        totals[pair.key] += LagTotals(pair.prior_compliant_seconds, pair.prior_noncompliant_seconds)
    return totals


def _sum_daily_summaries(keys: Collection[str], days: Collection[date]) -> dict[str, LagTotals]:
    rows = DailyLagSummary.objects.filter(key__in=keys, day__in=days).values_list("key")
    sums = rows.annotate(Sum("compliant_seconds"), Sum("noncompliant_seconds"))
    return {key: LagTotals(compliant, noncompliant) for key, compliant, noncompliant in sums}
