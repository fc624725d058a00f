"""Managing users, and the changes that need a second admin."""

import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.models import AuditEntry
from replication.authentication.services import set_authenticator, set_own_password
from replication.authentication.users.services import add_user, invite_user, reset_user_from_command_line
from replication.pending_changes.models import PendingChange
from replication.pending_changes.services import confirm_change
from tests.support.assertions import raises_domain_error
from tests.support.authentication import enroll_authenticator, get_username, sign_in
from tests.support.page_errors import get_error_codes


@pytest.fixture
def second_admin(harness):
    harness.users["second"] = add_user("second", [Role.ADMIN], "secret", actor="test")
    return harness.users["second"]


def post_user_change(harness, username, operation, **form_data):
    """Post `form_data` as the admin to the URL of `operation` for the user `username`."""
    url = f"{harness.users[username].get_absolute_url()}{operation}/"
    return harness.create_client("admin").post(url, form_data, follow=True)


def get_stored_user(username):
    return User.objects.values("roles", "email", "password", "is_active", "credential_version").get(username=username)


def confirm_oldest_change(user):
    confirm_change(PendingChange.objects.earliest("id").id, user=user)


def test_invited_user_gets_one_time_password_and_privileged_role_after_confirmation(harness, second_admin):
    form_data = {"username": " Night-Shift", "email": "night@example.com ", "roles": ["viewer", "approver"]}
    password = harness.create_client("admin").post("/settings/people/new/", form_data, follow=True).context["password"]
    assert get_stored_user("Night-Shift")["roles"] == []
    client = sign_in("night-shift", password).client
    assert client.get("/account/").url == "/password/"
    new_password_fields = dict.fromkeys(["new_password1", "new_password2"], "a long passphrase")
    client.post("/password/", {"old_password": password, **new_password_fields})
    confirm_oldest_change(second_admin)
    assert client.get("/approvals/").status_code == 200
    entry = AuditEntry.objects.get(event="user.roles")
    assert (entry.actor, entry.details["user"]) == ("admin", "Night-Shift")
    assert entry.details["roles"] == ["approver", "viewer"]
    assert re.findall(r"Night-Shift|approver|viewer", entry.summary) == ["Night-Shift", "approver", "viewer"]
    assert password not in str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize("password_source", ["adduser", "invitation", "resetuser"])
def test_one_time_password_expires_after_seven_days_and_chosen_password_does_not(harness, password_source):
    for username in ("late", "prompt"):
        if password_source == "invitation":
            invite_user(username, "", [Role.VIEWER], "one-time", user=harness.users["admin"])
        else:
            add_user(
                username, [Role.VIEWER], "one-time", actor="test", is_one_time_password=password_source == "adduser"
            )
        if password_source == "resetuser":
            reset_user_from_command_line(username, "one-time", should_reset_authenticator=False)
    harness.simulate_downtime(days=6, hours=23)
    late_client = sign_in("late", "one-time").client
    prompt_client = sign_in("prompt", "one-time").client
    form_data = {"old_password": "one-time", **dict.fromkeys(["new_password1", "new_password2"], "a long passphrase")}
    prompt_client.post("/password/", form_data)
    harness.simulate_downtime(hours=2)
    assert get_error_codes(late_client.post("/password/", form_data)) == {"password_expired"}
    assert "mirrordeck resetuser late" in sign_in("late", "one-time").text
    assert get_error_codes(sign_in("late", "wrong")) == {"invalid_credentials"}
    assert get_username(sign_in("prompt", "a long passphrase").client) == "prompt"


