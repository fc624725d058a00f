"""Whether a request has its required approvals, and when approvals and requests expire."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from replication.common.errors import DomainError
from replication.common.formatting import format_timestamp
from replication.inventory.domain.timing import APPROVAL_TTL
from replication.plans.domain.plan import MaintenanceWindow, Plan
from replication.plans.domain.policy import ApprovalRequirement

MAX_WINDOW_DURATION = timedelta(hours=24)
MAX_WINDOW_LEAD_TIME = timedelta(days=30)
# After this, a request's reason and checks are out of date.
REQUEST_TTL = timedelta(hours=24)
# Rule 8: a promote that is committed just before its approval expires must still have time to start.
_MIN_PROMOTE_START_TIMEOUT = timedelta(minutes=5)


class PendingRequirement(StrEnum):
    """What a pending request waits for."""

    TICKET = "ticket"
    APPROVAL = "approval"
    COMMIT = "commit"


@dataclass(frozen=True, slots=True)
class ApprovalStatus:
    requirement: ApprovalRequirement
    # The usernames of everyone who may approve now. Never includes the requester.
    eligible_approvers: Collection[str]
    # The approvals that count, oldest first.
    expiry_by_approver: dict[str, datetime]
    # True only if a policy began to require a ticket after the request was submitted.
    is_ticket_missing: bool = False

    @property
    def next_requirement(self) -> PendingRequirement:
        if self.is_ticket_missing:
            return PendingRequirement.TICKET
        return PendingRequirement.APPROVAL if self.missing_approval_count else PendingRequirement.COMMIT

    @property
    def approval_count(self) -> int:
        return len(self.expiry_by_approver)

    @property
    def missing_approval_count(self) -> int:
        return max(0, self.requirement.approver_count - self.approval_count)

    @property
    def has_enough_approvers(self) -> bool:
        return len(self.eligible_approvers) >= self.requirement.approver_count

    @property
    def awaited_approvers(self) -> list[str]:
        return [username for username in self.eligible_approvers if username not in self.expiry_by_approver]

    @property
    def expires_at(self) -> datetime | None:
        """When too few approvals will remain. None if approvals are missing, or none is required."""
        if self.missing_approval_count or not self.requirement.approver_count:
            return None
        return sorted(self.expiry_by_approver.values())[-self.requirement.approver_count]


def compute_approval_status(
    plan: Plan,
    requirement: ApprovalRequirement,
    eligible_approvers: Collection[str],
    approvals: Iterable[tuple[str, datetime]],
    ticket: str,
    now: datetime,
) -> ApprovalStatus:
    """Return the status at `now`. `approvals` has the username and time of each approval of `plan`, oldest first."""
    expiry_by_approver = {
        username: _get_approval_expiry(plan, approved_at)
        for username, approved_at in approvals
        if username in eligible_approvers and is_approval_unexpired(plan, approved_at, now)
    }
    is_ticket_missing = requirement.requires_ticket and not ticket
    return ApprovalStatus(requirement, eligible_approvers, expiry_by_approver, is_ticket_missing)


def is_approval_unexpired(plan: Plan, approved_at: datetime, now: datetime) -> bool:
    return now < _get_approval_expiry(plan, approved_at)


def flag_counted_approvals(reviewers: Sequence[str], counted_approvers: Collection[str]) -> list[bool]:
    """Return for each of `reviewers`, oldest first, whether it is the latest approval of a counted approver."""
    return [
        username in counted_approvers and username not in reviewers[index + 1 :]
        for index, username in enumerate(reviewers)
    ]


def add_approval(plan: Plan, status: ApprovalStatus, username: str, now: datetime) -> ApprovalStatus:
    """Return `status` with an approval by `username` at `now`, or unchanged if that user is not eligible."""
    if username not in status.eligible_approvers:
        return status
    return replace(status, expiry_by_approver=status.expiry_by_approver | {username: _get_approval_expiry(plan, now)})


def get_expiry_reason(plan: Plan, submitted_at: datetime, status: ApprovalStatus, now: datetime) -> str:
    """Return why a pending request has expired, or an empty string.

    It expires when its maintenance window ends. With no window, it expires after `REQUEST_TTL` once no approval counts.
    """
    if plan.window:
        return f"Its maintenance window ended at {format_timestamp(plan.window.end)}." if plan.window.end <= now else ""
    if now < submitted_at + REQUEST_TTL or status.approval_count:
        return ""
    return "It waited for more than 24 hours, so its checks and its reason are out of date. Ask again."


def get_job_expiry(plan: Plan, status: ApprovalStatus, now: datetime) -> datetime:
    """Return the time by which a job that is created at `now` must start."""
    expires_at = status.expires_at or _get_approval_expiry(plan, now)
    if plan.action.is_emergency:
        return max(expires_at, now + _MIN_PROMOTE_START_TIMEOUT)
    return expires_at


def _get_approval_expiry(plan: Plan, approved_at: datetime) -> datetime:
    return plan.window.end if plan.window else approved_at + APPROVAL_TTL


def validate_maintenance_window(window: MaintenanceWindow, now: datetime) -> None:
    """Raise `DomainError` if `window` is empty, has ended, or exceeds a limit."""
    if window.end <= window.start:
        raise DomainError("The maintenance window must end after it starts.", code="window_end_before_start")
    if window.end <= now:
        raise DomainError(f"That maintenance window is over: it is now {format_timestamp(now)}.", code="window_ended")
    if window.end - window.start > MAX_WINDOW_DURATION:
        raise DomainError("A maintenance window lasts 24 hours at most.", code="window_too_long")
    if window.start - now > MAX_WINDOW_LEAD_TIME:
        raise DomainError("A maintenance window starts within 30 days.", code="window_too_far")


def require_ready_to_start(plan: Plan, status: ApprovalStatus, now: datetime) -> None:
    """Raise `DomainError` if an approval or a ticket is missing, or `now` is outside the plan's window."""
    if status.missing_approval_count:
        required_approvers = ApprovalRequirement(status.requirement.approver_count)
        message = f"This needs {required_approvers}, and has {status.approval_count}."
        raise DomainError(message, code="approvals_missing")
    if status.is_ticket_missing:
        raise DomainError("The policy now requires a ticket. Add one on the request's page.", code="ticket_required")
    if plan.window and not plan.window.start <= now < plan.window.end:
        raise DomainError(
            f"This may run only from {format_timestamp(plan.window.start)} to {format_timestamp(plan.window.end)}.",
            code="outside_window",
        )
