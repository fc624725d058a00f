"""The interface through which a feature applies its pending changes. `ReplicationConfig` registers each handler."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from replication.audit.writer import AuditTransaction
from replication.common.serialization import decode_value
from replication.pending_changes.domain import Difference
from replication.pending_changes.models import PendingChange


@dataclass(frozen=True)
class ChangeHandler[Payload]:
    """One kind of change that needs a second admin.

    `kind` and the JSON keys of `payload_type` are stored in `PendingChange` rows, so renaming them needs a migration.
    """

    kind: str
    payload_type: type[Payload]
    # Takes the transaction, the proposer's username and the payload. It runs up to a day after the proposal, so it
    # must validate its preconditions again, and raise `DomainError` if they no longer hold.
    apply: Callable[[AuditTransaction, str, Payload], None]
    # Takes the proposer's username and the payload. It yields nothing if the change's subject has been deleted.
    compare: Callable[[str, Payload], Iterable[Difference]]

    def apply_stored(self, transaction: AuditTransaction, change: PendingChange) -> None:
        self.apply(transaction, change.proposer.username, decode_value(self.payload_type, change.payload))

    def compare_stored(self, change: PendingChange) -> Iterable[Difference]:
        return self.compare(change.proposer.username, decode_value(self.payload_type, change.payload))


class StoredChangeHandler(Protocol):
    """A `ChangeHandler` of any payload type."""

    @property
    def kind(self) -> str: ...

    def apply_stored(self, transaction: AuditTransaction, change: PendingChange) -> None: ...

    def compare_stored(self, change: PendingChange) -> Iterable[Difference]: ...


HANDLERS_BY_KIND: dict[str, StoredChangeHandler] = {}


def register_change_handlers(*handlers: StoredChangeHandler) -> None:
    HANDLERS_BY_KIND.update((handler.kind, handler) for handler in handlers)
