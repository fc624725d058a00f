"""Auditing sign-ins, and changing a user's own credentials. The caller has authenticated the user."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from allauth.socialaccount.models import SocialAccount

from replication.accounts.models import User
from replication.accounts.selectors import find_user_by_identity
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction
from replication.audit.writer import AuditTransaction
from replication.authentication.domain import MFA_ENROLLMENT_PERIOD, AuthenticationMethod, AuthenticationPurpose
from replication.common.errors import DomainError

_MAX_EMAIL_LENGTH = 254
# `User.username` has 150 characters, and a numeric suffix needs some.
_MAX_USERNAME_PREFIX_LENGTH = 140


def get_or_create_sso_user(issuer: str, subject: str, *, preferred_name: str, email: str, client_address: str) -> User:
    """Return the user with this identity, created with no role if it is new. Raise `DomainError` if it is deactivated.

    Neither `preferred_name` nor `email` ever links the identity to an existing user.
    """
    with audited_transaction() as transaction:
        user = find_user_by_identity(issuer, subject)
        if user is None:
            user = User(
                username=_find_available_username(preferred_name),
                email=email[:_MAX_EMAIL_LENGTH],
                mfa_enrollment_deadline=transaction.now + MFA_ENROLLMENT_PERIOD,
            )
            user.set_unusable_password()
            user.save()
            SocialAccount.objects.create(user=user, provider=issuer, uid=subject)
            summary = f"{user.username} was added by single sign-on, with no role."
            details = {"user": user.username, "roles": [], "issuer": issuer, "subject": subject}
            transaction.record_event(AuditEvent.USER_ADDED, summary, details=details)
    if not user.can_sign_in:
        error = DomainError(f"The account {user.username} is deactivated. Ask an admin.", code="account_deactivated")
        record_authentication_failure(user, AuthenticationPurpose.SIGN_IN, error, client_address)
        raise error
    return user


def record_sign_in(user: User, methods: str, client_address: str) -> None:
    with audited_transaction() as transaction:
        summary = f"{user.username} signed in with {methods}."
        details = {"address": client_address}
        transaction.record_event(AuditEvent.USER_SIGNED_IN, summary, actor=user.username, details=details)


def record_reauthentication(user: User, method: AuthenticationMethod, client_address: str) -> None:
    with audited_transaction() as transaction:
        summary = f"{user.username} proved who they are with {method}."
        details = {"address": client_address}
        transaction.record_event(AuditEvent.USER_REAUTHENTICATED, summary, actor=user.username, details=details)


def record_authentication_failure(
    user: User, purpose: AuthenticationPurpose, error: DomainError, client_address: str
) -> None:
    """Audit a failure for an existing user. An unknown username is never audited, since it may be a password."""
    with audited_transaction() as transaction:
        summary = f"Refused a {purpose} as {user.username}. {error}"
        details = {"user": user.username, "address": client_address}
        transaction.record_event(AuditEvent.OPERATION_REFUSED, summary, details=details)


def set_own_password(user: User, password: str) -> None:
    user.set_password(password)
    user.must_change_password = False
    with _change_own_credentials(user) as transaction:
        user.save(update_fields=["password", "must_change_password"])
        summary = f"{user.username} changed their password."
        transaction.record_event(AuditEvent.USER_PASSWORD_CHANGED, summary, actor=user.username)


def set_authenticator(user: User, totp_secret: str) -> list[str]:
    """Replace any authenticator of `user`, and return the new recovery codes."""
    with _change_own_credentials(user) as transaction:
        Authenticator.objects.filter(user=user).delete()
        TOTP.activate(user, totp_secret)
        User.objects.filter(pk=user.pk).update(mfa_enrollment_deadline=None)
        _audit_authenticator_change(transaction, user, "set up an authenticator")
        return list(RecoveryCodes.activate(user).get_unused_codes())


def renew_recovery_codes(user: User) -> list[str]:
    """Replace the recovery codes of `user`, and return the new ones."""
    with _change_own_credentials(user) as transaction:
        deleted_count, _ = Authenticator.objects.filter(user=user, type=Authenticator.Type.RECOVERY_CODES).delete()
        if not deleted_count:
            raise DomainError(
                "Recovery codes come with an authenticator. Set one up first.", code="authenticator_required"
            )
        _audit_authenticator_change(transaction, user, "made new recovery codes")
        return list(RecoveryCodes.activate(user).get_unused_codes())


def remove_authenticator(user: User) -> None:
    """Delete the authenticator and the recovery codes. Raise `DomainError` if `user` has no password."""
    if not user.has_usable_password():
        raise DomainError(
            "You have no password, so this is how you prove who you are. Replace it instead.", code="last_credential"
        )
    with _change_own_credentials(user) as transaction:
        deleted_count, _ = Authenticator.objects.filter(user=user).delete()
        if deleted_count:
            _audit_authenticator_change(transaction, user, "removed their authenticator")


def _audit_authenticator_change(transaction: AuditTransaction, user: User, action: str) -> None:
    transaction.record_event(AuditEvent.USER_AUTHENTICATOR_CHANGED, f"{user.username} {action}.", actor=user.username)


@contextmanager
def _change_own_credentials(user: User) -> Iterator[AuditTransaction]:
    """Password hashing is slow, so an admin's reset can commit after `user` was loaded. It must not be overwritten."""
    with audited_transaction() as transaction:
        if not User.objects.filter(pk=user.pk, credential_version=user.credential_version).exists():
            raise DomainError(
                "Your account has just been reset or deactivated. Nothing was changed.", code="account_changed"
            )
        yield transaction


def _find_available_username(preferred_name: str) -> str:
    """Return an unused username in ASCII, so that it cannot imitate another with homoglyphs."""
    prefix = re.sub(r"[^\w.@+-]+", "-", preferred_name, flags=re.ASCII)[:_MAX_USERNAME_PREFIX_LENGTH]
    username = prefix
    suffix = 1
    while User.objects.filter(username__iexact=username).exists():
        suffix += 1
        username = f"{prefix}-{suffix}"
    return username
