"""Creating and changing users, as an admin or from the command line.

A change that could give one admin a second privileged identity, or remove another admin, needs a second admin.
The command line needs none, since shell access to the server implies access to the database.
"""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import cast

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db.models import Field

from replication.accounts.domain.roles import Role, has_privileged_role, requires_second_admin
from replication.accounts.models import User
from replication.accounts.selectors import get_users_with_role
from replication.audit.domain.events import COMMAND_LINE_ACTOR, AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.authentication.users.changes import (
    USER_CHANGE_HANDLER,
    apply_user_change,
    mark_password_as_one_time,
    require_another_admin,
    save_user,
)
from replication.authentication.users.domain import (
    AuthenticatorReset,
    ChangeStatus,
    Deactivation,
    EmailChange,
    PasswordReset,
    Reactivation,
    RoleChange,
    UserChange,
    UserChangeResult,
    describe_role_change,
    describe_roles,
    describe_user,
)
from replication.common.errors import DomainError
from replication.common.formatting import format_timestamp
from replication.notifications.domain import POLICIES_PATH, Topic
from replication.notifications.services.outbox import enqueue_notification
from replication.pending_changes.services import propose_change


def generate_one_time_password() -> str:
    return secrets.token_urlsafe(15)


def add_user(
    username: str,
    roles: Collection[Role],
    password: str,
    *,
    actor: str,
    email: str = "",
    is_one_time_password: bool = False,
) -> User:
    """Create a user with `roles`, without authorization or a second admin."""
    user = User(roles=sorted(set(roles)), password=make_password(password))
    with audited_transaction() as transaction:
        if is_one_time_password:
            mark_password_as_one_time(user, issued_by=actor, issued_at=transaction.now)
        _create_user(transaction, actor, user, username, email)
        if actor == COMMAND_LINE_ACTOR:
            _notify_command_line_change(transaction, user, "added")
    return user


def add_demo_users(password: str) -> dict[Role, User]:
    """Create one user for each role, with the role as its username."""
    password_hash = make_password(password)
    users_by_role = {role: User(roles=[role], password=password_hash, is_demo=True) for role in Role}
    with audited_transaction() as transaction:
        for role, user in users_by_role.items():
            _create_user(transaction, COMMAND_LINE_ACTOR, user, role, "")
    return users_by_role


def invite_user(
    username: str, email: str, roles: Collection[Role], password: str, *, user: User
) -> tuple[User, UserChangeResult | None]:
    """Create a user with a one-time password.

    If `roles` needs a second admin, the user starts with no role, and the second value is the result of the grant.
    """
    is_protected = requires_second_admin(roles, ())
    target = User(roles=[] if is_protected else sorted(set(roles)), password=make_password(password))
    with authorize_and_audit(user, Role.ADMIN, "add a person"), audited_transaction() as transaction:
        mark_password_as_one_time(target, issued_by=user.username, issued_at=transaction.now)
        _create_user(transaction, user.username, target, username, email)
        if not is_protected:
            return target, None
        return target, _submit_role_change(transaction, user, target, set(roles), set())


def change_roles(
    user_id: int, *, grant: Collection[Role], remove: Collection[Role], user: User
) -> UserChangeResult | None:
    """Return None if the user already has every role in `grant` and none in `remove`."""
    with _lock_user(user_id, user, "change roles", allows_own_account=True) as (transaction, target):
        granted_roles = set(grant) - set(target.roles)
        removed_roles = set(remove) & set(target.roles)
        if not (granted_roles or removed_roles):
            return None
        return _submit_role_change(transaction, user, target, granted_roles, removed_roles)


def change_email(user_id: int, email: str, *, user: User) -> UserChangeResult | None:
    """Return None if the user already has that address."""
    with _lock_user(user_id, user, "change an email address", allows_own_account=True) as (transaction, target):
        email = _clean_field("email", email)
        if email == target.email:
            return None
        # Redirecting another user's email would hide approval requests, pending changes or checkpoints from them.
        is_recipient = bool(target.email) and (target.is_privileged or Role.AUDITOR in target.roles)
        is_protected = is_recipient and target != user
        change = EmailChange(target.pk, target.credential_version, email)
        description = f"Change the email address of {target.username} to {email or 'none'}"
        return _submit_change(transaction, user, target, change, description, is_protected=is_protected)


def set_own_email(user: User, email: str) -> None:
    with audited_transaction() as transaction:
        target = User.objects.get(pk=user.pk)
        change = EmailChange(target.pk, target.credential_version, _clean_field("email", email))
        apply_user_change(transaction, user.username, target, change)


def reset_password(user_id: int, password: str, *, user: User) -> UserChangeResult:
    password_hash = make_password(password)
    with _lock_user(user_id, user, "reset a password") as (transaction, target):
        change = PasswordReset(target.pk, target.credential_version, password_hash)
        description = f"Give {target.username} a one-time password, which {user.username} has seen"
        return _submit_change(transaction, user, target, change, description, is_protected=target.is_privileged)


def reset_authenticator(user_id: int, *, user: User) -> UserChangeResult:
    with _lock_user(user_id, user, "reset an authenticator") as (transaction, target):
        change = AuthenticatorReset(target.pk, target.credential_version)
        description = f"Let {target.username} set up a new authenticator, in place of any that they have"
        return _submit_change(transaction, user, target, change, description, is_protected=target.is_privileged)


