"""Rules 2, 5, 6 and 7, around the two calls that erase a volume."""

import pytest

from replication.jobs.services.worker import acquire_lease, commit_decisions, send_request
from replication.plans.models import FailoverRequest, load_stored_plan
from tests.support.assertions import raises_domain_error
from tests.support.harness import (
    DECLARE_ACTIVE_VOLUME,
    DESTINATION,
    DISCARD_PROMOTED_DATA,
    PAIR_KEY,
    RESUME,
    REVERSE,
    SOURCE,
    STOP,
)

API_BEHAVIOURS = [
    {},
    {"stale_seconds": 240},
    {"stale_seconds": 240, "stale_roles": True, "source_stale_seconds": 50},
    {"project_numbers": True, "distinct_replication_ids": True},
    {"verbs": "update", "refuse_at_once": True, "operation_seconds": 45},
    {"lag_while_stopped": "zero", "lag_after_reverse": "zero", "healthy_while_stopped": "absent"},
    {"destination_state": "READ_ONLY", "page_size": 1, "transfer_seconds": 100},
]


@pytest.mark.slow
@pytest.mark.parametrize("behaviour", API_BEHAVIOURS, ids=str)
def test_failover_and_failback_keep_active_data_under_each_api_behaviour(harness, behaviour):
    for name, value in behaviour.items():
        setattr(harness.cloud.behaviour, name, value)
    expected_contents = []
    for action, kept_volume in [
        ("pause", SOURCE),
        ("resume", SOURCE),
        ("promote", DESTINATION),
        ("reverse-resume", DESTINATION),
        ("promote", SOURCE),
        ("reverse-resume", SOURCE),
    ]:
        job = harness.start_job(action, kept_volume)
        harness.run_for_duration(minutes=7)
        assert (harness.get_job_status(job), harness.pair_state.active_volume) == ("done", kept_volume), (
            harness.get_current_step(job).status_message
        )
        if action in ("pause", "promote"):
            expected_contents.append(f"{action} {kept_volume}")
            harness.cloud.write(kept_volume, expected_contents[-1])
    assert harness.cloud.contents(SOURCE) == harness.cloud.contents(DESTINATION) == expected_contents
    assert harness.get_audit_events("outside.") == []


@pytest.mark.slow
@pytest.mark.parametrize("requires_manual_start", [False, True])
def test_pending_promote_blocks_planning_and_sending_resume(harness, requires_manual_start):
    harness.pause_and_write()
    job = harness.start_job("resume", SOURCE)
    harness.submit_draft(
        harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=requires_manual_start
    )
    harness.run_workers()
    assert (harness.get_job_status(job), harness.get_calls(RESUME)) == ("failed", [])
    assert harness.get_blocking_check_ids("resume", SOURCE) == {"promote-waits"}


@pytest.mark.slow
def test_no_override_overwrites_paused_active_source(harness):
    harness.pause_and_write()
    findings = harness.create_checked_draft("reverse-resume", DESTINATION).plan.get_blocking_findings(PAIR_KEY)
    (finding,) = (finding for finding in findings if finding.check_id == "live-side")
    assert (finding.status, finding.is_overridable) == ("block", False)
    with raises_domain_error("plan_blocked") as raised:
        harness.create_reviewed_draft(
            "reverse-resume", DESTINATION, "live-side", DECLARE_ACTIVE_VOLUME, DISCARD_PROMOTED_DATA
        )
    assert finding.message in str(raised.value)


def test_running_mirror_cannot_be_reversed(harness):
    assert harness.get_blocking_check_ids("reverse-resume", DESTINATION) == {"stopped"}


@pytest.mark.slow
def test_resume_over_promoted_data_needs_override(harness):
    harness.promote_and_write()
    assert harness.get_blocking_check_ids("resume", SOURCE) == {DISCARD_PROMOTED_DATA}
    job = harness.run_job("resume", SOURCE, DISCARD_PROMOTED_DATA)
    plan = job.request.plan
    assert DISCARD_PROMOTED_DATA in plan.get_risk_statements(plan.pairs[0])
    assert job.status == "done"
    assert harness.cloud.contents(DESTINATION) == []
    assert harness.pair_state.promoted_volume is None


