"""Determine whether the data directory belongs to the database.

A head signature (`AuditHead.signature`) that the directory's key did not make means a wrong directory or a tampered
database. Any other trace of the key or its checkpoints in the database means tampering, and processes must then
start (rule 8).

This runs before migrations, so it reads only columns that the first migration created.
"""

from contextlib import suppress
from enum import Enum
from itertools import batched

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.conf import settings
from django.db import connection

from replication.audit.checkpoint_store import get_checkpoint_path, read_recent_checkpoints
from replication.audit.domain.events import AuditEvent
from replication.audit.domain.signatures import (
    SIGNING_KEY_FILENAME,
    ChainHead,
    Checkpoint,
    format_public_key,
    is_valid_signature,
    parse_checkpoints,
)
from replication.audit.key_store import get_next_signing_key_path, load_signing_key
from replication.audit.models import AuditEntry, AuditHead, StoredCheckpoint
from replication.audit.selectors import get_entries_by_event

_QUERY_BATCH_SIZE = 500
_MAX_STORED_CHECKPOINTS = 100


class DataDirectoryMismatch(Enum):
    """Why the data directory does not belong to the database."""

    MISSING_KEY = f"has no readable {SIGNING_KEY_FILENAME} for this database"
    SUPERSEDED_KEY = f"has a {SIGNING_KEY_FILENAME} that this database has since replaced"
    FOREIGN_KEY = (
        f"has a {SIGNING_KEY_FILENAME} that signed nothing in this database, so it may be another installation's"
    )

    @property
    def message(self) -> str:
        condition = (
            f" with a data directory that has no {SIGNING_KEY_FILENAME}"
            if self is DataDirectoryMismatch.FOREIGN_KEY
            else ""
        )
        return (
            f"The data directory {settings.DATA_DIR} {self.value}. Correct MIRRORDECK_DATA_DIR or DATABASE_URL, or "
            f"restore the key from a backup. If the key is lost, run `mirrordeck key --replace REASON`{condition}."
        )


def is_audit_log_empty() -> bool:
    """Return True if the database has no tables or no audit entries. No key is bound to it yet."""
    has_table = AuditHead._meta.db_table in connection.introspection.table_names()
    return not (has_table and AuditHead.objects.filter(seq__gt=0).exists())


def find_data_directory_mismatch() -> DataDirectoryMismatch | None:
    """Return why the data directory does not belong to the database, or None if a process may use it."""
    if is_audit_log_empty():
        return None
    epoch, seq, head_hash, head_signature = AuditHead.objects.values_list("epoch", "seq", "hash", "signature").get()
    # A concurrent key replacement renames the first file to the second, so this order cannot miss the new key.
    private_keys = [load_signing_key(get_next_signing_key_path()), load_signing_key()]
    keys = [key.public_key() for key in private_keys if key]
    if _is_signature_of_any(head_signature, [ChainHead(epoch, seq, head_hash)], keys):
        return None

    checkpoints = _read_local_checkpoints()
    replacement_seq, replacement_key = _get_latest_key_replacement()
    is_break_recorded = not head_signature and _find_latest_event_seq(AuditEvent.LOG_BROKEN) > replacement_seq
    if private_keys[-1] is None:
        # A running process may have lost the key and continued unsigned. Its peers must be able to restart.
        if is_break_recorded and _has_common_entry(checkpoints, min_seq=replacement_seq):
            return None
        return DataDirectoryMismatch.MISSING_KEY

    # Mirrordeck clears the signature only together with a `log.broken` entry.
    is_signature_erased = not head_signature and not is_break_recorded
    if (
        is_signature_erased
        or replacement_key in map(format_public_key, keys)
        or _is_signature_of_any(
            head_signature, [checkpoint.head for checkpoint in read_recent_checkpoints() or ()], keys
        )
        or _has_common_entry(checkpoints, min_seq=replacement_seq)
        or _has_stored_checkpoint(keys, min_seq=replacement_seq, max_seq=seq)
    ):
        return None
    if replacement_seq and (
        _has_common_entry(checkpoints, min_seq=0) or _has_stored_checkpoint(keys, min_seq=0, max_seq=replacement_seq)
    ):
        return DataDirectoryMismatch.SUPERSEDED_KEY
    return DataDirectoryMismatch.FOREIGN_KEY


def _is_signature_of_any(head_signature: str, heads: list[ChainHead], keys: list[Ed25519PublicKey]) -> bool:
    return any(is_valid_signature(key, head.signed_text, head_signature) for head in heads for key in keys)


def _read_local_checkpoints() -> list[Checkpoint]:
    with suppress(OSError):
        return list(parse_checkpoints(get_checkpoint_path().read_text(errors="replace")))
    return []


def _find_latest_event_seq(event: str) -> int:
    return get_entries_by_event(event).values_list("seq", flat=True).first() or 0


def _get_latest_key_replacement() -> tuple[int, str]:
    """Return the entry number and new public key of the latest key replacement, or `(0, "")` if there is none."""
    for seq, details in get_entries_by_event(AuditEvent.SIGNING_KEY_ROTATED).values_list("seq", "details"):
        if isinstance(details, dict) and isinstance(new_key := details.get("new_key"), str):
            return seq, new_key
    return 0, ""


def _has_common_entry(checkpoints: list[Checkpoint], *, min_seq: int) -> bool:
    """Return True if the database has the entry of any of `checkpoints`, numbered `min_seq` or higher."""
    candidates = [
        (checkpoint.head.seq, checkpoint.head.hash)
        for checkpoint in reversed(checkpoints)
        if checkpoint.head.seq >= min_seq
    ]
    for batch in batched(candidates, _QUERY_BATCH_SIZE, strict=False):
        stored = AuditEntry.objects.filter(seq__in=[seq for seq, _ in batch]).values_list("seq", "hash")
        if set(batch).intersection(stored):
            return True
    return False


def _has_stored_checkpoint(keys: list[Ed25519PublicKey], *, min_seq: int, max_seq: int) -> bool:
    """Return True if any of `keys` signed one of the database's newest checkpoints from `min_seq` to `max_seq`."""
    rows = StoredCheckpoint.objects.filter(seq__range=(min_seq, max_seq)).order_by("-seq")
    lines = rows.values_list("line", flat=True)[:_MAX_STORED_CHECKPOINTS]
    return any(checkpoint.is_signed_by(key) for checkpoint in parse_checkpoints(" ".join(lines)) for key in keys)
