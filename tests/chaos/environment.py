"""The product with no sockets, threads or real time, so that a seed replays exactly."""

import gc
import logging
import os
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from types import SimpleNamespace
from unittest import mock

import grpc
import time_machine
from django.conf import settings
from django.core.management import call_command
from django.db import connection, connections
from google.api_core import exceptions

from replication.accounts.domain.roles import Role
from replication.authentication.users.services import add_user
from replication.common import task_queue
from replication.common.runtime.process_lock import register_process
from replication.emulator.grpc_server import build_rpc_handler
from replication.integrations.netapp import observations, poller, read_queue
from replication.integrations.netapp.connection import GoogleConnection
from replication.jobs.services import worker
from replication.plans.models import load_stored_plan
from tests.support.snapshot import InstallationSnapshot

START_TIME = datetime(2027, 3, 1, 6, tzinfo=UTC)


class Crash(BaseException):
    """The process is killed."""


class InlineExecutor(Executor):
    def __init__(self, thread_count):
        pass

    def submit(self, function, /, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


class CallContext:
    """Both sides of one RPC: the cloud and the context of the emulator's handler, and the client's `grpc.Call`."""

    def __init__(self, fault_injector, timeout):
        self.fault_injector = fault_injector
        self.timeout = timeout
        self.behaviour = fault_injector.cloud.behaviour
        self.now = fault_injector.cloud.now
        self.metadata = ()

    async def serve_request(self, request):
        return self.fault_injector.handle_request(request, self.timeout)

    async def send_initial_metadata(self, metadata):
        self.metadata = metadata

    async def abort(self, code, message, details):
        raise exceptions.from_grpc_status(code, message)

    def initial_metadata(self):
        return self.metadata


class InProcessChannel(grpc.Channel):
    """Passes the SDK's bytes to the emulator's gRPC handlers, and their requests to `fault_injector`."""

    fault_injector = context = None
    subscribe = unsubscribe = unary_stream = stream_unary = stream_stream = None

    def unary_unary(self, method, request_serializer=None, response_deserializer=None, _registered_method=False):
        def with_call(request, timeout=None, **options):
            context = self.context = CallContext(self.fault_injector, timeout)
            try:
                self._get_handler(method)(request_serializer(request), context).send(None)
            except StopIteration as returned:
                response = response_deserializer(returned.value)
            return response, context

        return SimpleNamespace(with_call=with_call)

    def close(self):
        pass

    @cache  # noqa: B019 (the only instance lasts as long as the process)
    def _get_handler(self, method):
        handler = build_rpc_handler(lambda: self.context, method.rpartition("/")[2])
        return handler.service(SimpleNamespace(method=method)).unary_unary


channel = InProcessChannel()


def restore_database(snapshot):
    snapshot.restore_database()
    load_stored_plan.cache_clear()


def start_process():
    """Register a process while no other is alive."""
    os.close(register_process())


@contextmanager
def reset_installation():
    """Yield the clock of a new installation."""
    with time_machine.travel(START_TIME, tick=False) as clock:
        snapshot = _install()
        restore_database(snapshot)
        snapshot.restore_data_directory()
        yield clock


@contextmanager
def crash_after_writes(write_count):
    """Allow `write_count` database writes. Every later one fails, since a killed process runs no `finally`."""

    def count_write(execute, sql, *arguments):
        nonlocal write_count
        if sql.startswith(("INSERT", "UPDATE", "DELETE")) and (write_count := write_count - 1) < 0:
            raise Crash
        return execute(sql, *arguments)

    with connection.execute_wrapper(count_write):
        yield


def suspend_crash():
    """Return a context in which `crash_after_writes` does not apply, for the work of other processes."""
    return mock.patch.object(connections["default"], "execute_wrappers", [])


@contextmanager
def capture_logged_exceptions(on_exception):
    """Pass each traceback that the product logs to `on_exception`, and discard its other log records."""

    class ExceptionHandler(logging.Handler):
        def emit(self, record):
            if record.exc_info:
                on_exception(self.format(record))

    with mock.patch.object(logging.getLogger(), "handlers", [ExceptionHandler()]):
        yield


@cache
def _install():
    settings.EMULATOR_HOST = "in-process"
    settings.PROJECTS = ["shop"]
    GoogleConnection._open_channel = lambda self, config: channel
    for module in (observations, read_queue, worker):
        module.ThreadPoolExecutor = InlineExecutor
    for module in (observations, poller, read_queue):
        module.time = SimpleNamespace(monotonic=lambda: 0)
    task_queue.enqueue_on_commit = lambda *arguments: None  # every message is lost, and the scheduler finds what is due
    call_command("migrate", verbosity=0)
    start_process()
    roles_by_username = {
        # The operator may approve too, though never their own request.
        "operator": [Role.OPERATOR, Role.APPROVER],
        "approver": [Role.APPROVER],
        "deputy": [Role.APPROVER],
        "admin": [Role.ADMIN],
    }
    for username, roles in roles_by_username.items():
        add_user(username, roles, "secret", actor="test")
    gc.freeze()
    return InstallationSnapshot.take()
