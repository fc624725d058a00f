"""The gRPC server, which Mirrordeck calls."""

from collections.abc import Callable
from datetime import UTC
from email.utils import format_datetime

import grpc
from google.cloud import monitoring_v3, netapp_v1
from google.cloud.location import locations_pb2
from google.iam.v1 import iam_policy_pb2
from google.longrunning import operations_pb2
from google.protobuf.message import Message

from replication.emulator.api import HANDLERS_BY_METHOD
from replication.emulator.cloud import Cloud
from replication.emulator.errors import ApiError
from replication.emulator.messages import build_status_message
from replication.emulator.mutations import RESOURCE_MUTATIONS
from replication.emulator.request import Request

COPIED_REQUEST_FIELDS = (
    "page_size",
    "page_token",
    "force",
    "return_partial_success",
    "backup_id",
    "filter",
    "permissions",
)
GRPC_SERVER_OPTIONS = (
    # With SO_REUSEPORT, a second emulator would silently take half of the first one's connections.
    ("grpc.so_reuseport", 0),
    # By default gRPC starts to cancel calls once a thousand are queued.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
)


def create_grpc_server(get_cloud: Callable[[], Cloud]) -> grpc.aio.Server:
    """Return an unbound server on the running event loop. A call that waits or hangs occupies no thread."""
    handlers = [
        build_rpc_handler(get_cloud, method) for method in HANDLERS_BY_METHOD if method not in RESOURCE_MUTATIONS
    ]
    return grpc.aio.server(handlers=handlers, options=GRPC_SERVER_OPTIONS)


def _get_service_and_request_type(method: str) -> tuple[str, type[Message]]:
    type_name = f"{method}Request"
    if "Operation" in method:
        return "google.longrunning.Operations", getattr(operations_pb2, type_name)
    if "Location" in method:
        return "google.cloud.location.Locations", getattr(locations_pb2, type_name)
    if method == "TestIamPermissions":
        return "google.cloud.resourcemanager.v3.Projects", iam_policy_pb2.TestIamPermissionsRequest
    if method == "ListTimeSeries":
        return "google.monitoring.v3.MetricService", monitoring_v3.ListTimeSeriesRequest.pb()
    return "google.cloud.netapp.v1.NetApp", getattr(netapp_v1, type_name).pb()


async def _send_date_header(cloud: Cloud, context: grpc.aio.ServicerContext[bytes, bytes]) -> None:
    if cloud.behaviour.date_header:
        await context.send_initial_metadata([("date", format_datetime(cloud.now(), usegmt=True))])


def build_rpc_handler(get_cloud: Callable[[], Cloud], method: str) -> grpc.GenericRpcHandler:
    service, request_type = _get_service_and_request_type(method)
    request_fields = request_type.DESCRIPTOR.fields_by_name
    name_field = next(key for key in ("parent", "resource", "name") if key in request_fields)
    copied_fields = [key for key in COPIED_REQUEST_FIELDS if key in request_fields]

    async def handle_rpc(body: bytes, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
        message = request_type.FromString(body)
        fields = {key: getattr(message, key) for key in copied_fields}
        if backup := getattr(message, "backup", None):
            fields |= {
                "source_volume": backup.source_volume,
                "description": backup.description,
                "labels": dict(backup.labels),
            }
        if interval := getattr(message, "interval", None):
            fields |= {field.name: timestamp.ToDatetime(UTC) for field, timestamp in interval.ListFields()}
        request = Request(method, getattr(message, name_field), **fields)
        cloud = get_cloud()
        try:
            response = await cloud.serve_request(request)
        except ApiError as error:
            await _send_date_header(cloud, context)
            details = (("grpc-status-details-bin", build_status_message(error).SerializeToString()),)
            await context.abort(grpc.StatusCode[error.code.name], error.message, details)
        await _send_date_header(cloud, context)
        return response.SerializeToString()

    return grpc.method_handlers_generic_handler(service, {method: grpc.unary_unary_rpc_method_handler(handle_rpc)})
