"""Every API operation, against every scope, every role, and a session without a token."""

import re
from datetime import timedelta

import pytest
from django.test import Client

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.models import AuditEntry
from replication.authentication.tokens.domain import TokenScope
from replication.authentication.tokens.models import ApiToken
from replication.authentication.tokens.services import create_token, revoke_token
from replication.authentication.users.services import reset_password
from replication.jobs.models import Job
from replication.plans.models import Review
from tests.support.api import build_plan_input, create_api_client, create_token_secret, post_request
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, PAIR_KEY

ALL_ROLES = set(Role)
OPERATORS = {"operator", "admin"}
READ_ACCESS = ({"read", "request"}, ALL_ROLES)
# The scopes that allow each operation, and the roles that the owner needs. Deliberately not derived from the code.
EXPECTED_ACCESS = {
    **dict.fromkeys(["GET pairs", "GET pairs/{key}", "GET groups", "GET groups/{id}", "GET readiness"], READ_ACCESS),
    **dict.fromkeys(["GET requests", "GET requests/{id}", "GET requests/{id}/plan"], READ_ACCESS),
    **dict.fromkeys(["GET jobs", "GET jobs/{id}", "GET jobs/{id}/pairs"], READ_ACCESS),
    "POST previews": ({"preview", "request"}, OPERATORS),
    **dict.fromkeys(["POST requests", "POST requests/{id}/withdraw"], ({"request"}, OPERATORS)),
    "GET audit": ({"audit"}, {"auditor", "admin"}),
    "terraform": ({"terraform"}, OPERATORS),
}


def iterate_operations():
    """Yield the method, the path and the expected access of each operation in openapi.json."""
    for path, methods in Client().get("/api/v1/openapi.json").json()["paths"].items():
        name = path.removeprefix("/api/v1/")
        for method in map(str.upper, methods):
            expected_access = EXPECTED_ACCESS["terraform" if name.startswith("terraform") else f"{method} {name}"]
            yield method, re.sub(r"\{\w+\}", "1", path.replace("{key}", PAIR_KEY)), expected_access


@pytest.mark.slow
def test_each_operation_allows_exactly_its_scopes_and_roles(harness):
    clients_by_scope = {scope: create_api_client(harness, "admin", scope) for scope in TokenScope}
    all_scopes_client = create_api_client(harness, "admin", *TokenScope)
    session_clients = [Client(), *map(harness.create_client, Role)]
    operations = list(iterate_operations())
    assert len(operations) >= len(EXPECTED_ACCESS) - 1

    def is_allowed(client, method, path):
        status = client.generic(method, path, "{}", "application/json").status_code
        assert status in (200, 403, 404, 409, 422), (method, path)
        return status != 403

    for method, path, (scopes, roles) in operations:
        assert {scope for scope in TokenScope if is_allowed(clients_by_scope[scope], method, path)} == scopes, (
            method,
            path,
        )
        for session_client in session_clients:
            assert session_client.generic(method, path, "{}", "application/json").status_code == 401, (method, path)
        for role in (*Role, None):
            User.objects.filter(username="admin").update(roles=[role] if role else [])
            assert is_allowed(all_scopes_client, method, path) == (role in roles), (method, path, role)
        User.objects.filter(username="admin").update(roles=["admin"])


def test_token_cannot_approve_commit_or_break_glass(harness):
    request = harness.submit_request("promote", DESTINATION)
    write_paths = {path for method, path, _ in iterate_operations() if method != "GET" and "/terraform" not in path}
    assert write_paths == {"/api/v1/previews", "/api/v1/requests", "/api/v1/requests/1/withdraw"}

    token_client = Client(headers={"Authorization": f"Bearer {create_token_secret(harness, 'admin', *TokenScope)}"})
    response = token_client.post(f"/requests/{request.id}/approve/", {"digest": request.digest})
    assert response.url.startswith("/sign-in/")
    for field in ("break_glass", "approve", "approved"):
        assert (
            post_request(token_client, build_plan_input("promote", DESTINATION, **{field: True})).json()["code"]
            == "invalid"
        )
    assert not Review.objects.exists()
    assert not Job.objects.exists()


def test_owner_cannot_approve_request_submitted_with_own_token(harness):
    submission = post_request(
        create_api_client(harness, "admin", "request"), build_plan_input("promote", DESTINATION)
    ).json()
    assert [submission["approvals"][name] for name in ("needed", "given", "awaited")] == [1, [], ["approver"]]
    response = harness.create_client("admin").post(
        f"{submission['url']}approve/", {"digest": submission["digest"]}, follow=True
    )
    assert "Nobody decides on their own request" in response.text
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("invalidate_token", "expected_reason"),
    [
        (lambda harness: revoke_token(ApiToken.objects.get(), user=harness.admin), "was revoked"),
        (lambda harness: harness.simulate_downtime(days=30), "expired"),
        (lambda harness: User.objects.update(is_active=False), "is disabled"),
        (lambda harness: User.objects.update(is_demo=True), "is disabled"),
        (lambda harness: reset_password(harness.users["viewer"].pk, "new", user=harness.admin), "has been reset"),
    ],
)
def test_invalidated_token_is_refused_at_once_and_audited_once(harness, invalidate_token, expected_reason):
    client = create_api_client(harness, "viewer", "read")
    assert client.get("/api/v1/pairs").status_code == 200
    invalidate_token(harness)
    for _ in range(3):
        response = client.get("/api/v1/pairs")
        assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")
        assert expected_reason in response.json()["message"]
    assert expected_reason in AuditEntry.objects.get(event="refused").summary


def test_only_exact_secret_in_bearer_header_authenticates(harness):
    secret = create_token_secret(harness, "viewer", "read")
    for header in (
        f"Bearer {secret[:-1]}",
        f"Bearer {ApiToken.objects.get().secret_hash}",
        f"Basic {secret}",
        secret,
        "Bearer é",
        "",
    ):
        response = Client().get("/api/v1/pairs", {"token": secret}, headers={"Authorization": header})
        assert response.status_code == 401
    assert Client().get("/api/v1/pairs", headers={"Authorization": f"bearer  {secret} "}).status_code == 200


@pytest.mark.parametrize(
    ("scope", "days", "expected_code"),
    [
        (TokenScope.REQUEST, 1, "role_required"),
        (TokenScope.AUDIT, 1, "role_required"),
        (TokenScope.READ, 366, "lifetime_too_long"),
    ],
)
def test_token_beyond_owner_roles_or_max_lifetime_is_refused(harness, scope, days, expected_code):
    with raises_domain_error(expected_code):
        create_token(user=harness.approver, name="ci", scopes=[scope], lifetime=timedelta(days=days))


def test_non_admin_cannot_revoke_token_of_another_user(harness):
    create_token_secret(harness, "viewer", "read")
    with raises_domain_error("role_required", match="admin role"):
        revoke_token(ApiToken.objects.get(), user=harness.operator)