def deactivate_user(user_id: int, *, user: User) -> UserChangeResult:
    with _lock_user(user_id, user, "deactivate an account") as (transaction, target):
        change = Deactivation(target.pk, target.credential_version)
        description = f"Deactivate {describe_user(target.username, target.roles)}"
        return _submit_change(transaction, user, target, change, description, is_protected=Role.ADMIN in target.roles)


def reactivate_user(user_id: int, *, user: User) -> UserChangeResult:
    with _lock_user(user_id, user, "reactivate an account") as (transaction, target):
        change = Reactivation(target.pk, target.credential_version)
        description = f"Reactivate {describe_user(target.username, target.roles)}"
        return _submit_change(transaction, user, target, change, description, is_protected=target.is_privileged)


def reset_user_from_command_line(username: str, password: str, *, should_reset_authenticator: bool) -> User:
    """Reactivate a user who is locked out, and set `password` as their one-time password."""
    password_hash = make_password(password)
    with audited_transaction() as transaction:
        target = _get_user_by_name(username)
        changes: list[UserChange] = []
        if not target.is_active:
            changes.append(Reactivation(target.pk, target.credential_version))
        if should_reset_authenticator:
            changes.append(AuthenticatorReset(target.pk, target.credential_version))
        changes.append(PasswordReset(target.pk, target.credential_version, password_hash))
        for change in changes:
            apply_user_change(transaction, COMMAND_LINE_ACTOR, target, change)
        _notify_command_line_change(transaction, target, "reset")
    return target


def deactivate_user_from_command_line(username: str) -> User:
    """Deactivate a user, such as an admin who cannot or will not confirm their own removal."""
    with audited_transaction() as transaction:
        target = _get_user_by_name(username)
        apply_user_change(transaction, COMMAND_LINE_ACTOR, target, Deactivation(target.pk, target.credential_version))
        _notify_command_line_change(transaction, target, "deactivated")
    return target


def _notify_command_line_change(transaction: AuditTransaction, target: User, action: str) -> None:
    if target.is_privileged:
        title = "An account was changed from the command line"
        body = f"{describe_user(target.username, target.roles)} was {action}."
        enqueue_notification(transaction, Topic.SAFEGUARDS, title, body, POLICIES_PATH)


@contextmanager
def _lock_user(
    user_id: int, admin: User, operation_name: str, *, allows_own_account: bool = False
) -> Iterator[tuple[AuditTransaction, User]]:
    """Authorize `admin`, and yield the user with `user_id` under the write lock."""
    with authorize_and_audit(admin, Role.ADMIN, operation_name), audited_transaction() as transaction:
        if user_id == admin.pk and not allows_own_account:
            raise DomainError("That cannot be done to your own account. Ask another admin.", code="own_account")
        yield transaction, User.objects.get(pk=user_id)


def _submit_role_change(
    transaction: AuditTransaction, admin: User, target: User, granted_roles: set[Role], removed_roles: set[Role]
) -> UserChangeResult:
    if Role.ADMIN in removed_roles:
        require_another_admin(target)
    change = RoleChange(target.pk, target.credential_version, sorted(granted_roles), sorted(removed_roles))
    subject = target.username
    if has_privileged_role(granted_roles) and target.password_issued_at:
        issued_at = format_timestamp(target.password_issued_at)
        subject += f" (given a password by {target.password_issued_by} at {issued_at})"
    description = f"Change the roles of {subject}: {describe_role_change(change)}"
    is_protected = requires_second_admin(granted_roles, removed_roles)
    return _submit_change(transaction, admin, target, change, description, is_protected=is_protected)


def _submit_change(
    transaction: AuditTransaction,
    admin: User,
    target: User,
    change: UserChange,
    description: str,
    *,
    is_protected: bool,
) -> UserChangeResult:
    """Apply `change`, or propose it to a second admin if `is_protected`."""
    if not is_protected:
        apply_user_change(transaction, admin.username, target, change)
        return UserChangeResult(ChangeStatus.APPLIED, description)
    if propose_change(transaction, admin, USER_CHANGE_HANDLER, change, f"{description}."):
        return UserChangeResult(ChangeStatus.APPLIED, description)
    other_admins = list(get_users_with_role(Role.ADMIN).exclude(pk=admin.pk))
    sole_confirmer_name = target.username if other_admins == [target] else ""
    return UserChangeResult(ChangeStatus.PENDING, description, sole_confirmer_name)


def _create_user(transaction: AuditTransaction, actor: str, target: User, username: str, email: str) -> None:
    target.username = _clean_field("username", User.normalize_username(username))
    target.email = _clean_field("email", email)
    if User.objects.filter(username__iexact=target.username).exists():
        raise DomainError(f"There is already a user named {target.username}.", code="name_taken")
    save_user(
        transaction,
        actor,
        target,
        AuditEvent.USER_ADDED,
        f"was added {describe_roles(target.roles)}",
        roles=target.roles,
    )


def _get_user_by_name(username: str) -> User:
    username = username.strip()
    user = User.objects.filter(username__iexact=username).first()
    if user is None:
        raise DomainError(f"There is no user named {username}. `mirrordeck adduser` creates one.", code="not_found")
    return user


def _clean_field(field_name: str, value: str) -> str:
    """Validate `value` for a field of `User`. Raise `DomainError` with the code `invalid_<field_name>`."""
    field = cast("Field[str, str]", User._meta.get_field(field_name))
    try:
        return str(field.clean(value.strip(), None))
    except ValidationError as error:
        message = f"{field_name.capitalize()}: {' '.join(error.messages)}"
        raise DomainError(message, code=f"invalid_{field_name}") from error
