"""The preconditions and effects of stop, resume, reverse and sync."""

from datetime import timedelta

from google.protobuf.message import Message

from replication.emulator.errors import ApiError, StatusCode, build_invalid_argument_error, build_not_found_error
from replication.emulator.faults import InjectedFault, ReplicationVerb
from replication.emulator.messages import build_replication_message
from replication.emulator.pair import EmulatedPair
from replication.emulator.state import CloudState, EmulatedOperation
from replication.emulator.volume import EmulatedVolume

DESCRIPTIVE_VERBS = {"stop": "stop", "resume": "resume", "reverse": "reverseDirection", "sync": "sync"}


def start_replication_operation(
    state: CloudState,
    verb: ReplicationVerb,
    volume: EmulatedVolume,
    *,
    force: bool,
    seconds: float,
    fault: InjectedFault | None = None,
) -> EmulatedOperation:
    """Accept a call on the replication of `volume`. It takes effect when its operation ends, after `seconds`.

    A failed precondition is the operation's result, unless `refuse_at_once` or `busy_code` makes this raise it.
    """
    pair = state.get_pair(volume.name)
    state.require_operation_capacity(volume.path.project)
    precondition_error = check_preconditions(state, verb, pair, force=force)
    if precondition_error and (state.behaviour.refuse_at_once or precondition_error.code == StatusCode.ABORTED):
        raise precondition_error
    initial_error = precondition_error or get_outage_error(state, verb, pair)
    if not precondition_error:
        pair.has_running_operation = True

    def release_pair() -> None:
        pair.has_running_operation = False

    def compute_result() -> ApiError | Message:
        if not precondition_error:
            if fault and fault.never_finishes:
                state.schedule_timer(fault.seconds, release_pair)
            else:
                release_pair()
        error = initial_error or _apply_operation(state, verb, pair, volume, fault)
        return error or build_replication_message(pair, volume, state.behaviour, state.now)

    reported_verb = "update" if state.behaviour.verbs == "update" else DESCRIPTIVE_VERBS[verb]
    target = pair.get_replication_name(volume, state.behaviour)
    return state.start_operation(volume.path, reported_verb, target, seconds, compute_result)


def check_preconditions(
    state: CloudState, verb: ReplicationVerb, pair: EmulatedPair, *, force: bool
) -> ApiError | None:
    """Return the error for the first precondition of `verb` that `pair` fails, or None."""
    behaviour = state.behaviour
    if pair.has_running_operation:
        return ApiError(StatusCode[behaviour.busy_code], "Another operation is running on this replication.")
    if pair.mirror.state not in _get_allowed_mirror_states(verb, pair, force=force):
        return build_invalid_argument_error(f"Cannot {verb} a replication whose mirror state is {pair.mirror.state}.")
    if verb == "reverse" and behaviour.backup_policy_blocks_reverse and pair.source.settings.backup_policy:
        return build_invalid_argument_error("The volume that would become the destination has a backup policy.")
    if verb == "reverse" and behaviour.backup_blocks_reverse and _has_recent_backup(state, pair):
        message = f"A volume was backed up in the last {behaviour.backup_block_seconds:g} seconds."
        return build_invalid_argument_error(message)
    is_key_disabled = pair.source.settings.is_key_disabled or pair.destination.settings.is_key_disabled
    if verb in ("resume", "reverse") and is_key_disabled:
        return build_invalid_argument_error("The customer-managed encryption key of a volume is disabled.")
    if verb == "sync" and not pair.is_hybrid and not behaviour.sync_works:
        return build_invalid_argument_error("Sync is supported only for hybrid replications.")
    if verb == "sync" and behaviour.syncs_per_day is not None:
        recent_sync_count = sum(state.now - synced_at < timedelta(days=1) for synced_at in pair.sync_times)
        if recent_sync_count >= behaviour.syncs_per_day:
            return build_invalid_argument_error(f"A replication can be synced {behaviour.syncs_per_day} times a day.")
    return None


def get_outage_error(state: CloudState, verb: ReplicationVerb, pair: EmulatedPair) -> ApiError | None:
    """Return an INTERNAL error if `verb` needs a volume whose location is down."""
    required_volumes = [pair.destination]
    if verb != "stop" or not state.behaviour.stop_works_without_source:
        required_volumes.append(pair.source)
    for volume in required_volumes:
        if state.is_volume_down(volume):
            return ApiError(StatusCode.INTERNAL, f"Could not reach {volume.path.location}.")
    return None


def _get_allowed_mirror_states(verb: ReplicationVerb, pair: EmulatedPair, *, force: bool) -> set[str]:
    allowed_states = {"MIRRORED"} if verb in ("stop", "sync") else {"STOPPED"}
    if verb == "stop" and force:
        allowed_states |= {"TRANSFERRING", "PREPARING"}
    if verb == "reverse" and pair.is_hybrid:
        allowed_states |= {"MIRRORED", "TRANSFERRING"}
    return allowed_states


def _has_recent_backup(state: CloudState, pair: EmulatedPair) -> bool:
    cutoff = state.now - timedelta(seconds=state.behaviour.backup_block_seconds)
    return any(volume.backed_up_at and volume.backed_up_at > cutoff for volume in (pair.source, pair.destination))


def _apply_operation(
    state: CloudState, verb: ReplicationVerb, pair: EmulatedPair, volume: EmulatedVolume, fault: InjectedFault | None
) -> ApiError | None:
    """Apply `verb` to `pair`, as far as `fault` allows, and return the error that the operation ends with."""
    behaviour = state.behaviour
    if state.pairs.get(volume.name) is not pair:
        return build_not_found_error(pair.get_replication_name(volume, behaviour))
    if error := get_outage_error(state, verb, pair):
        return error
    if fault and fault.kind in ("fail_before_effect", "never_finish"):
        return fault.build_error()
    pair.advance_to(state.now, behaviour)
    if verb == "reverse":
        pair.swap_roles(state.now)
    if fault and fault.kind == "half_reverse":
        pair.stop_mirror(state.now)
        return fault.build_error()
    if verb == "stop":
        pair.stop_mirror(state.now)
    elif verb == "sync":
        pair.sync_times.append(state.now)
        pair.start_unscheduled_transfer(state.now, behaviour.transfer_seconds)
    else:
        pair.resume_mirror(state.now, behaviour.transfer_seconds)
    pair.advance_to(state.now, behaviour)
    return fault.build_error() if fault and fault.kind == "fail_after_effect" else None
