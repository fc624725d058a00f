"""Google's clock differs from the host's: overwrites are blocked, proofs use Google's time, and a promote works."""

from datetime import timedelta

import pytest

from replication.integrations.netapp.types import ClockMeasurement
from tests.support.harness import DESTINATION, REVERSE, SOURCE, STOP, SYNC

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("offset_seconds", [3600, -3600])
def test_skew_blocks_overwrites_and_not_promote(harness, offset_seconds):
    harness.cloud.set_clock_offset(offset_seconds)
    harness.cloud.transfer(SOURCE)
    assert "clock-skew" in harness.get_blocking_check_ids("switchover", DESTINATION)
    assert "clock-skew" in harness.get_blocking_check_ids("drill", SOURCE)
    harness.promote_and_write()
    harness.run_for_duration(minutes=3)
    assert (harness.pair_state.active_volume, harness.get_audit_events("outside.")) == (DESTINATION, [])
    assert harness.get_blocking_check_ids("reverse-resume", DESTINATION) == {"clock-skew"}


def test_skew_after_approval_stops_overwrite(harness):
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    harness.cloud.set_clock_offset(90)
    harness.run_workers()
    assert (harness.get_job_status(job), harness.get_calls(REVERSE)) == ("failed", [])


def test_proof_ignores_snapshot_from_before_attestation_when_googles_clock_is_ahead(harness, monkeypatch):
    # The proof must hold without the block on skew.
    monkeypatch.setattr(ClockMeasurement, "is_skewed", False)
    harness.cloud.set_clock_offset(3600)
    job = harness.run_job("switchover", DESTINATION)
    harness.cloud.write(SOURCE, "last write")
    harness.cloud.inject(SYNC, "reject", code=3)
    harness.start_next_stage(job, is_attested=True)
    harness.run_for_duration(minutes=3)
    assert (harness.get_job_status(job), harness.cloud.contents(DESTINATION)) == ("done", ["last write"])


def test_proof_uses_operation_time_when_responses_have_no_date_header(harness):
    harness.cloud.behaviour.date_header = False
    harness.cloud.set_clock_offset(3600)
    job = harness.run_job("switchover", DESTINATION)
    harness.cloud.write(SOURCE, "last write")
    harness.cloud.inject(SYNC, "reject", code=3)
    harness.start_next_stage(job, is_attested=True)
    harness.run_workers(seconds=30)
    assert harness.get_calls(STOP) == []
    harness.run_for_duration(minutes=2)
    assert (len(harness.get_calls(STOP)), harness.cloud.contents(DESTINATION)) == (1, ["last write"])


def test_sync_does_not_take_earlier_snapshot_for_its_own_when_googles_clock_is_ahead(harness):
    harness.cloud.set_clock_offset(3600)
    harness.cloud.transfer(SOURCE)
    harness.cloud.behaviour.transfer_seconds = 120
    harness.run_for_duration(minutes=1)
    job = harness.run_job("sync", SOURCE)
    assert harness.get_job_status(job) == "running"
    harness.run_for_duration(minutes=3)
    assert harness.get_job_status(job) == "done"


def test_write_after_stop_blocks_when_fast_host_clock_is_corrected_during_downtime(harness):
    harness.shift_host_clock(timedelta(minutes=10))
    harness.poll()
    harness.promote_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.write(SOURCE, "after the stop")
    harness.simulate_downtime(minutes=11)
    harness.shift_host_clock(timedelta(minutes=-10))
    harness.restart_processes()
    harness.run_for_duration(minutes=6)
    assert harness.get_blocking_check_ids("reverse-resume", DESTINATION) == {"writes"}
