"""An installation on PostgreSQL and Redis with two job workers and two beats, and an emulator."""

import asyncio
import signal
import sys
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress

import psycopg
from psycopg.rows import namedtuple_row

from dashboard.supervisor import build_process_command
from replication.emulator.behaviour import Behaviour
from replication.emulator.cloud import Cloud
from replication.emulator.errors import ApiError, StatusCode
from replication.emulator.faults import VERBS_BY_METHOD
from replication.emulator.server import Server
from replication.integrations.netapp.names import VolumeName
from tests.support.http_session import HttpSession
from tests.support.installation import HOST, ROOT, Installation, is_listening, wait_until

JOB_WORKERS = ("jobs-1", "jobs-2")
BEATS = ("beat-1", "beat-2")
CYCLING_PAIR_COUNT = 60


class EmulatorProxy:
    """One process's endpoint of the emulator, so that a fault can target the process that made a call."""

    def __init__(self, deployment, name):
        self.deployment = deployment
        self.name = name
        self.behaviour = deployment.cloud.behaviour
        self.now = deployment.cloud.now

    async def serve_request(self, request):
        if request.method in VERBS_BY_METHOD:
            committed_seq = await asyncio.to_thread(self.deployment.get_head_seq)
            self.deployment.received_calls.append((request, self.deployment.cloud.now(), committed_seq))
        if await self._intercept(request, "lost"):
            raise ApiError(StatusCode.UNAVAILABLE, "The connection was reset.")
        reply = await self.deployment.cloud.serve_request(request)
        await self._intercept(request, "accepted")
        return reply

    async def _intercept(self, request, outcome):
        """If an interceptor matches `request`, hold the call until it is released, and return True."""
        interceptor = self.deployment.interceptors.get((self.name, request.method, outcome))
        if interceptor and interceptor.set_running_or_notify_cancel():
            self.deployment.interceptors = {}
            released = Future()
            released.set_running_or_notify_cancel()
            interceptor.set_result((self.name, released))
            await asyncio.wrap_future(released)
            return True
        return False


class FaultDeployment(Installation):
    def __init__(self, directory):
        super().__init__(directory, f"{HOST}:1")  # until `start_all` has started an emulator
        self.cloud = Cloud(Behaviour(latency=0.05, operation_seconds=1, quota_per_minute=None))
        self.env |= {"MIRRORDECK_GOOGLE_TIMEOUT": "3"}
        self.journal_path = directory / "writes"
        # The driver exits when this file exists.
        self.stop_file = directory / "stop"
        self.services = {}
        self.resume_timers = {}
        self.interceptors = {}
        # For each mutating call: the request, its time, and the `seq` of the newest audit entry committed by then.
        self.received_calls = []
        self.injected_fault_names = []
        self.violations = []

    def start_all(self, seed, spare_pair_count):
        for index in range(CYCLING_PAIR_COUNT):
            self._add_pair(f"cycling-{index}")
        self.spare_pairs = [self._add_pair(f"spare-{index}") for index in range(spare_pair_count)]
        emulator_server = self.enter_context(Server(self.cloud))
        self.env["NETAPP_EMULATOR_HOST"] = emulator_server.grpc_address
        self.use_postgres_and_redis()
        self.create_users("secret")
        for name in ("web", "polls", *JOB_WORKERS, *BEATS):
            self.services[name] = self.start_service(
                build_process_command(name.partition("-")[0], HOST, self.port),
                stop_signal=signal.SIGTERM if name == "web" else signal.SIGKILL,
                NETAPP_EMULATOR_HOST=self.enter_context(Server(EmulatorProxy(self, name))).grpc_address,
                PGAPPNAME=name,
            )
        arguments = f"{seed}, {emulator_server.rest_address!r}, {str(self.journal_path)!r}, {str(self.stop_file)!r}"
        code = f"from tests.chaos.processes.driver import run_driver; run_driver({arguments})"
        self.driver = self.start_service(
            [sys.executable, ROOT / "manage.py", "shell", "--no-imports", "--command", code]
        )
        self.callback(self.resume_all_processes)
        wait_until(lambda: is_listening(self.port))
        self.operator = HttpSession(self, "operator")
        self.approver = HttpSession(self, "approver")
        wait_until(lambda: self.received_calls, 90)

    def _add_pair(self, name):
        volumes = [
            VolumeName(f"projects/shop/locations/{location}/volumes/{name}") for location in ("us-east4", "us-central1")
        ]
        self.cloud.add_pair(*map(str, volumes), schedule="DAILY")
        return volumes

    def connect(self):
        return psycopg.connect(self.postgres.url, connect_timeout=5, row_factory=namedtuple_row)

    def fetch_rows(self, query):
        with self.connect() as database:
            return database.execute(query).fetchall()

    def get_head_seq(self):
        with suppress(psycopg.OperationalError):
            return self.fetch_rows("SELECT seq FROM replication_audithead")[0].seq

    def list_active_steps(self):
        """Return the steps that have neither ended nor prompted an operator."""
        return self.fetch_rows(
            "SELECT job_id, type_name, phase, status_message FROM replication_step "
            "WHERE phase IN ('waiting', 'sending', 'running', 'confirming')"
        )

    @contextmanager
    def intercept_call(self, names, methods, timeout_seconds, outcome="accepted"):
        """Hold the next call of `methods` by a process in `names`, and yield that name, or None after the timeout."""
        interceptor = Future()
        self.interceptors = {(name, method, outcome): interceptor for name in names for method in methods}
        with suppress(TimeoutError):
            interceptor.result(timeout_seconds)
        self.interceptors = {}
        name, released = (None, Future()) if interceptor.cancel() else interceptor.result()
        try:
            yield name
        finally:
            released.set_result(None)

    def kill_and_restart(self, name):
        self.resume_process(name)
        if (status := self.services[name].process.poll()) is not None:
            self.violations.append(f"{name} ended by itself, with status {status}.")
        self.services[name].terminate(signal.SIGKILL)
        self.services[name].start()

    def freeze_process(self, name, seconds):
        if previous_timer := self.resume_timers.get(name):
            previous_timer.cancel()
        self.services[name].process.send_signal(signal.SIGSTOP)
        timer = self.resume_timers[name] = threading.Timer(seconds, self.resume_process, [name])
        timer.start()

    def resume_process(self, name):
        if timer := self.resume_timers.pop(name, None):
            timer.cancel()
            self.services[name].process.send_signal(signal.SIGCONT)

    def resume_all_processes(self):
        for name in list(self.resume_timers):
            self.resume_process(name)
