"""The audit log's hash chain: the hash of each entry covers its content and the hash of the previous entry."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256

GENESIS_HASH = "0" * 64

type EntryContent = Mapping[str, object]

encode_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class IntegrityCheckError(Exception):
    """The log or an evidence file differs from what was written.

    `code` identifies the failed check, and `seq` the first entry that cannot be trusted, if that is known.
    """

    def __init__(self, message: str, *, code: str, seq: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.seq = seq


@dataclass(slots=True)
class ChainCursor:
    """The sequence number and hash of the last verified entry."""

    seq: int = 0
    hash: str = GENESIS_HASH

    def verify_next_entry(self, content: EntryContent, entry_hash: str) -> None:
        """Advance to the entry with `content`. Raise `IntegrityCheckError` unless it is next and has `entry_hash`."""
        next_seq = self.seq + 1
        if content["seq"] != next_seq:
            raise IntegrityCheckError(
                f"Entry {next_seq} is missing or out of place.", code="entry_missing", seq=next_seq
            )
        if entry_hash != compute_entry_hash(self.hash, content):
            raise IntegrityCheckError(
                f"Entry {next_seq} has been altered or moved.", code="entry_altered", seq=next_seq
            )
        self.seq = next_seq
        self.hash = entry_hash


def compute_json_digest(value: object) -> str:
    """Return the hexadecimal SHA-256 digest of the canonical JSON encoding of `value`."""
    return sha256(encode_canonical_json(value).encode()).hexdigest()


def compute_entry_hash(previous_hash: str, content: EntryContent) -> str:
    return compute_json_digest([previous_hash, content])


def format_entry_count(entry_count: int) -> str:
    return f"{entry_count:,} {'entry' if entry_count == 1 else 'entries'}"


def format_audit_timestamp(timestamp: datetime) -> str:
    """Return `timestamp` in the only format that hashed content uses: ISO 8601 in UTC, with microseconds."""
    return timestamp.astimezone(UTC).isoformat(timespec="microseconds")
