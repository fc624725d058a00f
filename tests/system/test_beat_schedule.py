"""Celery beat's schedule."""

import time
from datetime import timedelta
from unittest import mock

import pytest
from celery.beat import Scheduler

from dashboard.celery import app


@pytest.mark.parametrize("hours", [-24, -1, 0, 1])
def test_beat_ticks_each_second_after_a_clock_change(clock, hours):
    scheduler = Scheduler(app)
    started_at = time.monotonic()
    scheduler.tick()
    clock.shift(timedelta(hours=hours))
    elapsed_seconds = 0.0
    with (
        mock.patch("time.monotonic", side_effect=lambda: started_at + elapsed_seconds),
        mock.patch.object(Scheduler, "producer"),
        mock.patch.object(scheduler, "apply_entry") as apply_entry,
    ):
        for _ in range(110):
            elapsed_seconds += 0.101
            clock.shift(0.101)
            while scheduler.tick() == 0:
                pass
    assert 10 <= sum(call.args[0].task == "wake" for call in apply_entry.call_args_list) <= 11


def test_no_entry_is_scheduled_by_the_hosts_clock():
    """Beat reads only its earliest entry, so one that waits for the host's clock would delay the others."""
    assert set(Scheduler(app).schedule) == set(app.conf.beat_schedule)
