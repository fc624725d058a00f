"""Create a directory that appears complete or not at all, and whose partial contents do not stay behind."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from replication.common.watchdog import start_watchdog

_STAGING_PREFIX = ".mirrordeck-staging-"
_CONTENTS_DIRECTORY = "contents"


@contextmanager
def create_staged_directory(destination: Path) -> Iterator[Path]:
    """Yield an empty private directory, and rename it to `destination` if the block succeeds.

    A watchdog deletes the staging directory however this process ends. If the watchdog dies too, as in a power
    failure, the next call with the same parent directory deletes it.
    """
    _remove_abandoned_directories(destination.parent)
    staging_directory = Path(mkdtemp(prefix=_STAGING_PREFIX, dir=destination.parent))
    with start_watchdog('rm -rf -- "$1"', str(staging_directory)), _open_descriptor(staging_directory) as descriptor:
        with suppress(OSError):  # without locks, as on some network file systems, no other call can lock it either
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        contents = staging_directory / _CONTENTS_DIRECTORY
        contents.mkdir(0o700)
        yield contents
        for path in contents.iterdir():
            with _open_descriptor(path) as file_descriptor:
                os.fsync(file_descriptor)  # some file systems report a full disk only now
        contents.rename(destination)


def _remove_abandoned_directories(parent: Path) -> None:
    # The contents directory is created under the lock, so an unlocked one has no live owner.
    for contents in parent.glob(f"{_STAGING_PREFIX}*/{_CONTENTS_DIRECTORY}"):
        with suppress(OSError), _open_descriptor(contents.parent) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(contents.parent)


@contextmanager
def _open_descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
