"""Runs the gRPC and REST servers in background threads."""

import asyncio
import socket
import threading
from contextlib import ExitStack
from functools import cache
from typing import Self

import grpc

from replication.emulator.cloud import Cloud
from replication.emulator.grpc_server import create_grpc_server
from replication.emulator.rest_server import RestServer


@cache
def _get_event_loop() -> asyncio.AbstractEventLoop:
    # grpc.aio has one poller in a process, and several loops would race to drain it.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="emulator-grpc", daemon=True).start()
    return loop


class Server:
    """Serves `cloud`, which may be replaced at any time. Entering raises `OSError` if a port is busy."""

    def __init__(self, cloud: Cloud, grpc_port: int = 0, rest_port: int = 0, host: str = "127.0.0.1") -> None:
        self.cloud = cloud
        self.grpc_address = ""
        self.rest_address = ""
        self._host = host
        self._grpc_port = grpc_port
        self._rest_port = rest_port
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        loop = _get_event_loop()
        with ExitStack() as stack:
            self._require_free_port(self._rest_port)
            rest_server = stack.enter_context(RestServer((self._host, self._rest_port), lambda: self.cloud, loop))
            self.rest_address = f"{self._host}:{rest_server.server_address[1]}"
            threading.Thread(target=rest_server.serve_forever, args=[0.05], name="emulator-rest", daemon=True).start()
            stack.callback(rest_server.shutdown)

            self._require_free_port(self._grpc_port)
            grpc_server = asyncio.run_coroutine_threadsafe(self._start_grpc(), loop).result()
            # Without a grace period, every connected client logs an error about the GOAWAY frame.
            stack.callback(lambda: asyncio.run_coroutine_threadsafe(grpc_server.stop(0.2), loop).result())
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit_stack.close()

    def _require_free_port(self, port: int) -> None:
        # For a busy port, gRPC logs many lines and then raises an error that gives no cause.
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((self._host, port))
            except OSError as error:
                raise OSError(error.errno, f"cannot listen on {self._host}:{port}: {error.strerror}") from None

    async def _start_grpc(self) -> grpc.aio.Server:
        grpc_server = create_grpc_server(lambda: self.cloud)
        self.grpc_address = f"{self._host}:{grpc_server.add_insecure_port(f'{self._host}:{self._grpc_port}')}"
        await grpc_server.start()
        return grpc_server
