"""Encrypting the secrets that the database stores. The key is outside the database, so a dump reveals none."""

from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet
from django.utils.crypto import salted_hmac

# Changing this makes every stored secret unreadable.
_KEY_SALT = "mirrordeck.vault"


def encrypt_secret(plaintext: str) -> str:
    return _build_fernet().encrypt(plaintext.encode()).decode()


def decrypt_secret(ciphertext: str) -> str:
    """Raise `InvalidToken` if `ciphertext` was encrypted under a different `SECRET_KEY`."""
    return _build_fernet().decrypt(ciphertext).decode()


def _build_fernet() -> Fernet:
    key = salted_hmac(_KEY_SALT, "", algorithm="sha256").digest()
    return Fernet(urlsafe_b64encode(key))
