"""The checkpoint file and the origin file, both in the data directory.

The files are written only after the database has committed. A crash can therefore leave them behind the database,
which is harmless, but never ahead of it, which would be detected as a restore.
"""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from django.conf import settings

from replication.audit.domain.signatures import ChainHead, Checkpoint, parse_checkpoints
from replication.audit.files import log_file_errors, replace_atomically
from replication.audit.models import AuditEntry, AuditHead, StoredCheckpoint

# About 8,000 checkpoints.
_MAX_CHECKPOINT_FILE_BYTES = 2_000_000
# Processes append without a lock, because a frozen process would never release it. The newest checkpoint is therefore
# within this distance of the end of the file, but not always on the last line.
_TAIL_BYTES = 8192
_QUERY_BATCH_SIZE = 2000
# Linux's ioctl for an inode's generation number, which distinguishes files that reuse an inode.
_FS_IOC_GETVERSION = 0x80087601
_MTIME_TOLERANCE_SECONDS = 2


def get_checkpoint_path() -> Path:
    return Path(settings.DATA_DIR, "checkpoints")


def append_checkpoint(checkpoint: Checkpoint, *, should_fsync: bool = False) -> None:
    with get_checkpoint_path().open("a") as file:
        print(checkpoint, file=file, flush=True)
        if should_fsync:
            os.fsync(file.fileno())


def compact_checkpoints() -> None:
    """Halve an oversized checkpoint file: keep its newest quarter, and every third line of the rest.

    The newest checkpoint covers all earlier entries. Older ones only help to locate where a chain was rebuilt.
    """
    path = get_checkpoint_path()
    with log_file_errors():
        if path.stat().st_size <= _MAX_CHECKPOINT_FILE_BYTES:
            return
        lines = path.read_bytes().splitlines(keepends=True)
        old_line_count = len(lines) * 3 // 4
        with replace_atomically(path) as file:
            file.writelines(lines[:old_line_count:3] + lines[old_line_count:])


def read_recent_checkpoints() -> list[Checkpoint] | None:
    """Return the checkpoints at the end of the file, newest first, or None if the file exists but is unreadable."""
    try:
        with get_checkpoint_path().open("rb") as file:
            tail_offset = max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES)
            # Fall back to the whole file, because a power failure can leave any number of null bytes at its end.
            for offset in (tail_offset, 0):
                file.seek(offset)
                text = file.read().decode(errors="replace")
                if checkpoints := sorted(parse_checkpoints(text), reverse=True):
                    return checkpoints
    except FileNotFoundError:
        pass
    except OSError:
        return None
    return []


def read_latest_checkpoint() -> Checkpoint | None:
    checkpoints = read_recent_checkpoints()
    return checkpoints[0] if checkpoints else None


def iterate_checkpoints() -> Iterator[Checkpoint]:
    """Yield every checkpoint in the file, and then every one in the database."""
    with suppress(FileNotFoundError), get_checkpoint_path().open(errors="replace") as file:
        for line in file:
            yield from parse_checkpoints(line)
    last_seq = -1
    while rows := list(StoredCheckpoint.objects.filter(seq__gt=last_seq).order_by("seq")[:_QUERY_BATCH_SIZE]):
        yield from parse_checkpoints(" ".join(row.line for row in rows))
        last_seq = rows[-1].seq


def is_head_in_log(head: ChainHead) -> bool:
    return not head.seq or AuditEntry.objects.filter(seq=head.seq, hash=head.hash).exists()


def extends_checkpoint(head: AuditHead, checkpoint: Checkpoint) -> bool:
    """Return whether `head` is the head of `checkpoint`, or a descendant of it in the same epoch."""
    if checkpoint.head.epoch != head.epoch:
        return False
    return checkpoint.head == head.chain_head or (checkpoint.head.seq < head.seq and is_head_in_log(checkpoint.head))


def get_origin_path() -> Path:
    """Return the path of the file that contains its own identity. In a copy of the directory, the two differ."""
    return Path(settings.DATA_DIR, "origin")


def rewrite_origin_file() -> None:
    """Create a new inode, so that even a backup that is copied over the existing file contains another identity."""
    with log_file_errors(), replace_atomically(get_origin_path()) as file:
        file.write(get_file_identity(file).encode())


def get_file_identity(file: BinaryIO) -> str:
    """Return `inode/generation`, which a copy cannot preserve. The generation is empty if it is not supported."""
    generation = ""
    if sys.platform == "linux":
        with suppress(OSError):
            generation = fcntl.ioctl(file, _FS_IOC_GETVERSION, bytes(8)).hex()
    return f"{os.fstat(file.fileno()).st_ino}/{generation}"


def get_copied_directory_id() -> str:
    """Return the identity of the origin file if the data directory is a copy, or else an empty string."""
    with suppress(OSError), get_origin_path().open("rb") as file:
        identity = get_file_identity(file)
        stat = os.fstat(file.fileno())
        # A file system without generations may also renumber its inodes. There, only a backdated file counts as a copy.
        has_generation = not identity.endswith("/")
        is_backdated = stat.st_ctime - stat.st_mtime > _MTIME_TOLERANCE_SECONDS
        if (has_generation or is_backdated) and file.read() not in (b"", identity.encode()):
            return identity
    return ""
