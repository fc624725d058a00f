"""Detecting that a process starts while no other process of the installation is alive.

The web server, the workers and `mirrordeck advance` each hold a shared `flock` on a file in the data directory.
A process that finds no holder writes a new run id to that file, which `audited_transaction()` compares with the stored
one. Starting therefore needs no database connection, and no call can be sent before the restart is recorded.
"""

import fcntl
import logging
import os
import uuid
from pathlib import Path

from django.conf import settings

_LOCK_FILE = "processes.lock"
# Serialises starts, so that a process never mistakes another's unfinished start for a running installation.
_STARTUP_LOCK_FILE = "startup.lock"

# The data directories in which this process failed to register, until that has been recorded as a restart.
unregistered_directories: set[Path] = set()


def register_process() -> int | None:
    """Take the shared lock, and return its file descriptor. The lock is held until that is closed or the process exits.

    If the data directory cannot be locked or written, return None and count this start as a restart: a full disk
    must not prevent a promote.
    """
    try:
        with (settings.DATA_DIR / _STARTUP_LOCK_FILE).open("a") as startup_lock:
            fcntl.flock(startup_lock, fcntl.LOCK_EX)
            return _acquire_shared_lock(settings.DATA_DIR / _LOCK_FILE)
    except OSError as error:
        logging.getLogger(__name__).error("Cannot register this process, so its start counts as a restart: %s", error)
        unregistered_directories.add(settings.DATA_DIR)
        return None


def read_run_id() -> str:
    """Return the current run id, or an empty string if no process has registered or the file cannot be read."""
    try:
        return (settings.DATA_DIR / _LOCK_FILE).read_bytes().hex()
    except OSError:
        return ""


def _acquire_shared_lock(path: Path) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if _try_exclusive_lock(descriptor):
            os.pwrite(descriptor, uuid.uuid4().bytes, 0)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _try_exclusive_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
