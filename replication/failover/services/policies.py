"""Setting and removing approval policies."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.common.errors import DomainError
from replication.failover.domain import describe_policies, describe_policy_change, describe_policy_proposal
from replication.failover.selectors.approvals import describe_policy_scope
from replication.groups.models import Group
from replication.groups.selectors.members import get_group_members
from replication.groups.services.label_tracking import review_label_holds
from replication.pending_changes.domain import Difference
from replication.pending_changes.handlers import ChangeHandler
from replication.pending_changes.services import propose_change
from replication.plans.domain.policy import ApprovalRequirement, is_policy_loosened
from replication.plans.models import Policy


class PolicyChange(msgspec.Struct, frozen=True):
    """The payload of a pending change that loosens or removes a policy."""

    action_names: list[str] = msgspec.field(name="actions")
    scope: str
    requirement: ApprovalRequirement | None = msgspec.field(name="needs")
    # The result of `_get_policy_snapshot` at the time of the proposal.
    expected_state: list[Any] = msgspec.field(name="was")


def set_policy(*, user: User, action_names: Sequence[str], scope: str, requirement: ApprovalRequirement | None) -> bool:
    """Set the policy of each action in `scope`, or remove it if `requirement` is None.

    Return True if the change is applied, and False if it loosens a policy and waits for a second admin.
    """
    with authorize_and_audit(user, Role.ADMIN, "change a policy"), audited_transaction() as transaction:
        group = _get_scope_group(scope)
        old_requirements = _get_requirements_by_action(scope)
        if all(old_requirements.get(name) == requirement for name in action_names):
            raise DomainError("The policy is already like that.", code="no_change")
        if not any(is_policy_loosened(name, old_requirements.get(name), requirement) for name in action_names):
            _save_policy(transaction, user.username, action_names, scope, requirement)
            return True
        description = describe_policy_proposal(
            describe_policy_change(action_names, describe_policy_scope(scope), requirement),
            old_policies=describe_policies(action_names, old_requirements),
            group_size=len(get_group_members(group)) if group else None,
        )
        change = PolicyChange(list(action_names), scope, requirement, _get_policy_snapshot(action_names, scope))
        return propose_change(transaction, user, POLICY_CHANGE_HANDLER, change, description)


def _apply_policy_change(transaction: AuditTransaction, actor: str, change: PolicyChange) -> None:
    if _get_policy_snapshot(change.action_names, change.scope) != change.expected_state:
        message = "The policy or its group has changed since this was proposed. Decline it, and propose it again."
        raise DomainError(message, code="proposal_outdated")
    _save_policy(transaction, actor, change.action_names, change.scope, change.requirement)


def _compare_policy_change(proposer_name: str, change: PolicyChange) -> Iterator[Difference]:
    requirements = _get_requirements_by_action(change.scope)
    for action_name in change.action_names:
        old_requirement = requirements.get(action_name, "no policy")
        yield Difference(action_name, str(old_requirement), str(change.requirement or "no policy"))


POLICY_CHANGE_HANDLER = ChangeHandler("policy", PolicyChange, _apply_policy_change, _compare_policy_change)


def _save_policy(
    transaction: AuditTransaction,
    actor: str,
    action_names: Sequence[str],
    scope: str,
    requirement: ApprovalRequirement | None,
) -> None:
    old_policies = describe_policies(action_names, _get_requirements_by_action(scope))
    Policy.objects.for_scope(scope).filter(action_name__in=action_names).delete()
    if requirement:
        policies = [
            Policy(
                action_name=name, approver_count=requirement.approver_count, requires_ticket=requirement.requires_ticket
            )
            for name in action_names
        ]
        for policy in policies:
            policy.scope = scope
        Policy.objects.bulk_create(policies)
    transaction.record_event(
        AuditEvent.POLICY_SET if requirement else AuditEvent.POLICY_REMOVED,
        f"{describe_policy_change(action_names, describe_policy_scope(scope), requirement)}.",
        actor=actor,
        details={"before": old_policies, "scope": scope},
    )
    review_label_holds(transaction)


def _get_policy_snapshot(action_names: Sequence[str], scope: str) -> list[Any]:
    """Return the state that a second admin confirms a change against.

    It includes a group's waves, because any operator can edit a group that has no policy yet.
    """
    group = _get_scope_group(scope)
    return [describe_policies(action_names, _get_requirements_by_action(scope)), group.waves_json if group else None]


def _get_scope_group(scope: str) -> Group | None:
    """Return None if `scope` is not a group. Raise `DomainError` if its group has been deleted."""
    kind, _, group_id = scope.partition(":")
    if kind != "group":
        return None
    if group := Group.objects.filter(id=group_id).first():
        return group
    raise DomainError("That group no longer exists.", code="not_found")


def _get_requirements_by_action(scope: str) -> dict[str, ApprovalRequirement]:
    return {policy.action_name: policy.requirement for policy in Policy.objects.for_scope(scope)}
