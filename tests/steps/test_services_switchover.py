"""Switchover and sync: nothing that was written before the attestation is lost."""

from datetime import timedelta

import pytest

from replication.audit.models import AuditEntry
from replication.failover.services.follow_ups import retry_job
from replication.jobs.selectors.progress import get_trial_sync_result
from replication.jobs.services.controls import respond_to_prompt
from replication.jobs.services.worker import commit_decisions
from replication.plans.domain.actions import suggest_next_action
from tests.jobs.waiting import run_workers_every
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, PAIR_KEY, REVERSE, SOURCE, STOP, SYNC

pytestmark = pytest.mark.slow


def start_attested_switchover(harness, kept_volume=DESTINATION):
    job = harness.start_job("switchover", kept_volume)
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "stuck"
    assert harness.get_calls(STOP) == []
    harness.cloud.write(SOURCE, "last write")
    harness.start_next_stage(job, is_attested=True)
    return job


def test_sync_updates_destination(harness):
    harness.cloud.write(SOURCE, "new")
    harness.cloud.behaviour.transfer_seconds = 40
    job = harness.run_job("sync", SOURCE)
    assert job.status == "running"
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "done"
    assert harness.cloud.contents(DESTINATION) == ["new"]
    assert harness.get_audit_events("outside.") == []


def test_refused_sync_fails_job(harness):
    harness.cloud.behaviour.sync_works = False
    job = harness.start_job("sync", SOURCE)
    harness.run_for_duration(minutes=2)
    assert harness.get_job_status(job) == "failed"


@pytest.mark.parametrize(
    "behaviour",
    [{}, {"transfer_seconds": 40, "operation_seconds": 5}, {"stale_seconds": 45, "source_stale_seconds": 100}],
    ids=str,
)
def test_switchover_transfers_last_write_and_reverses(harness, behaviour):
    for name, value in behaviour.items():
        setattr(harness.cloud.behaviour, name, value)
    job = start_attested_switchover(harness)
    run_workers_every(harness, seconds=40, total_minutes=8)
    assert harness.get_job_status(job) == "done"
    assert harness.cloud.mirror(SOURCE).source == DESTINATION
    assert harness.pair_state.active_volume == DESTINATION
    assert harness.cloud.contents(SOURCE) == harness.cloud.contents(DESTINATION) == ["last write"]
    assert [call.method for call in harness.get_calls(SYNC, STOP, REVERSE)] == [SYNC, SYNC, STOP, REVERSE]
    assert harness.get_audit_events("outside.") == []


def test_trial_sync_measures_downtime_before_attestation(harness):
    harness.cloud.behaviour.transfer_seconds = 100
    job = harness.start_job("switchover", DESTINATION)
    harness.run_for_duration(minutes=3)
    assert 100 <= get_trial_sync_result(job).max_duration.total_seconds() <= 110
    with raises_domain_error("attestation_required"):
        harness.start_next_stage(job)


def test_transfer_that_began_before_attestation_is_not_accepted_as_final_sync(harness):
    job = harness.start_job("switchover", DESTINATION)
    harness.run_for_duration(minutes=1)
    harness.cloud.begin_transfer(SOURCE, 200)
    harness.cloud.write(SOURCE, "last write")
    harness.start_next_stage(job, is_attested=True)
    harness.run_for_duration(minutes=6)
    assert harness.get_job_status(job) == "done"
    assert harness.cloud.contents(DESTINATION) == ["last write"]


@pytest.mark.parametrize("seconds", [-50, 50])
def test_final_sync_includes_last_write_despite_clock_skew(harness, seconds):
    harness.simulate_downtime(minutes=5)
    harness.cloud._clock_offset = timedelta(seconds=seconds)
    job = harness.start_job("switchover", DESTINATION)
    harness.run_for_duration(minutes=1)
    harness.cloud.transfer(SOURCE)  # if Google's clock is fast, this transfer appears to follow the attestation
    harness.cloud.write(SOURCE, "last write")
    harness.start_next_stage(job, is_attested=True)
    harness.run_for_duration(minutes=4)
    assert harness.get_job_status(job) == "done"
    assert harness.cloud.contents(DESTINATION) == ["last write"]


def test_refused_sync_can_be_replaced_by_scheduled_transfer(harness):
    harness.cloud.behaviour.sync_works = False
    ((key, source, destination),) = harness.add_pairs("hourly", schedule="HOURLY")
    harness.simulate_downtime(minutes=30)
    job = harness.start_job("switchover", {key: destination})
    harness.run_workers(seconds=20)
    assert "2027-03-01 07:05:00 UTC" in harness.get_current_step(job, key).status_message
    respond_to_prompt(
        job,
        user=harness.operator,
        prompt="sync-refused",
        response="wait-for-schedule",
        comment="",
        pair_keys=[key],
    )
    harness.run_workers()
    assert f"{get_trial_sync_result(job).next_transfer_at:%H:%M}" == "07:05"
    harness.cloud.write(source, "last write")
    refused_call_count = len(harness.get_calls(SYNC))
    harness.start_next_stage(job, is_attested=True)
    harness.run_for_duration(minutes=33)
    assert harness.get_calls(STOP) == []
    harness.run_for_duration(minutes=4)
    assert harness.get_job_status(job) == "done"
    assert harness.cloud.contents(destination) == ["last write"]
    assert len(harness.get_calls(SYNC)) == refused_call_count


