"""Sequences of events that broke simpler versions of the safety rules."""

import pytest
from django.db import transaction

from replication.drills.domain import DrillResult
from replication.drills.services.completion import end_drill, run_resume_checks
from tests.support.assertions import raises_domain_error
from tests.support.harness import (
    DECLARE_ACTIVE_VOLUME,
    DESTINATION,
    DISCARD_PROMOTED_DATA,
    RESUME,
    REVERSE,
    SOURCE,
    STOP,
)

# These scenarios simulate many minutes of polling.
pytestmark = pytest.mark.slow


def test_worker_suspended_after_committing_resume_sends_nothing_after_deadline(harness):
    harness.pause_and_write()
    job = harness.start_job("resume", SOURCE)
    suspended_request = harness.commit_sending(job)
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "stuck"
    with raises_domain_error("too_early_to_settle"):
        harness.answer_prompt(job, "not-sent")
    harness.run_for_duration(minutes=6)
    harness.answer_prompt(job, "not-sent")
    harness.promote_and_write()

    harness.send_and_record(job, suspended_request)

    assert harness.get_calls(RESUME) == []
    assert harness.cloud.contents(DESTINATION) == ["on B"]
    assert harness.pair_state.active_volume == DESTINATION


@pytest.mark.parametrize("evidence", ["operations and a snapshot", "operations", "a snapshot"])
def test_resume_and_stop_between_polls_clear_active_volume(harness, evidence):
    harness.promote_and_write()
    harness.simulate_downtime(seconds=20)
    harness.cloud.behaviour.transfer_seconds = 1000 if evidence == "operations" else 0
    harness.cloud.outside("resume", SOURCE)
    harness.cloud.write(SOURCE, "clients are back on the source")
    harness.cloud.outside("stop", SOURCE, force=True)
    if evidence == "a snapshot":
        harness.cloud.forget_operations()

    assert DECLARE_ACTIVE_VOLUME in harness.get_blocking_check_ids("reverse-resume", DESTINATION)
    assert harness.pair_state.active_volume is None
    assert harness.get_audit_events("outside.")


def test_resume_and_stop_after_approval_fail_reverse_at_last_read(harness):
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    harness.cloud.outside("resume", SOURCE)
    harness.cloud.write(SOURCE, "clients are back on the source")
    harness.cloud.outside("stop", SOURCE)
    harness.run_workers()

    assert harness.get_job_status(job) == "failed"
    assert "is now undeclared" in harness.get_current_step(job).status_message
    assert harness.get_calls(REVERSE) == []
    assert "clients are back on the source" in harness.cloud.contents(SOURCE)


@pytest.mark.parametrize("resume_origin", ["Mirrordeck", "out of band"])
def test_promote_stops_pair_whose_stopped_state_is_stale(harness, resume_origin):
    harness.pause_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.behaviour.stale_seconds = 300
    if resume_origin == "Mirrordeck":
        harness.run_job("resume", SOURCE)
    else:
        harness.cloud.outside("resume", SOURCE)
    harness.cloud.take_down("us-east4")
    harness.simulate_downtime(seconds=30)
    harness.poll()

    harness.promote_and_write()

    for _ in range(7):  # the state shows the resume late, and then the promote's stop
        harness.run_for_duration(minutes=1)
        assert harness.pair_state.is_stopped
        assert harness.pair_state.active_volume == DESTINATION
    assert harness.cloud.contents(DESTINATION) == ["on A", "on B"]


def test_reverse_that_applied_but_reported_error_is_not_sent_again(harness):
    harness.promote_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.behaviour.stale_seconds = 280
    harness.cloud.behaviour.stale_roles = True
    harness.cloud.inject(REVERSE, "fail_after_effect", code=13)
    job = harness.run_job("reverse-resume", DESTINATION)
    assert harness.get_job_status(job) == "running"
    assert harness.pair_state.source == SOURCE

    assert "free" in harness.get_blocking_check_ids("reverse-resume", DESTINATION)  # a second attempt is blocked
    harness.run_for_duration(minutes=7)

    assert harness.get_job_status(job) == "done"
    assert len(harness.get_calls(REVERSE)) == 1
    assert harness.cloud.contents(SOURCE) == harness.cloud.contents(DESTINATION) == ["on B"]
    assert harness.get_audit_events("outside.") == []


