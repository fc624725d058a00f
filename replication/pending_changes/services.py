"""Proposing, confirming and declining a change that loosens a safeguard. Each is audited and notifies all users."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.accounts.selectors import get_users_with_role
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.common.errors import DomainError
from replication.common.serialization import to_json_value
from replication.notifications.domain import POLICIES_PATH, Topic
from replication.notifications.services.outbox import enqueue_notification
from replication.pending_changes.handlers import HANDLERS_BY_KIND, ChangeHandler
from replication.pending_changes.models import PendingChange
from replication.pending_changes.selectors import get_pending_changes

PENDING_CHANGE_TTL = timedelta(hours=24)


def propose_change[Payload](
    transaction: AuditTransaction, user: User, handler: ChangeHandler[Payload], payload: Payload, description: str
) -> bool:
    """Store the change for a second admin and return False. If `user` is the only admin, apply it and return True.

    Raise `DomainError` if an identical change is already pending.
    """
    PendingChange.objects.filter(expires_at__lte=transaction.now).delete()
    if not get_users_with_role(Role.ADMIN).exclude(pk=user.pk).exists():
        handler.apply(transaction, user.username, payload)
        _audit_and_notify(
            transaction,
            user,
            AuditEvent.CHANGE_APPLIED_BY_SOLE_ADMIN,
            "made a change alone, as the only admin",
            description,
        )
        return True

    payload_json = to_json_value(payload)
    if any(change.payload == payload_json for change in PendingChange.objects.filter(kind=handler.kind)):
        raise DomainError("That change is already waiting for a second admin, under Settings.", code="already_pending")
    PendingChange.objects.create(
        kind=handler.kind,
        payload=payload_json,
        description=description,
        proposer=user,
        expires_at=transaction.now + PENDING_CHANGE_TTL,
    )
    _audit_and_notify(
        transaction, user, AuditEvent.CHANGE_PROPOSED, "asks a second admin to confirm a change", description
    )
    return False


def confirm_change(change_id: int, *, user: User) -> None:
    """Apply the change, with its proposer as the actor.

    Raise `DomainError` if `user` is the proposer, the proposer is no longer an admin, or the handler refuses.
    """
    with _consume_pending_change(change_id, user, "confirm a proposed change") as (transaction, change):
        proposer_name = change.proposer.username
        if change.proposer_id == user.pk:
            raise DomainError("Nobody confirms their own change. Ask another admin.", code="self_review")
        if not get_users_with_role(Role.ADMIN).filter(pk=change.proposer_id).exists():
            raise DomainError(
                f"{proposer_name} is no longer an admin, so this can only be declined.", code="proposer_not_admin"
            )
        HANDLERS_BY_KIND[change.kind].apply_stored(transaction, change)
        action = f"confirmed a change that {proposer_name} proposed"
        _audit_and_notify(transaction, user, AuditEvent.CHANGE_CONFIRMED, action, change.description)


def decline_change(change_id: int, *, user: User) -> None:
    """Delete the change without applying it. The proposer may do so too."""
    with _consume_pending_change(change_id, user, "decline a proposed change") as (transaction, change):
        verb = "withdrew" if change.proposer_id == user.pk else "declined"
        _audit_and_notify(
            transaction, user, AuditEvent.CHANGE_DECLINED, f"{verb} a proposed change", change.description
        )


@contextmanager
def _consume_pending_change(
    change_id: int, user: User, operation_name: str
) -> Iterator[tuple[AuditTransaction, PendingChange]]:
    """Yield the change under the write lock, and delete it unless the block raises."""
    with authorize_and_audit(user, Role.ADMIN, operation_name), audited_transaction() as transaction:
        change = get_pending_changes(transaction.now).filter(id=change_id).first()
        if change is None:
            raise DomainError("That change has already been decided, or has expired.", code="not_found")
        yield transaction, change
        change.delete()


def _audit_and_notify(
    transaction: AuditTransaction, user: User, event: AuditEvent, action: str, description: str
) -> None:
    title = f"{user.username} {action}"
    transaction.record_event(event, f"{title}: {description}", actor=user.username)
    enqueue_notification(transaction, Topic.SAFEGUARDS, title, description, POLICIES_PATH)
