"""Lag intervals, their encoding, and the durations that users enter as RPO targets."""

from datetime import timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replication.common.formatting import format_exact_duration
from replication.common.parsing import parse_duration
from replication.inventory.domain.compliance import ComplianceDurations
from replication.inventory.domain.lag_history import (
    SECONDS_PER_DAY,
    LagTotals,
    OpenLagInterval,
    TransferStatistics,
    advance_lag_interval,
    close_lag_interval,
    decode_lag_intervals,
    encode_lag_intervals,
    get_utc_date,
    sum_lag_intervals,
)
from tests.support.assertions import raises_domain_error

MAX_READ_GAP_SECONDS = 180
# The seconds since the previous read, the change of the recovery point, and the RPO target in seconds.
READS = st.tuples(
    st.sampled_from([0, 1, 60, MAX_READ_GAP_SECONDS, MAX_READ_GAP_SECONDS + 1, 900]),
    st.sampled_from(["same", "new", "none"]),
    st.sampled_from([100, 100, 400, None]),
)


@given(st.lists(READS, max_size=25))
def test_interval_totals_equal_a_count_of_each_second(reads):
    start = SECONDS_PER_DAY - 500
    current = OpenLagInterval(start=start, read_at=start, recovery_point=start - 20, target_seconds=100)
    totals = LagTotals()
    compliance_by_second = []
    for elapsed_seconds, change, target_seconds in reads:
        read_at = current.read_at + elapsed_seconds
        if elapsed_seconds <= MAX_READ_GAP_SECONDS and current.target_seconds:
            compliance_by_second += [
                current.recovery_point is not None and second - current.recovery_point < current.target_seconds
                for second in range(current.read_at, read_at)
            ]
        recovery_point = {"same": current.recovery_point, "new": read_at - 30, "none": None}[change]
        updated = OpenLagInterval(current.start, read_at, recovery_point, target_seconds)
        intervals, next_start = advance_lag_interval(current, updated, TransferStatistics(5, None))
        for interval in intervals:
            encoded = encode_lag_intervals([interval], encode_lag_intervals([interval]))
            assert list(decode_lag_intervals(get_utc_date(interval.start), encoded)) == [interval, interval]
            assert get_utc_date(interval.start) == get_utc_date(interval.end - 1)
        totals += sum_lag_intervals(intervals, current.target_seconds or 0)
        current = updated._replace(start=next_start)
    totals += sum_lag_intervals(close_lag_interval(current, current.read_at), current.target_seconds or 0)
    assert totals.compliant_seconds == compliance_by_second.count(True)
    assert totals.noncompliant_seconds == compliance_by_second.count(False)


def test_compliance_keeps_its_stored_keys():
    assert msgspec.to_builtins(ComplianceDurations(1, 2, 3, None, 4, 5, 6, 7, 8)) == {
        "within": 1,
        "beyond": 2,
        "unobserved": 3,
        "since": None,
        "min_target": 4,
        "max_target": 5,
        "earlier_within": 6,
        "earlier_observed": 7,
        "unattainable_count": 8,
    }


@pytest.mark.parametrize(
    "text", ["90 min", "90m", "1.5 Hours", "1,5h", " 1h30m ", "1 hour and 30 minutes", "1 hr, 30 mins"]
)
def test_parse_duration_accepts_common_spellings(text):
    assert parse_duration(text) == timedelta(minutes=90)


@pytest.mark.parametrize("text", ["90", "-1 h", "1 month", "1,000 min", "h", "1e9 d", "9" * 50 + " d"])
def test_parse_duration_rejects_invalid_text(text):
    with raises_domain_error("invalid_duration"):
        parse_duration(text)


@given(st.integers(600, 30 * SECONDS_PER_DAY))
def test_formatted_duration_round_trips(seconds):
    assert parse_duration(format_exact_duration(seconds)).total_seconds() == seconds
