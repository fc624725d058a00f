"""How a call that took effect changes its pair. Only here does a stopped pair gain an active volume."""

from dataclasses import replace
from datetime import datetime

from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import PREPARING, STOPPED
from replication.inventory.domain.pair_state import PairState
from replication.steps.netapp.context import PairContext


def apply_overwrite(pair: PairState, context: PairContext, applied_at: datetime) -> PairState:
    """Return `pair` after a resume or a reverse, which mirrors the kept volume onto its peer."""
    kept_volume = context.pair_plan.kept_volume
    pair = replace(
        _record_applied_call(pair, applied_at),
        source=kept_volume,
        destination=pair.get_peer_volume(kept_volume),
        mirror_state=PREPARING if pair.is_stopped else pair.mirror_state,
        is_reversal_unsynced=pair.is_reversal_unsynced or kept_volume != pair.source,
    )
    return pair.mark_mirroring()


def apply_stop(pair: PairState, context: PairContext, applied_at: datetime) -> PairState:
    """Return `pair` after a stop. A promote makes the kept volume active; any other stop leaves the source active."""
    is_promote = context.action.promotes_kept_volume
    active_volume = context.pair_plan.kept_volume if is_promote else context.pair_plan.source
    # If the stop is discovered long after `applied_at`, the active volume has been unobserved since, and expires.
    pair = replace(
        _record_applied_call(pair, applied_at),
        mirror_state=STOPPED,
        declared_active_volume=active_volume,
        stopped_at=applied_at,
        min_stopped_at=None,
        last_observed_at=applied_at,
        observation_gap_started_at=None,
        active_volume_seen_at=applied_at,
        is_recovery_point_final=False,
    )
    pair = pair.mark_promoted(active_volume) if is_promote else replace(pair, paused_source_volume=active_volume)
    # The active volume is also unknown if another change may have followed the stop.
    return pair.clear_active_volume() if pair.may_be_stale(applied_at + STATE_PROPAGATION_DELAY) else pair


def apply_observed_stop(pair: PairState, context: PairContext, sent_at: datetime, now: datetime) -> PairState:
    """Like `apply_stop`, for a stop that no operation confirms. Its known time and recovery point are kept."""
    is_earlier_stop_known = pair.promoted_volume or pair.paused_source_volume
    return replace(
        apply_stop(pair, context, now),
        stopped_at=pair.stopped_at or now,
        min_stopped_at=pair.min_stopped_at or (None if is_earlier_stop_known else pair.recovery_point),
        is_recovery_point_final=pair.is_recovery_point_final,
        last_observed_at=sent_at,
    )


def _record_applied_call(pair: PairState, applied_at: datetime) -> PairState:
    return replace(pair, in_flight_call=None, last_call_applied_at=applied_at, generation=pair.generation + 1)
