"""Starting a promote without its approvals. It overwrites nothing, and an approver must review it afterwards."""

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.common.errors import DomainError
from replication.failover.domain import build_break_glass_notification, build_self_review_notification
from replication.failover.selectors.approvals import can_review_break_glass
from replication.failover.services.approvals import lock_pending_request, require_displayed_digest, require_requester
from replication.failover.services.job_start import start_job, void_request_if_drifted
from replication.failover.services.request_events import notify_request_event, record_request_event
from replication.inventory.domain.timing import APPROVAL_TTL
from replication.jobs.models import Job
from replication.plans.models import FailoverRequest


def use_break_glass(request: FailoverRequest, *, user: User, digest: str, reason: str) -> Job | None:
    """Start the job regardless of approvals, manual start and window. Return None if the request has become void."""
    with lock_pending_request(request, user, Role.OPERATOR, "break glass for") as transaction:
        require_requester(request, user, "break glass for")
        require_displayed_digest(request, digest)
        if not request.plan.action.allows_break_glass:
            message = "Break-glass is for promote only. This action needs its approvals."
            raise DomainError(message, code="break_glass_not_allowed")
        if not reason:
            raise DomainError("Say why you cannot wait for an approver. They will all read it.", code="reason_required")
        drift_by_pair = void_request_if_drifted(transaction, request)
        if drift_by_pair is None:
            return None

        request.break_glass_reason = reason
        request.save(update_fields=["break_glass_reason"])
        summary = f"Broke glass for request {request.id}"
        record_request_event(transaction, request, AuditEvent.BREAK_GLASS_USED, summary, user, reason)
        notify_request_event(transaction, request, build_break_glass_notification(user.username, reason))
        expires_at = transaction.now + APPROVAL_TTL
        return start_job(transaction, request, drift_by_pair, expires_at=expires_at, actor=user.username, reason=reason)


def review_break_glass(request: FailoverRequest, *, user: User, comment: str) -> None:
    """Record the review. A requester who is the only approver may review their own, which sends a notification."""
    operation_name = f"review the break-glass of request {request.id}"
    with (
        authorize_and_audit(user, Role.APPROVER, operation_name, request=request),
        audited_transaction() as transaction,
    ):
        if not FailoverRequest.objects.with_unreviewed_break_glass().filter(id=request.id).exists():
            raise DomainError("This request has no break-glass that waits for a review.", code="review_not_pending")
        if not can_review_break_glass(request, user):
            raise DomainError("Nobody reviews their own break-glass. Ask another approver.", code="self_review")
        if not comment:
            raise DomainError("Say what you found, for the record.", code="comment_required")

        request.break_glass_reviewer_name = user.username
        request.break_glass_reviewed_at = transaction.now
        request.break_glass_review_comment = comment
        request.save(
            update_fields=["break_glass_reviewer_name", "break_glass_reviewed_at", "break_glass_review_comment"]
        )
        is_self_review = request.requester_id == user.pk
        summary = f"Reviewed the break-glass of request {request.id}"
        if is_self_review:
            summary += ", alone, as the only approver"
        record_request_event(transaction, request, AuditEvent.BREAK_GLASS_REVIEWED, summary, user, comment)
        if is_self_review:
            notify_request_event(transaction, request, build_self_review_notification(comment))
