"""Periodic checkpoint maintenance, and rotation of the signing key."""

from datetime import datetime, timedelta

from django.utils import timezone

from replication.audit.checkpoint_store import (
    compact_checkpoints,
    get_copied_directory_id,
    read_latest_checkpoint,
    rewrite_origin_file,
)
from replication.audit.domain.events import AuditEvent
from replication.audit.domain.signatures import format_public_key
from replication.audit.domain.summaries import (
    build_checkpoint_notification,
    build_key_rotation_notification,
    describe_key_rotation,
)
from replication.audit.handlers import get_audit_handlers
from replication.audit.key_store import (
    generate_signing_key,
    get_next_signing_key_path,
    load_key_for_head,
    load_signing_key,
)
from replication.audit.models import AuditHead, StoredCheckpoint
from replication.audit.restore import start_epoch
from replication.audit.transaction import audited_transaction
from replication.audit.writer import publish_checkpoint

_NOTIFICATION_INTERVAL = timedelta(days=1)


def write_checkpoint() -> None:
    """Store a checkpoint of the current head in the data directory and the database, and send one notification a day.

    This covers a commit whose process crashed before appending its checkpoint. Like any transaction, it also detects
    a restore.
    """
    if _is_checkpoint_current():
        return
    with audited_transaction() as transaction:
        head = transaction.head
        checkpoint = transaction.build_checkpoint()
        latest = read_latest_checkpoint()
        if latest is None or latest.head != checkpoint.head:
            publish_checkpoint(transaction)
        compact_checkpoints()
        if transaction.signing_key:
            row = StoredCheckpoint(seq=head.seq, line=str(checkpoint))
            StoredCheckpoint.objects.bulk_create([row], ignore_conflicts=True)
        if _is_notification_due(head, transaction.now):
            get_audit_handlers().notify_checkpoint(transaction, build_checkpoint_notification(checkpoint))
            head.checkpoint_sent_at = transaction.now
            head.save()
    rewrite_origin_file()


def rotate_signing_key(*, actor: str, reason: str) -> str:
    """Start a new epoch under a new key, and return its public key in hexadecimal.

    A broken log is signed again from here on, but no auditor trusts the new key until they receive it.
    """
    with audited_transaction() as transaction:
        old_key = load_signing_key()
        summary = describe_key_rotation(was_signed=transaction.signing_key is not None)
        transaction.signing_key = generate_signing_key(get_next_signing_key_path())
        new_public_key = format_public_key(transaction.signing_key.public_key())
        start_epoch(transaction)
        details = {
            "epoch": transaction.head.epoch,
            "old_key": format_public_key(old_key.public_key()) if old_key else "",
            "new_key": new_public_key,
        }
        transaction.record_event(AuditEvent.SIGNING_KEY_ROTATED, summary, actor=actor, reason=reason, details=details)
        get_audit_handlers().notify_gap(transaction, build_key_rotation_notification(summary, reason))
    # The next transaction moves the new key over the old one.
    write_checkpoint()
    return new_public_key


def _is_checkpoint_current() -> bool:
    """Return whether `write_checkpoint` has nothing to do, so that an idle installation takes no write lock."""
    latest = read_latest_checkpoint()
    head = AuditHead.objects.get()
    if not head.seq:
        return latest is None
    if head.handled_mismatches or get_copied_directory_id():
        return False
    if latest is None or latest.head != head.chain_head or _is_notification_due(head, timezone.now()):
        return False
    if load_key_for_head(head):
        return StoredCheckpoint.objects.filter(seq=head.seq).exists()
    # An empty signature means that the break has already been recorded.
    return not head.signature


def _is_notification_due(head: AuditHead, now: datetime) -> bool:
    # The absolute value also covers a clock that was set back.
    return head.checkpoint_sent_at is None or abs(now - head.checkpoint_sent_at) >= _NOTIFICATION_INTERVAL
