"""Detecting that the database has been restored (rule 2) or tampered with. Every transaction starts with this check.

Each commit appends a checkpoint to the data directory. A database that does not extend the newest checkpoint has lost
changes. A restore that includes the data directory is detected too: `mirrordeck backup` omits the checkpoints, and the
origin file identifies any other copy.
"""

from django.utils.crypto import salted_hmac

from replication.accounts.models import User
from replication.accounts.selectors import get_enabled_users
from replication.audit.checkpoint_store import (
    extends_checkpoint,
    get_copied_directory_id,
    get_origin_path,
    is_head_in_log,
    read_recent_checkpoints,
)
from replication.audit.domain.events import SYSTEM_ACTOR, AuditEvent
from replication.audit.domain.signatures import UNSIGNED, Checkpoint
from replication.audit.domain.summaries import (
    GapDescription,
    build_gap_notification,
    describe_broken_log,
    describe_declared_restore,
    describe_detected_restore,
)
from replication.audit.handlers import get_audit_handlers
from replication.audit.key_store import (
    activate_next_signing_key,
    generate_signing_key,
    get_signing_key_path,
    load_signing_key,
)
from replication.audit.writer import AuditTransaction

# Stored values of `AuditHead.handled_mismatches` depend on this salt. A different one would record a false restore.
_MISMATCH_SALT = "replication.actions.restore"


def handle_database_restore(transaction: AuditTransaction) -> bool:
    """Compare the database with the data directory, and return whether a new restore or break was recorded.

    This also creates the signing key of a new installation, and completes a key rotation.
    """
    head = transaction.head
    checkpoints = read_recent_checkpoints()
    if transaction.signing_key is None:
        transaction.signing_key = activate_next_signing_key(head)
    is_new_installation = not (head.seq or checkpoints)
    if is_new_installation:
        transaction.signing_key = load_signing_key() or generate_signing_key(get_signing_key_path())
    mismatches = _find_checkpoint_mismatches(transaction, checkpoints)
    if not is_new_installation and not set(mismatches).issubset(head.handled_mismatches):
        _record_detected_gap(transaction, checkpoints or [])
        return True
    if mismatches != head.handled_mismatches and checkpoints is not None:
        head.handled_mismatches = mismatches
        head.save(update_fields=["handled_mismatches"])
    return False


def record_declared_restore(transaction: AuditTransaction, *, actor: str) -> None:
    """Apply the effects of a restore that `actor` declares. A broken log stays broken and unsigned."""
    transaction.head.restored_at = transaction.now
    _record_gap(transaction, AuditEvent.DATABASE_RESTORED, describe_declared_restore(actor), actor=actor)


def start_epoch(transaction: AuditTransaction) -> None:
    """Set the head's epoch above every known one.

    The data directory receives the new epoch after the commit, or later if it is not writable. The resulting mismatch
    is marked as handled, so that it is not recorded as a restore.
    """
    head = transaction.head
    checkpoints = read_recent_checkpoints() or []
    checkpoint_epoch = checkpoints[0].head.epoch if checkpoints else 0
    head.epoch = max(head.epoch, checkpoint_epoch) + 1
    head.handled_mismatches = _find_checkpoint_mismatches(transaction, checkpoints)
    head.checkpoint_sent_at = None


def _find_checkpoint_mismatches(transaction: AuditTransaction, checkpoints: list[Checkpoint] | None) -> list[str]:
    """Return an HMAC of each mismatch, so that access to the database is not enough to mark one as handled."""
    head = transaction.head
    latest = checkpoints[0] if checkpoints else None
    has_signing_key = transaction.signing_key is not None
    if checkpoints is None and get_origin_path().exists():
        # An unreadable checkpoint file alone is not evidence of a restore.
        is_consistent = has_signing_key or not head.signature
    elif latest is None:
        is_consistent = False
    else:
        is_consistent = extends_checkpoint(head, latest) and (has_signing_key or latest.signature == UNSIGNED)

    mismatches = []
    if directory_id := get_copied_directory_id():
        mismatches.append(directory_id)
    if not is_consistent:
        # Stored HMACs depend on this text.
        mismatches.append(f"epoch {head.epoch} beside {latest.head.epoch if latest else 'none'}")
    return [salted_hmac(_MISMATCH_SALT, mismatch, algorithm="sha256").hexdigest() for mismatch in mismatches]


def _record_detected_gap(transaction: AuditTransaction, checkpoints: list[Checkpoint]) -> None:
    """Record a restore if the head has a valid signature, and a break otherwise."""
    head = transaction.head
    if not (head.seq or User.objects.exists()):
        # An empty database has no head signature, and no content that could have been tampered with.
        transaction.signing_key = load_signing_key()
    lost_checkpoint = next((checkpoint for checkpoint in checkpoints if not is_head_in_log(checkpoint.head)), None)
    if transaction.signing_key:
        event = AuditEvent.DATABASE_RESTORED
        description = describe_detected_restore(head.seq, lost_checkpoint)
        head.restored_at = transaction.now
    else:
        event = AuditEvent.LOG_BROKEN
        description = describe_broken_log(has_signing_key=load_signing_key() is not None)
    _record_gap(transaction, event, description, lost_checkpoint=lost_checkpoint)


def _record_gap(
    transaction: AuditTransaction,
    event: AuditEvent,
    description: GapDescription,
    *,
    actor: str = SYSTEM_ACTOR,
    lost_checkpoint: Checkpoint | None = None,
) -> None:
    """Start an epoch with an `event` entry, send a notification, and run the restore handlers."""
    handlers = get_audit_handlers()
    start_epoch(transaction)
    details = {"epoch": transaction.head.epoch, "lost_head": str(lost_checkpoint or "")}
    transaction.record_event(event, description.summary, actor=actor, details=details)
    users = get_enabled_users().order_by("username")
    roles_by_username = {user.username: user.roles for user in users if user.is_privileged}
    handlers.notify_gap(transaction, build_gap_notification(description, roles_by_username))
    for restore_handler in handlers.restore_handlers:
        restore_handler(transaction, description.reason)
