"""Exporting signed evidence files."""

from collections.abc import Iterator

from replication.audit.domain.events import GAP_EVENTS, AuditEvent
from replication.audit.domain.evidence import EvidenceHeader, EvidenceScope, JobScope, generate_evidence_lines
from replication.audit.domain.periods import Period, truncate_period
from replication.audit.domain.signatures import format_public_key
from replication.audit.selectors import get_entries_by_event
from replication.audit.transaction import audited_transaction
from replication.common.errors import DomainError
from replication.plans.models import FailoverRequest
from replication.reports.selectors.evidence import get_evidence_range, iterate_evidence_records

_KEY_SUFFIX_LENGTH = 8


def export_evidence(scope: EvidenceScope, *, actor: str) -> Iterator[str]:
    """Audit the export, and return an iterator that reads and verifies the file's lines lazily.

    Raise `DomainError` immediately if the log is broken, the request does not exist or the period is in the future.
    """
    with audited_transaction() as transaction:
        signing_key = transaction.signing_key
        if signing_key is None:
            raise DomainError(
                "The audit log is broken, so no evidence can be signed. Run `mirrordeck verify`.",
                code="audit_log_broken",
            )
        if isinstance(scope, Period):
            scope = truncate_period(scope, transaction.now)
        elif not FailoverRequest.objects.filter(id=scope.job_id).exists():
            raise DomainError(f"There is no request or job {scope.job_id}.", code="not_found")
        transaction.record_event(AuditEvent.LOG_EXPORTED, f"Made an evidence file for {scope}.", actor=actor)
    public_key = signing_key.public_key()
    start, last_seq = get_evidence_range(scope, latest_seq=transaction.head.seq)
    gaps = get_entries_by_event(*GAP_EVENTS).filter(seq__gt=start.seq).reverse()
    header = EvidenceHeader(
        job=scope if isinstance(scope, JobScope) else None,
        period=scope if isinstance(scope, Period) else None,
        created_at=transaction.now,
        created_by=actor,
        after_seq=start.seq,
        after_hash=start.hash,
        last_seq=last_seq,
        gaps=[str(gap) for gap in gaps],
        key_suffix=format_public_key(public_key)[-_KEY_SUFFIX_LENGTH:],
    )
    records = iterate_evidence_records(header, transaction.head.chain_head, public_key)
    return generate_evidence_lines(header, records, signing_key)