@pytest.mark.slow
def test_declaring_source_active_does_not_discard_promoted_data(harness):
    harness.promote_and_write()
    harness.simulate_downtime(minutes=16)
    assert harness.get_blocking_check_ids("resume", SOURCE) == {DECLARE_ACTIVE_VOLUME, DISCARD_PROMOTED_DATA}
    assert harness.get_blocking_check_ids("reverse-resume", DESTINATION) == {DECLARE_ACTIVE_VOLUME}


@pytest.mark.slow
@pytest.mark.parametrize(("action", "kept_volume"), [("resume", SOURCE), ("reverse-resume", DESTINATION)])
def test_out_of_band_stop_requires_declaring_active_volume(harness, action, kept_volume):
    harness.cloud.outside("stop", DESTINATION)
    harness.cloud.write(kept_volume, "live")
    assert harness.get_blocking_check_ids(action, kept_volume) == {DECLARE_ACTIVE_VOLUME, "settled"}
    harness.run_for_duration(minutes=6)
    assert harness.run_job(action, kept_volume, DECLARE_ACTIVE_VOLUME).status == "done"
    assert harness.cloud.contents(SOURCE) == harness.cloud.contents(DESTINATION) == ["live"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failed_location", "expected_active_volume"), [("us-central1", None), ("us-east4", DESTINATION)]
)
def test_active_volume_expires_only_if_its_own_location_is_unreachable(
    harness, failed_location, expected_active_volume
):
    harness.promote_and_write()
    harness.cloud.take_down(failed_location)
    harness.run_for_duration(minutes=14)
    assert harness.pair_state.active_volume == DESTINATION
    harness.run_for_duration(minutes=2)
    harness.cloud.bring_back(failed_location)
    harness.run_for_duration(minutes=1)
    assert harness.pair_state.active_volume == expected_active_volume


@pytest.mark.slow
def test_overwrite_is_not_sent_while_endpoint_is_unreadable(harness):
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    harness.cloud.inject("ListOperations", "reject", code=14, times=1000, target="us-east4")
    harness.run_for_duration(minutes=7)
    assert (harness.get_job_status(job), harness.get_calls(REVERSE)) == ("failed", [])


@pytest.mark.slow
def test_overwrite_is_blocked_while_endpoints_disagree(harness):
    harness.simulate_downtime(minutes=10)
    harness.cloud.behaviour.source_stale_seconds = 500
    harness.promote_and_write()
    harness.run_for_duration(minutes=6)
    assert harness.get_blocking_check_ids("reverse-resume", DESTINATION) == {"agree"}
    assert harness.pair_state.active_volume == DESTINATION


@pytest.mark.slow
def test_stale_source_endpoint_does_not_undo_promote(harness):
    harness.simulate_downtime(hours=1)
    harness.cloud.behaviour.source_stale_seconds = 3000
    harness.promote_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.take_down("us-central1")
    harness.run_for_duration(minutes=1)
    assert (harness.pair_state.active_volume, harness.get_pair_row().effective_health) == (DESTINATION, "unknown")


@pytest.mark.slow
def test_outdated_observation_sends_nothing(harness):
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    lease_and_observations = harness.lease_and_read(job)
    harness.simulate_downtime(minutes=2)
    assert commit_decisions(job.pk, *lease_and_observations) == []


@pytest.mark.slow
def test_worker_with_expired_lease_sends_nothing(harness):
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    lease, _ = harness.lease_and_read(job)
    assert acquire_lease(job.pk, DESTINATION.project_location) is None
    harness.advance_clock(minutes=1)
    new_lease, observations = harness.lease_and_read(job)
    assert commit_decisions(job.pk, lease, observations) == []
    assert commit_decisions(job.pk, new_lease, observations) != []


