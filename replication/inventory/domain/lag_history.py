"""A pair's lag over time. Integer times are Unix times, and days are UTC.

Lag grows linearly until the next transfer, so one `LagInterval` per recovery point represents it exactly.
Invariant: time that no interval covers was not observed, and counts as neither compliant nor noncompliant.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple, Self

import msgspec

from replication.integrations.netapp.types import BASELINE_STATES, PREPARING, STOPPED
from replication.inventory.domain.objectives import get_rpo_target
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import MAX_READ_AGE

SECONDS_PER_DAY = 86400
SAMPLE_RETENTION_DAYS = 30
SUMMARY_RETENTION_DAYS = 397  # the maximum length of 13 months

_EPOCH_DATE = date(1970, 1, 1)


class TransferStatistics(NamedTuple):
    duration_seconds: int | None = None
    transferred_kib: int | None = None


class LagInterval(NamedTuple):
    """An interval within one day during which the pair was observed and its recovery point did not change."""

    start: int
    end: int
    # None while the destination has no copy.
    recovery_point: int | None
    # The transfer that ended the interval.
    transfer: TransferStatistics | None = None


class OpenLagInterval(NamedTuple):
    """The current interval, which is stored in the pair's row until a read closes it."""

    start: int
    read_at: int
    recovery_point: int | None
    # None if lag cannot be measured: the schedule is unknown, or Google does not report the age of the copy.
    target_seconds: int | None
    # A longer time between two reads counts as not observed.
    max_read_gap_seconds: float = MAX_READ_AGE.total_seconds()


@dataclass(frozen=True, slots=True)
class LagColumns:
    """The columns of `Pair` that determine its open interval."""

    lag_interval_start: int
    rpo_target_seconds: int | None
    read_at: datetime
    recovery_point: datetime | None
    schedule: str
    mirror_state: str
    fresh_until: datetime

    @classmethod
    def from_state(
        cls, pair: PairState, lag_interval_start: int, rpo_target_seconds: int | None, fresh_until: datetime
    ) -> Self:
        return cls(
            lag_interval_start=lag_interval_start,
            rpo_target_seconds=rpo_target_seconds,
            read_at=pair.read_at,
            recovery_point=pair.recovery_point,
            schedule=pair.schedule,
            mirror_state=pair.mirror_state,
            fresh_until=fresh_until,
        )

    @property
    def effective_target_seconds(self) -> int | None:
        """The configured RPO target, or else the schedule's default."""
        target = get_rpo_target(self.schedule, self.rpo_target_seconds)
        return int(target.total_seconds()) if target else None

    @property
    def open_interval(self) -> OpenLagInterval:
        is_measurable = self.recovery_point or self.mirror_state in (*BASELINE_STATES, PREPARING, STOPPED)
        return OpenLagInterval(
            start=self.lag_interval_start,
            read_at=to_unix_time(self.read_at),
            recovery_point=to_unix_time(self.recovery_point) if self.recovery_point else None,
            target_seconds=self.effective_target_seconds if is_measurable else None,
            max_read_gap_seconds=(self.fresh_until - self.read_at).total_seconds(),
        )


LAG_COLUMN_NAMES = tuple(column.name for column in fields(LagColumns))


@dataclass(frozen=True, slots=True)
class LagTotals:
    """Aggregates over lag intervals."""

    compliant_seconds: int = 0
    noncompliant_seconds: int = 0
    max_lag_seconds: int = 0
    transfer_count: int = 0
    max_transfer_seconds: int = 0
    transferred_kib: int = 0

    def __add__(self, other: LagTotals) -> LagTotals:
        return LagTotals(
            compliant_seconds=self.compliant_seconds + other.compliant_seconds,
            noncompliant_seconds=self.noncompliant_seconds + other.noncompliant_seconds,
            max_lag_seconds=max(self.max_lag_seconds, other.max_lag_seconds),
            transfer_count=self.transfer_count + other.transfer_count,
            max_transfer_seconds=max(self.max_transfer_seconds, other.max_transfer_seconds),
            transferred_kib=self.transferred_kib + other.transferred_kib,
        )

    @property
    def observed_seconds(self) -> int:
        return self.compliant_seconds + self.noncompliant_seconds


def to_unix_time(timestamp: datetime) -> int:
    return int(timestamp.timestamp())


def from_unix_time(unix_time: int) -> datetime:
    return datetime.fromtimestamp(unix_time, UTC)


