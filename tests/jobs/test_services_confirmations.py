"""When an overwrite needs a confirmation of fresh checks, and what outdated checks and requests cannot do."""

from datetime import timedelta

import pytest
from django.utils import timezone

from replication.drills.domain import DrillResult
from replication.drills.services.completion import StaleResumePlanError, end_drill, run_resume_checks
from replication.failover.services.approvals import expire_requests, reject_request
from replication.plans.domain.confirmation import get_confirmation_text
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, PAIR_KEY, RESUME, SOURCE, STOP

pytestmark = pytest.mark.slow


def start_resume(harness):
    harness.pause_and_write()
    return harness.start_job("resume", SOURCE)


def confirm_drill_end(harness, job, resume_plan):
    end_drill(
        job,
        user=harness.operator,
        digest=resume_plan.digest,
        confirmation_text=get_confirmation_text(resume_plan.plan),
        result=DrillResult.PASSED,
        is_attested=True,
    )


@pytest.mark.parametrize("interruption", ["restart", "downtime", "clock setback"])
def test_unsent_overwrite_needs_confirmation_after_interruption(harness, interruption):
    job = start_resume(harness)
    if interruption == "restart":
        harness.restart_processes()
    elif interruption == "downtime":
        harness.simulate_downtime(minutes=2)
    else:
        harness.shift_host_clock(timedelta(seconds=-40))
    harness.run_workers()
    assert harness.get_job_status(job) == "stuck"
    assert harness.get_current_step(job).prompt == "interrupted"
    assert harness.get_calls(RESUME) == []
    assert len(harness.get_notifications("person-needed")) == 1
    harness.answer_prompt(job, "confirm")
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_confirmation_does_not_survive_second_interruption(harness):
    job = start_resume(harness)
    harness.restart_processes()
    harness.run_workers()
    harness.answer_prompt(job, "confirm")
    harness.restart_processes()
    harness.run_workers()
    harness.answer_prompt(job, "check-again")
    harness.run_workers()
    assert harness.get_current_step(job).prompt == "interrupted"
    assert harness.get_calls(RESUME) == []


def test_promote_continues_after_interruption(harness):
    job = harness.start_job("promote", DESTINATION)
    harness.simulate_downtime(minutes=10)
    harness.restart_processes()
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_drill_needs_new_checks_and_confirmation_after_interruption(harness):
    job = harness.run_job("drill", SOURCE)
    resume_plan = run_resume_checks(job, user=harness.operator)
    harness.restart_processes()
    with pytest.raises(StaleResumePlanError):
        confirm_drill_end(harness, job, resume_plan)
    confirm_drill_end(harness, job, run_resume_checks(job, user=harness.operator))
    harness.restart_processes()
    harness.run_workers()
    assert harness.get_current_step(job).prompt == "testing"
    assert harness.get_calls(RESUME) == []


def test_confirming_old_checks_is_refused_and_runs_them_again(harness):
    job = start_resume(harness)
    harness.restart_processes()
    harness.run_workers()
    harness.run_for_duration(minutes=16)
    page = harness.create_client("operator").get(job.get_absolute_url()).text
    assert 'value="confirm"' not in page
    assert 'value="check-again"' in page
    with raises_domain_error("checks_outdated"):
        harness.answer_prompt(job, "confirm")
    harness.run_workers()
    assert harness.get_calls(RESUME) == []
    harness.answer_prompt(job, "confirm")
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_old_page_cannot_confirm_checks_that_another_operator_refreshed(harness):
    job = start_resume(harness)
    harness.restart_processes()
    harness.run_workers()
    displayed_at = (timezone.now() - timedelta(minutes=16)).isoformat()
    form = {"prompt": "interrupted", "response": "confirm", "pair_keys": PAIR_KEY, "checked_at": displayed_at}
    harness.create_client("operator").post(f"/jobs/{job.pk}/respond/", form, follow=True)
    harness.run_workers()
    assert harness.get_audit_events("refused") == ["refused"]
    assert harness.get_calls(RESUME) == []


@pytest.mark.parametrize("cause", ["age", "requester lost role"])
def test_approving_outdated_promote_keeps_its_block_on_resume(harness, cause):
    harness.pause_and_write()
    requester = harness.create_user("second-operator", "operator")
    request = harness.submit_request("promote", DESTINATION, user=requester)
    if cause == "age":
        harness.advance_clock(hours=25)
    else:
        type(requester).objects.filter(pk=requester.pk).update(roles=["viewer"])
    with raises_domain_error("promote_outdated"):
        harness.approve_request(request)
    expire_requests()
    assert "promote-waits" in harness.get_blocking_check_ids("resume", SOURCE)
    assert len(harness.get_calls(STOP)) == 1
    reject_request(request, user=harness.approver, comment="Nothing uses it")
    assert "promote-waits" not in harness.get_blocking_check_ids("resume", SOURCE)


def test_approved_promote_that_expires_unstarted_still_protects_its_volume(harness):
    harness.pause_and_write()
    job = harness.start_job("promote", DESTINATION)
    harness.advance_clock(minutes=61)
    harness.run_workers()
    assert harness.get_job_status(job) == "failed"
    assert "give-up-promoted-data" in harness.get_blocking_check_ids("resume", SOURCE)
