"""Detecting volumes that an out-of-band resume or reverse has overwritten.

Cloud Monitoring runs minutes behind, so it never proves that a volume had no writes. Every out-of-band overwrite
is therefore reported, unless it keeps the volume that Mirrordeck's own stop made active.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from replication.audit.domain.events import AuditEvent
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.integrations.netapp.types import Operation, PairObservation
from replication.inventory.domain.changes import PairChange
from replication.inventory.domain.pair_state import PairState


@dataclass(frozen=True, slots=True)
class OutOfBandDataLoss:
    volume: VolumeName
    # Writes to `volume` after this time were not replicated. None if unknown.
    recovery_point: datetime | None
    # The latest such write that Cloud Monitoring had shown.
    last_write_at: datetime | None


def find_data_losses(
    before: PairState, after: PairState, changes: Sequence[PairChange], observation: PairObservation
) -> list[OutOfBandDataLoss]:
    """Return one loss for each volume that `changes`, observed in `observation`, show to have been overwritten."""
    losses = {}
    for volume, operation in _find_overwritten_volumes(before, after, changes, observation):
        last_write_at = before.get_last_write_time(volume)
        kept_volume = before.get_peer_volume(volume)
        keeps_active_volume = before.is_stopped and kept_volume in (before.promoted_volume, before.paused_source_volume)
        if volume and (last_write_at or not keeps_active_volume):
            recovery_point = before.recovery_point
            if recovery_point and operation and recovery_point >= operation.created_at.replace(microsecond=0):
                recovery_point = None  # It is from a transfer after the overwrite.
            losses[volume] = OutOfBandDataLoss(volume, recovery_point, last_write_at)
    return list(losses.values())


def _find_overwritten_volumes(
    before: PairState, after: PairState, changes: Sequence[PairChange], observation: PairObservation
) -> Iterator[tuple[VolumeName, Operation | None]]:
    """Yield each overwritten volume, with the operation that overwrote it if that is the evidence.

    A stop and a resume between two polls leave the state unchanged, so operations count too.
    """
    has_restarted = not after.is_stopped or after.source != before.source
    for change in changes:
        is_restart = change.event == AuditEvent.OUT_OF_BAND_STATE_CHANGE and has_restarted
        if is_restart or change.event == AuditEvent.OUT_OF_BAND_TRANSFER:
            yield after.destination, None
        if change.event != AuditEvent.OUT_OF_BAND_OPERATION:
            continue
        operation = observation.get_operation(change.operation_name)
        if operation is None or operation.error or _is_effect_observed(before, operation):
            continue
        if "reverse" in operation.verb.lower():
            yield before.source, operation
        elif "resume" in operation.verb.lower():
            yield before.destination, operation


def _is_effect_observed(pair: PairState, operation: Operation) -> bool:
    return pair.restarted_at is not None and operation.created_at <= pair.restarted_at + MAX_CLOCK_SKEW
