"""Keeps the state consistent when the clock goes back.

Every stored timestamp moves back with the clock, so ages, order and remaining durations are unchanged.
The call log keeps its timestamps.
"""

from collections import deque
from dataclasses import replace
from datetime import datetime, timedelta

from replication.emulator.faults import FaultInjector
from replication.emulator.pair import EmulatedPair, Mirror
from replication.emulator.state import CloudState
from replication.emulator.volume import EmulatedVolume, Snapshot, Write


def rewind_state(state: CloudState, now: datetime) -> None:
    """Set `state.now` to the earlier time `now`, and move every timestamp back by the difference."""
    step = state.now - now
    for pair in set(state.pairs.values()):
        pair.advance_to(state.now, state.behaviour)
        _rewind_pair(pair, step)
        pair.set_schedule(now, pair.schedule)
    # The ONTAP volume of a hybrid replication is not in `state.volumes`.
    endpoints = {volume for pair in state.pairs.values() for volume in (pair.source, pair.destination)}
    for volume in endpoints.union(state.volumes.values()):
        _rewind_volume(volume, step)
    for operation in state.operations.values():
        operation.created_at -= step
        operation.ended_at = _shift_timestamp(operation.ended_at, step)
    for vault in state.vaults.values():
        for backup in vault.backups.values():
            backup.created_at -= step
            backup.writes = _rewind_writes(backup.writes, step)
    _rewind_fault_injector(state.fault_injector, step)
    state.timers = [(due_at - step, sequence_number, callback) for due_at, sequence_number, callback in state.timers]
    state.now = now


def _rewind_pair(pair: EmulatedPair, step: timedelta) -> None:
    pair.history = [_rewind_mirror(mirror, step) for mirror in pair.history]
    pair.sync_times = [synced_at - step for synced_at in pair.sync_times]
    pair.common_writes = _rewind_writes(pair.common_writes, step)
    if transfer := pair.transfer:
        transfer.snapshot = _rewind_snapshot(transfer.snapshot, step)
        transfer.writes = _rewind_writes(transfer.writes, step)
        transfer.started_at -= step
        transfer.ends_at -= step


def _rewind_mirror(mirror: Mirror, step: timedelta) -> Mirror:
    return replace(
        mirror,
        started_at=mirror.started_at - step,
        stopped_or_reversed_at=mirror.stopped_or_reversed_at - step,
        recovery_point=_shift_timestamp(mirror.recovery_point, step),
        last_transfer_ended_at=_shift_timestamp(mirror.last_transfer_ended_at, step),
    )


def _rewind_volume(volume: EmulatedVolume, step: timedelta) -> None:
    volume.settings = replace(volume.settings, created_at=volume.settings.created_at - step)
    volume.writes = _rewind_writes(volume.writes, step)
    volume.snapshots = tuple(_rewind_snapshot(snapshot, step) for snapshot in volume.snapshots)
    volume.write_times = [written_at - step for written_at in volume.write_times]
    volume.backed_up_at = _shift_timestamp(volume.backed_up_at, step)


def _rewind_fault_injector(fault_injector: FaultInjector, step: timedelta) -> None:
    for outage in fault_injector.outages.values():
        outage.started_at -= step
    fault_injector.past_outages = [
        (location, start - step, end - step) for location, start, end in fault_injector.past_outages
    ]
    for project, call_times in fault_injector.recent_call_times.items():
        fault_injector.recent_call_times[project] = deque(called_at - step for called_at in call_times)


def _rewind_writes(writes: tuple[Write, ...], step: timedelta) -> tuple[Write, ...]:
    return tuple(write._replace(written_at=write.written_at - step) for write in writes)


def _rewind_snapshot(snapshot: Snapshot, step: timedelta) -> Snapshot:
    if snapshot.is_for_transfer:
        return Snapshot.for_transfer(snapshot.created_at - step)
    return snapshot._replace(created_at=snapshot.created_at - step)


def _shift_timestamp(timestamp: datetime | None, step: timedelta) -> datetime | None:
    return None if timestamp is None else timestamp - step
