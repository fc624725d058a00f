"""Recording and acknowledging out-of-band overwrites."""

from collections.abc import Collection

from django.db.models import Q

from replication.audit.domain.events import OUT_OF_BAND_ACTOR, AuditEvent
from replication.audit.writer import AuditTransaction
from replication.common.formatting import format_timestamp
from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.inventory.domain.overwrites import OutOfBandDataLoss
from replication.inventory.models.pairs import OutOfBandOverwrite, Pair


def record_overwrite(transaction: AuditTransaction, pair_key: str, loss: OutOfBandDataLoss) -> None:
    """Store and audit `loss`, unless it is a duplicate: an operation and its effect can be observed minutes apart."""
    is_recent = Q(detected_at__gt=transaction.now - STATE_PROPAGATION_DELAY)
    is_same_stop = Q(recovery_point=loss.recovery_point, recovery_point__isnull=False)
    overwrites = OutOfBandOverwrite.objects.filter(pair=pair_key, volume=loss.volume)
    if overwrites.filter(is_recent, Q(acknowledged_at=None) | is_same_stop).exists():
        return
    OutOfBandOverwrite.objects.create(
        pair_id=pair_key,
        volume=loss.volume,
        detected_at=transaction.now,
        recovery_point=loss.recovery_point,
        last_write_at=loss.last_write_at,
    )
    Pair.objects.filter(key=pair_key).update(overwritten_at=transaction.now)
    since = format_timestamp(loss.recovery_point) if loss.recovery_point else "the last transfer before the stop"
    transaction.record_event(
        AuditEvent.OUT_OF_BAND_OVERWRITE,
        f"{loss.volume.short_name} was overwritten from outside Mirrordeck. "
        f"Anything written to it after {since} is lost.",
        actor=OUT_OF_BAND_ACTOR,
        pair_key=pair_key,
        details={"volume": loss.volume},
    )


def acknowledge_overwrites(
    transaction: AuditTransaction, overwrite_ids: Collection[int], *, actor: str, owner: str, note: str
) -> set[str]:
    """Acknowledge the overwrites permanently. Return the keys of their pairs, which the caller must save."""
    overwrites = OutOfBandOverwrite.objects.filter(id__in=overwrite_ids, acknowledged_at=None)
    pair_keys = set()
    for overwrite in overwrites:
        pair_keys.add(overwrite.pair_id)
        transaction.record_event(
            AuditEvent.PROBLEM_ACKNOWLEDGED,
            f"Acknowledged the overwrite of {overwrite.volume_name.short_name}, "
            f"detected at {format_timestamp(overwrite.detected_at)}, with {owner} as its owner.",
            actor=actor,
            reason=note,
            pair_key=overwrite.pair_id,
            details={"problem": "overwritten_outside", "volume": overwrite.volume},
        )
    overwrites.update(acknowledged_at=transaction.now, acknowledged_by=actor)
    unacknowledged = OutOfBandOverwrite.objects.filter(acknowledged_at=None).values("pair")
    Pair.objects.filter(key__in=pair_keys).exclude(key__in=unacknowledged).update(overwritten_at=None)
    return pair_keys
