"""The geometry of a pair's lag chart. Each time bucket shows its maximum, so that downsampling loses no peak."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import groupby
from math import ceil

from replication.audit.models import AuditEntry
from replication.common.formatting import format_exact_duration
from replication.inventory.domain.lag_history import (
    SECONDS_PER_DAY,
    LagInterval,
    LagTotals,
    from_unix_time,
    get_day_start,
    to_unix_time,
)

# One bucket per unit of width.
CHART_WIDTH = 720
CHART_HEIGHT = 100

_MINUTE = 60
_HOUR = 3600
# In seconds. Half of each maximum is also a round number, for the middle axis label.
_AXIS_MAXIMA = (
    *(minutes * _MINUTE for minutes in (2, 4, 10, 20, 30)),
    *(hours * _HOUR for hours in (1, 2, 4, 6, 8, 12, 24, 48)),
)
_TICK_INTERVALS = (
    *(minutes * _MINUTE for minutes in (5, 15)),
    *(hours * _HOUR for hours in (1, 3, 6)),
    *(days * SECONDS_PER_DAY for days in (1, 2, 7, 28, 91)),
)
_MAX_TICK_COUNT = 5
# Closer events share one marker, so that markers do not overlap on a phone.
_MIN_MARKER_DISTANCE_PERCENT = 7


class TimeBuckets:
    """The period between two Unix times, divided into `CHART_WIDTH` buckets."""

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.end = end
        self.bucket_seconds = (end - start) / CHART_WIDTH
        self.observed_seconds = [0.0] * CHART_WIDTH
        self.max_lag_seconds: list[int | None] = [None] * CHART_WIDTH
        self.max_transfer_seconds: list[int | None] = [None] * CHART_WIDTH

    def add_intervals(self, intervals: Iterable[LagInterval]) -> None:
        for start, end, recovery_point, transfer in intervals:
            for index, overlap_seconds, overlap_end in self._iterate_overlaps(start, end):
                self.observed_seconds[index] += overlap_seconds
                if recovery_point is not None:
                    _update_maximum(self.max_lag_seconds, index, int(overlap_end) - recovery_point)
                if transfer and transfer.duration_seconds is not None and overlap_end == end:
                    _update_maximum(self.max_transfer_seconds, index, transfer.duration_seconds)

    def add_daily_totals(self, totals_by_day: Mapping[date, LagTotals]) -> None:
        for day, totals in totals_by_day.items():
            start = max(self.start, get_day_start(day))
            end = min(self.end, get_day_start(day) + SECONDS_PER_DAY)
            for index, overlap_seconds, _ in self._iterate_overlaps(start, end):
                self.observed_seconds[index] += overlap_seconds * totals.observed_seconds / (end - start)
                # In a summary, 0 means no value.
                if totals.max_lag_seconds:
                    _update_maximum(self.max_lag_seconds, index, totals.max_lag_seconds)
                if totals.max_transfer_seconds:
                    _update_maximum(self.max_transfer_seconds, index, totals.max_transfer_seconds)

    def to_percent(self, unix_time: int) -> float:
        return round(100 * min(1, (unix_time - self.start) / (self.end - self.start)), 1)

    def _iterate_overlaps(self, start: int, end: int) -> Iterator[tuple[int, float, float]]:
        """Yield the index of each bucket that overlaps `start` to `end`, with the overlap's duration and end."""
        first_index = max(0, int((start - self.start) / self.bucket_seconds))
        end_index = min(CHART_WIDTH, ceil((end - self.start) / self.bucket_seconds))
        for index in range(first_index, end_index):
            bucket_start = self.start + index * self.bucket_seconds
            overlap_start = max(start, bucket_start)
            overlap_end = min(end, bucket_start + self.bucket_seconds)
            if overlap_end > overlap_start:
                yield index, overlap_end - overlap_start, overlap_end


@dataclass(frozen=True)
class EventMarker:
    # Horizontal positions are percentages of the chart's width.
    percent: float
    entries: list[tuple[float, AuditEntry]]


@dataclass(frozen=True)
class LagChart:
    start: datetime
    # The y axis, from the top.
    axis_labels: list[str]
    # The x axis: positions in percent, with their labels.
    ticks: list[tuple[float, str]]
    max_lag: timedelta | None
    # The unobserved periods: left edge and width, in percent.
    gaps: list[tuple[float, float]]
    # SVG paths, in a view box of `CHART_WIDTH` by `CHART_HEIGHT`.
    line_path: str
    area_path: str
    excess_path: str
    no_copy_path: str
    transfers_path: str
    target_y: float | None
    max_transfer_duration: timedelta | None
    markers: list[EventMarker]


