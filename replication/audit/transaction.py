"""`audited_transaction()`, through which every change is written, and `authorize_and_audit()`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db.transaction import atomic

from replication.accounts.domain.roles import Role, validate_role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.handlers import get_audit_handlers
from replication.audit.models import AuditHead
from replication.audit.restore import handle_database_restore
from replication.audit.writer import AuditedRequest, AuditTransaction, publish_checkpoint
from replication.common.errors import DomainError
from replication.common.runtime.activity import try_record_activity
from replication.common.runtime.process_lock import unregistered_directories

# Threads wait for this lock rather than for the row lock. PostgreSQL would grant the row lock to each waiting thread
# of a frozen process in turn, and hold it for a ten-second timeout each time.
_WRITE_LOCK = threading.RLock()


@contextmanager
def audited_transaction() -> Iterator[AuditTransaction]:
    """Open a transaction that holds the installation's only write lock, on both SQLite and PostgreSQL.

    The recorded entries commit with the block's changes, and an exception rolls back both. Never do network I/O in it.
    """
    handlers = get_audit_handlers()
    while True:
        # A restore or an interruption commits in a transaction of its own, which the caller cannot roll back.
        with _lock_audit_head() as transaction:
            handlers.check_data_directory()
            if handle_database_restore(transaction):
                continue
            if not handlers.record_interruption(transaction):
                yield transaction
                return
        # The interruption is now committed.
        unregistered_directories.discard(settings.DATA_DIR)


def record_activity() -> None:
    """Record that a process is running. This takes the write lock only after an interruption."""
    if not try_record_activity():
        with audited_transaction():
            pass


@contextmanager
def authorize_and_audit(
    user: User, role: Role, operation_name: str, *, pair_key: str = "", request: AuditedRequest | None = None
) -> Iterator[None]:
    """Raise `DomainError` unless `user` has `role`. Audit that error, or any `DomainError` from the block.

    Enter this before `audited_transaction()`, so that the refusal is recorded after the rollback.
    `operation_name` completes the sentence "Refused to ...".
    """
    try:
        validate_role(user.roles, role)
        yield
    except DomainError as error:
        record_refusal(user.username, operation_name, error, pair_key=pair_key, request=request)
        raise


def record_refusal(
    actor: str, operation_name: str, error: DomainError, *, pair_key: str = "", request: AuditedRequest | None = None
) -> None:
    summary = f"Refused to {operation_name}. {error}"
    with audited_transaction() as transaction:
        transaction.record_event(AuditEvent.OPERATION_REFUSED, summary, actor=actor, pair_key=pair_key, request=request)


@contextmanager
def _lock_audit_head() -> Iterator[AuditTransaction]:
    with _WRITE_LOCK:
        with atomic():
            transaction = AuditTransaction(AuditHead.objects.select_for_update().get())
            yield transaction
            transaction.flush_entries(get_audit_handlers().load_pair_projects)
        if transaction.entries:
            publish_checkpoint(transaction)
