"""Verifying an evidence file as a stream, in constant memory."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from replication.audit.domain.events import AuditEvent
from replication.audit.domain.evidence import (
    EVIDENCE_FORMAT,
    EVIDENCE_VERSION,
    EvidenceHeader,
    JobScope,
    PlanReference,
    build_signed_text,
    get_required_plan,
)
from replication.audit.domain.hash_chain import ChainCursor, EntryContent, IntegrityCheckError, compute_json_digest
from replication.audit.domain.periods import Period
from replication.audit.domain.signatures import Checkpoint, format_public_key, is_valid_signature


class EvidenceVerifier:
    """Verifies the lines of one file. Every method, including the constructor, can raise `IntegrityCheckError`.

    The public attributes are untrusted until `verify_signature_and_chain` returns.
    """

    def __init__(self, lines: Iterable[str], trusted_checkpoints: Sequence[Checkpoint] = ()) -> None:
        self._records = _parse_records(lines)
        self._header_record = next(self._records, {})
        self.header = _parse_header(self._header_record)
        self.plan_request_ids: set[int] = set()
        self.in_scope_entry_count = 0
        self._cursor = ChainCursor(self.header.after_seq, self.header.after_hash)
        # After a restore, two checkpoints can have the same sequence number.
        self._trusted_hashes_by_seq: dict[int, set[str]] = {}
        for checkpoint in trusted_checkpoints:
            self._trusted_hashes_by_seq.setdefault(checkpoint.head.seq, set()).add(checkpoint.head.hash)
        # If set, the next line must be this plan.
        self._expected_plan: PlanReference | None = None

    def verify_signature_and_chain(self, public_key: Ed25519PublicKey) -> None:
        for record in self._records:
            if self._expected_plan and "plan" not in record and "fault" not in record:
                raise IntegrityCheckError(
                    f"The plan of request {self._expected_plan.request_id} has been left out.", code="plan_missing"
                )
            if "seq" in record:
                self._verify_entry(record)
            elif record.keys() == {"plan", "request"}:
                self._verify_plan(record)
            elif "fault" in record:
                raise IntegrityCheckError(
                    f"Mirrordeck would not sign it, because its log failed a check: {record['fault']!r}",
                    code="export_failed",
                )
            elif record.keys() == {"signature"}:
                self._verify_signature(public_key, str(record["signature"]))
                return
            else:
                raise IntegrityCheckError(
                    f"The line after entry {self._cursor.seq} is not an entry, a plan or the signature.",
                    code="line_unrecognized",
                )
        raise IntegrityCheckError(
            f"It is cut off after entry {self._cursor.seq}, and has no signature.", code="signature_missing"
        )

    def _verify_entry(self, entry: dict[str, object]) -> None:
        scope = self.header.scope
        entry_hash = str(entry.pop("hash", ""))
        self._cursor.verify_next_entry(entry, entry_hash)
        seq = self._cursor.seq
        trusted_hashes = self._trusted_hashes_by_seq.get(seq)
        if trusted_hashes and trusted_hashes != {entry_hash}:
            raise IntegrityCheckError(
                f"Entry {seq} is not the one in the head that you kept.", code="trusted_checkpoint_mismatch", seq=seq
            )
        try:
            if isinstance(scope, Period):
                is_in_scope = self._check_period_entry(scope, entry)
            else:
                is_in_scope = self._check_job_entry(scope, entry)
            required_plan = get_required_plan(scope, entry)
        except (KeyError, TypeError, ValueError) as error:
            raise IntegrityCheckError(
                f"Entry {seq} is not in the form that Mirrordeck writes.", code="entry_malformed", seq=seq
            ) from error
        if is_in_scope:
            self.in_scope_entry_count += 1
        if required_plan and required_plan.request_id not in self.plan_request_ids:
            self._expected_plan = required_plan

    def _check_period_entry(self, period: Period, entry: EntryContent) -> bool:
        """Return whether `entry` is in `period`. Raise if it shows that the file covers only part of `period`."""
        recorded_at = datetime.fromisoformat(str(entry["at"]))
        seq = self._cursor.seq
        if self._follows_omitted_entries() and recorded_at >= period.since:
            raise IntegrityCheckError(
                f"It starts inside its period, so entries before {seq} may have been left out.",
                code="starts_inside_scope",
            )
        if seq == self.header.last_seq and recorded_at < period.until:
            raise IntegrityCheckError(
                f"It ends inside its period, so entries after {seq} may have been left out.", code="ends_inside_scope"
            )
        return period.since <= recorded_at < period.until

    def _check_job_entry(self, scope: JobScope, entry: EntryContent) -> bool:
        """Return whether `entry` belongs to the job. Raise if it shows that the file omits the start of the job."""
        if entry["request"] != scope.job_id:
            return False
        is_first_of_job = self.in_scope_entry_count == 0
        if is_first_of_job and (self._follows_omitted_entries() or entry["event"] != AuditEvent.REQUEST_SUBMITTED):
            raise IntegrityCheckError(
                f"It starts inside its job, so entries before {self._cursor.seq} may have been left out.",
                code="starts_inside_scope",
            )
        return True

    def _follows_omitted_entries(self) -> bool:
        """Return whether the current entry is the first of the file, but not the first of the log."""
        return self.header.after_seq != 0 and self._cursor.seq == self.header.after_seq + 1

    def _verify_plan(self, record: EntryContent) -> None:
        expected_plan = self._expected_plan
        if not expected_plan or expected_plan != (record["request"], compute_json_digest(record["plan"])):
            raise IntegrityCheckError(
                f"The plan after entry {self._cursor.seq} is not the one that was submitted.", code="plan_altered"
            )
        self.plan_request_ids.add(expected_plan.request_id)
        self._expected_plan = None

    def _verify_signature(self, public_key: Ed25519PublicKey, signature: str) -> None:
        if self._cursor.seq != self.header.last_seq:
            raise IntegrityCheckError(
                f"It ends at entry {self._cursor.seq}, and should end at entry {self.header.last_seq}.",
                code="last_entry_mismatch",
            )
        if not is_valid_signature(public_key, build_signed_text(self._header_record, self._cursor.hash), signature):
            if format_public_key(public_key).endswith(self.header.key_suffix):
                raise IntegrityCheckError(
                    "Its signature does not match, so it was changed after it was made.", code="signature_invalid"
                )
            raise IntegrityCheckError(
                f"It is not signed with your key. It names one that ends in {self.header.key_suffix!r}.",
                code="key_mismatch",
            )
        if next(self._records, None) is not None:
            raise IntegrityCheckError("Something has been added after its signature.", code="trailing_data")


def _parse_records(lines: Iterable[str]) -> Iterator[dict[str, object]]:
    """Yield the JSON object on each line, skipping blank lines and empty objects."""
    decoder = json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys)
    for line_number, line in enumerate(lines, 1):
        try:
            record = decoder.decode(line) if line.strip() else {}
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise IntegrityCheckError(
                f"Line {line_number} is not a JSON object. Use the file as it was downloaded.", code="invalid_json"
            )
        if record:
            yield record


def _reject_duplicate_keys(items: list[tuple[str, object]]) -> dict[str, object]:
    """With a duplicate key, a reader could see one value while the verifier checks the other."""
    record = dict(items)
    if len(record) != len(items):
        raise IntegrityCheckError("A line gives the same field twice.", code="duplicate_key")
    return record


def _parse_header(record: Mapping[str, object]) -> EvidenceHeader:
    if record.get("format") != EVIDENCE_FORMAT:
        hint = " It is a plain export of the log, which is not signed." if "seq" in record else ""
        raise IntegrityCheckError(f"It is not an evidence file.{hint}", code="not_evidence")
    if record.get("version") != EVIDENCE_VERSION:
        raise IntegrityCheckError(
            f"It is in version {record.get('version')!r} of the format, and this reads version {EVIDENCE_VERSION}.",
            code="version_unsupported",
        )
    try:
        return msgspec.convert(record, EvidenceHeader)
    except msgspec.ValidationError as error:
        raise IntegrityCheckError(f"Its first line is damaged: {error}.", code="header_invalid") from error
