import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from replication.integrations.netapp.clock import ClockRecorder
from tests.support.harness import DESTINATION, SOURCE

HOUR = timedelta(hours=1)


def format_date_header(offset=timedelta(0)):
    return format_datetime(datetime.now(UTC) + offset, usegmt=True)


@pytest.mark.parametrize("offset", [HOUR, -HOUR, timedelta(0)])
def test_observations_and_poll_cycle_measure_clock_offset(netapp, offset):
    netapp.cloud.set_clock_offset(offset.total_seconds())
    cycle, batches = netapp.run_poll_cycle()
    (polled_observation,) = (observation for batch in batches for _, observation in batch.observations)
    for measurement in (netapp.observe_pair(SOURCE, DESTINATION).clock, polled_observation.clock, cycle.clock):
        assert abs(measurement.offset - offset) <= timedelta(seconds=1)
        assert abs(measurement.google_time - datetime.now(UTC) - offset) <= timedelta(seconds=1)


def test_observation_without_date_header_does_not_reuse_earlier_measurement(netapp):
    assert netapp.observe_pair(DESTINATION).clock
    netapp.cloud.behaviour.date_header = False
    observation = netapp.observe_pair(DESTINATION)
    assert observation.endpoints
    assert observation.clock is None


@pytest.mark.parametrize("step", [HOUR, -HOUR])
def test_response_to_a_call_that_spanned_a_clock_step_is_ignored(clock, step):
    recorder = ClockRecorder()
    started_at = time.time()
    started_monotonic = time.monotonic()
    date_header = format_date_header()
    clock.shift(step)
    recorder.record_response(date_header, started_at, started_monotonic)
    assert recorder.get_measurement() is None


def test_slow_call_does_not_count_as_skew(clock):
    recorder = ClockRecorder()
    date_header = format_date_header(timedelta(seconds=-100))
    recorder.record_response(date_header, time.time() - 120, time.monotonic() - 120)
    assert recorder.get_measurement().offset == timedelta(0)


@pytest.mark.parametrize("date_header", ["", "yesterday", "Mon, 01 Mar 99999 06:00:00 GMT"])
def test_invalid_date_header_is_ignored(date_header):
    recorder = ClockRecorder()
    recorder.record_response(date_header, time.time(), time.monotonic())
    assert recorder.get_measurement() is None
