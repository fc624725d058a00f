"""Policy changes while a request is pending."""

import pytest

from replication.audit.models import AuditEntry
from replication.failover.services.approvals import add_ticket, commit_request
from replication.failover.services.break_glass import use_break_glass
from replication.jobs.models import Job
from replication.tasks import run_reminder_task
from tests.support.assertions import raises_domain_error
from tests.support.browser import PHONE
from tests.support.harness import DESTINATION, SOURCE


def commit_as_operator(harness, request):
    return commit_request(request, user=harness.operator, digest=request.digest)


def list_notification_headlines(harness, topic):
    """Run the periodic task twice, and return the start of each notification title in `topic`."""
    run_reminder_task()
    run_reminder_task()
    return [
        notification.title.partition(":")[0].split(maxsplit=2)[2] for notification in harness.get_notifications(topic)
    ]


@pytest.mark.parametrize("requires_manual_start", [False, True])
def test_new_ticket_requirement_blocks_pending_request_until_ticket_is_added(harness, requires_manual_start):
    request = harness.submit_draft(
        harness.create_reviewed_draft("pause", SOURCE), requires_manual_start=requires_manual_start
    )
    harness.set_policy("pause", 1, ticket=True)
    assert list_notification_headlines(harness, "decided") == ["needs a ticket"]
    assert harness.approve_request(request) is None
    with raises_domain_error("ticket_required"):
        commit_as_operator(harness, request)
    add_ticket(request, user=harness.operator, ticket="CHG-12")
    assert not Job.objects.exists()
    assert commit_as_operator(harness, request).request.ticket == "CHG-12"
    entry = AuditEntry.objects.get(event="request.ticket_added")
    assert (entry.actor, entry.details["ticket"]) == ("operator", "CHG-12")
    assert AuditEntry.objects.get(event="request.approved").actor == "approver"


def test_ticket_added_before_approval_lets_approval_start_job(harness):
    request = harness.submit_request("pause", SOURCE)
    harness.set_policy("pause", 1, ticket=True)
    add_ticket(request, user=harness.operator, ticket="CHG-12")
    assert harness.approve_request(request) is not None


def test_only_requester_adds_ticket_and_never_replaces_one(harness):
    request = harness.submit_request("pause", SOURCE)
    with raises_domain_error("not_requester"):
        add_ticket(request, user=harness.admin, ticket="CHG-1")
    with raises_domain_error("ticket_required"):
        add_ticket(request, user=harness.operator, ticket="")
    add_ticket(request, user=harness.operator, ticket="CHG-1")
    with raises_domain_error("ticket_exists"):
        add_ticket(request, user=harness.operator, ticket="CHG-2")


@pytest.mark.slow
def test_new_ticket_requirement_does_not_block_break_glass(harness):
    request = harness.submit_request("promote", DESTINATION)
    harness.set_policy("promote", 1, ticket=True)
    harness.approve_request(request)
    assert (
        f"/requests/{request.id}/break-glass/" in harness.create_client("operator").get(request.get_absolute_url()).text
    )
    job = use_break_glass(request, user=harness.operator, digest=request.digest, reason="The ticket system is down")
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


@pytest.mark.slow
@pytest.mark.parametrize("approver_count", [0, 1])
def test_lowered_policy_notifies_requester_and_starts_nothing(harness, approver_count):
    harness.pause_and_write()
    harness.set_policy("resume", 2)
    request = harness.submit_request("resume", SOURCE)
    if approver_count:
        harness.approve_request(request)
    harness.set_policy("resume", approver_count)
    assert list_notification_headlines(harness, "decided") == ["has started", "is ready to commit"]
    assert not Job.objects.filter(request=request).exists()
    assert "will not start by itself" in harness.create_client("operator").get(request.get_absolute_url()).text
    job = commit_as_operator(harness, request)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


@pytest.mark.parametrize("cause", ["raised policy", "expired approval"])
def test_approvers_are_notified_when_ready_request_needs_approval_again(harness, cause):
    request = harness.submit_draft(harness.create_reviewed_draft("pause", SOURCE), requires_manual_start=True)
    harness.approve_request(request)
    assert list_notification_headlines(harness, "approval-wanted") == ["needs approval"]
    if cause == "raised policy":
        harness.set_policy("pause", 2)
    else:
        harness.advance_clock(minutes=61)
    assert list_notification_headlines(harness, "approval-wanted") == ["needs approval", "needs approval again"]


def test_manual_start_request_that_needs_no_approval_sends_no_notification(harness):
    harness.submit_draft(harness.create_reviewed_draft("sync", SOURCE), requires_manual_start=True)
    assert list_notification_headlines(harness, "decided") == []


def test_requester_adds_ticket_and_commits_in_chromium(harness, open_browser):
    request = harness.submit_request("promote", DESTINATION)
    harness.set_policy("promote", 1, ticket=True)
    approver = open_browser("approver", request.get_absolute_url())
    approver.expect_text("The policy now requires a ticket")
    approver.page.get_by_role("button", name="Approve", exact=True).click()
    approver.expect_text("Approved by")
    operator = open_browser("operator", request.get_absolute_url(), **PHONE)
    operator.audit_page("request-ticket-phone")
    operator.page.get_by_label("Ticket").fill("CHG-12")
    operator.click_button("Add the ticket")
    operator.expect_text("will not start by itself")
    operator.audit_page("request-ready-phone")
    operator.click_button("Commit and run")
    operator.page.wait_for_url("**/jobs/*/")
