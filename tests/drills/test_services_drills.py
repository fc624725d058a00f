"""A drill keeps the source active while the destination is tested. A second confirmation erases the test writes."""

from datetime import timedelta

import pytest
from django.utils import timezone

from replication.audit.models import AuditEntry
from replication.drills.domain import DrillResult
from replication.drills.services.completion import StalenessCause, run_resume_checks
from replication.drills.services.reminders import send_drill_reminders
from replication.failover.selectors.approvals import get_approval_requirement
from replication.failover.services.follow_ups import create_reprotect_draft
from replication.groups.domain.waves import WaveRule
from replication.groups.models import Lock
from replication.jobs.domain.prompts import PromptResponse
from replication.jobs.domain.step import Prompt
from replication.jobs.services.controls import cancel_job, respond_to_prompt
from replication.notifications.models import Notification
from replication.plans.domain.policy import ApprovalRequirement
from replication.plans.models import Policy
from tests.drills.helpers import confirm_drill_end, raises_stale_plan, run_with_sparse_reads
from tests.support.assertions import raises_domain_error
from tests.support.harness import DECLARE_ACTIVE_VOLUME, DESTINATION, PAIR_KEY, RESUME, SOURCE, STOP


@pytest.mark.slow
def test_drill_waits_for_tester_and_erases_only_test_writes(harness, job):
    risk_statements = job.request.plan.get_risk_statements(job.request.plan.pairs[0])
    assert "no fresh replica" in risk_statements["drill"]
    run_with_sparse_reads(harness, minutes=10)
    assert harness.get_job_status(job) == "stuck"
    assert harness.pair_state.active_volume == SOURCE
    assert harness.get_calls(RESUME) == []

    confirm_drill_end(harness, job)
    ended_at = timezone.now()
    harness.run_for_duration(minutes=1)

    assert harness.get_job_status(job) == "done"
    assert harness.cloud.contents(SOURCE) == harness.cloud.contents(DESTINATION) == ["before", "production"]
    assert abs(harness.pair_state.last_drill_passed_at - ended_at) < timedelta(minutes=1)
    assert harness.pair_state.drill_volume is None
    assert harness.get_audit_events("outside.") == []
    assert harness.get_audit_events("drill.") == ["drill.verdict", "drill.confirmed", "drill.measured"]
    minutes = {name: seconds // 60 for name, seconds in AuditEntry.objects.get(event="drill.measured").details.items()}
    assert minutes == {
        "data_age_seconds": 2,
        "writable_after_seconds": 0,
        "tested_for_seconds": 10,
        "unprotected_for_seconds": 10,
    }


@pytest.mark.slow
def test_writes_on_both_volumes_are_reported_only_once_active_volume_is_unknown(harness, job):
    def write_to_both_and_check():
        for _ in range(3):
            harness.cloud.write(SOURCE, "production")
            harness.cloud.write(DESTINATION, "test")
            harness.simulate_downtime(minutes=4)
            harness.poll()
        return harness.pair_state.has_writes_on_both_volumes(timezone.now())

    assert not write_to_both_and_check()
    harness.simulate_downtime(minutes=16)
    assert write_to_both_and_check()


@pytest.mark.slow
def test_ending_requires_operator_with_confirmation_text_and_attestation(harness, job):
    for confirmation_text, code in [("", "confirmation_mismatch"), (SOURCE.short_name, "confirmation_other_volume")]:
        with raises_domain_error(code):
            confirm_drill_end(harness, job, confirmation_text=confirmation_text)
    with raises_domain_error("risk_not_accepted"):
        confirm_drill_end(harness, job, is_attested=False)
    with raises_domain_error("role_required"):
        confirm_drill_end(harness, job, user=harness.approver)
    with raises_domain_error("question_closed"):
        respond_to_prompt(
            job,
            user=harness.operator,
            prompt=Prompt.TESTING,
            response=PromptResponse.CONFIRM,
            comment="",
            pair_keys=[PAIR_KEY],
        )
    harness.run_workers()
    assert harness.get_calls(RESUME) == []
    assert harness.pair_state.last_drill_passed_at is None
    assert harness.get_audit_events("drill.") == []


@pytest.mark.slow
def test_confirmation_is_rejected_if_checks_are_stale(harness, job):
    displayed_plan = run_resume_checks(job, user=harness.operator)
    harness.simulate_downtime(seconds=1)
    newer_plan = run_resume_checks(job, user=harness.admin)
    with raises_stale_plan(StalenessCause.PLAN_REPLACED):
        confirm_drill_end(harness, job, displayed_plan)
    for _ in range(2):
        harness.simulate_downtime(minutes=8)
        harness.poll()
    with raises_stale_plan(StalenessCause.CHECKS_EXPIRED):
        confirm_drill_end(harness, job, newer_plan)
    displayed_plan = run_resume_checks(job, user=harness.operator)
    harness.cloud.outside("resume", SOURCE)
    harness.cloud.outside("stop", DESTINATION, force=True)
    harness.poll()
    with raises_stale_plan(StalenessCause.PAIR_CHANGED, match="is now undeclared"):
        confirm_drill_end(harness, job, displayed_plan)


@pytest.mark.slow
def test_change_after_confirmation_fails_resume_at_last_read(harness, job):
    confirm_drill_end(harness, job)
    harness.cloud.outside("resume", SOURCE)
    harness.cloud.outside("stop", DESTINATION, force=True)
    harness.cloud.write(DESTINATION, "failed over by hand")
    harness.run_workers()
    assert harness.get_job_status(job) == "failed"
    assert harness.get_calls(RESUME) == []
    assert "failed over by hand" in harness.cloud.contents(DESTINATION)


@pytest.mark.slow
def test_expired_confirmation_is_requested_again(harness, job):
    confirm_drill_end(harness, job)
    lock = Lock.objects.create(is_global=True, reason="Freeze", created_by="admin", created_at=timezone.now())
    for _ in range(2):
        harness.simulate_downtime(minutes=8)
        harness.poll()
    lock.delete()
    harness.run_workers()
    assert harness.get_job_status(job) == "stuck"
    assert harness.get_calls(RESUME) == []
    assert "ran out" in harness.get_current_step(job).status_message
    confirm_drill_end(harness, job)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


@pytest.mark.slow
def test_pair_with_unreadable_source_stays_in_drill(harness, job):
    harness.cloud.take_down(SOURCE.location)
    with raises_domain_error("no_resumable_pairs"):
        confirm_drill_end(harness, job)
    harness.cloud.bring_back(SOURCE.location)
    confirm_drill_end(harness, job)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


@pytest.mark.slow
@pytest.mark.parametrize(("result", "keeps_passed_time"), [(DrillResult.FAILED, False), (DrillResult.UNTESTED, True)])
def test_failed_result_clears_last_passed_time_and_untested_keeps_it(harness, job, result, keeps_passed_time):
    confirm_drill_end(harness, job)
    run_with_sparse_reads(harness, minutes=7)
    first_passed_at = harness.pair_state.last_drill_passed_at
    second_job = harness.run_job("drill", SOURCE)
    with raises_domain_error("notes_required"):
        confirm_drill_end(harness, second_job, result=result)
    confirm_drill_end(harness, second_job, result=result, notes="The database did not start.")
    harness.run_workers()
    assert harness.get_job_status(second_job) == "done"
    assert harness.pair_state.last_drill_passed_at == (first_passed_at if keeps_passed_time else None)
    assert Notification.objects.filter(body__contains="did not work for 1 pair").exists() != keeps_passed_time


@pytest.mark.slow
def test_promote_cancels_drill_and_discloses_test_writes(harness, job):
    displayed_plan = run_resume_checks(job, user=harness.operator)
    harness.cloud.take_down(SOURCE.location)
    request = harness.submit_request("promote", DESTINATION)
    assert "test writes" in request.plan.get_risk_statements(request.plan.pairs[0])["test-writes"]

    promote = harness.approve_request(request)
    run_with_sparse_reads(harness, minutes=7)

    assert harness.get_job_status(job) == "cancelled"
    assert harness.get_job_status(promote) == "done"
    assert harness.pair_state.active_volume == DESTINATION
    harness.cloud.bring_back(SOURCE.location)
    with raises_domain_error("drill_not_open"):
        confirm_drill_end(harness, job, displayed_plan)
    assert harness.cloud.contents(DESTINATION) == ["before", "test"]


@pytest.mark.slow
def test_promote_planned_before_drill_reports_test_writes(harness):
    request = harness.submit_request("promote", DESTINATION)
    harness.run_job("drill", SOURCE)
    promote = harness.approve_request(request)
    run_with_sparse_reads(harness, minutes=7)
    assert "holds a drill's test writes" in harness.get_current_step(promote).status_message


@pytest.mark.slow
def test_cancelled_drill_keeps_source_active_and_discloses_test_writes(harness, job):
    cancel_job(job, user=harness.operator)
    assert harness.pair_state.is_stopped
    assert harness.pair_state.active_volume == SOURCE
    assert harness.pair_state.last_drill_passed_at is None
    for action in ("promote", "reverse-resume"):
        assert "test-writes" in {
            finding.check_id for finding in harness.create_checked_draft(action, DESTINATION).plan.pairs[0].findings
        }
    assert create_reprotect_draft(job, user=harness.operator).action_name == "resume"


@pytest.mark.slow
def test_stop_with_lost_response_opens_no_drill(harness):
    harness.cloud.inject(STOP, "lose_reply")
    job = harness.run_job("drill", SOURCE)
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "failed"
    assert harness.pair_state.active_volume is None
    assert "Do not test" in harness.get_current_step(job).status_message
    assert DECLARE_ACTIVE_VOLUME in harness.get_blocking_check_ids("resume", SOURCE)


@pytest.mark.slow
def test_drill_requires_unlocked_replication_that_has_caught_up(harness):
    harness.pause_and_write()
    assert "mirrored" in harness.get_blocking_check_ids("drill", SOURCE)
    harness.simulate_downtime(seconds=5)
    harness.cloud.behaviour.transfer_seconds = 3000
    harness.run_job("resume", SOURCE)
    Lock.objects.create(pair_id=PAIR_KEY, reason="Audit", created_by="admin", created_at=timezone.now())
    assert {"caught-up", "lock"} <= harness.get_blocking_check_ids("drill", SOURCE)


@pytest.mark.slow
def test_group_stops_in_waves_and_ends_each_pair_separately(harness):
    (web_key, _, _), (logs_key, _, logs_destination), (changed_key, _, changed_destination) = other_pairs = (
        harness.add_pairs("web", "logs", "spoiled")
    )
    group = harness.create_group(
        WaveRule("Data", pair_keys=(PAIR_KEY,)),
        WaveRule("Rest", pair_keys=(web_key, logs_key, changed_key), requires_manual_start=True),
    )
    job = harness.run_job("drill", {PAIR_KEY: SOURCE} | {key: source for key, source, _ in other_pairs}, group=group)
    assert len(harness.get_calls(STOP)) == 1
    assert "production has no fresh replica" in harness.create_client("viewer").get(job.get_absolute_url()).text
    harness.start_next_stage(job)
    harness.run_workers()
    harness.cloud.outside("resume", changed_destination)
    harness.cloud.outside("stop", changed_destination, force=True)
    lock = Lock.objects.create(pair_id=logs_key, reason="Audit", created_by="admin", created_at=timezone.now())

    with raises_domain_error("confirmation_mismatch", match="us-central1 2"):
        confirm_drill_end(harness, job, confirmation_text="us-central1 4")
    confirm_drill_end(harness, job, failed_pair_keys={web_key}, notes="The web tier did not mount.")
    harness.run_workers()

    assert [harness.get_current_step(job, key).phase for key in (PAIR_KEY, web_key, logs_key, changed_key)] == [
        "done",
        "done",
        "asking",
        "failed",
    ]
    assert [bool(harness.get_pair_row(key).last_drill_passed_at) for key in (PAIR_KEY, web_key, logs_key)] == [
        True,
        False,
        False,
    ]
    lock.delete()
    confirm_drill_end(harness, job, confirmation_text=logs_destination.short_name)
    harness.run_workers()
    assert harness.get_job_status(job) == "failed"
    assert len(harness.get_calls(RESUME)) == 3


@pytest.mark.slow
def test_reminder_is_sent_after_one_hour_and_then_every_four(harness, job):
    def count_reminders_after(**duration):
        harness.simulate_downtime(**duration)
        send_drill_reminders()
        return Notification.objects.filter(title__contains="still open").count()

    assert [count_reminders_after(minutes=minutes) for minutes in (58, 3, 1, 230, 10)] == [0, 1, 1, 1, 2]
    assert Notification.objects.filter(title__contains="still open").last().path == job.get_absolute_url()
    cancel_job(job, user=harness.operator)
    assert count_reminders_after(hours=5) == 2


@pytest.mark.slow
def test_drill_cancelled_during_stop_releases_its_pairs(harness):
    ((web_key, web_source, _),) = harness.add_pairs("web")
    group = harness.create_group(WaveRule("Data", pair_keys=(PAIR_KEY,)), WaveRule("Web", pair_keys=(web_key,)))
    job = harness.start_job("drill", {PAIR_KEY: SOURCE, web_key: web_source}, group=group)
    sending = harness.commit_sending(job)
    cancel_job(job, user=harness.operator)
    harness.send_and_record(job, sending)
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "cancelled"
    assert harness.get_calls(RESUME) == []
    assert not harness.get_blocking_check_ids("resume", SOURCE)


@pytest.mark.parametrize(
    ("action", "kept_volume", "final_action"),
    [("drill", SOURCE, "resume"), ("switchover", DESTINATION, "reverse-resume")],
)
def test_action_inherits_policy_of_its_final_overwrite(harness, action, kept_volume, final_action):
    plan = harness.create_checked_draft(action, kept_volume).plan
    Policy.objects.create(action_name=final_action, approver_count=0, requires_ticket=False)
    assert get_approval_requirement(plan) == ApprovalRequirement(1)
    Policy.objects.update(approver_count=2, requires_ticket=True)
    assert get_approval_requirement(plan) == ApprovalRequirement(2, requires_ticket=True)
