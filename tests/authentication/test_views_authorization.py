"""The roles that each URL allows, and the security headers of every page."""

import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from replication.accounts.domain.roles import Role
from replication.audit.models import AuditEntry
from replication.demo.services import DEMO_PASSWORD, create_demo_users_and_group
from replication.groups.models import Group
from replication.jobs.models import Job
from tests.support.harness import DESTINATION, PAIR_KEY

EVERYONE = set(Role)
ADMINS = {"admin"}
OPERATORS = ADMINS | {"operator"}
AUDITORS = ADMINS | {"auditor"}
# Needs no sign-in.
PUBLIC = "public"
# Accepts no session. test_api_authorization.py has the table for tokens.
TOKENS = "tokens"
# These are allowed even to a user with no role.
OWN_ACCOUNT_PAGES = "mfa_authenticate sso sso-callback reauthenticate password account authenticator"
OWN_ACCOUNT_OPERATIONS = "sign-out account-email recovery-codes remove-authenticator"
# These are requested for a user who does not exist, so that they change none of the test's users.
USER_OPERATIONS = "user-roles user-email reset-password reset-authenticator deactivate-user reactivate-user"
# The HTTP method, the allowed roles, and the URL names.
ACCESS_TABLE = [
    ("get", PUBLIC, "sign-in healthz readyz api-schema api-docs"),
    ("get", TOKENS, "api metrics"),
    ("get", EVERYONE, OWN_ACCOUNT_PAGES),
    ("post", EVERYONE, OWN_ACCOUNT_OPERATIONS),
    ("get", EVERYONE, "topology pairs pair groups group approvals request jobs job job-pair mounts status demo"),
    ("get", EVERYONE, "attention runbook job-report audit-integrity policies tokens new-token"),
    ("get", EVERYONE, "changes readiness failback volumes groups-csv history-csv group-csv"),
    ("get", EVERYONE, "terraform pair-terraform pair-terraform-file job-terraform-file"),
    ("post", EVERYONE, "refresh demo-start-outage demo-end-outage demo-operation demo-write"),
    # The services behind these views check the role, so that a refusal's audit entry names its subject.
    ("post", EVERYONE, "approve-request reject-request commit-request withdraw-request request-ticket"),
    ("post", EVERYONE, "request-break-glass request-break-glass-review"),
    ("post", EVERYONE, "continue-job respond-to-job-prompt confirm-job-cancellation retry-job"),
    ("post", EVERYONE, "plan-remaining-job-pairs reprotect-job revoke-token"),
    ("get", OPERATORS, "draft-intent draft-checks draft-review draft-confirm draft-progress"),
    ("post", OPERATORS, "draft-rerun-checks"),
    ("get", OPERATORS, "paste new-group edit-group end-drill cancel-job"),
    ("post", OPERATORS, "start-draft select-filter select-group fail-over pair-objective group-objective"),
    ("post", OPERATORS, "acknowledge end-acknowledgement"),
    ("post", OPERATORS, "fail-back pair-terraform-close job-terraform-close"),
    ("post", OPERATORS, "pair-terraform-address pair-terraform-address-clear"),
    ("get", AUDITORS, "audit audit-csv audit-jsonl audit-periods audit-report audit-evidence job-evidence"),
    ("get", ADMINS, "users new-user user channels new-channel channel edit-channel"),
    ("post", ADMINS, "lock remove-policy confirm-labels confirm-change decline-change test-channel remove-channel"),
    ("post", ADMINS, USER_OPERATIONS),
    ("post", ADMINS, "declare-restore remove-lock"),
    ("post", OPERATORS, "delete-group check-drill"),
]
EXPECTED_ACCESS = {name: (method, allowed) for method, allowed, names in ACCESS_TABLE for name in names.split()}


def iterate_url_patterns(resolver):
    for pattern in resolver.url_patterns:
        if isinstance(pattern, URLResolver):
            yield from iterate_url_patterns(pattern)
        else:
            yield pattern


def build_url(pattern, job, group):
    if pattern.name.startswith("draft"):
        object_id = job.request.draft_id
    elif "group" in pattern.name:
        object_id = group.id
    elif pattern.name in USER_OPERATIONS.split():
        object_id = 999
    else:
        object_id = job.pk
    values = {"key": PAIR_KEY, "id": object_id, "service": "webhook", "path": "pairs"}
    return reverse(pattern.name, kwargs={name: values[name] for name in pattern.pattern.regex.groupindex})


