"""`mirrordeck verify FILE`. It needs no settings, database or data directory, so an auditor can run it anywhere."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from replication.audit.domain.evidence_verifier import EvidenceVerifier
from replication.audit.domain.hash_chain import IntegrityCheckError, format_entry_count
from replication.audit.domain.signatures import SIGNING_KEY_FILENAME, Checkpoint, format_public_key, parse_private_key
from replication.common.configuration import get_data_directory
from replication.common.formatting import format_count, format_timestamp

# In characters. The plan for a thousand pairs is one line of about two million.
_MAX_LINE_LENGTH = 30_000_000


class FileVerificationError(Exception):
    """The file is not intact, or could not be verified. The message is the command's error output."""


def verify_evidence_file(
    path: Path, public_key: Ed25519PublicKey | None, trusted_checkpoints: Sequence[Checkpoint]
) -> None:
    """Print a summary of the file, or raise `FileVerificationError`. `public_key` defaults to this machine's."""
    public_key = public_key or _load_local_public_key()
    if public_key is None:
        raise FileVerificationError(
            "Nothing was checked. Give the installation's public key with --key; `mirrordeck key` prints it."
        )
    if not all(checkpoint.is_signed_by(public_key) for checkpoint in trusted_checkpoints):
        raise FileVerificationError("Nothing was checked. The head that you kept is not signed with this key.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = iter(partial(file.readline, _MAX_LINE_LENGTH), "")
            verifier = EvidenceVerifier(lines, trusted_checkpoints)
            verifier.verify_signature_and_chain(public_key)
    except OSError as error:
        raise FileVerificationError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise FileVerificationError(f"{path} is not UTF-8 text. Use the file as it was downloaded.") from error
    except IntegrityCheckError as error:
        raise FileVerificationError(f"The evidence file is NOT intact. {error}") from error
    _print_summary(verifier, public_key, trusted_checkpoints)


def _print_summary(
    verifier: EvidenceVerifier, public_key: Ed25519PublicKey, trusted_checkpoints: Sequence[Checkpoint]
) -> None:
    header = verifier.header
    print(f"The evidence file is intact, and complete for {header.scope}.")
    print(
        f"It has {format_entry_count(verifier.in_scope_entry_count)} "
        f"and {format_count(len(verifier.plan_request_ids), 'plan')} for that, "
        f"in an unbroken run from entry {header.after_seq + 1} to entry {header.last_seq}."
    )
    print(
        f"Made by {header.created_by} at {format_timestamp(header.created_at)}, "
        f"and signed with {format_public_key(public_key)}."
    )
    for checkpoint in trusted_checkpoints:
        seq = checkpoint.head.seq
        if header.after_seq < seq <= header.last_seq:
            print(f"Your head at entry {seq} matches.")
        else:
            print(f"Your head at entry {seq} is outside this file, and was not compared.")
    for gap in header.gaps:
        print(gap)


def _load_local_public_key() -> Ed25519PublicKey | None:
    try:
        return parse_private_key((get_data_directory() / SIGNING_KEY_FILENAME).read_text()).public_key()
    except OSError, ValueError:
        return None
