"""Single sign-on, against a real OpenID Connect server on loopback."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.test import Client
from pytest_django.asserts import assertTemplateUsed

from dashboard.environment import read_oidc_provider
from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.models import AuditEntry
from replication.authentication.oidc import MAX_CONCURRENT_REQUESTS, guard_provider_request, merge_claims
from replication.authentication.users.services import (
    change_roles,
    deactivate_user,
    reset_authenticator,
    reset_password,
    set_own_email,
)
from replication.common import configuration
from tests.support.assertions import raises_domain_error
from tests.support.authentication import (
    clone_client,
    enroll_authenticator,
    generate_totp_code,
    get_username,
    has_recent_authentication,
    sign_in,
)
from tests.support.page_errors import get_error_codes

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:authlib")
REAUTHENTICATION_URL = "/sign-in/sso/?again&next=/approvals/"
ENROLLMENT_URL = "/sign-in/sso/?again&next=/account/authenticator/"


@pytest.fixture
def approver_client(harness, provider):
    """The client of an approver who has only single sign-on, a week after the role was granted."""
    client = Client()
    provider.sign_in(client, "on-call")
    change_roles(User.objects.get(username="on-call").pk, grant=[Role.APPROVER], remove=[], user=harness.admin)
    harness.simulate_downtime(days=7)
    return client


@pytest.mark.slow
def test_new_sso_user_has_no_role_until_admin_grants_one(harness, provider, client):
    response = provider.sign_in(client, "1001", email="on-call@example.com", email_verified=True)
    assert "cannot see anything yet" in response.text
    assert client.get("/pairs/").status_code == 403
    assert "Waiting for a role" in harness.create_client("admin").get("/settings/people/").text
    user = User.objects.get(username="on-call@example.com", email="on-call@example.com")
    change_roles(user.pk, grant=[Role.VIEWER], remove=[], user=harness.admin)
    response = provider.sign_in(Client(), "1001", "/sign-in/sso/?next=/pairs/", email="renamed@example.com")
    assert (response.wsgi_request.user, response.wsgi_request.path, response.status_code) == (user, "/pairs/", 200)
    assert AuditEntry.objects.filter(summary="on-call@example.com signed in with single sign-on.").count() == 2


@pytest.mark.parametrize(
    ("subject", "claims", "name"),
    [
        ("admin", {}, "admin-2"),
        ("1", {"preferred_username": "ADMIN"}, "ADMIN-2"),
        ("2", {"email": "admin@example.com", "email_verified": "true"}, "admin@example.com"),
        ("3", {"email": "admin@example.com", "email_verified": False}, "3"),
        ("4", {"preferred_username": "(Mirrordeck) аdmin\0"}, "-Mirrordeck-dmin-"),
    ],
)
def test_matching_username_or_email_never_links_existing_user(harness, provider, client, subject, claims, name):
    set_own_email(harness.admin, "admin@example.com")
    user = provider.sign_in(client, subject, **claims).wsgi_request.user
    assert (user.username, user.roles, user.has_usable_password()) == (name, [], False)


def test_same_subject_at_another_issuer_is_another_user(approver_client, provider, settings, client):
    SocialAccount.objects.update(provider="https://old.example.com")
    assert provider.sign_in(client, "on-call").wsgi_request.user.roles == []


@pytest.mark.parametrize(
    ("is_google", "claims", "is_allowed"),
    [
        (False, {"email": "a@Example.com", "email_verified": True}, True),
        (False, {"email": "a@example.com"}, False),
        (False, {"email": "a@not-example.com", "email_verified": True}, False),
        (False, {"email": "a@example.com", "xms_edov": True}, True),
        (False, {"email": "a@example.com", "xms_edov": "1"}, True),
        (False, {"email": "a@example.com", "xms_edov": "0"}, False),
        (False, {"email": "a@example.com", "xms_edov": True, "email_verified": False}, False),
        (False, {"email": "a@not-example.com", "xms_edov": True}, False),
        (False, {"preferred_username": "a@example.com", "xms_edov": True}, False),
        (True, {"email": "a@example.com", "email_verified": True, "hd": "example.com"}, True),
        (True, {"email": "a@example.com", "email_verified": True}, False),
    ],
)
def test_only_verified_members_of_configured_domains_sign_in(
    provider, settings, monkeypatch, client, is_google, claims, is_allowed
):
    settings.OIDC = replace(settings.OIDC, domains=("example.com",))
    if is_google:
        monkeypatch.setattr(configuration, "GOOGLE_ISSUER", provider.url)
    response = provider.sign_in(client, "1", **claims)
    assert bool(get_username(client)) == User.objects.filter(roles=[]).exists() == is_allowed
    assert is_allowed or get_error_codes(response) == {"sso_domain_not_allowed"}


def test_refusal_of_unverified_email_names_the_missing_claims(provider, settings, client):
    settings.OIDC = replace(settings.OIDC, domains=("example.com",))
    assert "optional claims email and xms_edov" in provider.sign_in(client, "1", email="a@example.com").text


@pytest.mark.parametrize(
    ("id_token", "userinfo", "expected"),
    [
        ({"email": "a@example.com", "xms_edov": True}, {"email": "b@example.com"}, "a@example.com"),
        ({"xms_edov": True}, {"email": "b@example.com"}, ""),
        ({"email": "a@example.com"}, {"email": "b@example.com", "email_verified": True}, ""),
        ({}, {"email": "b@example.com", "email_verified": True}, "b@example.com"),
        ({"email": "a@example.com", "email_verified": False}, {"email": "a@example.com", "email_verified": True}, ""),
    ],
)
def test_verification_claim_applies_only_to_the_email_sent_with_it(id_token, userinfo, expected):
    assert merge_claims({"sub": "1"} | id_token, {"sub": "1"} | userinfo).verified_email == expected


def test_deactivated_user_cannot_sign_in(harness, approver_client, provider, client):
    deactivate_user(User.objects.get(username="on-call").pk, user=harness.admin)
    assert get_error_codes(provider.sign_in(client, "on-call")) == {"account_deactivated"}
    assert not get_username(client)
    assert not get_username(approver_client)


def test_callback_is_valid_once_and_only_in_its_own_session(provider, client):
    callback = provider.authorize(client, "on-call")
    assert get_error_codes(Client().get(callback, follow=True)) == {"sso_state_invalid"}
    assert client.get(callback).url == "/account/"
    assert get_error_codes(client.get(callback, follow=True)) == {"sso_state_invalid"}


def test_authorization_code_of_another_sign_in_is_refused(provider, client):
    other_query = parse_qs(urlsplit(provider.authorize(Client(), "on-call")).query)
    own_query = parse_qs(urlsplit(provider.authorize(client, "on-call")).query)
    assert get_error_codes(
        client.get("/sign-in/sso/callback/", own_query | {"code": other_query["code"]}, follow=True)
    ) == {"sso_response_invalid"}
    assert not get_username(client)


@pytest.mark.parametrize("claims", [{"aud": "another-client"}, {"iss": "https://example.com"}, {"exp": 1}])
def test_id_token_with_wrong_audience_issuer_or_expiry_is_refused(provider, client, claims):
    assert get_error_codes(provider.sign_in(client, "on-call", **claims)) == {"sso_response_invalid"}
    assert not get_username(client)


def test_denial_at_provider_returns_to_sign_in_with_error(provider, client):
    callback = provider.http.post(client.get("/sign-in/sso/").url, {"action": "deny"}, allow_redirects=False)
    response = client.get(callback.headers["Location"], follow=True)
    assert response.wsgi_request.path == "/sign-in/"
    assert get_error_codes(response)
    assert not get_username(client)


def test_reauthentication_requests_fresh_login_with_public_redirect_uri(approver_client, settings):
    settings.PUBLIC_URL = urlsplit("https://mirrordeck.example.com")
    query = parse_qs(urlsplit(approver_client.get(REAUTHENTICATION_URL).url).query)
    assert [query[name][0] for name in ("prompt", "max_age", "code_challenge_method", "redirect_uri")] == [
        "login",
        "0",
        "S256",
        "https://mirrordeck.example.com/sign-in/sso/callback/",
    ]


@pytest.mark.parametrize("start_url", [REAUTHENTICATION_URL, "/sign-in/sso/"])
@pytest.mark.parametrize(("age_seconds", "is_recent"), [(5, True), (3600, False), (-3600, False), (None, False)])
def test_sso_counts_as_recent_only_with_recent_auth_time(approver_client, provider, start_url, age_seconds, is_recent):
    provider.sign_in(approver_client, "on-call", start_url, auth_time=age_seconds and int(time.time()) - age_seconds)
    assert (get_username(approver_client), has_recent_authentication(approver_client)) == ("on-call", is_recent)


def test_reauthentication_as_another_subject_is_refused(approver_client, provider):
    assert get_error_codes(
        provider.sign_in(approver_client, "other", REAUTHENTICATION_URL, auth_time=int(time.time()))
    ) == {"sso_wrong_user"}
    assert (get_username(approver_client), has_recent_authentication(approver_client)) == ("on-call", False)


def test_copied_session_cannot_enroll_authenticator(harness, approver_client, provider):
    reset_authenticator(User.objects.get(username="on-call").pk, user=harness.admin)
    provider.sign_in(approver_client, "on-call")
    secret = approver_client.get("/account/authenticator/").context["totp_secret"]
    harness.simulate_downtime(minutes=6)
    response = clone_client(approver_client).post("/account/authenticator/", {"first_code": generate_totp_code(secret)})
    assertTemplateUsed(response, "authentication/enrollment_blocked.html")
    assert not response.context["has_recent_sso"]
    assert not Authenticator.objects.exists()


@pytest.mark.slow
def test_enrollment_without_auth_time_requires_admin_to_allow_it(harness, approver_client, provider):
    change_roles(User.objects.get(username="on-call").pk, grant=[Role.AUDITOR], remove=[], user=harness.admin)
    response = provider.sign_in(approver_client, "on-call", ENROLLMENT_URL)
    assertTemplateUsed(response, "authentication/enrollment_blocked.html")
    assert response.context["has_recent_sso"]
    reset_authenticator(User.objects.get(username="on-call").pk, user=harness.admin)
    provider.sign_in(approver_client, "on-call")
    assert enroll_authenticator(approver_client)[1]


@pytest.mark.slow
def test_new_sso_sessions_do_not_reset_attempt_limit(approver_client, provider):
    for status in (200, 200, 200, 429):
        provider.sign_in(approver_client, "on-call", REAUTHENTICATION_URL)
        assert {approver_client.post("/reauthenticate/", {"code": "1"}).status_code for _ in range(5)} == {status}


@pytest.mark.slow
def test_authenticator_code_reauthenticates_while_provider_is_down(harness, approver_client, provider, settings):
    provider.sign_in(approver_client, "on-call", ENROLLMENT_URL, auth_time=int(time.time()))
    assert "no way to confirm who you are" in approver_client.get("/status/").text
    secret, recovery_codes = enroll_authenticator(approver_client)
    assert "no way to confirm who you are" not in approver_client.get("/status/").text
    assert get_error_codes(approver_client.post("/account/authenticator/remove/", {"code": recovery_codes[0]})) == {
        "last_credential"
    }
    harness.simulate_downtime(hours=1)
    assert provider.sign_in(Client(), "on-call").wsgi_request.path == "/sign-in/code/"
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        settings.OIDC = replace(settings.OIDC, issuer=f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        response = approver_client.get(REAUTHENTICATION_URL, follow=True)
    assert get_error_codes(response) == {"sso_unreachable"}
    assert not has_recent_authentication(approver_client)
    assert (
        approver_client.post(response.wsgi_request.get_full_path(), {"code": generate_totp_code(secret)}).url
        == "/approvals/"
    )
    assert has_recent_authentication(approver_client)


@pytest.mark.slow
def test_hanging_provider_is_reported_and_blocks_limited_threads(provider, settings, client):
    def wait_for_provider():
        with (
            guard_provider_request(settings.OIDC),
            socket.create_connection(hanging_server.getsockname()) as connection,
        ):
            connection.recv(1)

    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as hanging_server:
        settings.OIDC = replace(settings.OIDC, issuer=f"http://127.0.0.1:{hanging_server.getsockname()[1]}")
        for _ in range(MAX_CONCURRENT_REQUESTS):
            pool.submit(wait_for_provider)
        connections = [hanging_server.accept()[0] for _ in range(MAX_CONCURRENT_REQUESTS)]
        try:
            with raises_domain_error("sso_unreachable"), guard_provider_request(settings.OIDC):
                pass
            assert "Continue with Example ID" in client.get("/sign-in/").text
            assert has_recent_authentication(sign_in("operator").client)
        finally:
            for connection in connections:
                connection.close()
        settings.SOCIALACCOUNT_REQUESTS_TIMEOUT = 0.1
        assert get_error_codes(client.get("/sign-in/sso/", follow=True)) == {"sso_unreachable"}


@pytest.mark.slow
def test_unused_one_time_password_does_not_block_single_sign_on(harness, approver_client, provider):
    reset_password(User.objects.get(username="on-call").pk, "one-time", user=harness.admin)
    assert provider.sign_in(approver_client, "on-call").wsgi_request.path == "/"
    assert sign_in("on-call", "one-time").client.get("/").url == "/password/"


@pytest.mark.slow
def test_one_time_password_warning_shows_until_password_is_changed(harness, approver_client, provider):
    reminder = "admin gave you a one-time password"
    reset_password(User.objects.get(username="on-call").pk, "one-time", user=harness.admin)
    assert reminder in provider.sign_in(approver_client, "on-call").text
    new_password_fields = dict.fromkeys(["new_password1", "new_password2"], "a long passphrase")
    response = approver_client.post("/password/", {"old_password": "one-time", **new_password_fields}, follow=True)
    assert "Your password is changed" in response.text
    assert reminder not in response.text


def test_admins_are_warned_while_no_operator_has_password(harness, approver_client, provider, settings):
    warning = "Nobody could break glass while Example ID is down"
    User.objects.filter(username="on-call").update(roles=["admin"])
    User.objects.filter(username="admin").update(is_active=False)
    assert warning not in approver_client.get("/status/").text
    User.objects.filter(username="operator").update(must_change_password=True)
    assert warning in approver_client.get("/status/").text
    assert warning not in harness.create_client("approver").get("/status/").text


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (
            {"ISSUER": " HTTPS://Accounts.Google.com/ ", "DOMAINS": "@Example.com, b.org"},
            ("Google", "example.com", "b.org"),
        ),
        ({"ISSUER": "https://id.example.com/Realm/.well-known/openid-configuration"}, ("id.example.com",)),
        ({"ISSUER": "https://accounts.google.com"}, "any Google account"),
        ({"ISSUER": "http://id.example.com"}, "must be an https address"),
        ({"ISSUER": "http://localhost.example.com"}, "must be an https address"),
        ({}, "also needs MIRRORDECK_OIDC_ISSUER"),
    ],
)
def test_provider_settings_are_normalized_or_refused(monkeypatch, variables, expected):
    for name, value in {"CLIENT_ID": "id", "CLIENT_SECRET": "hunter2", **variables}.items():
        monkeypatch.setenv(f"MIRRORDECK_OIDC_{name}", value)
    if isinstance(expected, str):
        with pytest.raises(SystemExit, match=expected):
            read_oidc_provider()
    else:
        provider = read_oidc_provider()
        assert (provider.name, *provider.domains) == expected
        assert "hunter2" not in repr(provider)
