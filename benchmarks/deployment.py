"""A deployment under test: its database, broker and processes, and one more process that runs probes."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks.emulator import RemoteEmulator
from benchmarks.http_client import HttpClient
from benchmarks.probes import PASSWORD, initialize_database, wait_for_workers, wait_until
from benchmarks.remote import RemoteProcess, set_up_django
from tests.support.installation import Installation


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


class Deployment:
    def __init__(self, installation: Installation, probe_process: RemoteProcess) -> None:
        self._installation = installation
        # Calls a function in a process that has this deployment's settings.
        self.run_probe = probe_process
        self.directory: Path = installation.directory
        self.url: str = installation.url
        self.output_path = self.directory / "output"

    def run_command(
        self, *arguments: str | Path, expected_status: int = 0, env: Mapping[str, str] | None = None
    ) -> Cost:
        """Run `mirrordeck` with `arguments`, and write its standard output to `output_path`."""
        start_time = time.perf_counter()
        peak_bytes = 0
        with self.output_path.open("w") as output:
            process = psutil.Popen(
                [sys.executable, "-m", "dashboard", *arguments],
                env={**self._installation.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
            )
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak_bytes = max(peak_bytes, process.memory_info().rss)
                time.sleep(0.01)
        if process.returncode != expected_status:
            raise RuntimeError(f"{arguments} exited with {process.returncode}: {self.output_path.read_text()[-2000:]}")
        return Cost(time.perf_counter() - start_time, peak_bytes / 1e6)

    def start_server(self, *, only_web: bool = False) -> float:
        """Return the seconds until the first page. Unless `only_web` is set, also wait for the workers."""
        start_time = time.perf_counter()
        arguments = ["--only", "web"] if only_web else []
        self._server = psutil.Process(self._installation.start_command("serve", *arguments).pid)
        HttpClient(self.url).wait_for_server()
        seconds = time.perf_counter() - start_time
        if not only_web:
            self.run_probe(wait_for_workers)
        self.wait_until_idle()
        return seconds

    def stop_server(self) -> None:
        self._server.terminate()
        wait_until(lambda: self._server.status() == psutil.STATUS_ZOMBIE)

    def sign_in(self, username: str) -> HttpClient:
        return HttpClient(self.url).sign_in(username, PASSWORD)

    def get_max_process_megabytes(self) -> float:
        return max(process.memory_info().rss for process in self._list_processes()) / 1e6

    def wait_until_idle(self) -> None:
        previous_cpu_seconds = -1.0
        while (cpu_seconds := self._get_cpu_seconds()) - previous_cpu_seconds > 0.1:
            previous_cpu_seconds = cpu_seconds
            time.sleep(0.4)

    def _list_processes(self) -> list[psutil.Process]:
        return [self._server, *self._server.children(recursive=True)]

    def _get_cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._list_processes())


@contextmanager
def create_deployment(stack: str, emulator: RemoteEmulator, project_ids: Sequence[str]) -> Iterator[Deployment]:
    """Yield a migrated deployment that has the users "operator" and "approver", and has not polled."""
    with (
        tempfile.TemporaryDirectory() as directory,
        Installation(Path(directory), emulator.address, ",".join(project_ids)) as installation,
    ):
        del installation.env["MIRRORDECK_GOOGLE_TIMEOUT"]
        if stack == "postgresql":
            installation.use_postgres_and_redis()
        with RemoteProcess(partial(set_up_django, installation.env)) as probe_process:
            probe_process(initialize_database)
            yield Deployment(installation, probe_process)
        if installation.log_path.exists() and "Traceback" in (log := installation.log_path.read_text()):
            raise SystemExit(f"Mirrordeck logged an error:\n{log}")
