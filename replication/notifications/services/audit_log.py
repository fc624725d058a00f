"""The notification handlers of the audit log, which cannot import this package."""

from replication.audit.domain.summaries import NotificationText
from replication.audit.writer import AuditTransaction
from replication.notifications.domain import Topic
from replication.notifications.services.outbox import enqueue_notification

_INTEGRITY_PATH = "/audit/integrity/"


def notify_checkpoint(transaction: AuditTransaction, text: NotificationText) -> None:
    enqueue_notification(transaction, Topic.CHECKPOINT, text.title, text.body, _INTEGRITY_PATH)


def notify_audit_gap(transaction: AuditTransaction, text: NotificationText) -> None:
    enqueue_notification(transaction, Topic.SAFEGUARDS, text.title, text.body, _INTEGRITY_PATH)
