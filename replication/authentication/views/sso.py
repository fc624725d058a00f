"""Single sign-on. It starts from a link, so the content security policy need not allow forms that post elsewhere."""

from typing import cast

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from replication.accounts.selectors import find_user_by_identity
from replication.authentication.adapters import AuthenticationRecord, get_redirect_url, start_login
from replication.authentication.decorators import AuthenticatedHttpRequest
from replication.authentication.domain import MAX_AUTHENTICATION_AGE, AuthenticationMethod, AuthenticationPurpose
from replication.authentication.oidc import Claims, fetch_claims, pop_authorization_state, redirect_to_provider
from replication.authentication.reauthentication import SSO_RETURNED_AT_KEY, set_session_time
from replication.authentication.services import get_or_create_sso_user, record_authentication_failure
from replication.authentication.throttle import get_client_address
from replication.authentication.views.login import complete_reauthentication
from replication.common.configuration import OidcProvider
from replication.common.errors import DomainError


@login_not_required
def start_oidc_login(request: HttpRequest) -> HttpResponse:
    redirect_url = get_redirect_url(request)
    is_reauthentication = "again" in request.GET and request.user.is_authenticated
    try:
        return redirect_to_provider(request, _get_provider(), redirect_url, is_reauthentication=is_reauthentication)
    except DomainError as error:
        return _redirect_with_error(request, error, redirect_url)


@login_not_required
def handle_oidc_callback(request: HttpRequest) -> HttpResponse:
    redirect_url = reverse("topology")
    try:
        provider = _get_provider()
        state = pop_authorization_state(request, provider)
        redirect_url = state.redirect_url
        claims = fetch_claims(request, provider, state)
        _require_allowed_domain(provider, claims)
        if state.is_reauthentication and request.user.is_authenticated:
            return _reauthenticate_with_claims(cast(AuthenticatedHttpRequest, request), provider, claims, redirect_url)
        user = get_or_create_sso_user(
            provider.issuer,
            claims.sub,
            preferred_name=claims.verified_email or claims.preferred_username or claims.sub,
            email=claims.verified_email,
            client_address=get_client_address(request),
        )
    except DomainError as error:
        return _redirect_with_error(request, error, redirect_url)
    record = AuthenticationRecord(
        how=AuthenticationMethod.SSO, proved_at=_get_recent_auth_time(claims), from_provider=True
    )
    return start_login(request, user, record, redirect_url)


def _reauthenticate_with_claims(
    request: AuthenticatedHttpRequest, provider: OidcProvider, claims: Claims, redirect_url: str
) -> HttpResponse:
    user = request.user
    if find_user_by_identity(provider.issuer, claims.sub) != user:
        error = DomainError(
            f"{provider.name} signed in someone other than {user.username}. Choose that account.", code="sso_wrong_user"
        )
        record_authentication_failure(user, AuthenticationPurpose.REAUTHENTICATION, error, get_client_address(request))
        raise error
    set_session_time(request, SSO_RETURNED_AT_KEY)
    if authenticated_at := _get_recent_auth_time(claims):
        complete_reauthentication(request, AuthenticationMethod.SSO, authenticated_at)
        return redirect(redirect_url)
    request.session.cycle_key()
    # Enrollment has its own rule, `can_enroll_authenticator`.
    if redirect_url == reverse("authenticator"):
        return redirect(redirect_url)
    raise DomainError(
        f"{provider.name} did not say that it had just checked who you are, so that does not count.",
        code="sso_not_recent",
    )


def _get_recent_auth_time(claims: Claims) -> float | None:
    """Return `auth_time` if it is recent. A provider with an open session responds without authenticating the user."""
    now = timezone.now().timestamp()
    if claims.auth_time and abs(now - claims.auth_time) < MAX_AUTHENTICATION_AGE.total_seconds():
        return min(claims.auth_time, now)
    return None


def _require_allowed_domain(provider: OidcProvider, claims: Claims) -> None:
    # A personal Google account can have any verified address, so for Google only `hd` shows membership.
    domain = claims.hd if provider.is_google else claims.verified_email.rpartition("@")[2]
    if not provider.domains or domain.lower() in provider.domains:
        return
    message = f"That {provider.name} account is not a verified member of {' or '.join(provider.domains)}."
    if not provider.is_google and claims.email_verified is None and claims.xms_edov is None:
        message += (
            " The provider sent neither email_verified nor xms_edov."
            " For Entra ID, add the optional claims email and xms_edov to the ID token."
        )
    raise DomainError(message, code="sso_domain_not_allowed")


def _get_provider() -> OidcProvider:
    if not settings.OIDC:
        raise DomainError("Single sign-on is not set up here.", code="sso_not_configured")
    return settings.OIDC


def _redirect_with_error(request: HttpRequest, error: DomainError, redirect_url: str) -> HttpResponse:
    messages.error(request, str(error), extra_tags=error.code)
    url_name = "reauthenticate" if request.user.is_authenticated else "sign-in"
    return redirect(reverse(url_name, query={"next": redirect_url}))