def get_utc_date(unix_time: int) -> date:
    return _EPOCH_DATE + timedelta(days=unix_time // SECONDS_PER_DAY)


def get_day_start(day: date) -> int:
    return (day - _EPOCH_DATE).days * SECONDS_PER_DAY


def advance_lag_interval(
    previous: OpenLagInterval, current: OpenLagInterval, transfer: TransferStatistics
) -> tuple[list[LagInterval], int]:
    """Return the intervals that a read closes, and the start of the open interval after it.

    The previous recovery point applies until the read that shows a new one.
    """
    has_read_gap = current.read_at - previous.read_at > previous.max_read_gap_seconds
    is_unchanged = (
        previous.recovery_point == current.recovery_point
        and previous.target_seconds == current.target_seconds
        and previous.start // SECONDS_PER_DAY == current.read_at // SECONDS_PER_DAY
    )
    if is_unchanged and not has_read_gap:
        return [], previous.start
    next_start = max(current.read_at, previous.start)
    if has_read_gap:
        return close_lag_interval(previous, previous.read_at), next_start
    intervals = close_lag_interval(previous, next_start)
    has_transferred = current.recovery_point and (
        previous.recovery_point is None or current.recovery_point > previous.recovery_point
    )
    if intervals and has_transferred:
        intervals[-1] = intervals[-1]._replace(transfer=transfer)
    return intervals, next_start


def close_lag_interval(interval: OpenLagInterval, end: int) -> list[LagInterval]:
    """Return `interval` up to `end`, split at each midnight. The result is empty if lag cannot be measured."""
    if interval.target_seconds is None or end <= interval.start:
        return []
    first_day_start = interval.start // SECONDS_PER_DAY * SECONDS_PER_DAY
    return [
        LagInterval(max(interval.start, day_start), min(end, day_start + SECONDS_PER_DAY), interval.recovery_point)
        for day_start in range(first_day_start, end, SECONDS_PER_DAY)
    ]


def get_measurement_end(interval: OpenLagInterval, now: datetime) -> int:
    """Return the last read time, or `now` if the next read is overdue, so that only a real gap is unobserved."""
    if to_unix_time(now) - interval.read_at <= interval.max_read_gap_seconds:
        return interval.read_at
    return to_unix_time(now)


def sum_lag_intervals(intervals: Iterable[LagInterval], target_seconds: int) -> LagTotals:
    """Aggregate `intervals` against `target_seconds`. Time without a copy is noncompliant."""
    observed_seconds = 0
    compliant_seconds = 0
    max_lag_seconds = 0
    transfers = []
    for start, end, recovery_point, transfer in intervals:
        observed_seconds += end - start
        if recovery_point is not None:
            compliant_seconds += max(0, min(end, recovery_point + target_seconds) - start)
            max_lag_seconds = max(max_lag_seconds, end - recovery_point)
        if transfer:
            transfers.append(transfer)
    return LagTotals(
        compliant_seconds=compliant_seconds,
        noncompliant_seconds=observed_seconds - compliant_seconds,
        max_lag_seconds=max_lag_seconds,
        transfer_count=len(transfers),
        max_transfer_seconds=max([0, *(transfer.duration_seconds or 0 for transfer in transfers)]),
        transferred_kib=sum(transfer.transferred_kib or 0 for transfer in transfers),
    )


def clip_lag_intervals(intervals: Iterable[LagInterval], start: int) -> list[LagInterval]:
    """Return the parts of `intervals` after `start`."""
    return [interval._replace(start=max(interval.start, start)) for interval in intervals if interval.end > start]


def get_transferred_kib(previous_bytes: int | None, current_bytes: int | None) -> int | None:
    """Return the increase of Google's byte counter in KiB, or None if a value is missing or the counter was reset."""
    if previous_bytes is None or current_bytes is None or current_bytes < previous_bytes:
        return None
    return (current_bytes - previous_bytes) // 1024


def encode_lag_intervals(intervals: Iterable[LagInterval], encoded_prefix: bytes | None = None) -> bytes:
    """Append one day's `intervals` to those in `encoded_prefix`.

    Values are stored as offsets, because MessagePack encodes small integers in fewer bytes.
    """
    rows = []
    for start, end, recovery_point, transfer in intervals:
        initial_lag = None if recovery_point is None else start - recovery_point
        rows.append([start % SECONDS_PER_DAY, end - start, initial_lag, *(transfer or ())])
    existing_rows = msgspec.msgpack.decode(encoded_prefix, type=list[msgspec.Raw]) if encoded_prefix else []
    return msgspec.msgpack.encode([*existing_rows, *rows])


def decode_lag_intervals(day: date, encoded: bytes) -> Iterator[LagInterval]:
    day_start = get_day_start(day)
    for offset, duration, initial_lag, *transfer_values in msgspec.msgpack.decode(encoded):
        start = day_start + offset
        recovery_point = None if initial_lag is None else start - initial_lag
        transfer = TransferStatistics(*transfer_values) if transfer_values else None
        yield LagInterval(start, start + duration, recovery_point, transfer)
