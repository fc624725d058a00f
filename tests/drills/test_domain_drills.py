"""The pure rules of a drill."""

from datetime import UTC, datetime, timedelta

import pytest

from replication.drills.domain import describe_measurements, is_reminder_due

OPENED_AT = datetime(2027, 3, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("reminded_minute", "current_minute", "is_due"),
    [(None, 59, False), (None, 60, True), (60, 299, False), (60, 300, True)],
)
def test_reminder_is_due_after_one_hour_and_then_every_four(reminded_minute, current_minute, is_due):
    reminded_at = OPENED_AT + timedelta(minutes=reminded_minute) if reminded_minute else None
    assert is_reminder_due(OPENED_AT, reminded_at, OPENED_AT + timedelta(minutes=current_minute)) == is_due


def test_measurement_summary_omits_unknown_durations_and_reports_missing_resume():
    summary = describe_measurements(
        achieved_rpo=None, time_to_writable=timedelta(minutes=2), test_duration=None, unprotected_duration=None
    )
    assert summary == "The copy was writable after 2 min. The drill ended without resuming the mirror."
