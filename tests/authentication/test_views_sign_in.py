"""Passwords, codes, their rate limits, and re-authentication."""

from contextlib import ExitStack

import pytest
from allauth.mfa.models import Authenticator
from django.contrib.sessions.models import Session
from django.core.cache import cache
from django.db import connection
from django.test import Client

from replication.accounts.models import AuthenticationAttempt
from replication.audit.models import AuditEntry
from replication.authentication.throttle import (
    ThrottledError,
    get_client_address,
    get_password_limits,
    throttle_attempt,
)
from replication.common.errors import DomainError
from replication.demo.services import DEMO_PASSWORD, create_demo_users_and_group
from replication.jobs.models import Job
from tests.support.assertions import raises_domain_error
from tests.support.authentication import (
    clone_client,
    enroll_authenticator,
    generate_totp_code,
    get_username,
    has_recent_authentication,
    sign_in,
)
from tests.support.harness import DESTINATION
from tests.support.page_errors import get_error_codes


def get_audit_summaries(event):
    return list(AuditEntry.objects.filter(event=event).order_by("seq").values_list("summary", flat=True))


def test_sign_ins_and_failures_are_audited_and_unknown_username_is_not_stored(harness):
    assert get_error_codes(sign_in("operator", "wrong")) == {"invalid_credentials"}
    assert get_error_codes(sign_in("my-secret-passphrase", "x")) == {"invalid_credentials"}
    assert has_recent_authentication(sign_in(" Operator ").client)
    assert get_audit_summaries("user.signed_in") == ["operator signed in with a password."]
    assert AuditEntry.objects.get(event="refused").details == {"user": "operator", "address": "127.0.0.1"}
    assert "passphrase" not in str(list(AuthenticationAttempt.objects.values()))


@pytest.mark.parametrize("value", ["", "\0", "x" * 100_000, "٣\n"], ids=["empty", "nul", "huge", "odd"])
def test_malformed_input_shows_form_error(harness, value):
    client = harness.create_client("admin")
    for response in (
        sign_in(value, value),
        client.post("/reauthenticate/", {"password": value}),
        client.post("/reauthenticate/", {"code": value}),
        client.post("/account/authenticator/", {"first_code": value}),
        client.post("/password/", dict.fromkeys(["old_password", "new_password1", "new_password2"], value)),
        client.post("/account/email/", {"email": f"{value}@"}),
        client.post("/settings/people/new/", {"username": value + "?"}),
    ):
        assert response.status_code == 200
        assert get_error_codes(response)


@pytest.mark.parametrize("value", ["", "\0"], ids=["empty", "nul"])
@pytest.mark.parametrize(
    ("path", "field_name"),
    [
        ("/sign-in/code/", "code"),
        ("/reauthenticate/", "code"),
        ("/reauthenticate/", "password"),
        ("/password/", "old_password"),
        ("/account/recovery-codes/", "password"),
        ("/account/authenticator/remove/", "code"),
    ],
)
def test_empty_or_nul_credential_is_audited_and_counted_by_throttle(harness, path, field_name, value):
    client = harness.create_client("operator")
    if path == "/sign-in/code/":
        enroll_authenticator(client, password="secret")
        client = sign_in("operator").client
    attempt_count = AuthenticationAttempt.objects.count()
    new_passwords = dict.fromkeys(["new_password1", "new_password2"], "a long passphrase")
    response = client.post(path, {field_name: value, **new_passwords})
    assert get_error_codes(response) == {"invalid_code" if field_name == "code" else "invalid_credentials"}
    assert len(get_audit_summaries("refused")) == 1
    assert AuthenticationAttempt.objects.count() > attempt_count


@pytest.mark.parametrize(
    ("next_url", "expected_url"),
    [("/jobs/?page=2", "/jobs/?page=2"), *((url, "/") for url in ("//example.com", "/\\example.com", "jobs", "/\n"))],
)
def test_sign_in_redirects_only_to_local_paths(harness, client, next_url, expected_url):
    assert client.post("/sign-in/", {"username": "viewer", "password": "secret", "next": next_url}).url == expected_url


def test_sign_up_urls_do_not_exist(harness, client):
    assert {client.get(path).status_code for path in ("/accounts/signup/", "/sign-up/", "/accounts/")} == {404}


@pytest.mark.slow
def test_demo_switches_user_with_one_post(db, settings, client):
    settings.DEMO = "127.0.0.1:1"
    create_demo_users_and_group()
    for role in ("operator", "approver", "approver", "admin") * 2:
        sign_in(role, DEMO_PASSWORD, client)
        assert (get_username(client), has_recent_authentication(client)) == (role, True)


