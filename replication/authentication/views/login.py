"""Signing in with a password and a second factor, and re-authenticating."""

from collections.abc import Mapping
from http import HTTPStatus

from allauth.account.stages import LoginStageController
from allauth.mfa.stages import AuthenticateStage
from allauth.mfa.utils import is_mfa_enabled
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import NON_FIELD_ERRORS
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters

from replication.accounts.selectors import get_enabled_users, has_sso_identity
from replication.authentication.adapters import AuthenticationRecord, get_redirect_url, start_login
from replication.authentication.credentials import authenticate_with_password, verify_current_user, verify_second_factor
from replication.authentication.decorators import AuthenticatedHttpRequest
from replication.authentication.domain import AuthenticationMethod
from replication.authentication.forms import CredentialForm, SecondFactorForm, SignInForm, set_autofocus
from replication.authentication.reauthentication import AUTHENTICATED_AT_KEY
from replication.authentication.services import record_reauthentication
from replication.authentication.throttle import ThrottledError, get_client_address
from replication.common.errors import DomainError
from replication.common.http.forms import add_domain_error, get_post_data


@login_not_required
@sensitive_post_parameters()
def sign_in(request: HttpRequest) -> HttpResponse:
    redirect_url = get_redirect_url(request)
    form = SignInForm(get_post_data(request))
    if form.is_valid():
        try:
            user = authenticate_with_password(request, form.cleaned_data["username"], form.cleaned_data["password"])
        except DomainError as error:
            add_domain_error(form, error)
        else:
            record = AuthenticationRecord(
                how=AuthenticationMethod.PASSWORD, proved_at=timezone.now().timestamp(), from_provider=False
            )
            return start_login(request, user, record, redirect_url)
    if not settings.OIDC:
        set_autofocus(form, "username")
    context = {"next": redirect_url, "has_users": get_enabled_users().exists(), "provider": settings.OIDC}
    return render_credential_form(request, "authentication/sign_in.html", form, context)


@login_not_required
def enter_second_factor(request: HttpRequest) -> HttpResponse:
    stage = LoginStageController.enter(request, AuthenticateStage.key)
    if not stage:
        messages.error(request, "That sign-in has expired. Start again.")
        return redirect("sign-in")
    form = SecondFactorForm(get_post_data(request))
    if form.is_valid():
        try:
            method = verify_second_factor(request, stage.login.user, form.cleaned_data["code"])
        except DomainError as error:
            add_domain_error(form, error, {"invalid_code": "code"})
        else:
            record: AuthenticationRecord = stage.login.signal_kwargs
            record["how"] = f"{record['how']} and {method}"
            record["proved_at"] = timezone.now().timestamp()
            response: HttpResponse = stage.exit()
            return response
    set_autofocus(form, "code")
    context = {"username": stage.login.user.username}
    return render_credential_form(request, "authentication/second_factor.html", form, context)


@sensitive_post_parameters()
def reauthenticate_user(request: AuthenticatedHttpRequest) -> HttpResponse:
    redirect_url = get_redirect_url(request)
    form = CredentialForm(get_post_data(request))
    if form.is_valid():
        try:
            method = verify_current_user(request, request.user, **form.cleaned_data)
        except DomainError as error:
            form.add_credential_error(error)
        else:
            complete_reauthentication(request, method, timezone.now().timestamp())
            return redirect(redirect_url)
    has_authenticator = is_mfa_enabled(request.user)
    set_autofocus(form, "code" if has_authenticator else "password")
    context = {
        "next": redirect_url,
        "has_authenticator": has_authenticator,
        "provider": settings.OIDC if has_sso_identity(request.user) else None,
    }
    return render_credential_form(request, "authentication/reauthenticate.html", form, context)


def complete_reauthentication(
    request: AuthenticatedHttpRequest, method: AuthenticationMethod, authenticated_at: float
) -> None:
    """Audit the re-authentication, and store its Unix time in the session."""
    record_reauthentication(request.user, method, get_client_address(request))
    # This rotates the session key, so a copy of the old cookie gains nothing. It also follows a password hash that
    # the check has upgraded.
    update_session_auth_hash(request, request.user)
    request.session[AUTHENTICATED_AT_KEY] = authenticated_at


def render_credential_form(
    request: HttpRequest, template_name: str, form: forms.Form, context: Mapping[str, object]
) -> HttpResponse:
    """Render a page with `form`. The status is 429 if its submission was throttled."""
    is_throttled = form.has_error(NON_FIELD_ERRORS, ThrottledError.code)
    status = HTTPStatus.TOO_MANY_REQUESTS if is_throttled else HTTPStatus.OK
    return render(request, template_name, {**context, "form": form, "is_throttled": is_throttled}, status=status)
