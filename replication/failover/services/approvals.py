"""The decisions on a pending request. The one that meets its last requirement starts the job, in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from replication.accounts.domain.roles import Role, validate_different_reviewer
from replication.accounts.models import User
from replication.audit.domain.attribution import format_approval_note
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.common.errors import DomainError
from replication.failover.domain import build_approval_notification, build_start_notification
from replication.failover.selectors.approvals import get_approval_status
from replication.failover.selectors.requests import DriftByPair, PendingRequest, describe_pending_requests
from replication.failover.services.job_start import start_job, void_request_if_drifted
from replication.failover.services.request_events import (
    close_request,
    get_audit_pair_key,
    notify_request_event,
    record_request_event,
)
from replication.failover.services.requirements import notify_next_requirement, save_notified_requirement
from replication.jobs.models import Job
from replication.plans.domain.approval import (
    REQUEST_TTL,
    ApprovalStatus,
    add_approval,
    get_expiry_reason,
    get_job_expiry,
    require_ready_to_start,
)
from replication.plans.models import FailoverRequest, Review
from replication.plans.selectors import get_blocking_promote_ids


def process_submitted_request(transaction: AuditTransaction, request: FailoverRequest) -> None:
    """Notify the approvers of a new request. If it needs neither an approval nor a commit, start its job."""
    status = get_approval_status(request, transaction.now)
    if status.missing_approval_count:
        notification = build_approval_notification(request.plan, status, request.requester_name, request.reason)
        notify_request_event(transaction, request, notification)
    elif request.requires_manual_start:
        save_notified_requirement(request, status)
    else:
        _start_approved_request(transaction, request, status, drift_by_pair={})


def approve_request(request: FailoverRequest, *, user: User, digest: str, comment: str) -> Job | None:
    """Approve the plan with `digest`. Return the job, or None if the request is still pending or has become void."""
    with lock_pending_request(request, user, Role.APPROVER, "approve") as transaction:
        validate_different_reviewer(request.requester_id, user.pk)
        require_displayed_digest(request, digest)
        status = get_approval_status(request, transaction.now)
        if user.username in status.expiry_by_approver:
            raise DomainError("You have already approved this request.", code="already_approved")
        drift_by_pair = _revalidate_request(transaction, request, status)
        if drift_by_pair is None:
            return None

        _create_review(transaction, request, user, comment, is_approved=True)
        status = add_approval(request.plan, status, user.username, transaction.now)
        summary = f"Approval {status.approval_count} of {status.requirement.approver_count} for request {request.id}"
        record_request_event(transaction, request, AuditEvent.REQUEST_REVIEWED, summary, user, comment)
        if status.missing_approval_count:
            return None
        if request.requires_manual_start or status.is_ticket_missing:
            notify_next_requirement(transaction, request, status, user)
            return None
        return _start_approved_request(transaction, request, status, drift_by_pair)


def commit_request(request: FailoverRequest, *, user: User, digest: str) -> Job | None:
    """Start the job of a request that has its approvals. Return None if the request has become void."""
    with lock_pending_request(request, user, Role.OPERATOR, "commit") as transaction:
        require_requester(request, user, "commit")
        require_displayed_digest(request, digest)
        status = get_approval_status(request, transaction.now)
        drift_by_pair = _revalidate_request(transaction, request, status)
        if drift_by_pair is None:
            return None
        summary = f"Committed request {request.id}"
        record_request_event(transaction, request, AuditEvent.REQUEST_COMMITTED, summary, user)
        return _start_approved_request(transaction, request, status, drift_by_pair)


def add_ticket(request: FailoverRequest, *, user: User, ticket: str) -> None:
    """Add `ticket` to a pending request that has none. This starts no job."""
    with lock_pending_request(request, user, Role.OPERATOR, "add a ticket to") as transaction:
        require_requester(request, user, "add a ticket to")
        if not ticket:
            raise DomainError("Give the ticket's number or address.", code="ticket_required")
        if request.ticket:
            raise DomainError(f"This request already has the ticket {request.ticket}.", code="ticket_exists")
        request.ticket = ticket
        request.save(update_fields=["ticket"])
        summary = f"Added a ticket to request {request.id}"
        record_request_event(transaction, request, AuditEvent.REQUEST_TICKET_ADDED, summary, user, ticket=ticket)


def reject_request(request: FailoverRequest, *, user: User, comment: str) -> None:
    with lock_pending_request(request, user, Role.APPROVER, "reject") as transaction:
        validate_different_reviewer(request.requester_id, user.pk)
        if not comment:
            message = "Say why in the comment, so that the requester knows what to change."
            raise DomainError(message, code="comment_required")
        _create_review(transaction, request, user, comment, is_approved=False)
        close_request(transaction, request, FailoverRequest.Status.REJECTED, comment, actor=user.username)


def withdraw_request(request: FailoverRequest, *, user: User) -> None:
    with lock_pending_request(request, user, Role.OPERATOR, "withdraw") as transaction:
        require_requester(request, user, "withdraw")
        close_request(transaction, request, FailoverRequest.Status.WITHDRAWN, "", actor=user.username)


def expire_requests() -> None:
    """Void the expired requests and notify their requesters. A promote that blocks a resume stays pending."""
    if not _list_expired_requests(timezone.now()):  # the usual case, which takes no write lock
        return
    with audited_transaction() as transaction:
        for expired in _list_expired_requests(transaction.now):
            close_request(transaction, expired.request, FailoverRequest.Status.VOID, expired.expiry_reason)


def _list_expired_requests(now: datetime) -> list[PendingRequest]:
    # Only a manual-start request has a maintenance window, which can end before `REQUEST_TTL`.
    can_expire = Q(requires_manual_start=True) | Q(created_at__lte=now - REQUEST_TTL)
    candidates = FailoverRequest.objects.pending().filter(can_expire).exclude(id__in=get_blocking_promote_ids())
    return [pending for pending in describe_pending_requests(candidates, now) if pending.expiry_reason]


@contextmanager
def lock_pending_request(request: FailoverRequest, user: User, role: Role, verb: str) -> Iterator[AuditTransaction]:
    """Open a transaction and reload `request`. Raise `DomainError` if it is closed or `user` lacks `role`.

    `verb` names the operation in the audit entry of any error.
    """
    operation_name = f"{verb} request {request.id}"
    with (
        authorize_and_audit(user, role, operation_name, pair_key=get_audit_pair_key(request), request=request),
        audited_transaction() as transaction,
    ):
        request.refresh_from_db()
        if request.status != FailoverRequest.Status.PENDING:
            raise DomainError(f"This request is already {request.status}.", code="request_closed")
        yield transaction


def require_requester(request: FailoverRequest, user: User, verb: str) -> None:
    if request.requester_id != user.pk:
        raise DomainError(f"Only {request.requester_name} can {verb} this request.", code="not_requester")


def require_displayed_digest(request: FailoverRequest, digest: str) -> None:
    if digest != request.digest:
        raise DomainError("The page that you used does not show this request's plan. Reload it.", code="plan_changed")


def _revalidate_request(
    transaction: AuditTransaction, request: FailoverRequest, status: ApprovalStatus
) -> DriftByPair | None:
    """Return the drift of the request's pairs, or void a request that can no longer start and return None.

    Raise `DomainError` instead of voiding a promote that blocks a resume.
    """
    requester = User.objects.get(pk=request.requester_id)
    void_reason = get_expiry_reason(request.plan, request.created_at, status, transaction.now)
    if not void_reason and not (requester.can_sign_in and requester.has_role[Role.OPERATOR]):
        void_reason = f"{request.requester_name} is no longer an operator."
    if not void_reason:
        return void_request_if_drifted(transaction, request)
    if request.id in get_blocking_promote_ids():
        raise DomainError(
            f"This request can no longer start. {void_reason} It stays open because it blocks a resume over a volume "
            "that may be in use. Submit a new promote, or reject this one if nothing uses that volume.",
            code="promote_outdated",
        )
    close_request(transaction, request, FailoverRequest.Status.VOID, void_reason)
    return None


def _start_approved_request(
    transaction: AuditTransaction, request: FailoverRequest, status: ApprovalStatus, drift_by_pair: DriftByPair
) -> Job:
    plan = request.plan
    require_ready_to_start(plan, status, transaction.now)
    approvers = list(status.expiry_by_approver)
    approval_note = format_approval_note(approvers)
    # The latest approver, even if the requester starts the job. With no approver, the entry's summary says so.
    actor = approvers[-1] if approvers else request.requester_name
    expires_at = get_job_expiry(plan, status, transaction.now)
    job = start_job(transaction, request, drift_by_pair, expires_at=expires_at, actor=actor, reason=approval_note)
    if approvers or plan.action.changes_mirror:
        notify_request_event(transaction, request, build_start_notification(approval_note))
    return job


def _create_review(
    transaction: AuditTransaction, request: FailoverRequest, user: User, comment: str, *, is_approved: bool
) -> None:
    Review.objects.create(
        request=request,
        reviewer=user,
        reviewer_name=user.username,
        created_at=transaction.now,
        is_approved=is_approved,
        digest=request.digest,
        comment=comment,
    )
