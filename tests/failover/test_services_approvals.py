"""Several approvers, manual starts, maintenance windows and break-glass."""

from datetime import timedelta

import pytest
from django.utils import timezone

from replication.audit.models import AuditEntry
from replication.failover.selectors.approvals import get_approval_status
from replication.failover.services.approvals import commit_request, expire_requests
from replication.failover.services.break_glass import review_break_glass, use_break_glass
from replication.jobs.models import Job
from replication.plans.domain.plan import MaintenanceWindow
from replication.plans.models import FailoverRequest
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, SOURCE, STOP


def commit_as(harness, request, user=None):
    return commit_request(request, user=user or harness.operator, digest=request.digest)


def break_glass_as(harness, request, user=None, reason="Nobody answers"):
    return use_break_glass(request, user=user or harness.operator, digest=request.digest, reason=reason)


def build_window(start_hours, end_hours):
    now = timezone.now()
    return MaintenanceWindow(now + timedelta(hours=start_hours), now + timedelta(hours=end_hours))


def remove_roles(user):
    user.roles = ["viewer"]
    user.save()


def test_two_required_approvals_need_two_different_users(harness):
    harness.set_policy("promote", 2)
    request = harness.submit_request("promote", DESTINATION)
    assert harness.approve_request(request) is None
    with raises_domain_error("already_approved"):
        harness.approve_request(request)
    approval_status = get_approval_status(request, timezone.now())
    assert (approval_status.requirement.approver_count, approval_status.approval_count) == (2, 1)
    with raises_domain_error("approvals_missing", match=r"^\D+2\D+1\D+$"):
        commit_as(harness, request)
    assert not Job.objects.exists()
    assert harness.approve_request(request, harness.admin)
    assert request.close_reason == "Approved by approver and admin."
    assert [len(harness.get_notifications(topic)) for topic in ("approval-wanted", "decided")] == [1, 1]


def test_tightened_policy_applies_to_pending_request(harness):
    request = harness.submit_request("promote", DESTINATION)
    harness.set_policy("promote", 2)
    assert harness.approve_request(request) is None


def test_approval_stops_counting_when_approver_loses_role(harness):
    harness.set_policy("promote", 2)
    request = harness.submit_request("promote", DESTINATION)
    harness.approve_request(request)
    remove_roles(harness.approver)
    assert harness.approve_request(request, harness.admin) is None
    assert harness.approve_request(request, harness.create_user("third", "approver"))


def test_request_is_void_when_requester_loses_role(harness):
    request = harness.submit_request("promote", DESTINATION)
    remove_roles(harness.operator)
    assert harness.approve_request(request) is None
    assert request.status == "void"


def test_manual_start_request_runs_when_requester_commits(harness):
    request = harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=True)
    assert harness.approve_request(request) is None
    harness.run_workers()
    assert not harness.get_calls(STOP)
    with raises_domain_error("not_requester"):
        commit_as(harness, request, harness.admin)
    harness.simulate_downtime(minutes=30)
    job = commit_as(harness, request)
    assert job.expires_at == request.reviews.get().created_at + timedelta(hours=1)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_approval_expires_after_one_hour_and_can_be_repeated(harness):
    request = harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=True)
    harness.approve_request(request)
    harness.simulate_downtime(hours=1)
    assert get_approval_status(request, timezone.now()).approval_count == 0
    with raises_domain_error("approvals_missing"):
        commit_as(harness, request)
    harness.approve_request(request)
    harness.simulate_downtime(minutes=59, seconds=58)
    job = commit_as(harness, request)
    harness.simulate_downtime(seconds=10)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_manual_start_request_is_void_if_pair_drifts_before_commit(harness):
    harness.pause_and_write()
    request = harness.submit_draft(harness.create_reviewed_draft("resume", SOURCE), requires_manual_start=True)
    harness.approve_request(request)
    harness.simulate_downtime(minutes=20)
    assert commit_as(harness, request) is None
    assert request.status == "void"
    assert "is now undeclared" in request.close_reason


def test_approval_covers_only_maintenance_window(harness):
    draft = harness.create_reviewed_draft("pause", SOURCE)
    request = harness.submit_draft(draft, window=build_window(5, 7))
    assert request.digest != draft.digest
    assert harness.approve_request(request) is None
    with raises_domain_error("outside_window"):
        commit_as(harness, request)
    harness.simulate_downtime(hours=5)
    harness.poll()
    assert commit_as(harness, request).expires_at == request.plan.window.end


