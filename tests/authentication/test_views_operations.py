"""The URLs that accept only POST and change an account or decide a pending change."""

import pytest
from django.test import Client
from django.urls import reverse

from replication.accounts.domain.roles import Role
from replication.audit.models import AuditEntry
from replication.authentication.reauthentication import AUTHENTICATED_AT_KEY
from replication.authentication.users.services import add_user, change_roles
from replication.pending_changes.models import PendingChange

USER_URL_NAMES = (
    "user-roles",
    "user-email",
    "reset-password",
    "reset-authenticator",
    "deactivate-user",
    "reactivate-user",
)


@pytest.fixture
def change_id(harness):
    proposer = add_user("second-admin", [Role.ADMIN], "secret", actor="test")
    change_roles(harness.users["viewer"].pk, grant=[Role.OPERATOR], remove=[], user=proposer)
    return PendingChange.objects.get().id


@pytest.fixture
def pages_by_protected_url(harness, change_id):
    """The page with the form of each URL that requires a recent authentication."""
    viewer = harness.users["viewer"]
    return {reverse(name, args=[viewer.pk]): viewer.get_absolute_url() for name in USER_URL_NAMES} | {
        reverse("account-email"): reverse("account"),
        reverse("confirm-change", args=[change_id]): reverse("policies"),
    }


def test_operations_require_post_and_csrf_token(harness, change_id, pages_by_protected_url):
    urls = [
        *pages_by_protected_url,
        reverse("decline-change", args=[change_id]),
        reverse("recovery-codes"),
        reverse("remove-authenticator"),
    ]
    client = harness.create_client("admin", enforce_csrf_checks=True)
    entry_count = AuditEntry.objects.count()
    for url in urls:
        assert (client.get(url).status_code, client.post(url).status_code) == (405, 403), url
    assert AuditEntry.objects.count() == entry_count


@pytest.mark.slow
def test_operations_require_reauthentication_and_page_restores_form(harness, pages_by_protected_url):
    client = harness.create_client("admin")
    for url, page_url in pages_by_protected_url.items():
        session = client.session
        session[AUTHENTICATED_AT_KEY] = None
        session.save()
        entry_count = AuditEntry.objects.count()
        reauthentication_url = client.post(url, {"email": "new@example.com"}).url
        assert reauthentication_url == reverse("reauthenticate", query={"next": page_url})
        assert AuditEntry.objects.count() == entry_count

        page = client.post(reauthentication_url, {"password": "secret"}, follow=True).text
        assert f'"action": "{url}", "fields": {{"email": ["new@example.com"]}}' in page
        # `restoreForm` finds the form by its action. Only these forms have input to restore.
        if url.endswith(("/roles/", "/email/")):
            assert f'<form method="post" action="{url}"' in page


@pytest.mark.parametrize(
    ("referrer", "expected_url"),
    [
        ("http://testserver/account/?page=2", "/account/?page=2"),
        ("http://other.example/account/", "/account/email/"),
        ("", "/account/email/"),
    ],
)
def test_sign_in_after_post_with_ended_session_returns_to_local_referrer(harness, referrer, expected_url):
    client = Client()
    sign_in_url = client.post(reverse("account-email"), headers={"Referer": referrer}).url
    assert client.post(sign_in_url, {"username": "viewer", "password": "secret"}).url == expected_url
