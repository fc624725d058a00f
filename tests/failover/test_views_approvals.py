"""The policies page, and the decisions on a request's page."""

import re
from urllib.parse import unquote

import pytest
from django.utils.html import escape

from replication.jobs.models import Job
from replication.plans.models import FailoverRequest, Policy
from tests.support.harness import DESTINATION

TOUCH_PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True}


def post_policy_form(harness, **fields):
    data = {"actions": ["promote"], "scope": "label", "approvers": 2} | fields
    return harness.create_client("admin").post("/settings/policies/", data, follow=True)


@pytest.mark.parametrize("label", ["env=prod", " Env : PROD ", '"env" = "prod",'])
def test_policy_form_normalizes_label(harness, label):
    response = post_policy_form(harness, label=label)
    assert [row.is_unused for row in response.context["rows"]] == [True]
    assert "No pair has it" in response.text
    assert Policy.objects.get().scope == "label:env=prod"


@pytest.mark.parametrize(
    ("fields", "field_name", "code"),
    [
        ({"label": "a=b c=d"}, "label", "label_count"),
        ({"label": "<b>"}, "label", "label_invalid"),
        ({"scope": "everything", "label": "env=prod"}, "label", "unexpected_label"),
        ({"scope": "group:99"}, "scope", "invalid_choice"),
        ({"scope": "everything", "approvers": 4}, "approvers", "invalid_choice"),
        ({"scope": "everything", "actions": []}, "actions", "required"),
    ],
)
def test_invalid_policy_form_has_error_at_field(harness, fields, field_name, code):
    response = post_policy_form(harness, **fields)
    form = response.context["form"]
    assert form.has_error(field_name, code), form.errors.as_json()
    assert escape(form.errors[field_name][0]) in response.text
    assert not Policy.objects.exists()


def test_only_admin_can_set_policy(harness):
    form = {"actions": ["promote"], "scope": "everything", "approvers": 0}
    assert "needs the admin role" in harness.create_client("approver").post("/settings/policies/", form).text
    assert not Policy.objects.exists()


def test_confirm_page_warns_of_too_few_approvers(harness):
    harness.set_policy("promote", 3)
    draft = harness.create_reviewed_draft("promote", DESTINATION)
    response = harness.create_client("operator").get(draft.get_absolute_url())
    approval_status = response.context["approval_status"]
    assert approval_status.requirement.approver_count == 3
    assert list(approval_status.eligible_approvers) == ["admin", "approver"]
    page = response.text
    assert re.search(r"<strong>[^<]*3 approvers[^<]*admin and approver", page)
    assert "team of one" in page


@pytest.mark.parametrize(("role", "decision"), [("approver", "approve"), ("operator", "break-glass")])
def test_decision_needs_recent_authentication(harness, role, decision):
    client = harness.create_client(role)
    harness.simulate_downtime(hours=1)
    request = harness.submit_request("promote", DESTINATION)
    page = client.get(request.get_absolute_url()).text
    assert "Confirm that it is you" in page
    url = f"/requests/{request.id}/{decision}/"
    form = {"digest": request.digest, "comment": "Now"}
    assert unquote(client.post(url, form).url).endswith(f"next={request.get_absolute_url()}")
    assert not Job.objects.exists()
    # The script restores the saved comment into the form that has the saved action.
    saved_form = client.session["saved_form"]
    assert (saved_form["page"], saved_form["fields"]["comment"]) == (request.get_absolute_url(), ["Now"])
    assert f'<form method="post" action="{saved_form["action"]}"' in page
    harness.create_client(role).post(url, form)
    assert Job.objects.exists()


def test_failed_break_glass_returns_to_its_open_form_with_error(harness):
    request = harness.submit_request("promote", DESTINATION)
    url = f"/requests/{request.id}/break-glass/"
    response = harness.create_client("operator").post(url, {"digest": request.digest}, follow=True)
    assert [message.level_tag for message in response.context["messages"]] == ["error"]
    assert '<details id="glass" class="admin" open>' in response.text
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("role", "decision", "expected_status"), [("approver", "reject", "rejected"), ("operator", "withdraw", "withdrawn")]
)
def test_request_page_links_to_decision_that_closes_request(harness, role, decision, expected_status):
    request = harness.submit_request("promote", DESTINATION)
    client = harness.create_client(role)
    url = f"/requests/{request.id}/{decision}/"
    assert f'formaction="{url}"' in client.get(request.get_absolute_url()).text
    assert client.get(url).status_code == 405
    response = client.post(url, {"comment": "Not needed"}, follow=True)
    assert response.context["failover_request"].status == expected_status


def test_two_admins_loosen_policy_and_run_windowed_request_in_chromium(harness, open_browser):
    harness.create_user("second", "admin")
    proposer = open_browser("admin", "/settings/policies/")
    proposer.page.get_by_label("Pause").check()
    proposer.page.get_by_label("Approvers").select_option("0")
    proposer.click_button("Save the policy")
    proposer.expect_text("A second admin must confirm")
    second_admin = open_browser("second", "/settings/policies/", **TOUCH_PHONE)
    second_admin.audit_page("proposal-phone")
    second_admin.click_button("Confirm")
    proposer.open_path("/settings/policies/")
    proposer.expect_text("pause")
    proposer.audit_page("policies")

    proposer.open_path(harness.create_reviewed_draft("promote", DESTINATION, user=harness.admin).get_absolute_url())
    proposer.page.get_by_label("Hold for a maintenance window").check()
    proposer.page.get_by_label("From (UTC)").fill("2027-03-01T05:30")
    proposer.page.get_by_label("Until (UTC)").fill("2027-03-01T09:00")
    proposer.audit_page("confirm-window")
    proposer.submit_confirmation(DESTINATION.short_name)
    proposer.expect_text("0 of 1 approval")
    second_admin.open_path(FailoverRequest.objects.get().get_absolute_url())
    second_admin.expect_text("2027-03-01 05:30:00 UTC to 2027-03-01 09:00:00 UTC")
    second_admin.audit_page("approve-phone")
    second_admin.click_button("Approve")
    second_admin.expect_text("held until admin commits")
    proposer.page.reload()
    proposer.audit_page("held")
    proposer.click_button("Commit and run")
    proposer.page.wait_for_url("**/jobs/*/")


def test_break_glass_and_its_review_in_chromium(harness, open_browser):
    path = harness.submit_request("promote", DESTINATION).get_absolute_url()
    operator = open_browser("operator", path, **TOUCH_PHONE)
    operator.page.get_by_role("link", name="go ahead alone").click()
    operator.page.get_by_label("Why you cannot wait").fill("Neither approver answers the phone.")
    operator.audit_page("break-glass-phone")
    operator.click_button("Break glass and promote")
    operator.expect_text("operator broke glass")
    approver = open_browser("approver", path)
    approver.audit_page("break-glass-review")
    approver.page.get_by_label("What you found").fill("The region was down.")
    approver.click_button("Record the review")
    approver.expect_text("Reviewed by")
    assert "broke glass" not in approver.page.content()
