"""Saving and deleting groups."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import msgspec

from replication.accounts.domain.roles import Role, includes_role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.common.errors import DomainError
from replication.common.serialization import to_json_value
from replication.groups.domain.group_changes import describe_membership_change, describe_safeguards, describe_wave
from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group, Lock
from replication.groups.services.label_tracking import review_label_holds
from replication.inventory.selectors.pairs import get_pair_states
from replication.pending_changes.domain import Difference
from replication.pending_changes.handlers import ChangeHandler
from replication.pending_changes.services import propose_change


class GroupChange(msgspec.Struct, frozen=True):
    """The payload of a pending change to a group that has a lock or a policy."""

    group_id: int = msgspec.field(name="id")
    # The group's waves and safeguards at the time of the proposal.
    expected_state: tuple[list[WaveRule], str] = msgspec.field(name="was")
    name: str
    notes: str
    waves: Sequence[WaveRule]


def save_group(group: Group, *, user: User, name: str, notes: str, waves: Sequence[WaveRule]) -> bool:
    """Create or update `group`. Return False if the change waits for a second admin.

    Membership determines which pairs a group's lock and policies cover. So only an admin may change a group that has
    either, and a change of its members needs confirmation. Raise `DomainError` for other users, or a duplicate `name`.
    """
    with authorize_and_audit(user, Role.OPERATOR, "save a group"), audited_transaction() as transaction:
        stored_group = Group.objects.filter(id=group.id).first()
        if stored_group and (safeguards := _load_safeguard_description(stored_group)):
            if not includes_role(user.roles, Role.ADMIN):
                raise DomainError(
                    f"This group {safeguards}, so changing it needs the admin role. Ask an admin.",
                    code="group_protected",
                )
            names_by_key = _load_pair_names([*stored_group.waves, *waves])
            if membership_change := describe_membership_change(stored_group.waves, waves, names_by_key):
                _validate_unique_name(name, group)
                description = f"Change the group {stored_group.name}, which {safeguards}: {membership_change}."
                change = GroupChange(group.id, (stored_group.waves, safeguards), name, notes, waves)
                return propose_change(transaction, user, GROUP_CHANGE_HANDLER, change, description)
        _store_group(transaction, user.username, group, name, notes, waves)
        return True


def delete_group(group: Group, *, user: User) -> None:
    """Raise `DomainError` if `group` has a lock or a policy."""
    with authorize_and_audit(user, Role.OPERATOR, "delete a group"), audited_transaction() as transaction:
        if safeguards := _load_safeguard_description(group):
            raise DomainError(
                f"This group {safeguards}. An admin must remove its lock and policies first.", code="group_protected"
            )
        summary = f"Deleted the group {group.name}."
        details = {"before": _build_group_snapshot(group)}
        transaction.record_event(AuditEvent.GROUP_DELETED, summary, actor=user.username, details=details)
        group.delete()


def _store_group(
    transaction: AuditTransaction, actor: str, group: Group, name: str, notes: str, waves: Sequence[WaveRule]
) -> None:
    _validate_unique_name(name, group)
    before = _build_group_snapshot(group) if group.id else None
    group.name = name
    group.notes = notes
    group.waves_json = to_json_value(waves)
    group.save()
    details = {"before": before, "after": _build_group_snapshot(group)}
    transaction.record_event(AuditEvent.GROUP_SAVED, f"Saved the group {name}.", actor=actor, details=details)
    review_label_holds(transaction)


def _build_group_snapshot(group: Group) -> dict[str, object]:
    return {"name": group.name, "notes": group.notes, "waves": group.waves_json}


def _validate_unique_name(name: str, group: Group) -> None:
    if Group.objects.filter(name__iexact=name).exclude(id=group.id).exists():
        raise DomainError(f"There is already a group named {name}.", code="duplicate_group_name")


def _load_safeguard_description(group: Group) -> str:
    policies = group.policies.order_by("approver_count", "requires_ticket", "action_name")
    return describe_safeguards(
        [(policy.requirement, policy.action_name) for policy in policies],
        is_locked=Lock.objects.filter(group=group).exists(),
    )


def _load_pair_names(waves: Sequence[WaveRule]) -> dict[str, str]:
    pairs = get_pair_states({key for wave in waves for key in wave.pair_keys})
    return {key: (pair.source or pair.destination).short_name for key, pair in pairs.items()}


def _apply_group_change(transaction: AuditTransaction, actor: str, change: GroupChange) -> None:
    group = Group.objects.filter(id=change.group_id).first()
    if group is None or (group.waves, _load_safeguard_description(group)) != change.expected_state:
        raise DomainError(
            "The group or its safeguards changed since this was proposed. Decline it, and propose it again.",
            code="proposal_outdated",
        )
    _store_group(transaction, actor, group, change.name, change.notes, change.waves)


def _compare_group_change(proposer_name: str, change: GroupChange) -> Iterator[Difference]:
    group = Group.objects.filter(id=change.group_id).first()
    if group is None:
        return
    yield Difference("name", group.name, change.name)
    yield Difference("notes", group.notes or "none", change.notes or "none")
    old_waves = group.waves
    new_waves = change.waves
    names_by_key = _load_pair_names([*old_waves, *new_waves])
    for number, (old_wave, new_wave) in enumerate(zip_longest(old_waves, new_waves), 1):
        yield Difference(f"wave {number}", describe_wave(old_wave, names_by_key), describe_wave(new_wave, names_by_key))


GROUP_CHANGE_HANDLER = ChangeHandler("group", GroupChange, _apply_group_change, _compare_group_change)
