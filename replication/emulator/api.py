"""Dispatches an `Request` from either server, after applying permissions, quota, outages and injected faults."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from google.protobuf.message import Message

from replication.emulator.backups import create_backup, get_backup, list_backups, list_vaults
from replication.emulator.errors import ApiError, NoResponseError, StatusCode
from replication.emulator.faults import VERBS_BY_METHOD, CallLogEntry, InjectedFault
from replication.emulator.iam import list_granted_permissions, require_method_permission
from replication.emulator.monitoring import list_time_series
from replication.emulator.mutations import RESOURCE_MUTATIONS, mutate_resource
from replication.emulator.names import (
    BACKUP_PATTERN,
    LOCATION_PATTERN,
    OPERATION_PATTERN,
    POOL_PATTERN,
    PROJECT_PATTERN,
    REPLICATION_PATTERN,
    VAULT_PATTERN,
    VOLUME_PATTERN,
    WILDCARD_LOCATION,
    ResourcePath,
)
from replication.emulator.pools import get_pool, list_pools
from replication.emulator.reads import (
    build_operation_message,
    get_location,
    get_operation,
    get_replication,
    get_volume,
    list_locations,
    list_operations,
    list_replications,
    list_snapshots,
    list_volumes,
)
from replication.emulator.replication_operations import start_replication_operation
from replication.emulator.request import Request
from replication.emulator.state import CloudState

_WILDCARD_METHODS = frozenset({"ListVolumes", "ListOperations", "ListBackupVaults", "ListStoragePools"})
# These belong to other APIs, and use no NetApp quota.
_QUOTA_EXEMPT_METHODS = frozenset({"ListTimeSeries", "TestIamPermissions"})


class MethodHandler(NamedTuple):
    name_pattern: re.Pattern[str]
    # None for a method that starts an operation.
    read: Callable[[CloudState, ResourcePath, Request], Message] | None


HANDLERS_BY_METHOD = {
    "ListVolumes": MethodHandler(LOCATION_PATTERN, list_volumes),
    "GetVolume": MethodHandler(VOLUME_PATTERN, get_volume),
    "ListReplications": MethodHandler(VOLUME_PATTERN, list_replications),
    "GetReplication": MethodHandler(REPLICATION_PATTERN, get_replication),
    "ListSnapshots": MethodHandler(VOLUME_PATTERN, list_snapshots),
    "ListOperations": MethodHandler(LOCATION_PATTERN, list_operations),
    "GetOperation": MethodHandler(OPERATION_PATTERN, get_operation),
    "ListLocations": MethodHandler(PROJECT_PATTERN, list_locations),
    "GetLocation": MethodHandler(LOCATION_PATTERN, get_location),
    "ListStoragePools": MethodHandler(LOCATION_PATTERN, list_pools),
    "GetStoragePool": MethodHandler(POOL_PATTERN, get_pool),
    "ListBackupVaults": MethodHandler(LOCATION_PATTERN, list_vaults),
    "ListBackups": MethodHandler(VAULT_PATTERN, list_backups),
    "GetBackup": MethodHandler(BACKUP_PATTERN, get_backup),
    "CreateBackup": MethodHandler(VAULT_PATTERN, None),
    "CreateVolume": MethodHandler(LOCATION_PATTERN, None),
    "UpdateVolume": MethodHandler(VOLUME_PATTERN, None),
    "DeleteVolume": MethodHandler(VOLUME_PATTERN, None),
    "CreateReplication": MethodHandler(VOLUME_PATTERN, None),
    "UpdateReplication": MethodHandler(REPLICATION_PATTERN, None),
    "DeleteReplication": MethodHandler(REPLICATION_PATTERN, None),
    "ListTimeSeries": MethodHandler(PROJECT_PATTERN, list_time_series),
    "TestIamPermissions": MethodHandler(PROJECT_PATTERN, list_granted_permissions),
} | {method: MethodHandler(REPLICATION_PATTERN, None) for method in VERBS_BY_METHOD}


def handle_request(state: CloudState, request: Request, call: CallLogEntry) -> Message:
    """Return the response to `request`, which is logged as `call`. Raise `ApiError` or `NoResponseError`."""
    handler = HANDLERS_BY_METHOD[request.method]
    path = _admit_request(state, request, handler)

    fault = state.fault_injector.consume_fault(call)
    fault_kind = fault.kind if fault else None
    if fault and fault_kind == "reject":
        raise fault.build_error()
    if fault_kind == "hang":
        raise NoResponseError
    if fault and fault_kind == "arrive_late":
        state.schedule_timer(fault.seconds, lambda: _apply_delayed_call(state, path, request, call))
        raise _build_connection_reset_error()
    try:
        if handler.read:
            response = handler.read(state, path, request)
        else:
            response = _start_mutation(state, path, request, call, fault)
    except ApiError:
        # These faults drop an error response too.
        if fault_kind not in ("lose_reply", "hold_reply"):
            raise
    if fault_kind == "lose_reply":
        raise _build_connection_reset_error()
    if fault_kind == "hold_reply":
        raise NoResponseError
    return response


def _admit_request(state: CloudState, request: Request, handler: MethodHandler) -> ResourcePath:
    """Check the name, permission, location and quota of `request`, and return its path with a project id."""
    path = ResourcePath.parse(request.name, handler.name_pattern)
    path = path._replace(project=state.fault_injector.authorize_project(path.project))
    require_method_permission(state, path.project, request.method)
    state.fault_injector.require_reachable(path.location)
    if path.location == WILDCARD_LOCATION:
        _check_wildcard_request(state, request)
    if request.method not in _QUOTA_EXEMPT_METHODS:
        state.fault_injector.consume_quota(path.project, state.now, state.behaviour.quota_per_minute)
    return path


def _check_wildcard_request(state: CloudState, request: Request) -> None:
    if request.method not in _WILDCARD_METHODS:
        raise ApiError(StatusCode.INVALID_ARGUMENT, f"{request.method} needs one location, not '-'")
    for outage in state.fault_injector.outages.values():
        if outage.mode == "hang" and state.behaviour.wildcard_hangs:
            raise NoResponseError(outage.end_future)


def _start_mutation(
    state: CloudState, path: ResourcePath, request: Request, call: CallLogEntry, fault: InjectedFault | None
) -> Message:
    if call.method == "CreateBackup":
        operation = create_backup(state, path, request, fault)
    elif call.method in RESOURCE_MUTATIONS:
        operation = mutate_resource(state, path, request)
    else:
        _, volume = state.get_replication(path)
        verb = VERBS_BY_METHOD[call.method]
        operation = start_replication_operation(
            state, verb, volume, force=call.force, seconds=state.behaviour.operation_seconds, fault=fault
        )
    if fault:
        operation.never_finishes = fault.never_finishes
        operation.has_corrupt_metadata = fault.kind == "corrupt_metadata"
    call.accepted = True
    call.operation = operation.name
    return build_operation_message(operation)


def _apply_delayed_call(state: CloudState, path: ResourcePath, request: Request, call: CallLogEntry) -> None:
    # The caller has already received an error, so a rejection is discarded.
    with suppress(ApiError, NoResponseError):
        state.fault_injector.require_reachable(path.location)
        _start_mutation(state, path, request, call, None)


def _build_connection_reset_error() -> ApiError:
    return ApiError(StatusCode.UNAVAILABLE, "The connection was reset.")