@pytest.mark.parametrize("username", ["operator", "nobody"])
def test_sixth_password_attempt_is_throttled_for_known_and_unknown_usernames(harness, username):
    for spelling in (username, username.upper(), f" {username}", username.title(), username):
        assert sign_in(spelling, "wrong").status_code == 200
        cache.clear()  # another process has an empty cache
    entry_count = AuditEntry.objects.count()
    response = sign_in(username)
    assert (response.status_code, "Wait 15 minutes" in response.text) == (429, True)
    assert AuditEntry.objects.count() == entry_count
    harness.simulate_downtime(minutes=15, seconds=1)
    assert sign_in(username).status_code == (302 if username == "operator" else 200)


def test_unfinished_attempts_count_towards_limit(harness):
    limits = {"key": 2}
    with throttle_attempt(limits), throttle_attempt(limits), pytest.raises(ThrottledError):
        throttle_attempt(limits).__enter__()
    assert not AuthenticationAttempt.objects.exists()


def test_concurrent_attempts_cannot_both_pass_limit(harness):
    concurrent_attempts = [throttle_attempt({"key": 1})]

    def insert_concurrent_attempt_first(execute, sql, *arguments):
        if sql.startswith("INSERT") and concurrent_attempts:
            exit_stack.enter_context(concurrent_attempts.pop())
        return execute(sql, *arguments)

    with (
        ExitStack() as exit_stack,
        connection.execute_wrapper(insert_concurrent_attempt_first),
        pytest.raises(ThrottledError),
    ):
        throttle_attempt({"key": 1}).__enter__()


def test_throttled_username_still_signs_in_with_device_cookie_or_from_another_address(harness):
    known_client = sign_in("operator").client
    known_client.post("/sign-out/")
    for _ in range(5):
        sign_in("operator", "wrong")
    assert sign_in("operator").status_code == 429
    assert sign_in("operator", REMOTE_ADDR="192.0.2.7").status_code == 302
    assert sign_in("operator", "secret", known_client).status_code == 302


def test_device_cookie_is_valid_only_for_its_user(harness):
    client = sign_in("viewer").client
    viewer_cookie = client.cookies[f"mirrordeck_known_{harness.users['viewer'].pk}"]
    client.cookies[f"mirrordeck_known_{harness.admin.pk}"] = viewer_cookie.value
    assert [sign_in("admin", "wrong", client).status_code for _ in range(6)] == [200] * 5 + [429]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "username", "address"), [(50, "name-{}", "192.0.2.1"), (200, "viewer", "192.0.2.{}")]
)
def test_attempts_across_usernames_or_addresses_are_throttled(harness, rf, limit, username, address):
    for index in range(limit):
        user = harness.users.get(username)
        limits = get_password_limits(rf.get("/", REMOTE_ADDR=address.format(index)), username.format(index), user)
        with raises_domain_error("invalid_credentials"), throttle_attempt(limits):
            raise DomainError("Wrong password.", code="invalid_credentials")
    assert sign_in("viewer", REMOTE_ADDR=address.format(250)).status_code == 429


@pytest.mark.parametrize(
    ("proxies", "header", "address"),
    [
        (0, "192.0.2.1", "127.0.0.1"),
        (1, "192.0.2.1, 192.0.2.2", "192.0.2.2"),
        (2, "192.0.2.1,192.0.2.2,192.0.2.3", "192.0.2.2"),
        (1, "::ffff:192.0.2.1", "192.0.2.1"),
        (1, "unknown", "127.0.0.1"),
        (3, "192.0.2.1", "127.0.0.1"),
    ],
)
def test_client_address_trusts_only_configured_proxies(rf, settings, proxies, header, address):
    settings.PROXIES = proxies
    assert get_client_address(rf.get("/", headers={"X-Forwarded-For": header})) == address


def test_addresses_in_one_ipv6_network_share_a_limit(harness):
    assert [sign_in("viewer", "x", REMOTE_ADDR=f"2001:db8::{index}").status_code for index in range(6)][-1] == 429


def test_user_with_authenticator_needs_code_after_password(harness):
    secret, _ = enroll_authenticator(harness.create_client("operator"), password="secret")
    harness.simulate_downtime(minutes=1)
    client = Client()
    assert client.post("/sign-in/?next=/jobs/", {"username": "operator", "password": "secret"}).url == "/sign-in/code/"
    assert not get_username(client)
    assert get_error_codes(client.post("/sign-in/code/", {"code": "12345"})) == {"invalid_code"}
    assert client.post("/sign-in/code/", {"code": " ".join(generate_totp_code(secret))}).url == "/jobs/"
    assert get_audit_summaries("user.signed_in") == ["operator signed in with a password and an authenticator code."]