def test_partial_reverse_is_finished_by_resume_of_same_volume(harness):
    harness.promote_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.behaviour.stale_seconds = 280
    harness.cloud.behaviour.stale_roles = True
    harness.cloud.inject(REVERSE, "half_reverse", code=13)
    job = harness.run_job("reverse-resume", DESTINATION)
    harness.run_for_duration(minutes=7)
    assert harness.get_job_status(job) == "failed"
    assert harness.pair_state.source == DESTINATION
    assert harness.pair_state.active_volume == DESTINATION

    assert DISCARD_PROMOTED_DATA in harness.get_blocking_check_ids("reverse-resume", SOURCE)
    harness.run_job("resume", DESTINATION)
    assert harness.cloud.contents(SOURCE) == harness.cloud.contents(DESTINATION) == ["on B"]


def test_downtime_during_source_outage_clears_active_volume(harness):
    harness.pause_and_write()
    request = harness.submit_request("resume", SOURCE)
    harness.cloud.take_down("us-east4")
    harness.simulate_downtime(minutes=16)
    harness.cloud.write(DESTINATION, "clients moved to the destination")
    harness.cloud.bring_back("us-east4")

    assert harness.approve_request(request) is None
    assert harness.get_blocking_check_ids("resume", SOURCE) == {DECLARE_ACTIVE_VOLUME}
    assert harness.cloud.contents(DESTINATION) == ["clients moved to the destination"]


@pytest.mark.parametrize("is_confirmed_before_outage", [True, False])
def test_ending_drill_after_outage_keeps_writes_on_destination(harness, is_confirmed_before_outage):
    def check_and_end_drill():
        digest = run_resume_checks(job, user=harness.operator).digest
        end_drill(
            job,
            user=harness.operator,
            digest=digest,
            confirmation_text=DESTINATION.short_name,
            result=DrillResult.PASSED,
            is_attested=True,
        )

    job = harness.run_job("drill", SOURCE)
    if is_confirmed_before_outage:
        check_and_end_drill()
    harness.cloud.take_down("us-east4")
    harness.simulate_downtime(minutes=16)
    harness.cloud.write(DESTINATION, "clients moved to the destination")
    harness.cloud.bring_back("us-east4")
    harness.run_workers()

    check_and_end_drill()
    harness.run_for_duration(minutes=1)

    assert harness.get_job_status(job) == "failed"
    assert harness.get_calls(RESUME) == []
    assert "no longer known to be the live side" in harness.get_current_step(job).status_message
    assert harness.get_blocking_check_ids("resume", SOURCE) == {DECLARE_ACTIVE_VOLUME}
    assert harness.cloud.contents(DESTINATION) == ["clients moved to the destination"]


def test_restored_database_blocks_resume_over_promote_it_lacks(harness):
    harness.cloud.behaviour.refuse_at_once = True  # so that the promote leaves no trace at Google
    harness.pause_and_write()
    pending_request = harness.submit_request("resume", SOURCE)
    savepoint = transaction.savepoint_create()
    harness.promote_and_write()
    transaction.savepoint_rollback(savepoint)
    assert harness.pair_state.active_volume == SOURCE

    assert harness.get_blocking_check_ids("resume", SOURCE) == {DECLARE_ACTIVE_VOLUME}
    with raises_domain_error("request_closed"):
        harness.approve_request(pending_request)
    pending_request.refresh_from_db()
    assert pending_request.status == "void"
    assert harness.get_audit_events("database.") == ["database.restored"]
    assert harness.cloud.contents(DESTINATION) == ["on B"]


def test_job_in_restored_database_sends_nothing(harness):
    job = harness.start_job("pause", SOURCE)
    savepoint = transaction.savepoint_create()
    harness.run_workers()
    harness.run_job("resume", SOURCE)
    transaction.savepoint_rollback(savepoint)

    harness.run_workers()

    assert harness.get_job_status(job) == "cancelled"
    assert len(harness.get_calls(STOP)) == 1