def build_lag_chart(buckets: TimeBuckets, rpo_target: timedelta | None, entries: Sequence[AuditEntry]) -> LagChart:
    """Return the chart of `buckets`, with markers for `entries`, which must be oldest first."""
    target_seconds = rpo_target.total_seconds() if rpo_target else 0
    max_lag = max((lag for lag in buckets.max_lag_seconds if lag is not None), default=None)
    max_transfer = max((seconds for seconds in buckets.max_transfer_seconds if seconds is not None), default=None)
    axis_maximum = _get_axis_maximum(max(max_lag or 0, target_seconds * 1.1, 2 * _MINUTE))
    target_y = round(CHART_HEIGHT * (1 - target_seconds / axis_maximum), 1)

    gap_flags = [seconds < buckets.bucket_seconds / 2 for seconds in buckets.observed_seconds]
    lag_ys = [_scale_to_y(lag, axis_maximum) for lag in buckets.max_lag_seconds]
    excess_ys = [
        y if target_seconds and lag and lag > target_seconds else None
        for y, lag in zip(lag_ys, buckets.max_lag_seconds, strict=True)
    ]
    no_copy_ys = [0 if y is None and not is_gap else None for y, is_gap in zip(lag_ys, gap_flags, strict=True)]
    transfer_ys = [_scale_to_y(seconds, max_transfer or 1) for seconds in buckets.max_transfer_seconds]
    return LagChart(
        start=from_unix_time(buckets.start),
        axis_labels=[format_exact_duration(axis_maximum), format_exact_duration(axis_maximum // 2), "0"],
        ticks=list(_iterate_ticks(buckets)),
        max_lag=None if max_lag is None else timedelta(seconds=max_lag),
        gaps=list(_iterate_bands(gap_flags)),
        line_path=_build_step_path(lag_ys),
        area_path=_build_step_path(lag_ys, baseline_y=CHART_HEIGHT),
        excess_path=_build_step_path(excess_ys, baseline_y=target_y),
        no_copy_path=_build_step_path(no_copy_ys, baseline_y=CHART_HEIGHT),
        transfers_path=_build_step_path(transfer_ys, baseline_y=CHART_HEIGHT),
        target_y=target_y if target_seconds else None,
        max_transfer_duration=None if max_transfer is None else timedelta(seconds=max_transfer),
        markers=_build_markers(buckets, entries),
    )


def _update_maximum(maxima: list[int | None], index: int, value: int) -> None:
    maxima[index] = max(maxima[index] or 0, value)


def _scale_to_y(value: float | None, maximum: float) -> int | None:
    if value is None:
        return None
    return min(CHART_HEIGHT - 1, round(CHART_HEIGHT * (1 - value / maximum)))


def _get_axis_maximum(seconds: float) -> int:
    for maximum in _AXIS_MAXIMA:
        if maximum >= seconds:
            return maximum
    return 2 * SECONDS_PER_DAY * ceil(seconds / (2 * SECONDS_PER_DAY))


def _build_step_path(ys: Iterable[int | None], *, baseline_y: float | None = None) -> str:
    """Return a step line through `ys` that breaks at each None, or the area between that line and `baseline_y`."""
    subpaths = []
    for has_value, points in groupby(enumerate(ys), key=lambda point: point[1] is not None):
        if not has_value:
            continue
        steps = [list(step_points) for _, step_points in groupby(points, key=lambda point: point[1])]
        start_x, start_y = steps[0][0]
        commands = "".join(f"V{y}H{x + 1}" for *_, (x, y) in steps)
        if baseline_y is None:
            subpaths.append(f"M{start_x} {start_y}{commands}")
        else:
            subpaths.append(f"M{start_x} {baseline_y}{commands}V{baseline_y}Z")
    return "".join(subpaths)


def _iterate_bands(flags: Iterable[bool]) -> Iterator[tuple[float, float]]:
    """Yield the left edge and width, in percent, of each run of true `flags`."""
    for flag, run in groupby(enumerate(flags), key=lambda item: item[1]):
        if flag:
            indexes = [index for index, _ in run]
            yield round(100 * indexes[0] / CHART_WIDTH, 2), round(100 * len(indexes) / CHART_WIDTH, 2)


def _iterate_ticks(buckets: TimeBuckets) -> Iterator[tuple[float, str]]:
    period_seconds = buckets.end - buckets.start
    interval = next(interval for interval in _TICK_INTERVALS if period_seconds / interval <= _MAX_TICK_COUNT)
    for unix_time in range(ceil(buckets.start / interval) * interval, buckets.end, interval):
        percent = buckets.to_percent(unix_time)
        if 3 < percent < 96:  # A label nearer to an edge would be clipped.
            time = from_unix_time(unix_time)
            yield percent, f"{time:%H:%M}" if unix_time % SECONDS_PER_DAY else f"{time.day} {time:%b}"


def _build_markers(buckets: TimeBuckets, entries: Sequence[AuditEntry]) -> list[EventMarker]:
    markers: list[EventMarker] = []
    for entry in entries:
        percent = buckets.to_percent(to_unix_time(entry.at))
        if not markers or percent - markers[-1].percent > _MIN_MARKER_DISTANCE_PERCENT:
            markers.append(EventMarker(percent, []))
        markers[-1].entries.append((percent, entry))
    return markers
