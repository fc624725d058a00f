"""The RPCs that create, update and delete volumes and replications. Each takes effect when the call arrives."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated

import msgspec
from google.protobuf import empty_pb2
from google.protobuf.message import Message

from replication.emulator.errors import build_already_exists_error, build_invalid_argument_error
from replication.emulator.messages import VolumeMessage, build_replication_message, build_volume_message, merge_json
from replication.emulator.names import POOL_PATTERN, ResourcePath, validate_resource_id
from replication.emulator.pair import EmulatedPair, Mirror, Schedule
from replication.emulator.request import Request
from replication.emulator.state import CloudState, EmulatedOperation
from replication.emulator.volume import EmulatedVolume, VolumeSettings

_POOL_NAME_REGEX = f"^{POOL_PATTERN.pattern}$"


class _DestinationParameters(msgspec.Struct, rename="camel"):
    storage_pool: Annotated[str, msgspec.Meta(pattern=_POOL_NAME_REGEX)]
    volume_id: str = ""
    share_name: str = ""
    description: str = ""


class _ReplicationBody(msgspec.Struct, rename="camel"):
    replication_schedule: Schedule
    description: str = ""
    labels: dict[str, str] = {}
    destination_volume_parameters: _DestinationParameters | None = None


def _create_volume(state: CloudState, path: ResourcePath, request: Request) -> Message:
    volume = _add_volume(state, path._replace(resource_id=validate_resource_id(request.resource_id)), request.resource)
    return build_volume_message(volume, None, state.behaviour)


def _add_volume(state: CloudState, path: ResourcePath, api_fields: Mapping[str, object]) -> EmulatedVolume:
    if path.volume_name in state.volumes:
        raise build_already_exists_error(path.volume_name)
    return state.add_volume(VolumeSettings(path, state.now, {}, api_fields=_validate_volume_fields(api_fields)))


def _validate_volume_fields(api_fields: Mapping[str, object]) -> dict[str, object]:
    merge_json(VolumeMessage(), api_fields)
    return {field: value for field, value in api_fields.items() if field != "name"}


def _get_masked_fields(request: Request) -> dict[str, object]:
    """Return the value of each field in the update mask. One that the body lacks is None, which clears it."""
    if not request.update_mask:
        raise build_invalid_argument_error("updateMask is required.")
    return {field: request.resource.get(field) for field in request.update_mask.split(",")}


def _update_volume(state: CloudState, path: ResourcePath, request: Request) -> Message:
    volume = state.get_volume(path.volume_name)
    pair = state.pairs.get(path.volume_name)
    changes = _validate_volume_fields(_get_masked_fields(request))
    volume.settings = replace(volume.settings, api_fields={**volume.settings.api_fields, **changes})
    if pair and pair.mirror.state != "STOPPED":
        pair.get_peer(volume).sync_settings_from(volume)
    return build_volume_message(volume, pair, state.behaviour)


def _delete_volume(state: CloudState, path: ResourcePath, _: Request) -> Message:
    volume = state.get_volume(path.volume_name)
    if volume.name in state.pairs:
        raise build_invalid_argument_error("A volume cannot be deleted while it has a replication.")
    state.volumes_by_project[path.project][path.location].remove(state.volumes.pop(volume.name))
    return empty_pb2.Empty()


def _create_replication(state: CloudState, path: ResourcePath, request: Request) -> Message:
    source = state.get_volume(path.volume_name)
    body = msgspec.convert(request.resource, _ReplicationBody)
    replication_id = validate_resource_id(request.resource_id)
    parameters = body.destination_volume_parameters
    if source.name in state.pairs or not parameters:
        raise build_invalid_argument_error(
            "A replication needs a volume that has none, and destinationVolumeParameters."
        )
    pool_path = ResourcePath(*parameters.storage_pool.split("/")[1::2])
    state.fault_injector.require_reachable(pool_path.location)
    destination_path = ResourcePath(
        state.fault_injector.authorize_project(pool_path.project),
        pool_path.location,
        validate_resource_id(parameters.volume_id or path.resource_id),
    )
    destination_fields = {
        "storagePool": pool_path.resource_id,
        "shareName": parameters.share_name,
        "description": parameters.description,
    }
    destination = _add_volume(state, destination_path, destination_fields)
    destination.sync_settings_from(source)
    pair = EmulatedPair(
        source=source,
        destination=destination,
        id=replication_id,
        schedule=body.replication_schedule,
        description=body.description,
        labels=body.labels,
        history=[Mirror(state.now, source.name, destination.name, "BASELINE_TRANSFERRING", recovery_point=None)],
    )
    state.add_pair(pair)
    pair.start_unscheduled_transfer(state.now, state.behaviour.transfer_seconds)
    return build_replication_message(pair, source, state.behaviour, state.now)


def _update_replication(state: CloudState, path: ResourcePath, request: Request) -> Message:
    pair, volume = state.get_replication(path)
    current_fields = {"replicationSchedule": pair.schedule, "description": pair.description, "labels": pair.labels}
    changes = _get_masked_fields(request)
    if immutable_fields := sorted(changes.keys() - current_fields.keys()):
        raise build_invalid_argument_error(f"{immutable_fields[0]} cannot be updated.")
    body = msgspec.convert(
        {field: value for field, value in (current_fields | changes).items() if value}, _ReplicationBody
    )
    pair.description = body.description
    pair.labels = body.labels
    pair.set_schedule(state.now, body.replication_schedule)
    return build_replication_message(pair, volume, state.behaviour, state.now)


def _delete_replication(state: CloudState, path: ResourcePath, request: Request) -> Message:
    pair, _ = state.get_replication(path)
    if pair.mirror.state != "STOPPED":
        raise build_invalid_argument_error("A replication can be deleted only once it is stopped.")
    state.remove_pair(pair)
    return empty_pb2.Empty()


RESOURCE_MUTATIONS: Mapping[str, Callable[[CloudState, ResourcePath, Request], Message]] = {
    "CreateVolume": _create_volume,
    "UpdateVolume": _update_volume,
    "DeleteVolume": _delete_volume,
    "CreateReplication": _create_replication,
    "UpdateReplication": _update_replication,
    "DeleteReplication": _delete_replication,
}


def mutate_resource(state: CloudState, path: ResourcePath, request: Request) -> EmulatedOperation:
    result = RESOURCE_MUTATIONS[request.method](state, path, request)
    target = getattr(result, "name", request.name)  # a delete returns Empty
    verb = request.method.removesuffix("Volume").removesuffix("Replication").lower()
    return state.start_operation(path, verb, target, state.behaviour.operation_seconds, lambda: result)
