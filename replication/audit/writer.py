"""Appending to the audit log in the same database transaction as the change (rule 11)."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from django.utils import timezone

from replication.audit.checkpoint_store import append_checkpoint, rewrite_origin_file
from replication.audit.domain.attribution import OWN_REASON_KEY, inherits_request_reason
from replication.audit.domain.events import SYSTEM_ACTOR, AuditEvent
from replication.audit.domain.hash_chain import compute_entry_hash
from replication.audit.domain.signatures import Checkpoint, create_checkpoint, sign_text
from replication.audit.files import log_file_errors
from replication.audit.key_store import load_key_for_head
from replication.audit.models import AuditEntry, AuditHead, Facet, compute_facet_id
from replication.common.bulk import bulk_insert, bulk_upsert

# Receives pair keys, and returns the project ids of each pair that exists.
type PairProjectLoader = Callable[[Collection[str]], Mapping[str, Collection[str]]]


class AuditedRequest(Protocol):
    """The fields of a failover request that its entries copy."""

    @property
    def id(self) -> int: ...
    @property
    def action_name(self) -> str: ...
    @property
    def reason(self) -> str: ...


class AuditTransaction:
    """An open database transaction and its buffered audit entries. `audited_transaction()` creates it."""

    def __init__(self, head: AuditHead) -> None:
        self.head = head
        # None if the log has been tampered with. Writes then continue unsigned (rule 8).
        self.signing_key = load_key_for_head(head)
        # The timestamp of every entry of this transaction.
        self.now = timezone.now()
        self.entries: list[AuditEntry] = []

    def record_event(
        self,
        event: AuditEvent,
        summary: str,
        *,
        actor: str = SYSTEM_ACTOR,
        request: AuditedRequest | None = None,
        pair_key: str = "",
        reason: str = "",
        operation: str = "",
        details: Mapping[str, object] | None = None,
    ) -> None:
        """Buffer an entry, which is inserted just before the commit. `operation` is the name of a Google operation."""
        details = dict(details or {})
        if request and inherits_request_reason(event, actor):
            reason = reason or request.reason
        elif request and reason and reason == request.reason:
            details[OWN_REASON_KEY] = True
        entry = AuditEntry(
            seq=self.head.seq + len(self.entries) + 1,
            at=self.now,
            actor=actor,
            event=str(event),
            summary=summary,
            reason=reason,
            pair_key=pair_key,
            request_id=request.id if request else None,
            action=request.action_name if request else "",
            operation=operation,
            details=details,
        )
        self.entries.append(entry)

    def flush_entries(self, load_pair_projects: PairProjectLoader) -> None:
        """Hash and insert the buffered entries, then sign and save the new head."""
        if not self.entries:
            return
        head = self.head
        projects_by_pair = load_pair_projects({entry.pair_key for entry in self.entries if entry.pair_key})
        for entry in self.entries:
            entry.projects = " ".join(sorted(projects_by_pair.get(entry.pair_key, ())))
            entry.facet = compute_facet_id(entry)
            entry.hash = compute_entry_hash(head.hash, entry.get_hashed_content())
            head.seq = entry.seq
            head.hash = entry.hash
        bulk_insert(AuditEntry, self.entries)
        self._update_facets()
        head.latest_entry_at = max(head.latest_entry_at or self.now, self.now)
        head.max_clock_regression = max(head.max_clock_regression, head.latest_entry_at - self.now)
        head.signature = sign_text(self.signing_key, head.chain_head.signed_text) if self.signing_key else ""
        head.save()

    def build_checkpoint(self) -> Checkpoint:
        """Return a checkpoint of the last flushed entry."""
        return create_checkpoint(self.head.chain_head, self.now, self.signing_key)

    def _update_facets(self) -> None:
        entry_counts = Counter(entry.facet for entry in self.entries)
        stored_counts = dict(Facet.objects.filter(id__in=entry_counts).values_list("id", "entry_count"))
        entry_counts.update(stored_counts)
        entries_by_facet = {entry.facet: entry for entry in self.entries}
        facets = [Facet.from_entry(entry, entry_counts[facet_id]) for facet_id, entry in entries_by_facet.items()]
        bulk_upsert(Facet, facets)


def publish_checkpoint(transaction: AuditTransaction) -> None:
    """Append the head of `transaction`, which must be committed, to the checkpoint file.

    The write that resolves a mismatch is synced to disk. If a power failure lost it, the mismatch would be recorded
    as another restore.
    """
    resolves_mismatch = bool(transaction.head.handled_mismatches)
    with log_file_errors():
        append_checkpoint(transaction.build_checkpoint(), should_fsync=resolves_mismatch)
    if resolves_mismatch:
        rewrite_origin_file()
