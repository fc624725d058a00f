"""The printable reports on a request and on a period."""

from datetime import timedelta

import pytest
from django.db import transaction

from replication.audit.domain.hash_chain import compute_json_digest
from replication.audit.models import AuditEntry
from replication.drills.domain import DrillResult
from replication.drills.selectors import MEASUREMENT_FIELDS
from replication.drills.services.completion import end_drill, run_resume_checks
from replication.failover.services.break_glass import use_break_glass
from replication.plans.models import FailoverRequest, Review
from replication.reports.selectors.request_reports import get_request_reports
from tests.support.assertions import raises_domain_error
from tests.support.harness import DECLARE_ACTIVE_VOLUME, DESTINATION, SOURCE, STOP


@pytest.fixture
def auditor(harness):
    return harness.create_client("auditor")


@pytest.mark.slow
def test_job_report_has_promote_durations_and_break_glass(harness):
    request = harness.submit_request("promote", DESTINATION)
    harness.simulate_downtime(minutes=2)
    use_break_glass(request, user=harness.operator, digest=request.digest, reason="Nobody answers")
    harness.run_workers()
    report = get_request_reports([request])[0]
    (result,) = report.results
    sent_at, done_at = (AuditEntry.objects.get(event=f"step.{phase}").at for phase in ("sending", "done"))
    assert result.recovery_point == harness.pair_state.recovery_point
    assert result.achieved_rpo == sent_at - harness.pair_state.recovery_point
    assert report.time_to_writable == done_at - sent_at
    assert report.time_from_request_to_writable == done_at - request.created_at
    page = harness.create_client("viewer").get(f"/jobs/{request.id}/report/").text
    for text in [
        "Nobody answers",
        "not yet reviewed",
        harness.get_calls(STOP)[0].operation,
        "began a draft",
        "1 of 1 pair",
    ]:
        assert text in page
    assert "evidence.jsonl" not in page
    assert "plan as approved" not in page


@pytest.mark.slow
def test_reports_show_accepted_risks_and_concurrent_out_of_band_changes(harness, auditor):
    harness.cloud.outside("stop", DESTINATION)
    harness.poll()
    harness.advance_clock(minutes=7)
    harness.poll()
    request = harness.submit_request("resume", SOURCE, DECLARE_ACTIVE_VOLUME)
    harness.cloud.outside("resume", DESTINATION)
    harness.poll()
    harness.advance_clock(minutes=6)
    harness.poll()
    page = auditor.get(f"/jobs/{request.id}/report/").text
    assert f"{DECLARE_ACTIVE_VOLUME} · 1 pair" in page
    assert "resumed outside" in page
    assert "stopped outside" not in page
    page = auditor.get("/audit/report/", {"since": "2027-03-01"}).text
    assert f"{DECLARE_ACTIVE_VOLUME} · 1 pair" in page
    assert "stopped outside" in page
    assert DECLARE_ACTIVE_VOLUME not in auditor.get("/audit/report/", {"until": "2027-02-28"}).text


def test_job_report_shows_refusals_only_to_auditors(harness, auditor):
    request = harness.submit_request("promote", DESTINATION)
    with raises_domain_error("role_required"):
        harness.approve_request(request, harness.operator)
    path = f"/jobs/{request.id}/report/"
    assert "<code>refused</code>" in auditor.get(path).text
    assert "<code>refused</code>" not in harness.create_client("viewer").get(path).text
    assert "Refused to" not in harness.create_client("viewer").get(path).text


def test_period_report_in_future_returns_400(auditor):
    page = auditor.get("/audit/report/", {"since": "2028-01-01"})
    assert page.status_code == 400
    assert "has not begun" in page.text


@pytest.mark.slow
def test_job_report_has_drill_result_and_durations(harness):
    job = harness.run_job("drill", SOURCE)
    harness.advance_clock(minutes=3)
    resume_plan = run_resume_checks(job, user=harness.operator)
    end_drill(
        job,
        user=harness.operator,
        digest=resume_plan.digest,
        is_attested=True,
        confirmation_text=DESTINATION.short_name,
        result=DrillResult.FAILED,
        notes="It would not mount",
    )
    harness.run_workers()
    (result,) = get_request_reports([job.request])[0].results
    drill = job.drills.get()
    for name in MEASUREMENT_FIELDS:
        assert abs(getattr(result, name) - getattr(drill, name)) < timedelta(seconds=1), name
    page = harness.create_client("operator").get(f"/jobs/{job.pk}/report/").text
    for text in ["operator: <strong>failed", "It would not mount", "Tested for 3 min", "Stopped for 3 min"]:
        assert text in page


@pytest.mark.slow
def test_pair_with_remaining_steps_has_no_outcome(harness):
    job = harness.run_job("switchover", DESTINATION)
    harness.run_for_duration(minutes=2)
    assert "step.done" in harness.get_audit_events()
    assert get_request_reports([job.request])[0].results[0].outcome is None


@pytest.mark.slow
def test_job_report_warns_if_plan_requester_or_reviewer_was_changed(harness, auditor):
    job = harness.start_job("pause", SOURCE)
    plan = job.request.plan_json | {"notes": "Changed"}
    for model, changes in [
        (FailoverRequest, {}),
        (FailoverRequest, {"plan_json": plan, "digest": compute_json_digest(plan)}),
        (FailoverRequest, {"requester_name": "admin"}),
        (Review, {"reviewer_name": "admin"}),
    ]:
        savepoint = transaction.savepoint_create()
        model.objects.update(**changes)
        assert ("differs from the audit log" in auditor.get(f"/jobs/{job.pk}/report/").text) == bool(changes)
        transaction.savepoint_rollback(savepoint)
