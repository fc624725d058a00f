"""Starts Mirrordeck, PostgreSQL and Redis as real processes, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from dashboard.supervisor import find_free_port

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"
MIRRORDECK_COMMAND = [sys.executable, "-m", "dashboard"]
POLL_SCRIPT = "from replication.polling.services.scheduler import run_poll; run_poll()\n"
_MIGRATE_SCRIPT = """
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.management import call_command
PBKDF2PasswordHasher.iterations = 1
call_command("migrate", verbosity=0)
"""
_CREATE_USERS_SCRIPT = """
from replication.authentication.users.services import add_user
for role in "operator", "approver", "auditor", "admin": add_user(role, [role], {password!r}, actor="test")
"""


def wait_until(condition, timeout_seconds=45):
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_seconds} s"
        time.sleep(0.05)
    return result


def find_program(program, *extra_directories):
    path = os.pathsep.join([os.environ["PATH"], *map(str, extra_directories)])
    return shutil.which(program, path=path) or pytest.skip(f"{program} is not installed")


def find_postgres():
    """Return the directory of PostgreSQL's server programs."""
    debian_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return Path(find_program("initdb", *debian_directories)).resolve().parent


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Service:
    """A process that can be terminated and restarted."""

    def __init__(self, arguments, *, url="", is_ready=lambda: True, stop_signal=signal.SIGTERM, **options):
        self.arguments = arguments
        self.url = url
        self.is_ready = is_ready
        self.stop_signal = stop_signal
        self.options = options

    def start(self):
        self.process = subprocess.Popen(
            self.arguments, stdin=subprocess.DEVNULL, start_new_session=True, **self.options
        )
        wait_until(self.is_ready)

    def terminate(self, stop_signal=None):
        self.process.send_signal(stop_signal or self.stop_signal)
        self.process.send_signal(signal.SIGCONT)
        try:
            self.process.wait(45)
        finally:
            if self.process.poll() is None:
                os.killpg(self.process.pid, signal.SIGKILL)

    def __enter__(self):
        try:
            self.start()
        except AssertionError:
            self.terminate()
            raise
        return self

    def __exit__(self, *_):
        self.terminate()


@contextmanager
def run_postgres():
    programs = find_postgres()
    port = find_free_port(HOST)
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        if owner:
            shutil.chown(directory, "postgres")
        process_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": directory, **owner}
        initdb = [programs / "initdb", "-D", "db", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(initdb, check=True, **process_options)
        readiness_command = [programs / "pg_isready", "-q", "-h", HOST, "-p", str(port)]
        with Service(
            [programs / "postgres", "-D", "db", "-h", HOST, "-p", str(port), "-k", directory],
            url=f"postgres://postgres@{HOST}:{port}/postgres",
            is_ready=lambda: subprocess.run(readiness_command).returncode == 0,
            stop_signal=signal.SIGINT,
            **process_options,
        ) as server:
            yield server


def create_redis_service():
    port = find_free_port(HOST)
    arguments = [find_program("redis-server"), "--bind", HOST, "--port", str(port), "--save", ""]
    return Service(
        arguments, url=f"redis://{HOST}:{port}/0", is_ready=lambda: is_listening(port), stdout=subprocess.DEVNULL
    )


class Installation(ExitStack):
    """Uses SQLite by default. Its processes run the code in `source_directory`, and all write to `log_path`."""

    def __init__(self, directory, emulator_address, projects="shop"):
        super().__init__()
        self.directory = directory
        self.port = find_free_port(HOST)
        self.url = f"http://{HOST}:{self.port}"
        self.log_path = directory / "log"
        self.source_directory = ROOT
        self.env = os.environ | {
            "DJANGO_SETTINGS_MODULE": "dashboard.settings",
            "DATABASE_URL": "",
            "REDIS_URL": "",
            "MIRRORDECK_DATA_DIR": str(directory / "data"),
            "MIRRORDECK_GOOGLE_TIMEOUT": "4",
            "MIRRORDECK_PROJECTS": projects,
            "NETAPP_EMULATOR_HOST": emulator_address,
        }

    def use_postgres_and_redis(self):
        self.postgres = self.enter_context(run_postgres())
        self.redis = self.enter_context(create_redis_service())
        self.env |= {"DATABASE_URL": self.postgres.url, "REDIS_URL": self.redis.url}

    def run_command(self, *arguments, **env):
        return subprocess.run(
            [*MIRRORDECK_COMMAND, *arguments],
            cwd=self.source_directory,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )

    def run_python(self, code):
        result = self.run_command("shell", "--no-imports", "--command", code)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def start_service(self, arguments, stop_signal=signal.SIGTERM, **env):
        log = self.enter_context(self.log_path.open("a"))
        options = {"env": self.env | env, "cwd": self.source_directory, "stdout": log, "stderr": log}
        return self.enter_context(Service(arguments, stop_signal=stop_signal, **options))

    def start_command(self, *arguments, **env):
        return self.start_service([*MIRRORDECK_COMMAND, *arguments, "--port", str(self.port)], **env).process

    def serve(self, command="serve", **env):
        process = self.start_command(command, **env)
        wait_until(lambda: "Ctrl-C" in self.log_path.read_text() or process.poll() is not None, 90)
        assert process.poll() is None, self.log_path.read_text()
        return process

    def start_web_server(self):
        process = self.start_command("serve", "--only", "web")
        wait_until(lambda: is_listening(self.port))
        return process

    def assert_no_traceback(self):
        assert "Traceback" not in (log := self.log_path.read_text()), log

    def migrate_and_run(self, code):
        """Migrate and run `code` in one process, because each process takes a second to start."""
        return self.run_python(_MIGRATE_SCRIPT + code)

    def create_users(self, password="secret", extra_script=""):
        return self.migrate_and_run(_CREATE_USERS_SCRIPT.format(password=password) + extra_script)
