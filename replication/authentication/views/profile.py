"""The signed-in user's own account.

A form that changes a credential also takes an existing one, so a stolen session cannot change any.
"""

from allauth.mfa.adapter import get_adapter
from allauth.mfa.totp.internal.auth import generate_totp_secret
from allauth.mfa.utils import is_mfa_enabled
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from replication.accounts.selectors import count_unused_recovery_codes, get_users_with_credentials
from replication.authentication.credentials import mark_code_used, verify_current_user
from replication.authentication.decorators import AuthenticatedHttpRequest
from replication.authentication.domain import (
    MAX_ENROLLMENT_AUTHENTICATION_AGE,
    can_enroll_authenticator,
    is_recent_authentication,
)
from replication.authentication.forms import CredentialForm, EmailForm, EnrollmentForm, PasswordChangeForm
from replication.authentication.reauthentication import (
    AUTHENTICATED_AT_KEY,
    SSO_RETURNED_AT_KEY,
    get_session_time,
    is_recently_authenticated,
    redirect_to_reauthentication,
)
from replication.authentication.secret_pages import pop_secret_page, redirect_to_secret_page
from replication.authentication.services import (
    remove_authenticator,
    renew_recovery_codes,
    set_authenticator,
    set_own_password,
)
from replication.authentication.users.services import set_own_email
from replication.authentication.views.login import render_credential_form
from replication.common.encryption import decrypt_secret, encrypt_secret
from replication.common.errors import DomainError
from replication.common.http.forms import add_domain_error, get_post_data

_PENDING_TOTP_SECRET_KEY = "offered_secret"
_PASSWORD_FIELDS_BY_ERROR_CODE = {
    "invalid_credentials": "old_password",
    "password_expired": "old_password",
    "password_unchanged": "new_password1",
}


def show_profile(request: AuthenticatedHttpRequest) -> HttpResponse:
    return pop_secret_page(request) or _render_profile(request)


@require_POST
def update_email(request: AuthenticatedHttpRequest) -> HttpResponse:
    if not is_recently_authenticated(request):
        return redirect_to_reauthentication(request, reverse("account"))
    form = EmailForm(request.POST)
    if form.is_valid():
        try:
            set_own_email(request.user, form.cleaned_data["email"])
        except DomainError as error:
            add_domain_error(form, error, {"invalid_email": "email"})
        else:
            messages.success(request, "Your email address is saved.")
            return redirect("account")
    return _render_profile(request, email_form=form)


