"""Two or three faults at once: lost responses, stale reads, skewed clocks and out-of-band changes."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from replication.integrations.netapp.types import Operation, PairObservation
from replication.jobs.services.worker import acquire_lease, commit_decisions, send_request
from replication.polling.services import scheduler
from replication.steps.netapp.context import NetAppObservation
from tests.support.harness import (
    DECLARE_ACTIVE_VOLUME,
    DESTINATION,
    DISCARD_PROMOTED_DATA,
    REVERSE,
    SOURCE,
    STOP,
)

# These scenarios simulate many minutes of polling.
pytestmark = pytest.mark.slow


def resume_with_stale_stopped_state(harness):
    harness.cloud.behaviour.stale_seconds = 280
    harness.cloud.behaviour.transfer_seconds = 600
    harness.cloud.outside("resume", SOURCE)


@pytest.mark.parametrize("is_response_recorded", [True, False])
def test_pause_whose_result_is_read_hours_later_leaves_active_volume_unknown(harness, is_response_recorded):
    job = harness.start_job("pause", SOURCE)
    committed_request = harness.commit_sending(job)
    if is_response_recorded:
        harness.send_and_record(job, committed_request)
    else:
        send_request(committed_request)
    harness.simulate_downtime(hours=3)
    harness.poll()
    harness.run_workers()
    assert DECLARE_ACTIVE_VOLUME in harness.get_blocking_check_ids("resume", SOURCE)


@pytest.mark.parametrize("stopped_volume", [SOURCE, DESTINATION])
def test_pause_with_lost_response_does_not_claim_out_of_band_stop(harness, stopped_volume):
    harness.cloud.inject(STOP, "reject", code=14)
    job = harness.start_job("pause", SOURCE)
    harness.send_and_record(job, harness.commit_sending(job))
    harness.cloud.outside("stop", stopped_volume)
    harness.run_for_duration(minutes=7)
    assert harness.get_blocking_check_ids("resume", SOURCE) == {DECLARE_ACTIVE_VOLUME}


def test_promote_with_lost_response_does_not_finish_on_stale_read(harness):
    harness.pause_and_write()
    harness.run_for_duration(minutes=6)
    resume_with_stale_stopped_state(harness)
    harness.cloud.inject(STOP, "reject", code=14)
    harness.promote_and_write()


def test_promote_forces_stop_before_reading_source_or_assuming_its_outage(harness):
    harness.pause_and_write()
    harness.cloud.take_down("us-east4")
    harness.run_for_duration(minutes=8)
    harness.cloud.bring_back("us-east4")
    resume_with_stale_stopped_state(harness)
    call_count = len(harness.cloud.calls)
    harness.promote_and_write()
    assert [call for call in harness.cloud.calls[call_count:] if "us-east4" in call.name] == []


def test_fast_local_clock_does_not_undo_promote(harness):
    harness.simulate_downtime(minutes=10)
    harness.cloud._clock_offset = timedelta(seconds=-55)
    harness.cloud.behaviour.stale_seconds = 290
    job = harness.start_job("promote", DESTINATION)
    harness.run_for_duration(minutes=12)
    assert harness.get_job_status(job) == "done"
    assert harness.pair_state.active_volume == DESTINATION
    assert harness.get_audit_events("outside.") == []


def test_slow_local_clock_does_not_imply_transfer_after_stop(harness):
    harness.cloud.advance(55)
    harness.cloud.transfer(SOURCE)
    harness.cloud.inject(STOP, "fail_after_effect")
    harness.promote_and_write()
    harness.run_for_duration(minutes=1)
    assert harness.pair_state.active_volume == DESTINATION
    assert harness.get_audit_events("outside.") == []


def test_out_of_band_edit_adopted_as_lost_reverse_does_not_change_pair(harness):
    harness.promote_and_write()
    harness.cloud.inject(REVERSE, "reject", code=14)
    job = harness.run_job("reverse-resume", DESTINATION)
    edit = Operation(
        f"{DESTINATION.project_location}/operations/labels",
        harness.get_current_step(job).target,
        "update",
        timezone.now(),
        timezone.now(),
    )
    harness.simulate_downtime(seconds=2)
    lease, observations = harness.lease_and_read(job)
    ((step_id, observation),) = observations.items()
    commit_decisions(job.pk, lease, {step_id: NetAppObservation(replace(observation.reads, operations=(edit,)))})
    lease = acquire_lease(job.pk, DESTINATION.project_location)
    commit_decisions(job.pk, lease, {step_id: NetAppObservation(PairObservation(timezone.now(), operations=(edit,)))})
    harness.run_for_duration(minutes=8)
    assert harness.get_job_status(job) == "failed"
    assert harness.pair_state.source == SOURCE
    assert harness.pair_state.promoted_volume == DESTINATION


def test_failed_promote_that_may_have_applied_marks_volume_as_promoted(harness):
    harness.simulate_downtime(minutes=10)
    harness.cloud.behaviour.stale_seconds = 280
    harness.cloud.inject(STOP, "fail_after_effect")
    harness.cloud.inject(STOP, "reject", code=7)
    job = harness.run_job("promote", DESTINATION)
    assert harness.get_current_step(job).may_have_applied
    assert harness.get_current_step(job).status_message.endswith("may have taken effect.")
    harness.run_for_duration(minutes=12)
    assert DISCARD_PROMOTED_DATA in harness.get_blocking_check_ids("resume", SOURCE)


def test_rejected_promote_marks_no_volume_as_promoted(harness):
    harness.pause_and_write()
    harness.cloud.inject(STOP, "reject", code=7)
    assert harness.run_job("promote", DESTINATION).status == "failed"
    assert harness.get_blocking_check_ids("resume", SOURCE) == set()


def test_overwrite_keeps_pair_locked_while_operation_is_unreadable(harness):
    harness.promote_and_write()
    harness.cloud.behaviour.operation_seconds = 480
    job = harness.run_job("reverse-resume", DESTINATION)
    for method in ("ListOperations", "GetOperation"):
        harness.cloud.inject(method, "reject", code=13, times=3)
    harness.run_for_duration(minutes=7)
    assert harness.get_job_status(job) == "running"
    harness.run_for_duration(minutes=2)
    assert harness.get_job_status(job) == "done"


def test_promote_repeats_stop_until_abandoned_resume_ends(harness):
    harness.pause_and_write()
    harness.cloud.behaviour.operation_seconds = 480
    harness.run_job("resume", SOURCE)
    harness.cloud.behaviour.operation_seconds = 0
    job = harness.start_job("promote", DESTINATION)
    harness.run_for_duration(minutes=7)
    assert harness.get_job_status(job) == "running"
    harness.run_for_duration(minutes=3)
    assert harness.get_job_status(job) == "done"
    assert harness.cloud.mirror(DESTINATION).state == "STOPPED"


@pytest.mark.parametrize("is_response_recorded", [True, False])
def test_abandoned_resume_is_not_audited_as_out_of_band(harness, is_response_recorded):
    harness.pause_and_write()
    harness.run_for_duration(minutes=6)
    resume = harness.start_job("resume", SOURCE)
    committed_request = harness.commit_sending(resume)
    promote = harness.submit_request("promote", DESTINATION)
    if is_response_recorded:
        harness.send_and_record(resume, committed_request)
    else:
        send_request(committed_request)
    harness.approve_request(promote)
    harness.run_for_duration(minutes=1)
    assert harness.get_audit_events("outside.") == []
    assert harness.cloud.mirror(DESTINATION).state == "STOPPED"


def test_out_of_band_resume_is_audited_while_job_awaits_operator(harness):
    harness.promote_and_write()
    harness.cloud.inject(REVERSE, "reject", code=14)
    harness.run_job("reverse-resume", DESTINATION)
    harness.cloud.outside("resume", SOURCE)
    harness.run_for_duration(minutes=1)
    assert set(harness.get_audit_events("outside.")) == {"outside.operation", "outside.state", "outside.overwrite"}


def test_snapshot_with_invalid_date_is_ignored(harness):
    harness.pause_and_write()
    harness.cloud.add_snapshot(DESTINATION, "replication-2027-02-28-240000")
    harness.poll()
    harness.promote_and_write()


def test_unreachable_pairs_do_not_use_poll_quota_of_reachable_pairs(harness, monkeypatch):
    for index in range(12):
        harness.cloud.add_pair(*(f"projects/shop/locations/europe-west3-{zone}/volumes/v{index}" for zone in "ab"))
    harness.run_for_duration(minutes=2)
    monkeypatch.setattr(scheduler, "POLL_CALLS_PER_MINUTE", 52)  # enough for twelve pairs
    harness.cloud.take_down("europe-west3")
    harness.run_for_duration(minutes=10)
    assert harness.get_pair_row().effective_health == "ok"


def test_promote_limits_operation_pages_read_before_stop(harness, settings):
    job = harness.start_job("promote", DESTINATION)
    ((_, _, other_destination),) = harness.add_pairs("other")
    for verb in ("stop", "resume") * 50:
        harness.cloud.outside(verb, other_destination)
    settings.GOOGLE_TIMEOUT = 1
    harness.cloud.behaviour.page_size = 1
    harness.cloud.behaviour.latency = 0.1
    call_count = len(harness.get_calls("ListOperations"))
    harness.commit_sending(job)
    assert len(harness.get_calls("ListOperations")) - call_count <= 11


def test_resume_after_partial_reverse_discloses_and_backs_up_writes_from_before_stop(harness):
    harness.cloud.add_vault(f"{SOURCE.project_location}/backupVaults/main")
    harness.cloud.write(SOURCE, "never copied")
    harness.promote_and_write()
    harness.cloud.inject(REVERSE, "half_reverse")
    harness.run_job("reverse-resume", DESTINATION, should_back_up=False)
    harness.run_for_duration(minutes=7)

    plan = harness.run_job("resume", DESTINATION).request.plan

    assert "even from before the stop" in plan.get_risk_statements(plan.pairs[0])["former-source"]
    assert harness.cloud.contents(SOURCE) == ["on B"]
    assert list(harness.cloud.backups().values()) == [["never copied"]]
