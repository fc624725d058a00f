import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import grpc
import pytest

from replication.integrations.netapp.calls import ApiMethod
from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.connection import GoogleConnection
from replication.integrations.netapp.errors import GoogleApiError
from replication.integrations.netapp.types import ErrorCategory
from tests.emulator.helpers import wait_until
from tests.support.harness import DESTINATION, RESUME, STOP

HTTP2_PREFACE_LENGTH = 24
HTTP2_HEADERS_TYPE = 1
HTTP2_EMPTY_SETTINGS = bytes.fromhex("000000 04 00 00000000")
# The last stream id is 0: the server has processed no call.
HTTP2_GOAWAY = bytes.fromhex("000008 07 00 00000000 00000000 00000000")


class Proxy:
    """A loopback TCP proxy in front of the emulator."""

    def __init__(self, upstream_address):
        host, port = upstream_address.split(":")
        self._upstream = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.connection_count = 0
        self.open_indexes = set()
        self.refused_indexes = set()
        self._blackholed_count = 0
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def blackhole_existing_connections(self):
        self._blackholed_count = self.connection_count

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                index = self.connection_count
                self.connection_count += 1
                self.open_indexes.add(index)
                serve = self._refuse_first_call if index in self.refused_indexes else self._relay_connection
                threading.Thread(target=serve, args=(client, index), daemon=True).start()

    def _relay_connection(self, client, index):
        with client, socket.create_connection(self._upstream) as upstream:
            threading.Thread(target=self._copy_bytes, args=(upstream, client, index), daemon=True).start()
            self._copy_bytes(client, upstream, index)
            with suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)
        self.open_indexes.discard(index)

    def _copy_bytes(self, source, destination, index):
        with suppress(OSError):
            while data := source.recv(65536):
                if index >= self._blackholed_count:
                    destination.sendall(data)

    def _refuse_first_call(self, client, index):
        with client, client.makefile("rb") as stream:
            client.sendall(HTTP2_EMPTY_SETTINGS)
            stream.read(HTTP2_PREFACE_LENGTH)
            while (header := stream.read(9))[3] != HTTP2_HEADERS_TYPE:
                stream.read(int.from_bytes(header[:3]))
            client.sendall(HTTP2_GOAWAY)
            with suppress(OSError):
                stream.read()


@pytest.fixture
def proxy(netapp, emulator_server):
    proxy = Proxy(emulator_server.grpc_address)
    netapp.client = NetAppClient(GoogleConnection(proxy.address), timeout=20)
    yield proxy
    proxy.close()


def assert_read_times_out(netapp):
    with pytest.raises(GoogleApiError, check=lambda error: error.status is grpc.StatusCode.DEADLINE_EXCEEDED):
        replace(netapp.client, timeout=0.2).list_endpoints(DESTINATION)


def test_blackholed_connection_is_replaced_and_closed_after_one_timeout(netapp, proxy):
    netapp.client.list_endpoints(DESTINATION)
    proxy.blackhole_existing_connections()
    assert_read_times_out(netapp)
    assert netapp.client.list_endpoints(DESTINATION)
    wait_until(lambda: proxy.open_indexes == {1}, "the blackholed connection to close")


def test_stop_does_not_use_a_connection_that_died_while_idle(netapp, proxy):
    netapp.client.list_endpoints(DESTINATION)
    netapp.send_mutation(ApiMethod.SYNC)
    proxy.blackhole_existing_connections()
    assert "/operations/" in netapp.send_mutation(ApiMethod.STOP, timeout_seconds=20)


@pytest.mark.slow
def test_hanging_region_causes_one_replacement_and_leaks_no_connection(netapp, proxy, monkeypatch):
    monkeypatch.setattr("replication.integrations.netapp.channel_pool.MIN_REPLACEMENT_INTERVAL_SECONDS", 3600)
    netapp.client.list_endpoints(DESTINATION)
    netapp.cloud.take_down(DESTINATION.location, "hang")
    for _ in range(5):
        assert_read_times_out(netapp)
    netapp.cloud.bring_back(DESTINATION.location)
    assert netapp.client.list_endpoints(DESTINATION)
    assert proxy.connection_count == 2
    wait_until(lambda: proxy.open_indexes == {1}, "the replaced connection to close")


@pytest.mark.slow
def test_call_in_flight_survives_the_replacement_of_its_channel(netapp, proxy):
    netapp.cloud.take_down(DESTINATION.location, "hang")
    with ThreadPoolExecutor() as executor:
        pending_stop = executor.submit(netapp.send_mutation, ApiMethod.STOP)
        wait_until(lambda: netapp.count_calls(STOP), "the stop to arrive")
        assert netapp.send_mutation(ApiMethod.SYNC, timeout_seconds=0.2).cause is ErrorCategory.UNREACHABLE
        assert_read_times_out(netapp)
        netapp.cloud.bring_back(DESTINATION.location)
        operation_name = pending_stop.result()
    assert "/operations/" in operation_name


def test_read_that_the_server_never_processed_is_retried_transparently(netapp, proxy):
    proxy.refused_indexes.add(0)
    assert netapp.client.list_endpoints(DESTINATION)


def test_resume_that_the_server_never_processed_is_not_retried(netapp, proxy):
    proxy.refused_indexes.add(0)
    assert netapp.send_mutation(ApiMethod.RESUME).cause is ErrorCategory.UNREACHABLE
    assert netapp.count_calls(RESUME) == 0
