"""Parsing the dates that users type."""

from datetime import UTC, datetime

import pytest

from replication.common.parsing import parse_period_end, parse_period_start
from tests.support.assertions import raises_domain_error


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-01",
        " 2027/3/1 ",
        "2027.03.01",
        "1st Mar 2027",
        "1 Mar 2027",
        "March 1st, 2027",
        "01-mar-2027",
        "20270301",
    ],
)
def test_date_without_time_covers_the_whole_day(text):
    assert (parse_period_start(text), parse_period_end(text).day) == (datetime(2027, 3, 1, tzinfo=UTC), 2)


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-01 5:00",
        "1 Mar 2027 05:00",
        "1 Mar 2027, 5:00 am",
        "2027-03-01 05:00:00 utc",
        "2027-03-01t06:00+01:00",
        "2027-03-01T05:00:00.000000Z",
        "20270301T050000Z",
        "28 Feb 2027 9:00 PM -08:00",
        "1 March 2027 06:00 UTC+01:00",
    ],
)
def test_timestamp_is_converted_to_utc(text):
    assert parse_period_start(text) == parse_period_end(text) == datetime(2027, 3, 1, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "01/02/2027",
        "13/02/2027",
        "2027-13-01",
        "1 Mar 27",
        "45 Mar 2027",
        "1 Mon 2027",
        "March 2027",
        "2027-03-01 14:30 +25:00",
        "2027-02-30",
        "9999-12-31",
        "0001-01-01T00:00+10:00",
        "soon",
        "2027-03-01 14.30",
        "2027-03-01+01:00",
        "2027-W09",
        "2027111",
        "2027-03-01 14:30 CET",
        "2027-03-01 13:00 am",
        "2027-03-01 0:00 pm",
        "2027-03-01st",
        "20th27-03-01",
        "1st Mar 2027th",
        "2027-03-01 14:30th",
        "0 Mar 2027",
        "20271301",
    ],
)
def test_ambiguous_or_invalid_date_is_rejected(text):
    with raises_domain_error("invalid_date"):
        parse_period_start(text)
