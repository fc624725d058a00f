"""Applying a `UserChange`, at once or as a confirmed pending change. The caller has authorized it."""

from collections.abc import Iterator
from datetime import datetime
from typing import cast

from allauth.mfa.models import Authenticator
from allauth.mfa.utils import is_mfa_enabled

from replication.accounts.domain.roles import Role, has_privileged_role
from replication.accounts.models import User
from replication.accounts.selectors import get_users_with_role
from replication.audit.domain.events import AuditEvent
from replication.audit.writer import AuditTransaction
from replication.authentication.domain import MFA_ENROLLMENT_PERIOD
from replication.authentication.users.domain import (
    AuthenticatorReset,
    Deactivation,
    EmailChange,
    PasswordReset,
    Reactivation,
    RoleChange,
    UserChange,
    describe_roles,
)
from replication.common.errors import DomainError
from replication.pending_changes.domain import Difference
from replication.pending_changes.handlers import ChangeHandler


def apply_user_change(transaction: AuditTransaction, actor: str, target: User, change: UserChange) -> None:
    """Save `change` to `target`, and audit it. Raise `DomainError` if it would remove the last admin."""
    match change:
        case RoleChange():
            _set_roles(transaction, actor, target, change)
        case EmailChange():
            target.email = change.email
            address = f"the email address {change.email}" if change.email else "no email address"
            save_user(transaction, actor, target, AuditEvent.USER_EMAIL_CHANGED, f"now has {address}")
        case PasswordReset():
            target.password = change.password_hash
            mark_password_as_one_time(target, issued_by=actor, issued_at=transaction.now)
            target.credential_version += 1
            save_user(transaction, actor, target, AuditEvent.USER_CREDENTIALS_RESET, "was given a one-time password")
        case AuthenticatorReset():
            Authenticator.objects.filter(user=target).delete()
            target.mfa_enrollment_deadline = transaction.now + MFA_ENROLLMENT_PERIOD
            target.credential_version += 1
            save_user(transaction, actor, target, AuditEvent.USER_CREDENTIALS_RESET, "had their authenticator reset")
        case Deactivation():
            if Role.ADMIN in target.roles:
                require_another_admin(target)
            target.is_active = False
            target.credential_version += 1
            save_user(transaction, actor, target, AuditEvent.USER_DEACTIVATED, "was deactivated")
        case Reactivation():
            target.is_active = True
            save_user(
                transaction,
                actor,
                target,
                AuditEvent.USER_REACTIVATED,
                f"was reactivated {describe_roles(target.roles)}",
            )


def _set_roles(transaction: AuditTransaction, actor: str, target: User, change: RoleChange) -> None:
    if Role.ADMIN in change.removed_roles:
        require_another_admin(target)
    previous_roles = target.roles
    target.roles = change.apply_to_roles(previous_roles)
    if has_privileged_role(change.granted_roles):
        target.mfa_enrollment_deadline = transaction.now + MFA_ENROLLMENT_PERIOD
    description = f"is now {' and '.join(target.roles)}" if target.roles else "now has no role"
    save_user(
        transaction,
        actor,
        target,
        AuditEvent.USER_ROLES_CHANGED,
        description,
        roles=target.roles,
        roles_before=previous_roles,
    )


def mark_password_as_one_time(user: User, *, issued_by: str, issued_at: datetime) -> None:
    user.must_change_password = True
    user.password_issued_by = issued_by
    user.password_issued_at = issued_at


def save_user(
    transaction: AuditTransaction, actor: str, target: User, event: AuditEvent, description: str, **details: object
) -> None:
    """Save `target`, and record `event` with a summary of the username followed by `description`."""
    target.save()
    summary = f"{target.username} {description}."
    transaction.record_event(event, summary, actor=actor, details={"user": target.username, **details})


def require_another_admin(target: User) -> None:
    if not get_users_with_role(Role.ADMIN).exclude(pk=target.pk).exists():
        raise DomainError(f"{target.username} is the last admin. Make someone else an admin first.", code="last_admin")


def _apply_pending_change(transaction: AuditTransaction, actor: str, change: UserChange) -> None:
    target = User.objects.get(pk=change.user_id)
    # Otherwise an admin could propose a role for a user, reset that user's password while the account has no role,
    # and control the account once the role is confirmed.
    if target.credential_version != change.credential_version:
        raise DomainError(
            f"{target.username} has been reset or deactivated since this was proposed. Decline it.",
            code="proposal_outdated",
        )
    apply_user_change(transaction, actor, target, change)


def _compare_pending_change(proposer_name: str, change: UserChange) -> Iterator[Difference]:
    target = User.objects.filter(pk=change.user_id).first()
    if target is None:
        return
    account_state = "active" if target.is_active else "deactivated"
    match change:
        case RoleChange():
            new_roles = change.apply_to_roles(target.roles)
            yield Difference("roles", ", ".join(sorted(target.roles)) or "none", ", ".join(new_roles) or "none")
        case EmailChange():
            yield Difference("email address", target.email or "none", change.email or "none")
        case PasswordReset():
            old_password = "the current password" if target.has_usable_password() else "none"
            yield Difference("password", old_password, f"a one-time password that {proposer_name} has seen")
        case AuthenticatorReset():
            yield Difference("authenticator", "enrolled" if is_mfa_enabled(target) else "none", "reset")
        case Deactivation():
            yield Difference("account", account_state, "deactivated")
        case Reactivation():
            yield Difference("account", account_state, "active")


# msgspec decodes a tagged union like a class.
USER_CHANGE_HANDLER = ChangeHandler[UserChange](
    "user", cast(type[UserChange], UserChange), _apply_pending_change, _compare_pending_change
)
