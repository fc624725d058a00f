"""Verifying the whole audit log against its hash chain, its head signature and the checkpoints."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.db.models import Max

from replication.audit.checkpoint_store import (
    is_head_in_log,
    iterate_checkpoints,
    read_latest_checkpoint,
    read_recent_checkpoints,
)
from replication.audit.domain.events import GAP_EVENTS, AuditEvent
from replication.audit.domain.hash_chain import ChainCursor, IntegrityCheckError
from replication.audit.domain.signatures import ChainHead, Checkpoint, parse_public_key
from replication.audit.key_store import get_signing_key_path, load_key_for_head, load_signing_key
from replication.audit.models import AuditEntry, AuditHead, Facet, compute_facet_id
from replication.audit.selectors import get_entries_by_event, get_latest_seq, stream_entries
from replication.common.formatting import format_timestamp

_QUERY_BATCH_SIZE = 500
_RESTORE_HINT = "If a backup was restored, Mirrordeck records that when it next starts."


@dataclass(frozen=True)
class VerificationResult:
    entry_count: int
    # The first failed check, or None if the log is intact.
    error: IntegrityCheckError | None
    # The restores, breaks and key rotations, oldest first. An intact log can have them.
    gaps: Sequence[AuditEntry]


def verify_audit_log(
    *, trusted_checkpoints: Sequence[Checkpoint] = (), public_key: Ed25519PublicKey | None = None
) -> VerificationResult:
    """Verify the log, also against an auditor's copies of `trusted_checkpoints` and `public_key`.

    This writes nothing, and is safe while other processes write.
    """
    # Read before the head, so that a concurrent commit cannot make the checkpoint the newer of the two.
    latest_checkpoint = read_latest_checkpoint()
    head = AuditHead.objects.get()
    gaps = list(get_entries_by_event(*GAP_EVENTS).filter(seq__lte=head.seq).reverse())
    try:
        _verify_hash_chain(head)
        _verify_checkpoints(head, latest_checkpoint, gaps)
        _verify_head_signature(head, latest_checkpoint, gaps, public_key)
        for checkpoint in trusted_checkpoints:
            _verify_trusted_checkpoint(checkpoint, gaps, public_key)
    except IntegrityCheckError as error:
        return VerificationResult(head.seq, error, gaps)
    except OSError as error:
        message = f"It could not be checked, because the data directory cannot be read: {error}."
        return VerificationResult(head.seq, IntegrityCheckError(message, code="data_directory_unreadable"), gaps)
    return VerificationResult(head.seq, None, gaps)


def _verify_hash_chain(head: AuditHead) -> None:
    cursor = ChainCursor()
    valid_facet_ids = {facet.id for facet in Facet.objects.all() if facet.id == compute_facet_id(facet)}
    for entry in stream_entries(AuditEntry.objects.filter(seq__lte=head.seq)):
        cursor.verify_next_entry(entry.get_hashed_content(), entry.hash)
        if entry.facet != compute_facet_id(entry) or entry.facet not in valid_facet_ids:
            raise IntegrityCheckError(
                f"Entry {entry.seq} has been hidden from the filters.", code="facet_mismatch", seq=entry.seq
            )
    if cursor.seq < head.seq:
        raise _build_truncation_error(cursor.seq, head.seq)
    if forged_entry := AuditEntry.objects.filter(seq__lt=1).first():
        raise IntegrityCheckError(
            f"Entry {forged_entry.seq} was not written by Mirrordeck.", code="entry_forged", seq=forged_entry.seq
        )
    max_seq = AuditEntry.objects.aggregate(seq=Max("seq"))["seq"] or 0
    # The head is read again, after `max_seq`, because other processes may have appended entries.
    if max_seq > get_latest_seq():
        raise IntegrityCheckError(
            f"Entry {head.seq + 1} is beyond the signed head, and was not written by Mirrordeck.",
            code="entry_forged",
            seq=head.seq + 1,
        )


def _verify_checkpoints(head: AuditHead, latest_checkpoint: Checkpoint | None, gaps: Sequence[AuditEntry]) -> None:
    """Compare the checkpoints with the stored hashes. In a hash chain, the first mismatch locates the change."""
    last_matching_seq = 0
    first_mismatching_seq = head.seq + 1
    last_missing_seq = 0
    for checkpoint_head, stored_hash in _join_stored_hashes(_iterate_required_heads(latest_checkpoint, gaps)):
        if checkpoint_head.seq > head.seq:
            last_missing_seq = max(last_missing_seq, checkpoint_head.seq)
        elif stored_hash != checkpoint_head.hash:
            first_mismatching_seq = min(first_mismatching_seq, checkpoint_head.seq)
        elif checkpoint_head.seq < first_mismatching_seq:
            last_matching_seq = max(last_matching_seq, checkpoint_head.seq)
    if first_mismatching_seq <= head.seq:
        first_untrusted_seq = min(last_matching_seq + 1, first_mismatching_seq)
        location = f"entry {first_untrusted_seq}"
        if first_untrusted_seq != first_mismatching_seq:
            location += f", or one of those up to {first_mismatching_seq} signed with it"
        raise IntegrityCheckError(
            f"The log differs from what was signed, from {location}: it has been cut off there or rebuilt.",
            code="checkpoint_mismatch",
            seq=first_untrusted_seq,
        )
    if last_missing_seq:
        raise _build_truncation_error(head.seq, last_missing_seq)


def _iterate_required_heads(latest_checkpoint: Checkpoint | None, gaps: Sequence[AuditEntry]) -> Iterator[ChainHead]:
    """Yield the head of each checkpoint that the log must contain.

    A recorded restore or key rotation accounts for the checkpoints that it lost. A break accounts for none.
    """
    end_seq_by_epoch: dict[int, int] = {}
    previous_epoch = 0
    last_accounted_epoch = 0
    first_epoch_of_key = 0
    for gap in gaps:
        epoch = _get_epoch(gap)
        if gap.event != AuditEvent.LOG_BROKEN:
            end_seq_by_epoch[previous_epoch] = gap.seq
            last_accounted_epoch = max(last_accounted_epoch, epoch)
        if gap.event == AuditEvent.SIGNING_KEY_ROTATED:
            first_epoch_of_key = max(first_epoch_of_key, epoch)
        previous_epoch = epoch

    for checkpoint in iterate_checkpoints():
        head = checkpoint.head
        is_after_verification_started = latest_checkpoint is not None and head > latest_checkpoint.head
        if not head.seq or head.epoch < first_epoch_of_key or is_after_verification_started:
            continue
        if head.epoch in end_seq_by_epoch:
            if head.seq < end_seq_by_epoch[head.epoch]:
                yield head
        elif head.epoch >= last_accounted_epoch:
            yield head


def _join_stored_hashes(heads: Iterable[ChainHead]) -> Iterator[tuple[ChainHead, str | None]]:
    """Yield each of `heads` with the hash of the stored entry that has its `seq`."""
    for batch in batched(heads, _QUERY_BATCH_SIZE, strict=False):
        entries = AuditEntry.objects.filter(seq__in=[head.seq for head in batch])
        hashes_by_seq = dict(entries.values_list("seq", "hash"))
        for head in batch:
            yield head, hashes_by_seq.get(head.seq)


def _verify_head_signature(
    head: AuditHead,
    latest_checkpoint: Checkpoint | None,
    gaps: Sequence[AuditEntry],
    expected_key: Ed25519PublicKey | None,
) -> None:
    signing_key = load_signing_key()
    if not head.seq:
        return
    if signing_key is None:
        raise IntegrityCheckError(
            f"There is no signing key at {get_signing_key_path()}. Restore it, or set MIRRORDECK_DATA_DIR.",
            code="key_missing",
        )
    public_key = signing_key.public_key()
    if expected_key and expected_key != public_key:
        raise IntegrityCheckError("It is signed with another key than the one given.", code="key_mismatch")
    if not (load_key_for_head(head) and is_head_in_log(head.chain_head)):
        seq = _find_first_unsigned_seq(public_key, gaps)
        raise IntegrityCheckError(
            f"Its head is not signed with this installation's key. Nothing vouches for entry {seq} onwards.",
            code="head_unsigned",
            seq=seq,
        )
    if latest_checkpoint is None or latest_checkpoint.head.epoch > head.epoch:
        raise IntegrityCheckError(
            f"The data directory lacks its checkpoints, so entries may be missing after {head.seq}. {_RESTORE_HINT}",
            code="checkpoints_missing",
        )
    if latest_checkpoint.head.epoch == head.epoch and not latest_checkpoint.is_signed_by(public_key):
        raise IntegrityCheckError(
            f"The checkpoint at entry {latest_checkpoint.head.seq} is not signed with this installation's key.",
            code="checkpoint_unsigned",
        )


def _find_first_unsigned_seq(public_key: Ed25519PublicKey, gaps: Sequence[AuditEntry]) -> int:
    first_unsigned_seq = 1
    for checkpoint in read_recent_checkpoints() or ():
        if checkpoint.is_signed_by(public_key) and is_head_in_log(checkpoint.head):
            first_unsigned_seq = checkpoint.head.seq + 1
            break
    if gaps and gaps[-1].event == AuditEvent.LOG_BROKEN:
        return min(first_unsigned_seq, gaps[-1].seq)
    return first_unsigned_seq


def _verify_trusted_checkpoint(
    checkpoint: Checkpoint, gaps: Sequence[AuditEntry], expected_key: Ed25519PublicKey | None
) -> None:
    signing_key = load_signing_key()
    public_keys = []
    if expected_key:
        public_keys.append(expected_key)
    elif signing_key:
        public_keys.append(signing_key.public_key())
    # Earlier keys are named in the log, which has just been verified with the current key.
    for gap in gaps:
        if gap.event == AuditEvent.SIGNING_KEY_ROTATED and gap.details["old_key"]:
            public_keys.append(parse_public_key(gap.details["old_key"]))
    if not any(checkpoint.is_signed_by(public_key) for public_key in public_keys):
        raise IntegrityCheckError(
            "The head that you kept is not signed with this log's key. It may be another installation's.",
            code="trusted_checkpoint_unsigned",
        )
    if is_head_in_log(checkpoint.head):
        return
    message = f"It lacks entry {checkpoint.head.seq} as that was signed at {format_timestamp(checkpoint.created_at)}."
    for gap in gaps:
        if gap.event == AuditEvent.DATABASE_RESTORED and _get_epoch(gap) > checkpoint.head.epoch:
            raise IntegrityCheckError(
                f"{message} It was lost in the restore at entry {gap.seq}.",
                code="trusted_checkpoint_lost_in_restore",
                seq=checkpoint.head.seq,
            )
    raise IntegrityCheckError(
        f"{message} No restore accounts for that.", code="trusted_checkpoint_mismatch", seq=checkpoint.head.seq
    )


def _get_epoch(gap: AuditEntry) -> int:
    """Return the epoch that `gap` started, or 0 if its details are malformed."""
    epoch = gap.details.get("epoch") if isinstance(gap.details, dict) else None
    return epoch if isinstance(epoch, int) else 0


def _build_truncation_error(last_seq: int, expected_last_seq: int) -> IntegrityCheckError:
    return IntegrityCheckError(
        f"The log is cut off: entry {last_seq + 1} is the first that is missing, of {expected_last_seq}. "
        f"{_RESTORE_HINT}",
        code="log_truncated",
        seq=last_seq + 1,
    )
