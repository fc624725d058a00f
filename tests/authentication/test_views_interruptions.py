"""Open pages and forms after a lost role, an ended session, a re-authentication or a reload."""

import pytest
from django.contrib.sessions.models import Session
from django.urls import reverse
from playwright.sync_api import expect

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.jobs.models import Job
from replication.plans.models import Policy, Review
from tests.support.authentication import enroll_authenticator
from tests.support.browser import PHONE
from tests.support.harness import DESTINATION


def reauthenticate_with_password(session):
    session.page.get_by_label("Password").fill("secret")
    session.click_button("Confirm with the password")
    session.expect_text("Nothing has been submitted yet")


@pytest.mark.parametrize(("path", "roles"), [("/audit/", [Role.VIEWER]), ("/pairs/", [])])
def test_live_page_stops_polling_after_role_is_removed(harness, open_browser, path, roles):
    session = open_browser("auditor", path)
    User.objects.filter(username="auditor").update(roles=roles)
    session.expect_heading("Not allowed")
    expect(session.page.get_by_text("Mirrordeck is not answering")).to_be_hidden()
    polled_paths = session.page.locator("[hx-get]").evaluate_all(
        "nodes => nodes.map(node => node.getAttribute('hx-get'))"
    )
    assert polled_paths == (["/status/"] if roles else [])


def test_live_page_shows_sign_in_after_session_ends(harness, open_browser):
    session = open_browser("viewer", "/pairs/")
    Session.objects.all().delete()
    session.page.wait_for_url("**/sign-in/?next=/pairs/")
    assert harness.get_audit_events("refused") == []


def test_live_page_of_deleted_object_reloads(harness):
    response = harness.create_client("viewer").get("/groups/99/", headers={"HX-Request": "true"})
    assert response.headers["HX-Refresh"] == "true"


@pytest.mark.parametrize(
    ("role", "label", "button", "device"),
    [("approver", "Comment", "Approve and run", {}), ("operator", "Why you cannot", "Break glass and promote", PHONE)],
)
def test_comment_survives_reauthentication(harness, open_browser, role, label, button, device):
    session = open_browser(role, **device)
    harness.advance_clock(minutes=16)
    harness.poll()
    request = harness.submit_request("promote", DESTINATION)
    session.open_path(f"{request.get_absolute_url()}?glass")
    session.page.get_by_label(label).fill("Checked with </script> storage")
    session.click_button("Confirm that it is you")
    reauthenticate_with_password(session)
    expect(session.page.get_by_label(label)).to_have_value("Checked with </script> storage")
    assert not Job.objects.exists()
    session.audit_page(f"restored-{role}")
    session.click_button(button)
    session.page.wait_for_url("**/jobs/*/")
    request.refresh_from_db()
    assert (request.break_glass_reason or Review.objects.get().comment) == "Checked with </script> storage"


def test_policy_form_survives_reauthentication(harness, open_browser):
    admin = open_browser("admin", "/settings/policies/")
    admin.page.locator("[name=actions][value=resume]").check()
    admin.page.locator("[name=approvers]").select_option("2")
    admin.page.locator("[name=ticket]").check()
    harness.advance_clock(minutes=16)
    admin.click_button("Save the policy")
    reauthenticate_with_password(admin)
    admin.click_button("Save the policy")
    admin.expect_text("The policy is changed")
    assert list(Policy.objects.values_list("action_name", "approver_count", "requires_ticket")) == [("resume", 2, True)]


def test_saved_roles_are_not_restored_over_roles_that_changed(harness, open_browser):
    admin = open_browser("admin", harness.users["viewer"].get_absolute_url())
    admin.page.locator("[name=roles][value=operator]").check()
    harness.advance_clock(minutes=16)
    admin.click_button("Save the roles")
    User.objects.filter(username="viewer").update(roles=[Role.AUDITOR])
    reauthenticate_with_password(admin)
    checked_roles = admin.page.locator("[name=roles]:checked").evaluate_all("nodes => nodes.map(node => node.value)")
    assert checked_roles == ["auditor"]


@pytest.mark.parametrize("is_new_user", [True, False])
def test_reloading_one_time_password_page_changes_nothing(harness, is_new_user):
    client = harness.create_client("admin")
    path = "/settings/people/new/" if is_new_user else reverse("reset-password", args=[harness.users["viewer"].pk])
    response = client.post(path, {"username": "night", "roles": "viewer"})
    session_data = str(Session.objects.get().get_decoded())
    password = client.get(response.url).context["password"]
    events = harness.get_audit_events()
    assert password not in session_data
    assert password not in client.get(response.url).text
    assert harness.get_audit_events() == events
    assert User.objects.get(username="night" if is_new_user else "viewer").check_password(password)


def test_reloading_recovery_codes_page_keeps_codes(harness):
    client = harness.create_client("operator")
    enroll_authenticator(client, password="secret")
    response = client.post("/account/recovery-codes/", {"password": "secret"})
    codes = client.get(response.url).context["codes"].split()
    assert codes[0] not in client.get(response.url).text
    assert client.post("/reauthenticate/", {"code": codes[0]}).status_code == 302
