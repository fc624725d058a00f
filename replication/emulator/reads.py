"""The handlers of the RPCs that read volumes, replications, snapshots, operations and locations."""

from google.cloud import netapp_v1
from google.cloud.location import locations_pb2
from google.longrunning import operations_pb2
from google.protobuf.message import Message

from replication.emulator.errors import ApiError, build_not_found_error
from replication.emulator.messages import (
    build_location_message,
    build_message,
    build_replication_message,
    build_snapshot_message,
    build_status_message,
    build_volume_message,
    pack_message,
)
from replication.emulator.names import (
    REGIONS,
    ResourcePath,
    get_region,
)
from replication.emulator.pair import EmulatedPair
from replication.emulator.request import Request, get_page, get_page_by_location
from replication.emulator.state import CloudState, EmulatedOperation
from replication.emulator.volume import EmulatedVolume, Snapshot

CORRUPT_METADATA = b"\xff\xff\xff"  # a truncated varint


def list_volumes(state: CloudState, path: ResourcePath, request: Request) -> Message:
    page, next_page_token, unreachable = get_page_by_location(
        state, path, request, state.volumes_by_project[path.project]
    )
    volumes = [build_volume_message(volume, state.pairs.get(volume.name), state.behaviour) for volume in page]
    response_type = netapp_v1.ListVolumesResponse.pb()
    return build_message(response_type, volumes=volumes, next_page_token=next_page_token, unreachable=unreachable)


def get_volume(state: CloudState, path: ResourcePath, _: Request) -> Message:
    return build_volume_message(state.get_volume(path.volume_name), state.pairs.get(path.volume_name), state.behaviour)


def list_replications(state: CloudState, path: ResourcePath, _: Request) -> Message:
    volume = state.get_volume(path.volume_name)
    pair = state.pairs.get(path.volume_name)
    replications = [_read_replication(state, pair, volume)] if pair else []
    return build_message(netapp_v1.ListReplicationsResponse.pb(), replications=replications)


def get_replication(state: CloudState, path: ResourcePath, _: Request) -> Message:
    return _read_replication(state, *state.get_replication(path))


def _is_listed(state: CloudState, snapshot: Snapshot) -> bool:
    if not snapshot.is_for_transfer:
        return True
    age_seconds = (state.now - snapshot.created_at).total_seconds()
    return state.behaviour.lists_replication_snapshots and age_seconds >= state.behaviour.snapshot_listing_delay


def list_snapshots(state: CloudState, path: ResourcePath, request: Request) -> Message:
    volume = state.get_volume(path.volume_name)
    # Two transfers within one second have the same snapshot id, and only the later snapshot is listed.
    snapshots_by_id = {snapshot.id: snapshot for snapshot in volume.snapshots if _is_listed(state, snapshot)}
    page, next_page_token, _ = get_page(state, request, {path.location: list(snapshots_by_id.values())})
    snapshots = [build_snapshot_message(volume, snapshot) for snapshot in page]
    return build_message(netapp_v1.ListSnapshotsResponse.pb(), snapshots=snapshots, next_page_token=next_page_token)


def list_operations(state: CloudState, path: ResourcePath, request: Request) -> Message:
    page, next_page_token, unreachable = get_page_by_location(
        state, path, request, state.operations_by_project[path.project]
    )
    return build_message(
        operations_pb2.ListOperationsResponse,
        operations=[build_operation_message(operation) for operation in page],
        next_page_token=next_page_token,
        **({"unreachable": unreachable} if request.return_partial_success else {}),
    )


def get_operation(state: CloudState, path: ResourcePath, request: Request) -> Message:
    if operation := state.operations.get(f"{path.parent}/operations/{path.resource_id}"):
        return build_operation_message(operation)
    raise build_not_found_error(request.name)


def _get_known_locations(state: CloudState) -> set[str]:
    used_locations = {
        location for volumes_by_location in state.volumes_by_project.values() for location in volumes_by_location
    }
    return {*REGIONS, *used_locations, *map(get_region, used_locations)}


def list_locations(state: CloudState, path: ResourcePath, request: Request) -> Message:
    location_ids = sorted(_get_known_locations(state))
    if not state.behaviour.lists_zones:
        location_ids = [location for location in location_ids if location == get_region(location)]
    page, next_page_token, _ = get_page(state, request, {"": location_ids})
    locations = [build_location_message(ResourcePath(path.project, location)) for location in page]
    return build_message(locations_pb2.ListLocationsResponse, locations=locations, next_page_token=next_page_token)


def get_location(state: CloudState, path: ResourcePath, request: Request) -> Message:
    if path.location not in _get_known_locations(state):
        raise build_not_found_error(request.name)
    return build_location_message(path)


def build_operation_message(operation: EmulatedOperation) -> Message:
    result = operation.result
    metadata = build_message(
        netapp_v1.OperationMetadata.pb(),
        create_time=operation.created_at,
        end_time=operation.ended_at,
        target=operation.target,
        verb=operation.verb,
        api_version="v1",
    )
    packed_metadata = pack_message(metadata)
    if operation.has_corrupt_metadata:
        packed_metadata.value = CORRUPT_METADATA
    return build_message(
        operations_pb2.Operation,
        name=operation.name,
        metadata=packed_metadata,
        done=result is not None,
        error=build_status_message(result) if isinstance(result, ApiError) else None,
        response=pack_message(result) if isinstance(result, Message) else None,
    )


def _read_replication(state: CloudState, pair: EmulatedPair, volume: EmulatedVolume) -> Message:
    if not state.behaviour.reads_work_without_peer:
        state.fault_injector.require_reachable(pair.get_peer(volume).path.location)
    return build_replication_message(pair, volume, state.behaviour, state.now)
