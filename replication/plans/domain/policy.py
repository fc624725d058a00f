"""Approval requirements. If several policies cover a plan, the strictest applies."""

from collections.abc import Collection, Iterable

import msgspec

from replication.common.formatting import format_count
from replication.plans.domain.actions import ACTIONS

MAX_APPROVERS = 3


class ApprovalRequirement(msgspec.Struct, frozen=True):
    """What a policy requires of a request. The JSON keys are stored in the payloads of pending changes."""

    approver_count: int = msgspec.field(name="approvers")
    requires_ticket: bool = msgspec.field(name="ticket", default=False)

    def __str__(self) -> str:
        approvers = format_count(self.approver_count, "approver") if self.approver_count else "no approver"
        if not self.requires_ticket:
            return approvers
        return f"{approvers} and a ticket" if self.approver_count else f"{approvers}, but a ticket"


def get_default_requirement(action_name: str) -> ApprovalRequirement:
    return ApprovalRequirement(ACTIONS[action_name].default_approver_count)


def get_strictest_requirement(requirements: Collection[ApprovalRequirement]) -> ApprovalRequirement:
    return ApprovalRequirement(
        approver_count=max(requirement.approver_count for requirement in requirements),
        requires_ticket=any(requirement.requires_ticket for requirement in requirements),
    )


def combine_volume_requirements(
    action_name: str, requirements_by_volume: Iterable[Collection[ApprovalRequirement]]
) -> ApprovalRequirement:
    """Return the strictest requirement over all volumes. A volume that no policy covers has the action's default."""
    default = get_default_requirement(action_name)
    return get_strictest_requirement(
        [requirement for requirements in requirements_by_volume for requirement in requirements or [default]]
    )


def is_policy_loosened(action_name: str, before: ApprovalRequirement | None, after: ApprovalRequirement | None) -> bool:
    """Return whether any plan could require less under `after` than under `before`.

    None means no policy. Removing a policy can leave a weaker one to decide, so it loosens unless it required nothing.
    """
    if after is None:
        return before not in (None, ApprovalRequirement(0))
    return get_strictest_requirement([before or get_default_requirement(action_name), after]) != after