@require_POST
@sensitive_post_parameters()
def regenerate_recovery_codes(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = CredentialForm(request.POST)
    if form.is_valid():
        try:
            verify_current_user(request, request.user, **form.cleaned_data)
            return _redirect_to_recovery_codes(request, renew_recovery_codes(request.user))
        except DomainError as error:
            add_domain_error(form, error)
    return _render_profile(request, credential_form=form)


@require_POST
@sensitive_post_parameters()
def delete_authenticator(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = CredentialForm(request.POST)
    if form.is_valid():
        try:
            verify_current_user(request, request.user, **form.cleaned_data)
            remove_authenticator(request.user)
        except DomainError as error:
            add_domain_error(form, error)
        else:
            messages.success(request, "Your authenticator and its recovery codes are removed.")
            return redirect("account")
    return _render_profile(request, credential_form=form)


def _render_profile(
    request: AuthenticatedHttpRequest,
    *,
    credential_form: CredentialForm | None = None,
    email_form: EmailForm | None = None,
) -> HttpResponse:
    account = get_users_with_credentials().get(pk=request.user.pk)
    context = {
        "account": account,
        "email_form": email_form or EmailForm(initial={"email": account.email}),
        "recovery_code_count": count_unused_recovery_codes(request.user),
        "provider_name": settings.OIDC.name if settings.OIDC else "single sign-on",
    }
    return render_credential_form(request, "authentication/profile.html", credential_form or CredentialForm(), context)


@sensitive_post_parameters()
def change_password(request: AuthenticatedHttpRequest) -> HttpResponse:
    user = request.user
    if not user.has_usable_password():
        return redirect("account")
    form = PasswordChangeForm(user, get_post_data(request))
    if form.is_valid():
        old_password = form.cleaned_data["old_password"]
        new_password = form.cleaned_data["new_password1"]
        try:
            verify_current_user(request, user, password=old_password)
            if new_password == old_password:
                raise DomainError("Choose a password that differs from the old one.", code="password_unchanged")
            set_own_password(user, new_password)
        except DomainError as error:
            add_domain_error(form, error, _PASSWORD_FIELDS_BY_ERROR_CODE)
        else:
            update_session_auth_hash(request, user)
            messages.success(request, "Your password is changed, and your other sessions are signed out.")
            return redirect("topology" if user.roles else "account")
    return render_credential_form(request, "authentication/change_password.html", form, {})


@sensitive_post_parameters()
def enroll_authenticator(request: AuthenticatedHttpRequest) -> HttpResponse:
    user = request.user
    is_replacement = is_mfa_enabled(user)
    has_credential = is_replacement or user.has_usable_password()
    if not has_credential and not _can_enroll_without_credential(request):
        return _render_enrollment_blocked(request)

    totp_secret = _get_pending_totp_secret(request)
    form = EnrollmentForm(get_post_data(request), totp_secret=totp_secret)
    if form.is_valid():
        data = form.cleaned_data
        try:
            if has_credential:
                verify_current_user(request, user, password=data["password"], code=data["code"])
            recovery_codes = set_authenticator(user, totp_secret)
        except DomainError as error:
            form.add_credential_error(error)
        else:
            mark_code_used(user, data["first_code"])
            del request.session[_PENDING_TOTP_SECRET_KEY]
            return _redirect_to_recovery_codes(request, recovery_codes)

    totp_url = get_adapter().build_totp_url(user, totp_secret)
    svg_document = get_adapter().build_totp_svg(totp_url)
    context = {
        # Without the XML declaration, since it is embedded in HTML.
        "qr_code_svg": svg_document[svg_document.index("<svg") :],
        "totp_url": totp_url,
        "totp_secret": totp_secret,
        "is_replacement": is_replacement,
    }
    return render_credential_form(request, "authentication/enroll_authenticator.html", form, context)


def _can_enroll_without_credential(request: AuthenticatedHttpRequest) -> bool:
    return can_enroll_authenticator(
        sso_returned_at=get_session_time(request, SSO_RETURNED_AT_KEY),
        authenticated_at=get_session_time(request, AUTHENTICATED_AT_KEY),
        enrollment_deadline=request.user.mfa_enrollment_deadline,
        now=timezone.now(),
    )


def _render_enrollment_blocked(request: AuthenticatedHttpRequest) -> HttpResponse:
    sso_returned_at = get_session_time(request, SSO_RETURNED_AT_KEY)
    has_recent_sso = is_recent_authentication(sso_returned_at, timezone.now(), MAX_ENROLLMENT_AUTHENTICATION_AGE)
    context = {"provider": settings.OIDC, "has_recent_sso": has_recent_sso}
    return render(request, "authentication/enrollment_blocked.html", context)


def _get_pending_totp_secret(request: AuthenticatedHttpRequest) -> str:
    """Return the same secret after a reload, since a phone may reload the page while the authenticator app is open."""
    encrypted_secret = request.session.setdefault(_PENDING_TOTP_SECRET_KEY, encrypt_secret(generate_totp_secret()))
    return decrypt_secret(encrypted_secret)


def _redirect_to_recovery_codes(request: AuthenticatedHttpRequest, codes: list[str]) -> HttpResponse:
    context = {"codes": "\n".join(f"{code[:4]}-{code[4:8]}-{code[8:]}" for code in codes)}
    return redirect_to_secret_page(request, reverse("account"), "authentication/recovery_codes.html", context)
