"""Ed25519 signatures over the head of the hash chain.

A *checkpoint* is a published line of text, identical in the data directory, the database and notifications.
The *head signature* is stored only in `AuditHead`. Each commit replaces it, so only a real backup has one for an
earlier head. That distinguishes a restore from a log whose newest entries someone has deleted.

The signed texts and the checkpoint line are format version 1, and must not change.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

SIGNING_KEY_FILENAME = "signing-key"
UNSIGNED = "unsigned"
_CHECKPOINT_PATTERN = re.compile(
    rf"mirrordeck-head/1/(\d{{1,9}})/(\d{{1,18}})/([0-9a-f]{{64}})/(\d{{8}}T\d{{6}}Z)/([0-9a-f]{{128}}|{UNSIGNED})"
)


@dataclass(frozen=True, order=True, slots=True)
class ChainHead:
    """A restore starts a new epoch, so heads sort chronologically even when sequence numbers are reused."""

    epoch: int
    seq: int
    hash: str

    @property
    def signed_text(self) -> str:
        return f"mirrordeck-stamp/1/{self.epoch}/{self.seq}/{self.hash}"


@dataclass(frozen=True, order=True, slots=True)
class Checkpoint:
    head: ChainHead
    timestamp: str
    signature: str = UNSIGNED

    @property
    def signed_text(self) -> str:
        return f"mirrordeck-head/1/{self.head.epoch}/{self.head.seq}/{self.head.hash}/{self.timestamp}"

    @property
    def created_at(self) -> datetime:
        return datetime.fromisoformat(self.timestamp)

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        return is_valid_signature(key, self.signed_text, self.signature)

    def __str__(self) -> str:
        return f"{self.signed_text}/{self.signature}"


def create_checkpoint(head: ChainHead, now: datetime, key: Ed25519PrivateKey | None) -> Checkpoint:
    """Return a checkpoint of `head`. If `key` is None it is unsigned, and records only the position of the log."""
    checkpoint = Checkpoint(head, f"{now.astimezone(UTC):%Y%m%dT%H%M%SZ}")
    if key is None:
        return checkpoint
    return replace(checkpoint, signature=sign_text(key, checkpoint.signed_text))


def parse_checkpoints(text: str) -> Iterator[Checkpoint]:
    """Yield every checkpoint in `text`, ignoring anything else."""
    for epoch, seq, entry_hash, timestamp, signature in _CHECKPOINT_PATTERN.findall(text):
        yield Checkpoint(ChainHead(int(epoch), int(seq), entry_hash), timestamp, signature)


def sign_text(key: Ed25519PrivateKey, text: str) -> str:
    return key.sign(text.encode()).hex()


def is_valid_signature(key: Ed25519PublicKey, text: str, signature: str) -> bool:
    try:
        key.verify(bytes.fromhex(signature), text.encode())
    except InvalidSignature, ValueError:
        return False
    return True


def format_public_key(key: Ed25519PublicKey) -> str:
    return key.public_bytes_raw().hex()


def parse_public_key(text: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(bytes.fromhex(text))


def parse_private_key(text: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(text))
