"""What users do to the log itself: sign off a period, declare a restore, and export."""

from collections.abc import Mapping

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.domain.hash_chain import format_audit_timestamp
from replication.audit.domain.periods import Period, truncate_period
from replication.audit.domain.summaries import describe_export, describe_sign_off
from replication.audit.restore import record_declared_restore
from replication.audit.selectors import get_seq_range
from replication.audit.transaction import audited_transaction, authorize_and_audit


def sign_off_period(period: Period, *, user: User, note: str) -> None:
    """Record that `user` reviewed the existing entries of `period`. Raise `DomainError` if it is in the future.

    Signing off the time of a restore also clears the restore warning.
    """
    with authorize_and_audit(user, Role.AUDITOR, "mark a period as reviewed"), audited_transaction() as transaction:
        period = truncate_period(period, transaction.now)
        first_seq, last_seq = get_seq_range(period.since, period.until)
        head = transaction.head
        if head.restored_at and period.since <= head.restored_at <= period.until:
            head.restored_at = None
        transaction.record_event(
            AuditEvent.PERIOD_SIGNED_OFF,
            describe_sign_off(period, first_seq, last_seq),
            actor=user.username,
            reason=note,
            details={
                "since": format_audit_timestamp(period.since),
                "until": format_audit_timestamp(period.until),
                "first": first_seq,
                "last": last_seq,
            },
        )


def declare_restore(*, user: User) -> None:
    """Record a restore that cannot be detected, such as of a disk snapshot, with the effects of a detected one."""
    with authorize_and_audit(user, Role.ADMIN, "declare a restore"), audited_transaction() as transaction:
        record_declared_restore(transaction, actor=user.username)


def record_export(file_format: str, filters: Mapping[str, str], *, user: User) -> int:
    """Audit an export before any data is sent. Return the `seq` of that entry, which is the last one to export."""
    with authorize_and_audit(user, Role.AUDITOR, "export the audit log"), audited_transaction() as transaction:
        summary = describe_export(file_format, is_filtered=bool(filters))
        transaction.record_event(AuditEvent.LOG_EXPORTED, summary, actor=user.username, details=filters)
    return transaction.head.seq
