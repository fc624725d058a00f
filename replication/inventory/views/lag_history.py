"""A pair's lag history: the chart on its page, and the CSV export."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.audit.domain.events import AuditEvent
from replication.audit.models import AuditEntry
from replication.audit.selectors import get_audit_entries
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.http.downloads import build_csv_response
from replication.inventory.charts.lag_chart import LagChart, TimeBuckets, build_lag_chart
from replication.inventory.domain.compliance import ComplianceDurations
from replication.inventory.domain.lag_history import (
    SAMPLE_RETENTION_DAYS,
    SUMMARY_RETENTION_DAYS,
    LagTotals,
    sum_lag_intervals,
    to_unix_time,
)
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.lag_history import (
    get_compliance_by_pair,
    get_compliance_from_intervals,
    get_daily_targets,
    get_daily_totals,
    get_pair_measurement_end,
    list_lag_intervals,
)


class ChartRange(NamedTuple):
    label: str
    day_count: int


# By the value of the `range` query parameter.
CHART_RANGES = {
    "day": ChartRange("24 hours", 1),
    "week": ChartRange("7 days", 7),
    "month": ChartRange("30 days", SAMPLE_RETENTION_DAYS),
    "year": ChartRange("13 months", SUMMARY_RETENTION_DAYS),
}
_DEFAULT_RANGE_NAME = "day"
_MIN_CHART_AGE = timedelta(minutes=12)
_MIN_CHART_SECONDS = 60
_MARKER_EVENTS = (
    AuditEvent.STEP_DONE,
    AuditEvent.OUT_OF_BAND_STATE_CHANGE,
    AuditEvent.OUT_OF_BAND_TRANSFER,
    AuditEvent.OUT_OF_BAND_DELETION,
    AuditEvent.OBJECTIVE_SET,
)
_MAX_MARKER_COUNT = 40
_CSV_HEADERS = [
    "day_utc",
    "seconds_within",
    "seconds_beyond",
    "worst_lag_seconds",
    "transfers",
    "longest_transfer_seconds",
    "transferred_bytes",
    "objective_seconds",
]


@dataclass(frozen=True)
class LagHistory:
    """The data of `inventory/lag_history.html`."""

    range_name: str
    chart: LagChart
    transfer_count: int
    transferred_bytes: int
    compliance: ComplianceDurations


def build_lag_history(pair: Pair, range_name: str, now: datetime) -> LagHistory:
    """Return the history over `CHART_RANGES[range_name]`. An unknown name selects the default range."""
    if range_name not in CHART_RANGES:
        range_name = _DEFAULT_RANGE_NAME
    day_count = CHART_RANGES[range_name].day_count
    range_start = now - timedelta(days=day_count)
    chart_start = min(max(range_start, pair.first_seen_at), now - _MIN_CHART_AGE)
    chart_end = max(get_pair_measurement_end(pair, now), to_unix_time(chart_start) + _MIN_CHART_SECONDS)
    buckets = TimeBuckets(to_unix_time(chart_start), chart_end)
    intervals = []
    if day_count > SAMPLE_RETENTION_DAYS:
        daily_totals = get_daily_totals(pair, day_count, now)
        totals = sum(daily_totals.values(), LagTotals())
        buckets.add_daily_totals(daily_totals)
    else:
        intervals = [interval for interval in list_lag_intervals(pair, day_count, now) if interval.end > buckets.start]
        totals = sum_lag_intervals(intervals, target_seconds=0)
        buckets.add_intervals(intervals)
    if day_count < SAMPLE_RETENTION_DAYS:
        compliance = get_compliance_from_intervals(pair, intervals, range_start, now)
    else:
        compliance = get_compliance_by_pair([pair.key], day_count, now)[pair.key]
    return LagHistory(
        range_name=range_name,
        chart=build_lag_chart(buckets, pair.rpo_target, _list_marker_entries(pair.key, chart_start)),
        transfer_count=totals.transfer_count,
        transferred_bytes=totals.transferred_kib * 1024,
        compliance=compliance,
    )


@role_required(Role.VIEWER)
def export_lag_history_csv(request: AuthenticatedHttpRequest, key: str) -> HttpResponseBase:
    pair = get_object_or_404(Pair, key=key)
    targets = get_daily_targets(pair)
    rows = (
        [
            day,
            totals.compliant_seconds,
            totals.noncompliant_seconds,
            totals.max_lag_seconds,
            totals.transfer_count,
            totals.max_transfer_seconds,
            totals.transferred_kib * 1024,
            targets.get(day),
        ]
        for day, totals in get_daily_totals(pair, SUMMARY_RETENTION_DAYS, timezone.now()).items()
    )
    return build_csv_response(f"history-{key}.csv", _CSV_HEADERS, rows)


def _list_marker_entries(pair_key: str, start: datetime) -> list[AuditEntry]:
    """Return the audit entries to mark, oldest first. A job with several steps is marked once, at its last."""
    entries = get_audit_entries(pair_key=pair_key).filter(event__in=_MARKER_EVENTS, at__gte=start).defer("details")
    # An entry with no request is keyed by its negated sequence number, which equals no request id.
    last_entries = {entry.request_id or -entry.seq: entry for entry in reversed(entries[:_MAX_MARKER_COUNT])}
    return sorted(last_entries.values(), key=lambda entry: entry.seq)
