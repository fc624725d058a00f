"""Faults that the seeded fault run found."""

import pytest

from replication.integrations.netapp.names import VolumeName, compute_pair_key
from tests.support.harness import DECLARE_ACTIVE_VOLUME, DESTINATION, SOURCE, STOP

# These scenarios simulate many minutes of polling.
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("is_first_read", [False, True])
def test_writes_after_stop_that_was_read_late_block_reverse(harness, is_first_read):
    suffix = "-new" if is_first_read else ""
    source = VolumeName(f"{SOURCE}{suffix}")
    destination = VolumeName(f"{DESTINATION}{suffix}")
    if is_first_read:
        harness.cloud.add_pair(source, destination, schedule="DAILY")
        harness.cloud.transfer(source)
    harness.cloud.outside("stop", source)
    harness.advance_clock(minutes=6)
    harness.cloud.write(source, "after the stop")
    harness.advance_clock(minutes=7)
    harness.poll()
    key = compute_pair_key(source, destination)
    harness.run_job("promote", {key: destination})
    harness.run_for_duration(minutes=8)
    plan = harness.create_checked_draft("reverse-resume", {key: destination}).plan
    assert [finding.check_id for finding in plan.get_blocking_findings(key)] == ["writes"]


@pytest.mark.parametrize("pause_fault", ["never_finish", "fail_before_effect"])
def test_pause_does_not_claim_stop_of_abandoned_promote(harness, pause_fault):
    harness.cloud.behaviour.operation_seconds = 400
    promote = harness.start_job("promote", DESTINATION)
    harness.run_for_duration(minutes=5)
    harness.answer_prompt(promote, "stop-waiting")
    harness.poll()
    harness.cloud.behaviour.operation_seconds = 120
    harness.cloud.inject(STOP, pause_fault, code=13)
    harness.start_job("pause", SOURCE)
    harness.run_for_duration(minutes=14)
    assert DECLARE_ACTIVE_VOLUME in harness.get_blocking_check_ids("resume", SOURCE)


def test_samples_from_before_undeclared_stop_do_not_pass_write_check(harness):
    harness.run_for_duration(minutes=11)
    harness.cloud.outside("stop", SOURCE)
    harness.poll()
    findings = harness.create_checked_draft("resume", SOURCE).plan.pairs[0].findings
    assert [finding.status for finding in findings if finding.check_id == "writes"] == ["unknown"]


def test_unreadable_result_times_out_when_clock_skew_cannot_be_measured(harness):
    harness.cloud.behaviour.date_header = False
    harness.cloud.behaviour.stale_seconds = 60
    harness.cloud.set_clock_offset(3600)
    job = harness.run_job("promote", DESTINATION)
    harness.cloud.take_down(DESTINATION.location)
    harness.run_for_duration(minutes=9)
    assert harness.get_current_step(job).prompt == "stop-overdue"


@pytest.mark.parametrize("action", ["resume", "reverse-resume"])
def test_write_in_sample_of_first_read_is_remembered(harness, action):
    harness.advance_clock(minutes=1)
    ((key, *volumes),) = harness.add_pairs("z", stopped_for=1000)
    kept_volume, overwritten_volume = volumes if action == "resume" else reversed(volumes)
    harness.cloud.write(overwritten_volume, "just after the first read")
    harness.run_for_duration(minutes=6)
    harness.cloud.behaviour.monitoring_series = False
    findings = harness.create_checked_draft(action, {key: kept_volume}).plan.get_blocking_findings(key)
    assert "writes" in {finding.check_id for finding in findings}
