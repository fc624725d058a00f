"""A standard output that writes everything or raises."""

import io
import os
import sys
from collections.abc import Buffer


class OutputError(Exception):
    """Not an `OSError`, which argparse ignores and commands would attribute to their own files."""


class _RawOutput(io.FileIO):
    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise OutputError(
                f"Cannot write to standard output: {error.strerror}. The output is incomplete, so discard it. "
                "Any change that the command made was kept."
            ) from error


def install_checked_stdout() -> None:
    """Replace `sys.stdout` with a stream that raises `OutputError` on a failed write.

    It is always buffered, because Python's unbuffered text stream discards the rest of a partial write.
    With PYTHONUNBUFFERED, it is flushed after each line.
    """
    original = sys.stdout
    if not isinstance(original, io.TextIOWrapper):
        return
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(_RawOutput(original.fileno(), "w", closefd=False)),
        encoding=original.encoding,
        errors=original.errors,
        line_buffering=original.line_buffering or original.write_through,
    )


def discard_stdout() -> None:
    """Redirect standard output to the null device, so that flushing what is still buffered does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
