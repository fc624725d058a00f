"""File operations that the key store and the checkpoint store share."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

logger = logging.getLogger(__name__)


@contextmanager
def log_file_errors() -> Iterator[None]:
    """Log and suppress `OSError`, which must not prevent a promote (rule 8). The next checkpoint covers the gap."""
    try:
        yield
    except OSError as error:
        logger.error("The audit log's files in the data directory are not up to date: %s", error)


@contextmanager
def replace_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file with mode 0600. If the block succeeds, sync it to disk and rename it to `path`."""
    temporary_path = path.with_name(f"{path.name}.{secrets.token_hex(8)}")
    temporary_path.touch(0o600)
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)
    finally:
        os.close(directory_descriptor)