@pytest.mark.parametrize(
    ("username", "operation", "form_data", "is_pending"),
    [
        *(
            ("viewer", "roles", {"roles": role}, role != "auditor")
            for role in ("operator", "approver", "admin", "auditor")
        ),
        ("approver", "roles", {"displayed_roles": "approver"}, False),
        ("second", "roles", {"displayed_roles": "admin", "roles": "viewer"}, True),
        *(
            (username, operation, {}, username != "auditor")
            for username in ("operator", "approver", "second", "auditor")
            for operation in ("reset-password", "reset-authenticator")
        ),
        ("second", "deactivate", {}, True),
        ("approver", "deactivate", {}, False),
        ("approver", "reactivate", {}, True),
        ("auditor", "reactivate", {}, False),
        ("second", "email", {"email": ""}, True),
        ("auditor", "email", {"email": "new@example.com"}, True),
        ("viewer", "email", {"email": "new@example.com"}, False),
    ],
)
def test_protected_change_waits_for_second_admin(harness, second_admin, username, operation, form_data, is_pending):
    User.objects.filter(username=username).update(email="old@example.com", is_active=operation != "reactivate")
    user_before = get_stored_user(username)
    assert (
        "until a second admin confirms" in post_user_change(harness, username, operation, **form_data).text
    ) == is_pending
    assert PendingChange.objects.exists() == is_pending
    assert (get_stored_user(username) == user_before) == is_pending
    if is_pending:
        confirm_oldest_change(second_admin)
        assert get_stored_user(username) != user_before


def test_sole_admin_changes_roles_at_once_and_is_audited(harness):
    post_user_change(harness, "viewer", "roles", roles="admin", displayed_roles="viewer")
    assert get_stored_user("viewer")["roles"] == ["admin"]
    assert AuditEntry.objects.filter(event="proposal.alone").exists()


def test_password_reset_invalidates_pending_role_change(harness, second_admin):
    post_user_change(harness, "viewer", "roles", roles="approver")
    post_user_change(harness, "viewer", "reset-password")
    with raises_domain_error("proposal_outdated"):
        confirm_oldest_change(second_admin)
    assert get_stored_user("viewer")["roles"] == ["viewer"]


def test_pending_role_change_names_admin_who_issued_password(harness, second_admin):
    post_user_change(harness, "viewer", "reset-password")
    post_user_change(harness, "viewer", "roles", roles="approver")
    page = harness.create_client("second").get("/settings/policies/").text
    assert re.search(r"viewer \([^)]*\badmin\b[^)]*2027-03-01 06:00", page)
    assert "check with that person" in page


def test_pending_reset_of_only_other_admin_suggests_resetuser(harness, second_admin):
    assert "mirrordeck resetuser second" in post_user_change(harness, "second", "reset-password").text
    assert "resetuser" not in post_user_change(harness, "operator", "reset-password").text


def test_command_line_change_to_privileged_user_notifies_all_users(harness):
    for command in ("adduser night --role admin", "resetuser night", "resetuser night --deactivate"):
        call_command(*command.split(), stdout=StringIO())
    call_command("adduser", "guest", "--role", "viewer", stdout=StringIO())
    bodies = [notification.body for notification in harness.get_notifications("safeguards")]
    assert bodies == [f"night (admin) was {action}." for action in ("added", "reset", "deactivated")]
    assert {notification.path for notification in harness.get_notifications("safeguards")} == {reverse("policies")}


def test_late_confirmation_does_not_restore_removed_role(harness, second_admin):
    post_user_change(harness, "operator", "roles", roles=["operator", "approver"], displayed_roles="operator")
    post_user_change(harness, "operator", "roles", displayed_roles="operator")
    confirm_oldest_change(second_admin)
    assert get_stored_user("operator")["roles"] == ["approver"]


def test_last_admin_cannot_be_removed(harness):
    User.objects.create(username="demo-admin", roles=[Role.ADMIN], is_demo=True)
    assert get_error_codes(post_user_change(harness, "admin", "roles", displayed_roles="admin")) == {"last_admin"}
    with pytest.raises(CommandError, check=lambda error: error.__cause__.code == "last_admin"):
        call_command("resetuser", "admin", "--deactivate")
    assert get_stored_user("admin")["roles"] == ["admin"]


