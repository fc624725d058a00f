"""The texts that notifications and audit entries store about requests and policies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from replication.common.formatting import format_count, format_timestamp
from replication.integrations.netapp.names import format_volume_list
from replication.notifications.domain import Topic
from replication.plans.domain.approval import ApprovalStatus
from replication.plans.domain.loss_description import describe_data_loss
from replication.plans.domain.plan import Plan
from replication.plans.domain.policy import ApprovalRequirement

# Delivered notifications link to this path, so it must not change.
REQUEST_PATH_FORMAT = "/requests/{request_id}/"
BREAK_GLASS_OUTCOME = "goes ahead by break-glass"


@dataclass(frozen=True, slots=True)
class RequestNotification:
    topic: Topic
    # Completes the title, `Request ID {headline}: PLAN TITLE`.
    headline: str
    body: str


def build_approval_notification(
    plan: Plan, status: ApprovalStatus, requester_name: str, reason: str
) -> RequestNotification:
    missing_approvers = ApprovalRequirement(status.missing_approval_count)
    lines = [f"{requester_name} asks, and needs {missing_approvers}. {describe_data_loss(plan)}"]
    overwritten_volumes = [pair_plan.overwritten_volume for pair_plan in plan.pairs if pair_plan.overwritten_volume]
    if len(overwritten_volumes) > 1:
        lines.append(f"Overwritten: {format_volume_list(overwritten_volumes)}")
    lines.append(f"Reason: {reason}")
    return RequestNotification(Topic.APPROVAL_REQUESTED, "needs approval", "\n".join(lines))


def build_reapproval_notification(status: ApprovalStatus, requester_name: str, reason: str) -> RequestNotification:
    missing_approvers = ApprovalRequirement(status.missing_approval_count)
    body = f"{requester_name} asks, and still needs {missing_approvers}.\nReason: {reason}"
    return RequestNotification(Topic.APPROVAL_REQUESTED, "needs approval again", body)


def build_ticket_notification(requester_name: str) -> RequestNotification:
    body = f"Its policy now requires one. {requester_name} can add it on the request's page."
    return RequestNotification(Topic.REQUEST_DECIDED, "needs a ticket", body)


def build_commit_notification(
    status: ApprovalStatus, requester_name: str, *, requires_manual_start: bool
) -> RequestNotification:
    cause = "" if requires_manual_start else "Its requirements changed, so it will not start by itself. "
    deadline = f" before {format_timestamp(status.expires_at)}" if status.expires_at else ""
    body = f"{cause}{requester_name} can start it{deadline}."
    return RequestNotification(Topic.REQUEST_DECIDED, "is ready to commit", body)


def build_start_notification(approval_note: str) -> RequestNotification:
    return RequestNotification(Topic.REQUEST_DECIDED, "has started", approval_note)


def build_closure_notification(outcome: str, reason: str, username: str | None) -> RequestNotification:
    """Describe a request that was closed without a job. `username` is None if it was closed automatically."""
    attribution = f"By {username}. " if username else ""
    return RequestNotification(Topic.REQUEST_DECIDED, outcome, f"Nothing was sent. {attribution}{reason}".strip())


def build_break_glass_notification(username: str, reason: str) -> RequestNotification:
    body = f"{username} went ahead alone. An approver must review it.\nReason: {reason}"
    return RequestNotification(Topic.BREAK_GLASS, BREAK_GLASS_OUTCOME, body)


def build_self_review_notification(comment: str) -> RequestNotification:
    return RequestNotification(Topic.BREAK_GLASS, "had its break-glass reviewed by its own requester", comment)


def describe_policies(action_names: Sequence[str], requirements: Mapping[str, ApprovalRequirement]) -> list[str]:
    return [f"{action_name}: {requirements.get(action_name, 'no policy')}" for action_name in action_names]


def describe_policy_change(
    action_names: Sequence[str], scope_description: str, requirement: ApprovalRequirement | None
) -> str:
    subject = f"{', '.join(action_names)} on {scope_description}"
    return f"Require {requirement} for {subject}" if requirement else f"Remove the policy for {subject}"


def describe_policy_proposal(change_description: str, old_policies: Sequence[str], group_size: int | None) -> str:
    """Describe a change for the second admin. `group_size` is None unless the scope is a group."""
    size = "" if group_size is None else f", which has {format_count(group_size, 'pair')}"
    return f"{change_description}{size}. Before: {'; '.join(old_policies)}."
