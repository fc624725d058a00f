"""The signing key. It is stored in the data directory, so access to the database is not enough to sign."""

from functools import lru_cache
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings

from replication.audit.domain.signatures import SIGNING_KEY_FILENAME, is_valid_signature, parse_private_key
from replication.audit.files import log_file_errors, replace_atomically
from replication.audit.models import AuditHead

_parse_private_key_cached = lru_cache(maxsize=1)(parse_private_key)


def get_signing_key_path() -> Path:
    return Path(settings.DATA_DIR, SIGNING_KEY_FILENAME)


def get_next_signing_key_path() -> Path:
    """Return the path of a rotated key, where it stays until a transaction that it signed has committed."""
    return get_signing_key_path().with_suffix(".next")


def load_signing_key(path: Path | None = None) -> Ed25519PrivateKey | None:
    """Return the key in `path`, by default the current one, or None if it is missing, forbidden or malformed.

    A transient `OSError`, such as too many open files, is raised: it must not be mistaken for a lost key.
    """
    try:
        return _parse_private_key_cached((path or get_signing_key_path()).read_text())
    except FileNotFoundError, PermissionError, ValueError:
        return None


def load_key_for_head(head: AuditHead, path: Path | None = None) -> Ed25519PrivateKey | None:
    """Return the key in `path` only if it signed `head`. Extending any other head would sign a tampered log."""
    key = load_signing_key(path)
    if key and is_valid_signature(key.public_key(), head.chain_head.signed_text, head.signature):
        return key
    return None


def generate_signing_key(path: Path) -> Ed25519PrivateKey:
    """Write a new key to `path`, and return it."""
    key = Ed25519PrivateKey.generate()
    with replace_atomically(path) as file:
        file.write(f"{key.private_bytes_raw().hex()}\n".encode())
    return key


def activate_next_signing_key(head: AuditHead) -> Ed25519PrivateKey | None:
    """If a rotated key signed `head`, make it the current key and return it."""
    key = load_key_for_head(head, get_next_signing_key_path())
    if key:
        with log_file_errors():
            get_next_signing_key_path().replace(get_signing_key_path())
    return key
