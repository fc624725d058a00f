"""Closing a request, and writing the audit entries and notifications about one."""

from replication.accounts.models import User
from replication.audit.domain.attribution import APPROVED_OUTCOME, UNAPPROVED_OUTCOME, parse_approvers
from replication.audit.domain.events import SYSTEM_ACTOR, AuditEvent
from replication.audit.writer import AuditTransaction
from replication.failover.domain import (
    BREAK_GLASS_OUTCOME,
    REQUEST_PATH_FORMAT,
    RequestNotification,
    build_closure_notification,
)
from replication.notifications.domain import Topic
from replication.notifications.services.outbox import enqueue_notification
from replication.plans.models import FailoverRequest


def close_request(
    transaction: AuditTransaction,
    request: FailoverRequest,
    status: FailoverRequest.Status,
    reason: str,
    *,
    actor: str = SYSTEM_ACTOR,
) -> None:
    """Set the final `status`, with one audit entry per pair. Notify unless the request is approved."""
    request.status = status
    request.closed_at = transaction.now
    request.close_reason = reason
    request.save(update_fields=["status", "closed_at", "close_reason"])
    outcome = _describe_outcome(request)
    for pair_plan in request.plan.pairs:
        transaction.record_event(
            AuditEvent(f"request.{status}"),
            f"Request {request.id} {outcome}: {request.title}.",
            actor=actor,
            request=request,
            pair_key=pair_plan.key,
            reason=reason,
            details={"digest": request.digest},
        )
    if status != FailoverRequest.Status.APPROVED:
        username = None if actor == SYSTEM_ACTOR else actor
        notify_request_event(transaction, request, build_closure_notification(outcome, reason, username))


def _describe_outcome(request: FailoverRequest) -> str:
    if request.break_glass_reason:
        return BREAK_GLASS_OUTCOME
    if request.status != FailoverRequest.Status.APPROVED:
        return f"is {request.status}"
    return APPROVED_OUTCOME if parse_approvers(request.close_reason) else UNAPPROVED_OUTCOME


def record_request_event(
    transaction: AuditTransaction,
    request: FailoverRequest,
    event: AuditEvent,
    summary: str,
    user: User | None,
    reason: str = "",
    **details: str,
) -> None:
    """Write one audit entry for the whole request. With no `user`, the actor is the system."""
    transaction.record_event(
        event,
        f"{summary}: {request.title}.",
        actor=user.username if user else SYSTEM_ACTOR,
        request=request,
        pair_key=get_audit_pair_key(request),
        reason=reason,
        details={"digest": request.digest, **details},
    )


def get_audit_pair_key(request: FailoverRequest) -> str:
    """Return the key of the request's only pair, or an empty string if it has several."""
    pair_plans = request.plan.pairs
    return pair_plans[0].key if len(pair_plans) == 1 else ""


def notify_request_event(
    transaction: AuditTransaction, request: FailoverRequest, notification: RequestNotification
) -> None:
    """Notify the topic's audience and, unless the notification asks for an approval, the requester."""
    enqueue_notification(
        transaction,
        notification.topic,
        f"Request {request.id} {notification.headline}: {request.title}",
        notification.body,
        REQUEST_PATH_FORMAT.format(request_id=request.id),
        user_ids=() if notification.topic is Topic.APPROVAL_REQUESTED else (request.requester_id,),
    )
