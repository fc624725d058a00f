"""Rule 6: a call that got no response is searched for, and never assumed to have failed."""

import copy
from dataclasses import replace

from replication.common.formatting import format_timestamp
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import Operation, PairObservation
from replication.inventory.domain.pair_state import PairState


def find_lost_operation(pair: PairState, observation: PairObservation) -> Operation | None:
    """Return the only unknown operation that matches the target and time of the pair's in-flight call.

    Return None if there are several, since then none is proven to be that call's.
    """
    call = pair.in_flight_call
    if call is None:
        return None
    candidates = [
        operation
        for operation in observation.operations
        if not pair.is_known_operation(operation) and call.may_have_started(operation)
    ]
    return candidates[0] if len(candidates) == 1 and not candidates[0].is_malformed else None


def mark_response_received(pair: PairState) -> PairState:
    """Return `pair` with no further operation expected from its in-flight call."""
    if pair.in_flight_call is None:
        return pair
    return replace(pair, in_flight_call=copy.replace(pair.in_flight_call, has_response=True))


def add_known_operation(pair: PairState, operation_name: str) -> PairState:
    """Return `pair` with `operation_name` recorded, so that it does not count as an out-of-band change."""
    return replace(pair, known_operation_names=(*pair.known_operation_names, operation_name))


def describe_observation(pair: PairState, observation: PairObservation) -> tuple[str, ...]:
    """Return the prompt details for `observation`: the state and the unknown operations of each requested volume."""
    lines = [f"Read at {format_timestamp(observation.started_at)}."]
    for volume in pair.volumes:
        if endpoint := observation.get_endpoint(volume):
            lines.append(f"{volume.short_name} reads {endpoint.mirror_state}, from {endpoint.source.location}.")
        elif volume in observation.failures or volume in observation.volumes_without_replication:
            lines.append(f"{volume.short_name} could not be read.")
        else:
            continue
        lines += _describe_unknown_operations(pair, observation, volume)
    return tuple(lines)


def _describe_unknown_operations(pair: PairState, observation: PairObservation, volume: VolumeName) -> list[str]:
    lines = [
        f"{volume.short_name} has an unexplained “{operation.verb}” "
        f"from {format_timestamp(operation.created_at)}: {operation.name}"
        for operation in observation.operations
        if operation.volume == volume and not pair.is_known_operation(operation)
    ]
    if lines:
        return lines
    if volume in observation.volumes_with_listed_operations:
        return [f"{volume.short_name} has no unexplained operation."]
    return [f"{volume.short_name} did not list its operations."]
