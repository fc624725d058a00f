"""The django-allauth adapters, and the entry into its login flow."""

from typing import TypedDict

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.utils import perform_login
from allauth.mfa.adapter import DefaultMFAAdapter
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from replication.accounts.models import User
from replication.authentication.reauthentication import AUTHENTICATED_AT_KEY, SSO_RETURNED_AT_KEY, set_session_time
from replication.authentication.services import record_sign_in
from replication.authentication.throttle import get_client_address, set_device_cookie
from replication.common.encryption import decrypt_secret, encrypt_secret

_MAX_REDIRECT_URL_LENGTH = 2000


class AuthenticationRecord(TypedDict):
    """The factors that a sign-in has passed. The session stores these keys until the second factor is entered."""

    # The `AuthenticationMethod` values, joined for the audit summary.
    how: str
    # The Unix time of the authentication, or None if the identity provider reused its own session.
    proved_at: float | None
    from_provider: bool


def start_login(request: HttpRequest, user: User, record: AuthenticationRecord, redirect_url: str) -> HttpResponse:
    """Sign `user` in, or redirect to the second factor if the user has an authenticator."""
    logout(request)
    response: HttpResponse = perform_login(request, user, redirect_url=redirect_url, signal_kwargs=record)
    return response


def get_redirect_url(request: HttpRequest) -> str:
    """Return the `next` parameter if it is a local path, and otherwise the home page."""
    url = request.POST.get("next") or request.GET.get("next", "")
    is_path = url.startswith("/") and url.isprintable() and len(url) < _MAX_REDIRECT_URL_LENGTH
    if is_path and url_has_allowed_host_and_scheme(url, None):
        return url
    return reverse("topology")


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def get_login_stages(self) -> list[str]:
        return ["allauth.mfa.stages.AuthenticateStage"]

    def pre_login(self, request: HttpRequest, user: User, **_: object) -> None:
        """Skip allauth's check for a deactivated user: callers of `start_login` and `UserBackend` make it."""

    def post_login(
        self, request: HttpRequest, user: User, *, signal_kwargs: AuthenticationRecord, redirect_url: str, **_: object
    ) -> HttpResponse:
        request.session[AUTHENTICATED_AT_KEY] = signal_kwargs["proved_at"]
        if signal_kwargs["from_provider"]:
            set_session_time(request, SSO_RETURNED_AT_KEY)
        record_sign_in(user, signal_kwargs["how"], get_client_address(request))
        request.session.clear_expired()
        response = redirect(redirect_url if user.roles else "account")
        set_device_cookie(response, user)
        return response


class MfaAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    def get_totp_label(self, user: User) -> str:
        return user.username

    def encrypt(self, text: str) -> str:
        return encrypt_secret(text)

    def decrypt(self, encrypted_text: str) -> str:
        return decrypt_secret(encrypted_text)
