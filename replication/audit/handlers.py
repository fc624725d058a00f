"""The callbacks through which the audit package reaches higher features. `registrations.py` registers them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.core.exceptions import ImproperlyConfigured

from replication.audit.domain.summaries import NotificationText
from replication.audit.writer import AuditTransaction, PairProjectLoader

# Receives the reason to record on whatever it cancels.
type RestoreHandler = Callable[[AuditTransaction, str], None]
type NotificationHandler = Callable[[AuditTransaction, NotificationText], None]


@dataclass(frozen=True, kw_only=True)
class AuditHandlers:
    """Each callback runs while the write lock is held."""

    # Runs first in every transaction. Raises if the data directory belongs to another database.
    check_data_directory: Callable[[], None]
    # Runs before the caller's block. Returns True if it recorded an interruption.
    record_interruption: Callable[[AuditTransaction], bool]
    load_pair_projects: PairProjectLoader
    notify_checkpoint: NotificationHandler
    # Receives restores, breaks and key rotations.
    notify_gap: NotificationHandler
    # Run in order after a restore or a break, to revoke everything that was authorized before it.
    restore_handlers: Sequence[RestoreHandler]


_handlers: AuditHandlers | None = None


def register_audit_handlers(handlers: AuditHandlers) -> None:
    global _handlers
    _handlers = handlers


def get_audit_handlers() -> AuditHandlers:
    if _handlers is None:
        raise ImproperlyConfigured("No audit handlers are registered. Call django.setup() first.")
    return _handlers
