"""Cleanup that runs even if this process is killed with SIGKILL."""

import os
import signal
import subprocess
from contextlib import suppress
from typing import Self


def start_watchdog(shell_command: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Start a shell, in a new process group, that runs `shell_command` with `arguments` once its stdin is closed.

    The kernel closes that pipe when this process exits, for any reason.
    """
    script = f"trap '' HUP INT TERM; read -r line; {shell_command}"
    return subprocess.Popen(
        ["/bin/sh", "-c", script, "watchdog", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        process_group=0,
    )


class ProcessGroup:
    """A child `process` and its descendants, which are all killed by `kill()` or when this process exits."""

    def __init__(self, arguments: list[str], *, quiet: bool = False) -> None:
        self._arguments = arguments
        self._quiet = quiet
        self._watchdog = start_watchdog("kill -s KILL 0")
        self.process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL if quiet else None,
            process_group=self._watchdog.pid,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        # The watchdog is reaped only below, so its id cannot have been reused for another group.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._watchdog.communicate()
        self.process.wait()

    def restart(self) -> ProcessGroup:
        """Kill what remains of this group, such as workers that hold a port, and return its replacement."""
        self.kill()
        return ProcessGroup(self._arguments, quiet=self._quiet)
