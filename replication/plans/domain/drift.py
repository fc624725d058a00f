"""Rule 4: the changes to a pair that void its approval. Elapsed time and changed statistics do not."""

from collections.abc import Iterator

from replication.common.formatting import format_timestamp
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.inventory.domain.pair_state import PairState
from replication.plans.domain.actions import Action
from replication.plans.domain.checks.stop import TAKEOVER_CHECK_ID
from replication.plans.domain.plan import PairPlan


def should_yield_to_running_promote(action: Action, pair_plan: PairPlan) -> bool:
    """Return whether this is a promote that was planned before another job held the pair.

    Concurrent promotes then result in one job. A promote whose plan discloses the other job takes the pair over.
    """
    return action.is_emergency and not any(finding.check_id == TAKEOVER_CHECK_ID for finding in pair_plan.findings)


def is_already_promoted(action: Action, pair_plan: PairPlan, pair: PairState) -> bool:
    return action.promotes_kept_volume and pair.active_volume == pair_plan.kept_volume


def find_pair_drift(action: Action, pair_plan: PairPlan, pair: PairState) -> list[str]:
    """Return a message for each difference between `pair_plan` and `pair` that voids the approval."""
    if messages := list(_find_direction_or_data_drift(pair_plan, pair)):
        return messages
    if action.is_emergency:
        return list(_find_promote_drift(pair_plan, pair))
    return list(_find_state_drift(pair_plan, pair))


def _find_direction_or_data_drift(pair_plan: PairPlan, pair: PairState) -> Iterator[str]:
    if pair.removed_at:
        yield pair.removal_reason
    elif pair.source != pair_plan.source:
        yield f"The mirror was reversed: it now runs from {pair.source.short_name} to {pair.destination.short_name}."
    elif pair_plan.recovery_point and (
        pair.recovery_point is None or pair.recovery_point < pair_plan.recovery_point - MAX_CLOCK_SKEW
    ):
        current_point = format_timestamp(pair.recovery_point) if pair.recovery_point else "unknown"
        yield f"The recovery point was {format_timestamp(pair_plan.recovery_point)}, and is now {current_point}."


def _find_promote_drift(pair_plan: PairPlan, pair: PairState) -> Iterator[str]:
    """Rule 8: the only change of state that voids a promote is another promote."""
    if pair.active_volume == pair_plan.kept_volume and pair_plan.active_volume != pair_plan.kept_volume:
        yield f"{pair_plan.kept_volume.short_name} has been promoted since."


def _find_state_drift(pair_plan: PairPlan, pair: PairState) -> Iterator[str]:
    if pair.is_stopped != pair_plan.is_stopped:
        yield f"The mirror has been {'stopped' if pair.is_stopped else 'resumed'} since."
    if pair.active_volume != pair_plan.active_volume:
        planned_name = _format_active_volume(pair_plan.active_volume)
        yield f"The live side was {planned_name}, and is now {_format_active_volume(pair.active_volume)}."
    elif pair.generation != pair_plan.generation:
        yield "Someone has acted on the pair since, or it has been out of Mirrordeck's sight."


def _format_active_volume(volume: VolumeName | None) -> str:
    return volume.short_name if volume else "undeclared"