def test_source_stays_active_until_reverse_is_committed(harness):
    job = start_attested_switchover(harness)
    harness.cloud.behaviour.operation_seconds = 1
    for _ in range(20):  # one decision at a time, in order to halt between the stop and the reverse
        harness.advance_clock(seconds=62)
        for committed_request in commit_decisions(job.pk, *harness.lease_and_read(job)):
            harness.send_and_record(job, committed_request)
        if harness.get_current_step(job).type_name == "reverseDirection":
            break
    assert harness.pair_state.is_stopped
    assert harness.pair_state.active_volume == SOURCE
    harness.commit_sending(job)
    assert harness.get_calls(REVERSE) == []
    assert harness.pair_state.active_volume == DESTINATION


@pytest.mark.parametrize("next_method", [STOP, REVERSE])
def test_write_after_attestation_fails_switchover_and_is_kept(harness, next_method):
    harness.cloud.behaviour.monitoring_period = 10
    job = start_attested_switchover(harness)
    harness.cloud.behaviour.operation_seconds = 40
    harness.run_workers(seconds=30 if next_method == STOP else 110)
    harness.cloud.write(SOURCE, "late")
    harness.run_for_duration(minutes=3)
    assert harness.get_job_status(job) == "failed"
    assert harness.get_calls(next_method) == []
    assert harness.pair_state.active_volume == SOURCE
    assert "after writers were to have stopped" in harness.get_current_step(job).status_message
    assert "late" in harness.cloud.contents(SOURCE)


def test_no_pair_is_stopped_until_every_final_sync_is_verified(harness):
    ((key, source, destination),) = harness.add_pairs("slow")
    job = harness.start_job("switchover", {PAIR_KEY: DESTINATION, key: destination})
    harness.run_for_duration(minutes=1)
    harness.start_next_stage(job, is_attested=True)
    harness.cloud.begin_transfer(source, 400)
    harness.run_for_duration(minutes=5)
    assert harness.get_current_step(job).type_name == "stop"
    assert harness.get_calls(STOP) == []
    harness.run_for_duration(minutes=4)
    assert harness.get_job_status(job) == "done"
    assert len(harness.get_calls(REVERSE)) == 2


def test_continuing_without_unverified_pair_cancels_it_unstopped(harness):
    ((key, source, destination),) = harness.add_pairs("slow")
    job = harness.start_job("switchover", {PAIR_KEY: DESTINATION, key: destination})
    harness.run_for_duration(minutes=1)
    harness.start_next_stage(job, is_attested=True)
    harness.cloud.begin_transfer(source, 4000)
    run_workers_every(harness, seconds=60, total_minutes=2)
    harness.start_next_stage(job)
    harness.run_for_duration(minutes=1)
    assert harness.cloud.mirror(SOURCE).source == DESTINATION
    assert harness.cloud.mirror(source).source == source
    assert harness.get_current_step(job, key).phase == "cancelled"
    assert len(harness.get_calls(STOP)) == 1


def test_reverse_after_approval_expired_needs_confirmation_of_fresh_checks(harness):
    job = harness.start_job("switchover", DESTINATION)
    harness.run_for_duration(minutes=1)
    harness.advance_clock(hours=2)
    harness.start_next_stage(job, is_attested=True)
    harness.run_for_duration(minutes=3)
    assert harness.get_current_step(job).prompt == "expired"
    assert harness.get_calls(REVERSE) == []
    assert any("Both ends agree" in line for line in harness.get_current_step(job).prompt_details)
    harness.answer_prompt(job, "confirm", comment="Still down")
    assert AuditEntry.objects.get(event="job.answered", actor="operator").reason == "Still down"
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_suggested_actions_fail_back_promoted_pair_without_data_loss(harness):
    harness.promote_and_write()
    assert suggest_next_action(harness.pair_state).name == "reverse-resume"
    harness.cloud.behaviour.transfer_seconds = 100
    harness.run_job("reverse-resume", DESTINATION)
    assert suggest_next_action(harness.pair_state) is None
    harness.run_for_duration(minutes=3)
    assert suggest_next_action(harness.pair_state).name == "switchover"
    assert suggest_next_action(harness.pair_state, is_source_lost=True).name == "promote"

    job = harness.start_job("switchover", SOURCE)
    run_workers_every(harness, seconds=60, total_minutes=3)
    harness.cloud.write(DESTINATION, "last on B")
    harness.start_next_stage(job, is_attested=True)
    run_workers_every(harness, seconds=40, total_minutes=8)
    assert harness.pair_state.source == SOURCE
    assert harness.pair_state.original_source is None
    assert suggest_next_action(harness.pair_state).name == "promote"
    assert harness.cloud.contents(SOURCE) == harness.cloud.contents(DESTINATION) == ["on B", "last on B"]


def test_final_sync_that_does_not_arrive_prompts_operator(harness):
    job = start_attested_switchover(harness)
    harness.cloud.behaviour.transfer_seconds = 600
    harness.run_for_duration(minutes=2)
    harness.cloud.take_down("us-east4")
    harness.run_for_duration(minutes=15)
    assert harness.get_job_status(job) == "stuck"
    harness.cloud.bring_back("us-east4")
    harness.run_for_duration(minutes=12)
    assert harness.get_job_status(job) == "done"
    assert harness.cloud.contents(DESTINATION) == ["last write"]


@pytest.mark.parametrize(("failed_method", "expected_action"), [(STOP, "switchover"), (REVERSE, "reverse-resume")])
def test_retry_of_switchover_suggests_action_that_finishes_it(harness, failed_method, expected_action):
    job = start_attested_switchover(harness)
    harness.cloud.inject(failed_method, "reject", code=7)
    harness.run_for_duration(minutes=3)
    assert retry_job(job, user=harness.operator).action_name == expected_action
