"""The command line of each process of an installation, and the supervisor that keeps them running."""

import argparse
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Self

from replication.common.runtime.names import PROCESS_NAMES
from replication.common.watchdog import ProcessGroup

LOOPBACK_ADDRESS = "127.0.0.1"
_SHUTDOWN_TIMEOUT_SECONDS = 40


def add_address_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default=LOOPBACK_ADDRESS, help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")


def build_local_url(host: str, port: int) -> str:
    reachable_host = {"0.0.0.0": LOOPBACK_ADDRESS, "::": "::1"}.get(host, host)
    return f"http://{_format_address(reachable_host, port)}/"


def _format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def build_process_command(name: str, host: str, port: int) -> list[str]:
    """Return the arguments that start the process `name`, one of `PROCESS_NAMES`."""
    # Django's checks import every view. The job worker would otherwise do that in its first `reverse()` call,
    # while it holds the write lock.
    celery = f"celery --app dashboard.celery --quiet {'' if name == 'jobs' else '--skip-checks'}"
    worker = (
        f"{celery} worker --without-gossip --without-mingle --without-heartbeat --hostname {name}@%h "
        "--include replication.tasks"
    )
    command_lines = {
        "web": (
            f"gunicorn dashboard.wsgi --bind {_format_address(host, port)} --workers 2 --threads 12 "
            "--log-level warning --preload --graceful-timeout 5 --no-control-socket"
        ),
        # One thread for each scheduled task that may be slow, and spare ones for the heartbeat.
        "polls": f"{worker} --queues polls --concurrency 6",
        # Three partitions of `worker_slots`.
        "jobs": f"{worker} --queues jobs --concurrency 48",
        "beat": f"{celery} beat",
        "notices": "dashboard notify",
    }
    return [sys.executable, "-m", *command_lines[name].split()]


def find_free_port(host: str, port: int = 0) -> int:
    """Return `port`, or an unused port if it is 0. Raise `SystemExit` if it cannot be bound."""
    address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=address_family) as server_socket:
            return int(server_socket.getsockname()[1])
    except (OSError, OverflowError) as error:
        reason = str(error).partition(" (while")[0].rstrip(".")
        raise SystemExit(f"Cannot listen on {host}, port {port}: {reason}. Choose another with --port.") from error


class Supervisor:
    """Restarts any child process that exits. On SIGTERM, SIGINT or SIGHUP, shuts all of them down gracefully."""

    def __init__(self) -> None:
        self._children: dict[str, ProcessGroup] = {}
        self._stop_event = threading.Event()

    def __enter__(self) -> Self:
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(signal_number, lambda *_: self._stop_event.set())
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children.values():
            child.process.terminate()
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        for child in self._children.values():
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
            child.kill()

    def start_process(self, name: str, arguments: list[str], *, quiet: bool = False) -> None:
        self._children[name] = ProcessGroup(arguments, quiet=quiet)

    def start_all_processes(self, host: str, port: int) -> None:
        for name in PROCESS_NAMES:
            self.start_process(name, build_process_command(name, host, port))
        self.wait_until_listening("web", host, port)

    def wait_until_listening(self, name: str, host: str, port: int) -> None:
        while not self._stop_event.wait(0.05):
            if self._children[name].process.poll() is not None:
                raise SystemExit(f"The {name} process did not start. Its message is above.")
            try:
                socket.create_connection((host, port), timeout=1).close()
            except OSError:
                continue
            return

    def run_until_stopped(self) -> None:
        while not self._stop_event.wait(1):
            for name, child in self._children.items():
                if (exit_status := child.process.poll()) is not None and not self._stop_event.is_set():
                    with suppress(OSError):  # a full log disk must not prevent the restart
                        print(f"The {name} process ended with status {exit_status}. Restarting it.", file=sys.stderr)
                    self._children[name] = child.restart()
