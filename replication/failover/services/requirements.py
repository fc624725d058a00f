"""Recording what a pending request waits for, and notifying the users who must act."""

from datetime import datetime

from django.utils import timezone

from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction
from replication.audit.writer import AuditTransaction
from replication.failover.domain import (
    build_commit_notification,
    build_reapproval_notification,
    build_ticket_notification,
)
from replication.failover.selectors.approvals import get_approval_status
from replication.failover.services.request_events import notify_request_event, record_request_event
from replication.plans.domain.approval import ApprovalStatus, PendingRequirement, get_expiry_reason
from replication.plans.models import FailoverRequest


def notify_changed_requirements() -> None:
    """Notify of each request whose next requirement changed through a policy, a label, a role or an expired approval.

    This starts no job: the requester and the approvers agreed to a start at the last approval, not at a later time.
    """
    if not _list_changed_requests(timezone.now()):  # the usual case, which takes no write lock
        return
    with audited_transaction() as transaction:
        for request, status in _list_changed_requests(transaction.now):
            notify_next_requirement(transaction, request, status)


def notify_next_requirement(
    transaction: AuditTransaction, request: FailoverRequest, status: ApprovalStatus, user: User | None = None
) -> None:
    """Audit and notify of `status.next_requirement`. `user` is the approver whose approval changed it, if any."""
    save_notified_requirement(request, status)
    match status.next_requirement:
        case PendingRequirement.TICKET:
            event = AuditEvent.REQUEST_WAITING
            summary = f"Request {request.id} needs a ticket"
            notification = build_ticket_notification(request.requester_name)
        case PendingRequirement.APPROVAL:
            event = AuditEvent.REQUEST_WAITING
            summary = f"Request {request.id} needs approval again"
            notification = build_reapproval_notification(status, request.requester_name, request.reason)
        case PendingRequirement.COMMIT:
            event = AuditEvent.REQUEST_HELD
            summary = f"Request {request.id} is held until its requester commits"
            notification = build_commit_notification(
                status, request.requester_name, requires_manual_start=request.requires_manual_start
            )
    record_request_event(transaction, request, event, summary, user)
    notify_request_event(transaction, request, notification)


def save_notified_requirement(request: FailoverRequest, status: ApprovalStatus) -> None:
    """Store `status.next_requirement`, so that `notify_changed_requirements` does not notify of it."""
    request.announced_requirement = status.next_requirement
    request.save(update_fields=["announced_requirement"])


def _list_changed_requests(now: datetime) -> list[tuple[FailoverRequest, ApprovalStatus]]:
    changed_requests = []
    for request in FailoverRequest.objects.pending():
        status = get_approval_status(request, now)
        has_changed = status.next_requirement != request.announced_requirement
        if has_changed and not get_expiry_reason(request.plan, request.created_at, status, now):
            changed_requests.append((request, status))
    return changed_requests
