"""Who approved a request and who wrote a reason, derived from the signed content of an audit entry.

Release 0.1.0 recorded `request.approved` under the requester who started the job, and copied the request's reason into
every entry that had none. Those entries cannot be rewritten, so readers correct them with these functions.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from replication.audit.domain.events import SYSTEM_ACTOR, AuditEvent

# Stored in `FailoverRequest.close_reason` and in the reason of `request.approved`, and parsed by `parse_approvers`.
_APPROVED_BY_PREFIX = "Approved by "
_NO_APPROVER_NOTE = "Its policy needs no approver."

APPROVED_OUTCOME = "is approved"
UNAPPROVED_OUTCOME = "starts without approval, as its policy allows"
# A key of `details`: the actor typed the same text as the request's reason.
OWN_REASON_KEY = "own_reason"
_EVENTS_REQUIRING_REASON = (
    AuditEvent.REQUEST_SUBMITTED,
    AuditEvent.REQUEST_REJECTED,
    AuditEvent.REQUEST_APPROVED,
    AuditEvent.BREAK_GLASS_USED,
    AuditEvent.BREAK_GLASS_REVIEWED,
)


class AttributedEntry(Protocol):
    @property
    def actor(self) -> str: ...
    @property
    def event(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def details(self) -> Mapping[str, object]: ...


def format_approval_note(approvers: Sequence[str]) -> str:
    return f"{_APPROVED_BY_PREFIX}{' and '.join(approvers)}." if approvers else _NO_APPROVER_NOTE


def parse_approvers(note: str) -> list[str]:
    """Return the usernames in a result of `format_approval_note`. A username cannot contain a space."""
    if not note.startswith(_APPROVED_BY_PREFIX):
        return []
    return note.removeprefix(_APPROVED_BY_PREFIX).removesuffix(".").split(" and ")


def list_approvers(entry: AttributedEntry) -> list[str]:
    """Return the users whose approval `entry` records."""
    if entry.event == AuditEvent.REQUEST_REVIEWED:
        return [entry.actor]
    return parse_approvers(entry.reason) if _claims_approval(entry) else []


def correct_summary(entry: AttributedEntry) -> str:
    """Return the summary of `entry`, reworded if it implies an approval by an actor who gave none."""
    approvers = list_approvers(entry)
    if not _claims_approval(entry) or entry.actor in approvers:
        return entry.summary
    outcome = f"is started by its requester, approved by {' and '.join(approvers)}" if approvers else UNAPPROVED_OUTCOME
    return entry.summary.replace(APPROVED_OUTCOME, outcome, count=1)


def inherits_request_reason(event: str, actor: str) -> bool:
    """Return whether an entry with no reason takes its request's. A user's other entries hold only their own text."""
    return event == AuditEvent.REQUEST_SUBMITTED or actor == SYSTEM_ACTOR


def get_entry_comment(entry: AttributedEntry, request_reason: str) -> str:
    """Return the reason of `entry`, or an empty string if it is a copy of `request_reason`."""
    if entry.reason != request_reason or entry.event in _EVENTS_REQUIRING_REASON or OWN_REASON_KEY in entry.details:
        return entry.reason
    return ""


def _claims_approval(entry: AttributedEntry) -> bool:
    """Return whether `entry` says that its request is approved. A break-glass start does not."""
    return entry.event == AuditEvent.REQUEST_APPROVED and entry.summary.partition(":")[0].endswith(APPROVED_OUTCOME)