def test_request_is_void_after_its_window_ends(harness):
    request = harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), window=build_window(0, 2))
    harness.approve_request(request)
    harness.simulate_downtime(hours=2)
    assert commit_as(harness, request) is None
    assert request.status == "void"
    assert "window ended" in request.close_reason


def test_request_older_than_ttl_cannot_be_approved(harness):
    request = harness.submit_request("promote", DESTINATION)
    harness.simulate_downtime(hours=24)
    assert harness.approve_request(request) is None
    assert (request.status, Job.objects.exists()) == ("void", False)


@pytest.mark.slow
def test_expire_requests_skips_those_with_approval_or_future_window(harness):
    def expire_after(**duration):
        harness.simulate_downtime(**duration)
        expire_requests()
        return list(FailoverRequest.objects.pending())

    unapproved_request = harness.submit_request("pause", SOURCE)
    approved_request = harness.submit_draft(
        harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=True
    )
    harness.submit_draft(harness.create_reviewed_draft("pause", SOURCE), window=build_window(1, 2))
    scheduled_request = harness.submit_draft(
        harness.create_reviewed_draft("pause", SOURCE), window=build_window(30, 32)
    )
    assert expire_after(hours=23, minutes=30) == [unapproved_request, approved_request, scheduled_request]
    harness.approve_request(approved_request)
    assert expire_after(minutes=45) == [approved_request, scheduled_request]
    assert "more than 24 hours" in harness.get_notifications("decided")[-1].body
    assert expire_after(hours=1) == [scheduled_request]


def test_submit_rejects_invalid_window(harness):
    with raises_domain_error("window_ended"):
        harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), window=build_window(-3, -1))


@pytest.mark.slow
def test_break_glass_starts_promote_and_shows_banner_until_another_approver_reviews(harness):
    harness.set_policy("promote", 3)
    request = harness.submit_request("promote", DESTINATION, user=harness.admin)
    with raises_domain_error("not_requester"):
        break_glass_as(harness, request)
    with raises_domain_error("reason_required"):
        break_glass_as(harness, request, harness.admin, reason="")
    job = break_glass_as(harness, request, harness.admin)
    assert "Nobody answers" in harness.get_notifications("break-glass")[0].body
    harness.run_workers()
    assert harness.get_job_status(job) == "done"
    assert "admin broke glass" in harness.create_client("viewer").get("/jobs/").text
    with raises_domain_error("self_review"):
        review_break_glass(request, user=harness.admin, comment="Fine")
    with raises_domain_error("role_required"):
        review_break_glass(request, user=harness.operator, comment="Fine")
    review_break_glass(request, user=harness.approver, comment="The region was down")
    assert not FailoverRequest.objects.with_unreviewed_break_glass()
    assert harness.get_audit_events("breakglass") == ["breakglass.used", "breakglass.reviewed"]


def test_only_approver_reviews_own_break_glass_and_it_is_audited(harness):
    remove_roles(harness.approver)
    request = harness.submit_request("promote", DESTINATION, user=harness.admin)
    break_glass_as(harness, request, harness.admin)
    review_break_glass(request, user=harness.admin, comment="The region was down")
    assert not FailoverRequest.objects.with_unreviewed_break_glass()
    assert "alone" in AuditEntry.objects.get(event="breakglass.reviewed").summary
    assert "its own requester" in harness.get_notifications("break-glass")[-1].title


@pytest.mark.parametrize(("action", "kept_volume"), [("pause", SOURCE), ("switchover", DESTINATION)])
def test_break_glass_is_rejected_for_other_actions(harness, action, kept_volume):
    with raises_domain_error("break_glass_not_allowed"):
        break_glass_as(harness, harness.submit_request(action, kept_volume))
    assert not Job.objects.exists()


def test_promote_that_blocks_resume_does_not_expire(harness):
    harness.pause_and_write()
    request = harness.submit_request("promote", DESTINATION)
    harness.simulate_downtime(hours=25)
    expire_requests()
    assert list(FailoverRequest.objects.pending()) == [request]