@pytest.mark.parametrize("operation", ["reset-password", "reset-authenticator", "deactivate"])
def test_admin_cannot_reset_or_deactivate_own_account(harness, operation):
    user_before = get_stored_user("admin")
    assert get_error_codes(post_user_change(harness, "admin", operation)) == {"own_account"}
    assert get_stored_user("admin") == user_before


@pytest.mark.parametrize("operation", ["reset-password", "reset-authenticator", "deactivate"])
def test_reset_permanently_ends_sessions_and_unfinished_sign_ins(harness, operation):
    client = harness.create_client("operator")
    _, recovery_codes = enroll_authenticator(client, password="secret")
    unfinished_client = sign_in("operator").client
    post_user_change(harness, "operator", operation)
    post_user_change(harness, "operator", "reactivate")
    unfinished_client.post("/sign-in/code/", {"code": recovery_codes[0]})
    assert (get_username(client), get_username(unfinished_client)) == ("", "")


@pytest.mark.parametrize("change_credential", [set_own_password, set_authenticator])
def test_credential_change_started_before_reset_is_refused(harness, change_credential):
    stale_user = User.objects.get(username="operator")
    reset_user_from_command_line("operator", "one-time", should_reset_authenticator=True)
    with raises_domain_error("account_changed"):
        change_credential(stale_user, "ABCDEFGHIJKLMNOP")
    assert sign_in("operator", "one-time").client.get("/").url == "/password/"


def test_managing_users_requires_recent_authentication(harness):
    client = harness.create_client("admin")
    harness.simulate_downtime(minutes=16)
    for path in ("/settings/people/new/", reverse("user-roles", args=[harness.users["viewer"].pk])):
        page = client.post(path, {"roles": "admin", "username": "new"}, follow=True)
        assert page.wsgi_request.path == "/reauthenticate/"
        assert get_error_codes(page) == {"reauthentication_required"}
    assert [user.username for user in User.objects.all() if "admin" in user.roles] == ["admin"]


def test_user_list_is_paginated_and_searched_with_constant_query_count(harness, django_assert_num_queries):
    client = harness.create_client("admin")
    with CaptureQueriesContext(connection) as baseline_queries:
        client.get("/settings/people/")
    User.objects.bulk_create(User(username=f"shift-{index}", email=f"rota-{index}@example.com") for index in range(300))
    with django_assert_num_queries(len(baseline_queries)):
        assert len(client.get("/settings/people/").context["page"]) == 50
    matching_users = client.get("/settings/people/", {"q": " ROTA-299\0", "page": "9" * 30}).context["page"]
    assert [user.username for user in matching_users] == ["shift-299"]


@pytest.mark.slow
def test_resetuser_restores_access_of_locked_out_admin(harness, second_admin):
    enroll_authenticator(harness.create_client("admin"), password="secret")
    call_command("resetuser", "admin", "--deactivate", stdout=StringIO())
    for _ in range(5):
        assert sign_in("admin").status_code == 200
    output = StringIO()
    call_command("resetuser", " Admin", "--authenticator", stdout=output)
    password = re.search(r"password: (\S+)", output.getvalue())[1]
    assert sign_in("admin", password).client.get("/").url == "/password/"
    assert set(AuditEntry.objects.filter(event="user.reset").values_list("actor", flat=True)) == {"(command line)"}
    with pytest.raises(CommandError, match="nobody", check=lambda error: error.__cause__.code == "not_found"):
        call_command("resetuser", "nobody")


@pytest.mark.parametrize(("action", "expected_roles"), [("confirm", ["approver", "viewer"]), ("decline", ["viewer"])])
def test_second_admin_confirms_or_declines_change_at_its_url(harness, second_admin, action, expected_roles):
    post_user_change(harness, "viewer", "roles", roles="approver")
    harness.create_client("second").post(reverse(f"{action}-change", args=[PendingChange.objects.get().pk]))
    assert not PendingChange.objects.exists()
    assert get_stored_user("viewer")["roles"] == expected_roles
