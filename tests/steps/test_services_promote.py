"""Rule 8: promote always works."""

import pytest
from django.utils import timezone

from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.inventory.models.pairs import Pair
from replication.jobs.services.worker import acquire_lease, commit_decisions, fetch_step_observations
from tests.support.harness import DESTINATION, PAIR_KEY, RESUME, SOURCE, STOP


def get_risk_statements(draft_or_request):
    """Return the statements of the plan's only pair, by check id."""
    plan = draft_or_request.plan
    return plan.get_risk_statements(plan.pairs[0])


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["fail", "hang"])
def test_promote_makes_no_call_to_source(harness, mode):
    harness.cloud.take_down("us-east4", mode)
    call_count = len(harness.cloud.calls)

    harness.promote_and_write()

    assert [call for call in harness.cloud.calls[call_count:] if "us-east4" in call.name] == []
    assert harness.pair_state.active_volume == DESTINATION
    assert harness.pair_state.promoted_volume == DESTINATION


@pytest.mark.slow
@pytest.mark.parametrize("is_refused_immediately", [True, False])
def test_stop_refused_during_transfer_is_forced(harness, is_refused_immediately):
    harness.cloud.behaviour.refuse_at_once = is_refused_immediately
    harness.cloud.begin_transfer(SOURCE, 3600)
    harness.promote_and_write()
    assert [call.force for call in harness.get_calls(STOP)] == [False, True]


@pytest.mark.slow
def test_promote_without_force_waits_for_transfer(harness):
    harness.cloud.begin_transfer(SOURCE, 90)
    job = harness.run_job("promote", DESTINATION, should_force_stop=False)
    assert harness.get_job_status(job) == "running"
    harness.run_for_duration(minutes=3)
    assert harness.get_job_status(job) == "done"
    assert not any(call.force for call in harness.get_calls(STOP))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["reject", "lose_reply", "fail_before_effect", "fail_after_effect"])
def test_stop_is_retried_until_pair_is_stopped(harness, fault):
    harness.cloud.inject(STOP, fault, code=14)
    harness.promote_and_write()
    harness.run_for_duration(minutes=1)
    assert harness.pair_state.active_volume == DESTINATION
    assert harness.get_audit_events("outside.") == []


@pytest.mark.slow
def test_promote_without_permission_fails_and_releases_pair(harness):
    harness.cloud.inject(STOP, "reject", code=7)
    assert harness.run_job("promote", DESTINATION).status == "failed"
    harness.poll()
    assert harness.pair_state.active_volume == SOURCE
    assert harness.pair_state.promoted_volume is None
    harness.promote_and_write()


@pytest.mark.slow
def test_promote_runs_when_checks_cannot_read_destination(harness):
    harness.cloud.take_down("us-central1")
    job = harness.run_job("promote", DESTINATION)
    assert "destination" in get_risk_statements(job.request)
    harness.cloud.bring_back("us-central1")
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "done"


@pytest.mark.parametrize("baseline", [True, "PREPARING"])
def test_promote_is_blocked_without_complete_copy(harness, baseline):
    source, destination = (VolumeName(f"{volume}-new") for volume in (SOURCE, DESTINATION))
    harness.cloud.add_pair(source, destination, baseline=baseline)
    harness.poll()
    kept_volumes = {compute_pair_key(source, destination): destination}
    assert harness.create_checked_draft("promote", kept_volumes).plan.is_blocked
    if baseline == "PREPARING":
        harness.cloud.outside("stop", destination, force=True)
        assert harness.create_checked_draft("promote", kept_volumes).plan.is_blocked


@pytest.mark.slow
def test_promote_of_pair_stopped_out_of_band_declares_active_volume(harness):
    harness.cloud.outside("stop", SOURCE)
    harness.run_for_duration(minutes=6)
    job = harness.run_job("promote", DESTINATION)
    assert any(
        "This declares us-central1/orders live" in statement for statement in get_risk_statements(job.request).values()
    )
    assert job.status == "done"
    assert harness.pair_state.active_volume == DESTINATION
    assert harness.get_calls(STOP)


@pytest.mark.slow
def test_refused_stop_is_retried_while_stopped_state_may_be_stale(harness):
    harness.pause_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.behaviour.stale_seconds = 300
    harness.cloud.behaviour.operation_seconds = 0
    harness.cloud.outside("resume", SOURCE)
    harness.cloud.take_down("us-east4")
    harness.cloud.inject(STOP, "reject", code=3, times=2)

    job = harness.start_job("promote", DESTINATION)
    harness.run_workers(seconds=0.5)
    assert harness.get_job_status(job) == "running"
    assert harness.cloud.mirror(DESTINATION).state == "MIRRORED"
    harness.run_workers()
    assert harness.get_job_status(job) == "done"
    assert harness.cloud.mirror(DESTINATION).state == "STOPPED"


@pytest.mark.slow
def test_paused_pair_is_promoted_immediately_after_long_source_outage(harness):
    harness.pause_and_write()
    harness.cloud.take_down("us-east4")
    harness.run_for_duration(minutes=8)
    job = harness.run_job("promote", DESTINATION)
    assert any("paused for at least 8 min" in statement for statement in get_risk_statements(job.request).values())
    assert job.status == "done"


@pytest.mark.slow
def test_promote_takes_pair_from_job_and_cancels_its_unsent_call(harness):
    harness.pause_and_write()
    resume = harness.start_job("resume", SOURCE)
    promote = harness.start_job("promote", DESTINATION)
    assert harness.get_job_status(resume) == "cancelled"
    harness.run_workers()
    assert harness.get_job_status(promote) == "done"
    assert harness.get_calls(RESUME) == []


