"""Setting and removing locks: on a pair, on a group, or on every overwrite."""

from collections.abc import Iterator

import msgspec

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.common.errors import DomainError
from replication.groups.domain.locks import (
    GLOBAL_SCOPE,
    describe_lock_creation,
    describe_lock_removal,
    describe_proposed_lock_removal,
)
from replication.groups.models import Group, Lock
from replication.groups.services.label_tracking import review_label_holds
from replication.inventory.models.pairs import Pair
from replication.pending_changes.domain import Difference
from replication.pending_changes.handlers import ChangeHandler
from replication.pending_changes.services import propose_change

# None stands for the global pause.
type _LockTarget = Pair | Group | None


class LockRemoval(msgspec.Struct, frozen=True):
    """The payload of a pending change that removes a lock."""

    scope: str
    # In ISO 8601. It distinguishes the lock from a later one with the same scope.
    lock_created_at: str = msgspec.field(name="since")


def set_lock(scope: str, *, user: User, reason: str) -> None:
    """Create or replace the lock on `scope`, a value of `Lock.scope`.

    Raise `DomainError` if its pair or group does not exist, or `reason` is empty.
    """
    with authorize_and_audit(user, Role.ADMIN, "set a lock"), audited_transaction() as transaction:
        target = _resolve_scope(scope)
        if not reason:
            raise DomainError("Say why, so that whoever it stops at 3 a.m. knows what to do.", code="reason_required")
        lock, _ = Lock.objects.update_or_create(
            pair=target if isinstance(target, Pair) else None,
            group=target if isinstance(target, Group) else None,
            is_global=target is None,
            defaults={"reason": reason, "created_by": user.username, "created_at": transaction.now},
        )
        summary = describe_lock_creation(_get_target_name(target))
        transaction.record_event(
            AuditEvent.LOCK_SET, summary, actor=user.username, reason=reason, pair_key=lock.pair_id or ""
        )
        review_label_holds(transaction)


def remove_lock(scope: str, *, user: User) -> bool:
    """Remove the lock on `scope`, if there is one. Return False if the removal waits for a second admin."""
    with authorize_and_audit(user, Role.ADMIN, "remove a lock"), audited_transaction() as transaction:
        target = _resolve_scope(scope)
        lock = Lock.objects.for_scope(scope).first()
        if lock is None:
            return True
        description = describe_proposed_lock_removal(_get_target_name(target), lock.created_by, lock.reason)
        removal = LockRemoval(scope, lock.created_at.isoformat())
        return propose_change(transaction, user, LOCK_REMOVAL_HANDLER, removal, description)


def _resolve_scope(scope: str) -> _LockTarget:
    if scope == GLOBAL_SCOPE:
        return None
    kind, _, identifier = scope.partition(":")
    if kind == "pair" and identifier.isalnum() and (pair := Pair.objects.filter(key=identifier).first()):
        return pair
    for group in Group.objects.all():
        if group.scope == scope:
            return group
    raise DomainError("There is no such pair or group.", code="not_found")


def _get_target_name(target: _LockTarget) -> str | None:
    if isinstance(target, Pair):
        return f"the pair {target.state.display_name}"
    if isinstance(target, Group):
        return f"the group {target.name}"
    return None


def _apply_lock_removal(transaction: AuditTransaction, actor: str, removal: LockRemoval) -> None:
    target = _resolve_scope(removal.scope)
    lock = Lock.objects.for_scope(removal.scope).filter(created_at=removal.lock_created_at).first()
    if lock is None:
        raise DomainError(
            "That lock has been removed or set again since this was proposed. Decline it.", code="proposal_outdated"
        )
    lock.delete()
    summary = describe_lock_removal(_get_target_name(target))
    transaction.record_event(AuditEvent.LOCK_REMOVED, summary, actor=actor, pair_key=lock.pair_id or "")
    review_label_holds(transaction)


def _compare_lock_removal(proposer_name: str, removal: LockRemoval) -> Iterator[Difference]:
    if lock := Lock.objects.for_scope(removal.scope).first():
        state = "paused" if lock.is_global else "locked"
        yield Difference("overwriting actions", f"{state} by {lock.created_by}: {lock.reason}", f"not {state}")


LOCK_REMOVAL_HANDLER = ChangeHandler("unlock", LockRemoval, _apply_lock_removal, _compare_lock_removal)
