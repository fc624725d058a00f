"""Parses operations, including those whose metadata is missing or corrupt.

An operation whose target is unknown may be an out-of-band change to any replication in its location:

- While it runs, the location's operations do not count as read, which blocks overwrites but not a promote.
- Once it has finished, it is reported on every pair of the location as having just ended. Each pair stores its
  name, so it counts as an out-of-band change once, and never again.
"""

import hashlib
import logging
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from google.cloud import netapp_v1
from google.longrunning import operations_pb2
from google.protobuf.message import DecodeError
from google.rpc import code_pb2

from replication.integrations.netapp.errors import is_log_due, sanitize_api_text
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.parsing import PROJECT_LOCATION_REGEX, REPLICATION_NAME_PATTERN, parse_timestamp
from replication.integrations.netapp.types import ApiFailure, ErrorCategory, Operation

OPERATION_NAME_PATTERN = re.compile(rf"{PROJECT_LOCATION_REGEX}/operations/[!-~]{{1,200}}")
_RESOURCE_NAME_PATTERN = re.compile(rf"{PROJECT_LOCATION_REGEX}/[!-~]+")
_CATEGORIES_BY_CODE = {
    code_pb2.INVALID_ARGUMENT: ErrorCategory.REFUSED,
    code_pb2.FAILED_PRECONDITION: ErrorCategory.REFUSED,
    code_pb2.ABORTED: ErrorCategory.BUSY,
}
_Metadata = netapp_v1.OperationMetadata.pb()
# Its only field is `name`, which is field 1 of every NetApp resource too.
_NamedResource = netapp_v1.GetReplicationRequest.pb()

logger = logging.getLogger(__name__)


def parse_operation(message: operations_pb2.Operation, project: str) -> Operation:
    """Return `message`, which was listed in `project`, as an `Operation`. Never raises.

    An unknown target is empty, and an unknown time is the current time.
    """
    try:
        metadata = _Metadata.FromString(message.metadata.value)
    except DecodeError:
        metadata = _Metadata()
    name = message.name if OPERATION_NAME_PATTERN.fullmatch(message.name) else _build_substitute_name(message, project)
    target = metadata.target if _is_valid_target(metadata.target) else _parse_response_name(message)
    created_at = parse_timestamp(metadata.create_time)
    ended_at = parse_timestamp(metadata.end_time) if metadata.HasField("end_time") else created_at
    is_malformed = not (target and created_at and ended_at)
    if is_malformed:
        now = datetime.now(UTC)
        created_at = created_at or now
        ended_at = ended_at or now
        if is_log_due(("malformed operation", project)):
            logger.warning("The metadata of operation %s is missing or cannot be parsed.", name)
    assert created_at
    error = None
    if message.error.code:
        cause = _CATEGORIES_BY_CODE.get(message.error.code, ErrorCategory.ERROR)
        error = ApiFailure(cause, f"{sanitize_api_text(message.error.message)} (code {message.error.code}).")
    return Operation(
        name,
        target,
        sanitize_api_text(metadata.verb),
        created_at,
        ended_at if message.done else None,
        error,
        is_malformed,
    )


def attribute_to_volume(operation: Operation, volume: VolumeName) -> Operation:
    """Return `operation`, whose target is unknown, as an operation on the replication of `volume`."""
    return replace(operation, target=f"{volume}/replications/-")


def _is_valid_target(target: str) -> bool:
    return bool((REPLICATION_NAME_PATTERN if "/replications" in target else _RESOURCE_NAME_PATTERN).fullmatch(target))


def _parse_response_name(message: operations_pb2.Operation) -> str:
    """Return the name of the resource that a successful operation returned, or an empty string."""
    with suppress(DecodeError):
        name: str = _NamedResource.FromString(message.response.value).name
        if _is_valid_target(name):
            return name
    return ""


def _build_substitute_name(message: operations_pb2.Operation, project: str) -> str:
    """Return a name that is the same in every listing of `message`. Its location is the wildcard."""
    digest = hashlib.sha256(message.name.encode() or message.metadata.value).hexdigest()
    return f"projects/{project}/locations/-/operations/invalid-name-{digest[:16]}"