@pytest.mark.slow
@pytest.mark.parametrize("is_operation_deleted", [False, True], ids=["by its operation", "by the state"])
def test_call_with_lost_response_is_reconciled(harness, is_operation_deleted):
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    send_request(harness.commit_sending(job))
    if is_operation_deleted:
        harness.cloud.forget_operations()
    harness.poll()
    harness.run_for_duration(minutes=1)
    assert (harness.get_job_status(job), len(harness.get_calls(REVERSE))) == ("done", 1)
    assert harness.get_current_step(job).operation_name == (
        "" if is_operation_deleted else harness.get_calls(REVERSE)[0].operation
    )
    assert harness.get_audit_events("outside.") == []


@pytest.mark.slow
@pytest.mark.parametrize("code", [14, *(pytest.param(code, marks=pytest.mark.slow) for code in (2, 4, 13))])
def test_overwrite_with_unknown_outcome_is_never_resent(harness, code):
    harness.promote_and_write()
    harness.cloud.inject(REVERSE, "reject", code=code)
    job = harness.run_job("reverse-resume", DESTINATION)
    harness.run_for_duration(minutes=10)
    assert (harness.get_job_status(job), len(harness.get_calls(REVERSE))) == ("stuck", 1)
    assert "free" in harness.get_blocking_check_ids("reverse-resume", DESTINATION)


@pytest.mark.slow
def test_overwrite_rejected_by_quota_is_resent_after_new_read(harness):
    harness.promote_and_write()
    harness.cloud.inject(REVERSE, "reject", code=8)
    assert harness.run_job("reverse-resume", DESTINATION).status == "done"
    methods = [call.method for call in harness.cloud.calls]
    first_index = methods.index(REVERSE)
    assert methods[first_index + 1 : methods.index(REVERSE, first_index + 1)].count("ListReplications") == 2
    assert [call.accepted for call in harness.get_calls(REVERSE)] == [False, True]


@pytest.mark.slow
def test_failed_operation_holds_pair_until_reads_are_fresh(harness):
    harness.pause_and_write()
    harness.cloud.inject(RESUME, "fail_before_effect")
    job = harness.run_job("resume", SOURCE)
    harness.run_for_duration(minutes=4)
    assert harness.get_job_status(job) == "running"
    harness.run_for_duration(minutes=3)
    assert (harness.get_job_status(job), len(harness.get_calls(RESUME))) == ("failed", 1)
    assert harness.run_job("resume", SOURCE).status == "done"


def test_expired_approval_sends_nothing(harness):
    job = harness.start_job("promote", DESTINATION)
    harness.simulate_downtime(minutes=61)
    harness.run_workers()
    assert (harness.get_job_status(job), harness.get_calls(STOP)) == ("failed", [])


def test_plan_edited_in_database_sends_nothing(harness):
    job = harness.start_job("pause", SOURCE)
    FailoverRequest.objects.update(plan_json=job.request.plan_json | {"notes": "Edited"})
    load_stored_plan.cache_clear()  # as in a worker's own process
    harness.run_workers()
    assert (harness.get_job_status(job), harness.get_calls(STOP)) == ("cancelled", [])


def test_pause_after_out_of_band_stop_leaves_active_volume_unknown(harness):
    harness.cloud.behaviour.refuse_at_once = True
    job = harness.start_job("pause", SOURCE)
    sending = harness.commit_sending(job)
    harness.cloud.outside("stop", DESTINATION)
    harness.send_and_record(job, sending)
    harness.run_workers()
    assert (harness.get_job_status(job), harness.pair_state.active_volume) == ("failed", None)


@pytest.mark.parametrize(
    ("fault", "expected_active_volume"),
    [("lose_reply", None), ("fail_before_effect", SOURCE), ("fail_after_effect", SOURCE)],
)
def test_pause_with_faulty_response_declares_active_volume_only_for_own_stop(harness, fault, expected_active_volume):
    harness.cloud.inject(STOP, fault)
    harness.pause_and_write()
    assert harness.pair_state.active_volume == expected_active_volume


@pytest.mark.slow
def test_pause_waits_for_transfer_without_force(harness):
    harness.cloud.begin_transfer(SOURCE, 100)
    job = harness.start_job("pause", SOURCE)
    harness.run_for_duration(minutes=3)
    assert harness.get_job_status(job) == "done"
    assert not any(call.force for call in harness.get_calls(STOP))
