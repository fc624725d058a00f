"""Verifying passwords and codes. Every attempt is throttled, and every failure for an existing user is audited.

Each function raises `DomainError` for a wrong credential, and `ThrottledError` after too many.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from allauth.core.internal.cryptokit import normalize_user_code
from allauth.mfa.models import Authenticator
from cryptography.fernet import InvalidToken
from django.contrib.auth import authenticate
from django.http import HttpRequest
from django.utils import timezone

from replication.accounts.models import User
from replication.authentication.domain import ONE_TIME_PASSWORD_TTL, AuthenticationMethod, AuthenticationPurpose
from replication.authentication.services import record_authentication_failure
from replication.authentication.throttle import (
    AttemptLimits,
    get_client_address,
    get_password_limits,
    get_reauthentication_limits,
    get_second_factor_limits,
    record_first_use,
    throttle_attempt,
)
from replication.common.errors import DomainError

_METHODS_BY_AUTHENTICATOR_TYPE = {
    Authenticator.Type.TOTP: AuthenticationMethod.TOTP,
    Authenticator.Type.RECOVERY_CODES: AuthenticationMethod.RECOVERY_CODE,
}


def authenticate_with_password(request: HttpRequest, username: str, password: str) -> User:
    claimed_user = User.objects.filter(username__iexact=username).first()
    limits = get_password_limits(request, claimed_user.username if claimed_user else username, claimed_user)
    with _throttle_and_audit(request, claimed_user, AuthenticationPurpose.SIGN_IN, limits):
        user = authenticate(request, username=username, password=password)
        if not isinstance(user, User):
            raise DomainError("That username and password do not match an account.", code="invalid_credentials")
        _require_unexpired_password(user)
    return user


def verify_second_factor(request: HttpRequest, user: User, code: str) -> AuthenticationMethod:
    with _throttle_and_audit(request, user, AuthenticationPurpose.SIGN_IN, get_second_factor_limits(request, user)):
        return _verify_code(user, code)


def verify_current_user(
    request: HttpRequest, user: User, *, password: str, code: str | None = None
) -> AuthenticationMethod:
    """Verify the signed-in user's `code`, or their `password` if `code` is None."""
    limits = get_reauthentication_limits(request)
    with _throttle_and_audit(request, user, AuthenticationPurpose.REAUTHENTICATION, limits):
        if code is not None:
            return _verify_code(user, code)
        if not user.check_password(password):
            raise DomainError("That is not your password.", code="invalid_credentials")
        _require_unexpired_password(user)
        return AuthenticationMethod.PASSWORD


def mark_code_used(user: User, code: str) -> bool:
    """Return False if `code` was already used. allauth records that only in one process's cache."""
    return record_first_use(f"used {user.pk} {normalize_user_code(code)}")


def _require_unexpired_password(user: User) -> None:
    # This reads the stored row, because `SignInMiddleware` clears the flag on the user of a single sign-on session.
    is_expired = User.objects.filter(
        pk=user.pk, must_change_password=True, password_issued_at__lte=timezone.now() - ONE_TIME_PASSWORD_TTL
    ).exists()
    if is_expired:
        raise DomainError(
            f"That one-time password has expired, after {ONE_TIME_PASSWORD_TTL.days} days. "
            f"Ask an admin for another, or run mirrordeck resetuser {user.username} on the server.",
            code="password_expired",
        )


def _verify_code(user: User, code: str) -> AuthenticationMethod:
    try:
        for authenticator in Authenticator.objects.filter(user=user):
            if authenticator.wrap().validate_code(code) and mark_code_used(user, code):
                return _METHODS_BY_AUTHENTICATOR_TYPE[authenticator.type]
    except InvalidToken as error:
        raise DomainError(
            "Mirrordeck's secret key has changed, so an admin must reset your authenticator.",
            code="authenticator_unreadable",
        ) from error
    raise DomainError(
        "That code is wrong, or has been used. Wait for the next one, or type a recovery code.", code="invalid_code"
    )


@contextmanager
def _throttle_and_audit(
    request: HttpRequest, user: User | None, purpose: AuthenticationPurpose, limits: AttemptLimits
) -> Iterator[None]:
    """Throttled attempts are not audited, so an anonymous client cannot flood the log or queue for the write lock."""
    with throttle_attempt(limits):
        try:
            yield
        except DomainError as error:
            if user:
                record_authentication_failure(user, purpose, error, get_client_address(request))
            raise