def test_access_table_lists_every_url():
    assert {pattern.name for pattern in iterate_url_patterns(get_resolver())} == EXPECTED_ACCESS.keys()


@pytest.mark.slow
def test_each_url_allows_exactly_its_roles(harness, settings, emulator_server):
    settings.DEMO = emulator_server.rest_address
    job = harness.start_job("promote", DESTINATION)
    group = Group.objects.create(name="Shop")
    harness.create_user("no-role")
    names_without_role = {*OWN_ACCOUNT_PAGES.split(), *OWN_ACCOUNT_OPERATIONS.split()}
    actual_access = {}
    for pattern in iterate_url_patterns(get_resolver()):
        name = pattern.name
        method, _ = EXPECTED_ACCESS[name]
        url = build_url(pattern, job, group)
        previous_refusal_count = len(harness.get_audit_events("refused"))
        anonymous_response = getattr(Client(), method)(url)
        statuses = {role: getattr(harness.create_client(role), method)(url).status_code for role in Role}
        if {anonymous_response.status_code, *statuses.values()} == {401}:
            allowed = TOKENS
        elif anonymous_response.status_code == 302 and anonymous_response.url.startswith("/sign-in/"):
            allowed = {role for role, status in statuses.items() if status != 403}
        else:
            allowed = PUBLIC
        actual_access[name] = (method, allowed)
        refusal_count = len(harness.get_audit_events("refused")) - previous_refusal_count
        assert refusal_count >= list(statuses.values()).count(403), name
        if allowed not in (PUBLIC, TOKENS) and name not in names_without_role:
            assert getattr(harness.create_client("no-role"), method)(url).status_code == 403, name
    assert actual_access == EXPECTED_ACCESS


@pytest.mark.parametrize("role", ["viewer", "auditor", "operator"])
def test_approval_requires_approver_role(harness, role):
    request = harness.submit_request("promote", DESTINATION, user=harness.admin)
    url = reverse("approve-request", args=[request.id])
    response = harness.create_client(role).post(url, {"digest": request.digest}, follow=True)
    assert "needs the approver role" in response.text
    assert not Job.objects.exists()
    assert AuditEntry.objects.get(event="refused").actor == role


def test_post_without_csrf_token_is_refused(harness):
    request = harness.submit_request("promote", DESTINATION)
    client = harness.create_client("approver", enforce_csrf_checks=True)
    assert client.post(reverse("approve-request", args=[request.id]), {"digest": request.digest}).status_code == 403
    assert not Job.objects.exists()


def test_pages_have_strict_content_security_policy_and_are_not_cached(harness):
    headers = harness.create_client("viewer").get("/").headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert "no-store" in headers["Cache-Control"]


def test_live_page_reloads_after_session_ends(db):
    assert Client().get("/status/", headers={"HX-Request": "true"}).headers["HX-Refresh"] == "true"


def test_demo_user_signs_in_only_in_demo_mode(db, settings, client):
    create_demo_users_and_group()
    credentials = {"username": "admin", "password": DEMO_PASSWORD}
    assert client.post("/sign-in/", credentials).status_code == 200
    settings.DEMO = "127.0.0.1:1"
    assert client.post("/sign-in/", credentials).status_code == 302
    settings.DEMO = ""
    assert client.get("/").url.startswith("/sign-in/")


def test_demo_panel_is_not_found_outside_demo_mode(harness):
    assert harness.create_client("admin").get("/demo/").status_code == 404


def test_one_time_password_allows_only_password_change(db, client):
    output = StringIO()
    call_command("adduser", " Night-Shift ", "--role", "Operator, approver", stdout=output)
    assert "Night-Shift as approver and operator" in output.getvalue()
    password = re.search(r"password: (\S+)", output.getvalue())[1]
    client.post("/sign-in/", {"username": "night-shift ", "password": password})
    assert client.get("/pairs/").url == "/password/"
    new_password_fields = dict.fromkeys(["new_password1", "new_password2"], "a long passphrase")
    assert (
        client.post("/password/", {"old_password": password, **new_password_fields}, follow=True).wsgi_request.path
        == "/"
    )
    assert not Client().login(username="night-shift", password=password)


@pytest.mark.parametrize(
    ("name", "role", "expected_message"),
    [("VIEWER", "admin", "already a user"), ("(outside)", "admin", "valid username"), ("x", "root", "--role takes")],
)
def test_adduser_reports_invalid_argument(harness, name, role, expected_message):
    with pytest.raises(CommandError, match=expected_message):
        call_command("adduser", name, "--role", role)
