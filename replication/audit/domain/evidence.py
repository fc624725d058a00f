"""The evidence file: a contiguous range of audit entries, the plans that they refer to, and one signature.

The range is never filtered, so a reader can prove that nothing was omitted: each entry's hash covers the previous
entry, and the range extends past both ends of the requested scope. docs/evidence.md specifies the lines.
Every encoded key is part of format version 1.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from replication.audit.domain.hash_chain import (
    EntryContent,
    IntegrityCheckError,
    compute_json_digest,
    encode_canonical_json,
)
from replication.audit.domain.periods import AwareDatetime, Period
from replication.audit.domain.signatures import sign_text

EVIDENCE_FORMAT = "mirrordeck-evidence"
EVIDENCE_VERSION = 1


class JobScope(msgspec.Struct, frozen=True):
    """A request and its job, which have the same id."""

    job_id: int = msgspec.field(name="job")

    def __str__(self) -> str:
        return f"request and job {self.job_id}"


type EvidenceScope = JobScope | Period


class EvidenceHeader(msgspec.Struct, frozen=True, kw_only=True):
    """The first line of an evidence file."""

    format: str = EVIDENCE_FORMAT
    version: int = EVIDENCE_VERSION
    # Exactly one of `job` and `period` is set.
    job: JobScope | None
    period: Period | None
    created_at: AwareDatetime = msgspec.field(name="made_at")
    created_by: str = msgspec.field(name="made_by")
    # The range starts after entry `after_seq`, whose hash is `after_hash`, and ends with entry `last_seq`.
    after_seq: int = msgspec.field(name="after")
    after_hash: str
    last_seq: int = msgspec.field(name="last")
    # The text of each restore, break and key rotation since the start of the range.
    gaps: Sequence[str]
    # Identifies the key in error messages. Verification never relies on it.
    key_suffix: str = msgspec.field(name="key_ends_in")

    @property
    def scope(self) -> EvidenceScope:
        if scope := self.job or self.period:
            return scope
        raise IntegrityCheckError("The first line does not say what the file is about.", code="scope_missing")


class PlanReference(NamedTuple):
    request_id: int
    digest: str


def get_required_plan(scope: EvidenceScope, entry: EntryContent) -> PlanReference | None:
    """Return the plan that a file for `scope` must contain because of `entry`, if any."""
    request_id = entry["request"]
    details = entry["details"]
    if not (isinstance(request_id, int) and str(entry["event"]).startswith("request.") and isinstance(details, dict)):
        return None
    if "digest" in details and (isinstance(scope, Period) or scope.job_id == request_id):
        return PlanReference(request_id, details["digest"])
    return None


def generate_evidence_lines(
    header: EvidenceHeader, records: Iterable[EntryContent], signing_key: Ed25519PrivateKey
) -> Iterator[str]:
    """Yield the lines of an evidence file.

    If iterating over `records` raises `IntegrityCheckError`, the last line has its message instead of a signature.
    """
    header_record = msgspec.to_builtins(header)
    last_hash = header.after_hash
    yield json.dumps(header_record) + "\n"
    try:
        for record in records:
            last_hash = str(record.get("hash", last_hash))
            yield encode_canonical_json(record) + "\n"
    except IntegrityCheckError as error:
        yield encode_canonical_json({"fault": str(error)}) + "\n"
    else:
        signature = sign_text(signing_key, build_signed_text(header_record, last_hash))
        yield encode_canonical_json({"signature": signature}) + "\n"


def build_signed_text(header_record: EntryContent, last_hash: str) -> str:
    """Return the text that the file's signature covers. It does not depend on the formatting of the JSON.

    `last_hash` covers every entry, and the entries contain the digests of the plans.
    """
    return f"{EVIDENCE_FORMAT}/{EVIDENCE_VERSION}/{compute_json_digest(header_record)}/{last_hash}"
