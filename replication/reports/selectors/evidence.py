"""The content of an evidence file. Entries and plans are verified as they are read, so that no forgery is signed."""

from collections.abc import Iterator

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.db.models import Max, Min

from replication.audit.domain.evidence import EvidenceHeader, EvidenceScope, PlanReference, get_required_plan
from replication.audit.domain.hash_chain import ChainCursor, EntryContent, IntegrityCheckError, compute_json_digest
from replication.audit.domain.periods import Period
from replication.audit.domain.signatures import ChainHead, parse_checkpoints
from replication.audit.models import AuditEntry, StoredCheckpoint
from replication.audit.selectors import get_seq_range, stream_entries
from replication.plans.models import FailoverRequest


def get_evidence_range(scope: EvidenceScope, *, latest_seq: int) -> tuple[ChainCursor, int]:
    """Return the entry that precedes the file's range, and the `seq` of its last entry.

    To prove that it is complete, the range includes one entry before `scope`, and for a period also one after it.
    """
    if isinstance(scope, Period):
        first_seq, _ = get_seq_range(scope.since, None)
        _, last_seq_in_period = get_seq_range(None, scope.until)
        last_seq = min(max(last_seq_in_period + 1, first_seq), latest_seq)
    else:
        bounds = AuditEntry.objects.filter(request_id=scope.job_id).aggregate(first=Min("seq"), last=Max("seq"))
        first_seq = bounds["first"] or latest_seq
        last_seq = bounds["last"] or latest_seq
    preceding_entry = AuditEntry.objects.filter(seq__lt=first_seq - 1).order_by("-seq").first()
    start = ChainCursor(preceding_entry.seq, preceding_entry.hash) if preceding_entry else ChainCursor()
    return start, last_seq


def iterate_evidence_records(
    header: EvidenceHeader, current_head: ChainHead, public_key: Ed25519PublicKey
) -> Iterator[EntryContent]:
    """Yield the entries and plans of the file.

    The chain is verified past the last entry, up to the next signed checkpoint or else to `current_head`.
    Raise `IntegrityCheckError` if it does not arrive at that hash, or if a stored plan has been altered.
    """
    signed_head = _find_signed_head(header.last_seq, public_key) or current_head
    cursor = ChainCursor(header.after_seq, header.after_hash)
    plan_request_ids = set()
    for entry in stream_entries(AuditEntry.objects.filter(seq__lte=signed_head.seq), after=header.after_seq):
        content = entry.get_hashed_content()
        cursor.verify_next_entry(content, entry.hash)
        if entry.seq > header.last_seq:
            continue
        yield content | {"hash": entry.hash}
        reference = get_required_plan(header.scope, content)
        if reference and reference.request_id not in plan_request_ids:
            plan_request_ids.add(reference.request_id)
            yield {"request": reference.request_id, "plan": _load_verified_plan(reference)}
    if cursor.seq != signed_head.seq or cursor.hash != signed_head.hash:
        raise IntegrityCheckError(
            f"The log has been rebuilt at or before entry {signed_head.seq}.", code="checkpoint_mismatch"
        )


def _load_verified_plan(reference: PlanReference) -> object:
    plan_json = FailoverRequest.objects.filter(id=reference.request_id).values_list("plan_json", flat=True).first()
    if compute_json_digest(plan_json) != reference.digest:
        raise IntegrityCheckError(
            f"The stored plan of request {reference.request_id} is not the one that was submitted.", code="plan_altered"
        )
    return plan_json


def _find_signed_head(min_seq: int, public_key: Ed25519PublicKey) -> ChainHead | None:
    """Return the head of the first stored checkpoint at or after `min_seq`, if `public_key` verifies it."""
    row = StoredCheckpoint.objects.filter(seq__gte=min_seq).order_by("seq").first()
    for checkpoint in parse_checkpoints(row.line if row else ""):
        if checkpoint.head.seq >= min_seq and checkpoint.is_signed_by(public_key):
            return checkpoint.head
    return None