@pytest.mark.slow
def test_promote_stops_pair_again_after_late_resume(harness):
    harness.pause_and_write()
    harness.cloud.inject(RESUME, "arrive_late", seconds=14)
    harness.run_job("resume", SOURCE)
    promote = harness.start_job("promote", DESTINATION)
    assert "activity" in get_risk_statements(promote.request)
    harness.run_workers(seconds=2)
    assert harness.get_job_status(promote) == "running"
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(promote) == "done"
    assert harness.cloud.mirror(DESTINATION).state == "STOPPED"


def test_unhealthy_mirror_is_disclosed_risk(harness):
    harness.cloud.take_down("us-east4")
    harness.simulate_downtime(days=3)
    draft = harness.create_checked_draft("promote", DESTINATION)
    assert "health" in get_risk_statements(draft)
    assert not draft.plan.is_blocked


@pytest.mark.slow
@pytest.mark.parametrize("lag", ["growing", "zero", "absent"])
def test_destination_without_transfer_since_reverse_is_disclosed_risk(harness, lag):
    harness.cloud.behaviour.lag_after_reverse = lag
    recovery_point = harness.cloud.mirror(SOURCE).recovery_point.replace(microsecond=0)
    harness.promote_and_write()
    harness.cloud.behaviour.transfer_seconds = 600
    harness.run_job("reverse-resume", DESTINATION)
    harness.run_for_duration(minutes=1)
    assert "caught-up" in get_risk_statements(harness.create_checked_draft("promote", SOURCE))
    assert harness.get_pair_row().effective_health == "preparing"
    assert harness.pair_state.recovery_point == recovery_point
    harness.advance_clock(minutes=10)
    harness.poll()
    assert "caught-up" not in get_risk_statements(harness.create_checked_draft("promote", SOURCE))
    assert harness.get_pair_row().effective_health == "ok"


@pytest.mark.slow
@pytest.mark.parametrize("lag", ["growing", "frozen", "zero", "absent"])
def test_recovery_point_is_fixed_at_stop(harness, lag):
    harness.cloud.behaviour.lag_while_stopped = lag
    job = harness.start_job("promote", DESTINATION)
    harness.simulate_downtime(seconds=5)
    harness.cloud.transfer(SOURCE)  # a last one, after the plan was made
    recovery_point = harness.cloud.mirror(SOURCE).recovery_point.replace(microsecond=0)
    harness.run_workers()
    for _ in range(2):
        harness.advance_clock(minutes=10)
        harness.poll()
    assert harness.get_job_status(job) == "done"
    assert harness.pair_state.recovery_point == recovery_point
    assert harness.pair_state.active_volume == DESTINATION


def test_promote_voids_pending_request(harness):
    pause = harness.submit_request("pause", SOURCE)
    harness.promote_and_write()
    pause.refresh_from_db()
    assert pause.status == "void"


def test_promote_of_hybrid_replication_is_blocked(harness):
    volume = VolumeName(f"{DESTINATION}-ontap")
    harness.cloud.add_hybrid_replication(volume)
    harness.poll()
    key = compute_pair_key(volume, VolumeName())
    assert key != PAIR_KEY
    assert harness.create_checked_draft("promote", {key: volume}).plan.is_blocked


def test_stop_rejected_for_quota_is_retried_without_reads(harness):
    harness.cloud.inject("StopReplication", "reject", code=8)
    assert harness.run_job("promote", DESTINATION).status == "done"
    methods = [call.method for call in harness.cloud.calls]
    assert methods[methods.index("StopReplication") + 1] == "StopReplication"
    assert [call.accepted for call in harness.get_calls("StopReplication")] == [False, True]


@pytest.mark.slow
def test_large_project_is_stopped_without_reading_recently_read_pairs(harness, monkeypatch):
    monkeypatch.setattr("replication.steps.netapp.step_type.LARGE_PROJECT_PAIR_COUNT", 3)
    monkeypatch.setattr("replication.jobs.services.worker.BATCH_SIZE", 2)
    kept_volumes = {key: destination for key, _, destination in harness.add_pairs(*range(4))}
    request = harness.submit_request("promote", kept_volumes)
    stale_key = min(kept_volumes)
    Pair.objects.filter(key=stale_key).update(read_at=timezone.now() - STATE_PROPAGATION_DELAY)
    call_count = len(harness.cloud.calls)
    job = harness.approve_request(request)
    for _ in range(2):
        lease = acquire_lease(job.pk, DESTINATION.project_location)
        committed_requests = commit_decisions(job.pk, lease, fetch_step_observations(job.pk, lease))
        assert committed_requests
    assert job.steps.filter(phase="sending").count() == len(kept_volumes)
    assert {call.name for call in harness.cloud.calls[call_count:]} == {
        DESTINATION.project_location,
        kept_volumes[stale_key],
    }


def test_pair_in_large_project_is_read_if_its_replication_name_is_unknown(harness, monkeypatch):
    monkeypatch.setattr("replication.steps.netapp.step_type.LARGE_PROJECT_PAIR_COUNT", 0)
    request = harness.submit_request("promote", DESTINATION)
    Pair.objects.update(replication_names={})
    job = harness.approve_request(request)
    harness.run_workers(seconds=10)
    assert harness.get_job_status(job) == "done"