def test_code_cannot_be_reused_in_any_process(harness):
    client = harness.create_client("operator")
    secret, recovery_codes = enroll_authenticator(client, password="secret")
    harness.simulate_downtime(minutes=1)
    for value in (generate_totp_code(secret), recovery_codes[0]):
        assert client.post("/reauthenticate/", {"code": value}).status_code == 302
        cache.clear()
        assert get_error_codes(client.post("/reauthenticate/", {"code": f" {value}"})) == {"invalid_code"}
    assert client.get("/account/").context["recovery_code_count"] == 9


@pytest.mark.slow
def test_code_attempts_are_throttled_across_addresses_and_sign_ins(harness):
    secret, _ = enroll_authenticator(harness.create_client("operator"), password="secret")
    harness.simulate_downtime(minutes=1)
    for index in range(5):
        sign_in("operator", REMOTE_ADDR=f"192.0.2.{index}").client.post("/sign-in/code/", {"code": "1"})
    assert sign_in("operator").client.post("/sign-in/code/", {"code": generate_totp_code(secret)}).status_code == 429


def test_totp_secret_is_stored_encrypted(harness):
    client = harness.create_client("operator")
    secret = client.get("/account/authenticator/").context["totp_secret"]
    assert secret not in str([session.get_decoded() for session in Session.objects.all()])
    assert enroll_authenticator(client, password="secret")[0] == secret
    assert secret not in str(list(Authenticator.objects.values()))


def test_changed_secret_key_reports_unreadable_authenticator(harness, settings):
    secret, _ = enroll_authenticator(harness.create_client("operator"), password="secret")
    settings.SECRET_KEY = "another"
    response = sign_in("operator").client.post("/sign-in/code/", {"code": generate_totp_code(secret)})
    assert get_error_codes(response) == {"authenticator_unreadable"}


@pytest.mark.slow
def test_user_renews_recovery_codes_then_replaces_and_removes_authenticator(harness):
    client = harness.create_client("operator")
    _, old_codes = enroll_authenticator(client, password="secret")
    new_codes = client.post("/account/recovery-codes/", {"code": old_codes[0]}, follow=True).context["codes"].split()
    assert not enroll_authenticator(client, code=old_codes[1])[1]
    _, newest_codes = enroll_authenticator(client, code=new_codes[0])
    client.post("/account/authenticator/remove/", {"code": newest_codes[0]})
    assert get_username(sign_in("operator").client) == "operator"
    assert len(get_audit_summaries("user.authenticator")) == 4


def test_approval_with_old_authentication_requires_reauthentication(harness):
    client = harness.create_client("approver")
    harness.advance_clock(minutes=16)
    harness.poll()
    request = harness.submit_request("promote", DESTINATION)
    approval = {"digest": request.digest}
    reauthentication_url = client.post(f"/requests/{request.id}/approve/", approval).url
    assert get_error_codes(client.get(reauthentication_url)) == {"reauthentication_required"}
    assert get_error_codes(client.post(reauthentication_url, {"password": "wrong"})) == {"invalid_credentials"}
    client.post(f"/requests/{request.id}/approve/", approval)
    assert not Job.objects.exists()
    assert client.post(reauthentication_url, {"password": "secret"}).url == request.get_absolute_url()
    client.post(f"/requests/{request.id}/approve/", approval)
    assert Job.objects.exists()


@pytest.mark.slow
def test_copied_session_cannot_change_credentials_even_if_recently_authenticated(harness):
    copied_client = clone_client(harness.create_client("approver"))
    assert has_recent_authentication(copied_client)
    assert not enroll_authenticator(copied_client)[1]
    assert not Authenticator.objects.exists()
    enroll_authenticator(harness.create_client("approver"), password="secret")
    authenticators_before = list(Authenticator.objects.values())
    assert not enroll_authenticator(copied_client)[1]
    for path in ("/account/recovery-codes/", "/account/authenticator/remove/"):
        assert get_error_codes(copied_client.post(path)) == {"invalid_credentials"}
    assert list(Authenticator.objects.values()) == authenticators_before


@pytest.mark.slow
def test_throttled_session_does_not_block_new_sign_in(harness):
    client = harness.create_client("approver")
    form_data = {"old_password": "wrong", **dict.fromkeys(["new_password1", "new_password2"], "a long passphrase")}
    assert [client.post("/password/", form_data).status_code for _ in range(6)] == [200] * 5 + [429]
    assert client.post("/reauthenticate/", {"password": "secret"}).status_code == 429
    assert has_recent_authentication(sign_in("approver").client)


def test_reauthentication_signs_out_copied_session(harness):
    client = harness.create_client("approver")
    copied_client = clone_client(client)
    client.post("/reauthenticate/", {"password": "secret"})
    # An in-flight refresh of a live page has the old cookie too, and its response must not delete the new one.
    assert "mirrordeck" not in copied_client.get("/status/", headers={"HX-Request": "true"}).cookies
    assert (get_username(client), get_username(copied_client)) == ("approver", "")
