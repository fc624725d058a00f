"""The API token pages, and the API reference."""

import re
from urllib.parse import unquote

import pytest
from django.core import serializers
from django.test import Client

from replication.accounts.models import User
from replication.audit.models import AuditEntry
from replication.authentication.tokens.models import ApiToken
from replication.authentication.users.services import deactivate_user
from tests.support.api import create_token_secret
from tests.support.page_errors import get_error_codes

NEW_TOKEN_URL = "/settings/tokens/new/"
FORM_DATA = {"name": "infra", "scopes": ["read"], "days": "30"}


def get_api_status(token):
    return Client().get("/api/v1/pairs", headers={"Authorization": f"Bearer {token}"}).status_code


def test_secret_is_shown_once_and_not_stored(harness):
    client = harness.create_client("viewer")
    response = client.post(NEW_TOKEN_URL, FORM_DATA)
    token = re.search(r"mdk_\w+", response.text)[0]
    assert "no-store" in response["Cache-Control"]
    assert get_api_status(token) == 200
    reloaded_response = client.post(NEW_TOKEN_URL, FORM_DATA)
    assert get_error_codes(reloaded_response) == {"name_taken"}
    stored_json = serializers.serialize("json", [*ApiToken.objects.all(), *AuditEntry.objects.all()])
    for text in (stored_json, reloaded_response.text, client.get("/settings/tokens/").text, str(dict(client.session))):
        assert token[4:-4] not in text
    assert harness.get_audit_events("token") == ["token.created"]


def test_creating_token_requires_recent_authentication_but_revoking_does_not(harness):
    client = harness.create_client("viewer")
    token = create_token_secret(harness, "viewer", "read")
    harness.simulate_downtime(minutes=25)
    assert unquote(client.post(NEW_TOKEN_URL, FORM_DATA).url).endswith(f"?next={NEW_TOKEN_URL}")
    client.post(f"/settings/tokens/{ApiToken.objects.get().id}/revoke/")
    assert get_api_status(token) == 401


@pytest.mark.parametrize(
    ("field_name", "value", "expected_code"),
    [
        ("name", " ", "required"),
        ("name", "a\0", "null_characters_not_allowed"),
        ("name", "a" * 61, "max_length"),
        ("days", "0", "min_value"),
        ("days", "9" * 30, "max_value"),
        ("scopes", [], "scope_required"),
        ("scopes", ["request"], "role_required"),
        ("scopes", ["approve"], "invalid_choice"),
    ],
)
def test_invalid_form_shows_field_error_and_creates_no_token(harness, field_name, value, expected_code):
    response = harness.create_client("viewer").post(NEW_TOKEN_URL, FORM_DATA | {field_name: value})
    assert get_error_codes(response) == {expected_code}
    assert response.context["form"].has_error(field_name)
    assert "No token was created." in response.text
    assert not ApiToken.objects.exists()


@pytest.mark.slow
def test_only_owner_and_admins_see_and_revoke_token(harness):
    secret = create_token_secret(harness, "operator", "read")
    token = ApiToken.objects.get()
    revoke_url = f"/settings/tokens/{token.id}/revoke/"
    pages_by_role = {role: harness.create_client(role).get("/settings/tokens/").text for role in harness.users}
    assert {role for role, page in pages_by_role.items() if token.name in page} == {"operator", "admin"}
    assert (harness.create_client("approver").post(revoke_url).status_code, get_api_status(secret)) == (404, 200)
    for _ in range(2):
        harness.create_client("admin").post(revoke_url)
    assert (AuditEntry.objects.get(event="token.revoked").actor, get_api_status(secret)) == ("admin", 401)


def test_admin_creates_and_revokes_token_in_browser(harness, open_browser):
    admin = open_browser("admin", "/settings/tokens/")
    admin.audit_page("tokens-empty")
    admin.click_link("New token")
    admin.page.get_by_label("Name").fill("<b>infra</b> repository")
    admin.click_button("Create the token")
    admin.expect_text("Choose at least one scope")
    admin.audit_page("token-new")
    admin.page.get_by_role("checkbox", name="request File").check()
    admin.click_button("Create the token")
    token = admin.page.locator(".copyable code").inner_text()
    admin.audit_page("token-created")
    assert get_api_status(token) == 200

    create_token_secret(harness, "operator", "read", "terraform")
    User.objects.filter(username="operator").update(roles=["viewer"])
    create_token_secret(harness, "auditor", "audit")
    deactivate_user(harness.users["auditor"].pk, user=harness.admin)
    admin.click_link("Done")
    admin.expect_text("owner lacks the role")
    admin.expect_text("is disabled")
    admin.page.get_by_text("Revoke <b>infra</b>").click()
    admin.audit_page("tokens")
    admin.page.set_viewport_size({"width": 375, "height": 740})
    admin.audit_page("tokens-phone")
    admin.click_button("Revoke for good")
    admin.expect_text("is revoked")
    assert get_api_status(token) == 401

    admin.click_link("API reference")
    admin.expect_text("Idempotency-Key")
    links = admin.page.eval_on_selector_all("main a[href^='#']", "links => links.map(link => link.hash.slice(1))")
    assert set(links) <= set(admin.page.eval_on_selector_all("[id]", "nodes => nodes.map(node => node.id)"))
    admin.audit_page("api-reference-phone")
