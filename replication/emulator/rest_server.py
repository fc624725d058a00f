"""The REST server, for gcloud and Terraform. It also serves the control API."""

import asyncio
import re
import select
import socket
from collections.abc import Callable
from concurrent.futures import CancelledError
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from replication.emulator.cloud import Cloud
from replication.emulator.control import run_control_method
from replication.emulator.errors import ApiError, StatusCode
from replication.emulator.messages import build_status_message
from replication.emulator.names import (
    LOCATION_PATTERN,
    OPERATION_PATTERN,
    PROJECT_PATTERN,
    REPLICATION_PATTERN,
    VOLUME_PATTERN,
)
from replication.emulator.request import Request

REST_ROUTES = [
    (http_method, re.compile(f"/v1/({name_pattern.pattern}){suffix}"), method)
    for http_method, name_pattern, suffix, method in (
        ("GET", PROJECT_PATTERN, "/locations", "ListLocations"),
        ("GET", LOCATION_PATTERN, "", "GetLocation"),
        ("GET", LOCATION_PATTERN, "/operations", "ListOperations"),
        ("GET", OPERATION_PATTERN, "", "GetOperation"),
        ("GET", LOCATION_PATTERN, "/volumes", "ListVolumes"),
        ("GET", VOLUME_PATTERN, "", "GetVolume"),
        ("GET", VOLUME_PATTERN, "/snapshots", "ListSnapshots"),
        ("GET", VOLUME_PATTERN, "/replications", "ListReplications"),
        ("GET", REPLICATION_PATTERN, "", "GetReplication"),
        ("POST", REPLICATION_PATTERN, ":stop", "StopReplication"),
        ("POST", REPLICATION_PATTERN, ":resume", "ResumeReplication"),
        ("POST", REPLICATION_PATTERN, ":reverseDirection", "ReverseReplicationDirection"),
        ("POST", REPLICATION_PATTERN, ":sync", "SyncReplication"),
        ("POST", LOCATION_PATTERN, "/volumes", "CreateVolume"),
        ("PATCH", VOLUME_PATTERN, "", "UpdateVolume"),
        ("DELETE", VOLUME_PATTERN, "", "DeleteVolume"),
        ("POST", VOLUME_PATTERN, "/replications", "CreateReplication"),
        ("PATCH", REPLICATION_PATTERN, "", "UpdateReplication"),
        ("DELETE", REPLICATION_PATTERN, "", "DeleteReplication"),
    )
]
HTTP_STATUS_BY_CODE = {
    StatusCode.CANCELLED: 499,
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.DEADLINE_EXCEEDED: 504,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.ABORTED: 409,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.UNAUTHENTICATED: 401,
}


class RestParameters(msgspec.Struct, rename="camel"):
    page_size: int = 0
    page_token: str = ""
    force: bool = False
    return_partial_success: bool = False
    update_mask: str = ""


# Not `http.server.HTTPServer`, which resolves its own address in DNS.
class RestServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 512

    def __init__(
        self, address: tuple[str, int], get_cloud: Callable[[], Cloud], loop: asyncio.AbstractEventLoop
    ) -> None:
        self.get_cloud = get_cloud
        self.loop = loop
        super().__init__(address, RestRequestHandler)


class RestRequestHandler(BaseHTTPRequestHandler):
    server: RestServer

    def handle_http_request(self) -> None:
        try:
            self._send_json(200, self._dispatch_request())
        except ApiError as error:
            self._send_error_status(error)
        except msgspec.MsgspecError as error:
            self._send_error_status(ApiError(StatusCode.INVALID_ARGUMENT, f"The request is malformed: {error}"))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = handle_http_request

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError, CancelledError:
            return  # the client has disconnected

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing: `Cloud.calls` records every call."""

    def _dispatch_request(self) -> object:
        # Tools are given this port as their proxy and metadata server, so that they reach nothing else.
        if not self.path.startswith("/"):
            raise ApiError(StatusCode.PERMISSION_DENIED, "The emulator is not a proxy.")
        url = urlsplit(self.path)
        path = unquote(url.path)
        query = dict(parse_qsl(url.query))
        body = self._read_body()
        if self.command == "POST" and path.startswith("/emulator/"):
            return {"result": run_control_method(self.server.get_cloud(), path.removeprefix("/emulator/"), body)}
        for http_method, pattern, method in REST_ROUTES:
            if http_method == self.command and (match := pattern.fullmatch(path)):
                parameters = msgspec.structs.asdict(msgspec.convert(query | body, RestParameters, strict=False))
                resource_id = query.get("volumeId") or query.get("replicationId", "")
                response = self._serve_request(
                    Request(method, match[1], resource_id=resource_id, resource=body, **parameters)
                )
                return MessageToDict(response, use_integers_for_enums="enum-encoding=int" in query.get("$alt", ""))
        code = StatusCode.UNIMPLEMENTED if path.startswith("/v1/") else StatusCode.NOT_FOUND
        raise ApiError(code, f"The emulator does not serve {self.command} {path}")

    def _read_body(self) -> dict[str, object]:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal():
            raise ApiError(StatusCode.INVALID_ARGUMENT, "Content-Length is not a number")
        return msgspec.json.decode(self.rfile.read(int(length)) or b"{}", type=dict[str, object])

    def _serve_request(self, request: Request) -> Message:
        future = asyncio.run_coroutine_threadsafe(self.server.get_cloud().serve_request(request), self.server.loop)
        try:
            while True:
                try:
                    return future.result(timeout=0.1)
                except TimeoutError:
                    if self._is_client_disconnected():
                        raise ConnectionAbortedError from None
        finally:
            # As over gRPC, a hanging call whose client has disconnected never takes effect.
            future.cancel()

    def _is_client_disconnected(self) -> bool:
        if self.server.fileno() < 0:
            return True
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        return bool(poll.poll(0)) and not self.connection.recv(1, socket.MSG_PEEK)

    def _send_error_status(self, error: ApiError) -> None:
        status = HTTP_STATUS_BY_CODE.get(error.code, 500)
        if self.path.startswith("/emulator/") and status >= 500:
            status = 409  # the emulated cloud is down, not the control API
        error_body = MessageToDict(build_status_message(error)) | {"code": status, "status": error.code.name}
        self._send_json(status, {"error": error_body})

    def _send_json(self, status: int, content: object) -> None:
        body = msgspec.json.encode(content)
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=UTF-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
