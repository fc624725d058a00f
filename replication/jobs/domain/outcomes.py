"""What a job's plan means for a pair in its current state: which volume clients may mount, and what is left to do."""

from replication.inventory.domain.pair_state import PairState
from replication.plans.domain.actions import RESUME, REVERSE_RESUME, Action, find_continuation_action
from replication.plans.domain.plan import PairPlan

PROTECTING_ACTIONS = (REVERSE_RESUME, RESUME)


def is_kept_volume_active(pair_plan: PairPlan, pair: PairState) -> bool:
    """Return whether the kept volume is the active one. If that is unknown, return whether a stop left it active."""
    if pair.active_volume:
        return pair.active_volume == pair_plan.kept_volume
    return pair_plan.kept_volume in (pair.promoted_volume, pair.paused_source_volume)


def get_mount_note(action: Action, pair_plan: PairPlan, pair: PairState, *, is_under_test: bool) -> str:
    """Return why a job gives no mount path for `pair`, or an empty string if it gives one."""
    if action.opens_test_copy:
        is_test_copy = is_under_test and pair.is_stopped and pair.active_volume == pair_plan.kept_volume
        return "" if is_test_copy else "Not open for testing."
    if is_kept_volume_active(pair_plan, pair):
        return ""
    if pair.active_volume is None:
        return "The active volume is unknown."
    status = "Not active" if pair.is_stopped else "Read-only"
    return f"{status}: the active volume is in {pair.active_volume.location}."


def get_finishing_action(action: Action, pair_plan: PairPlan, pair: PairState) -> Action | None:
    """Return the action for a pair that a job of `action` did not finish, or None if none keeps the same volume.

    The exception is a switchover that ended between its stop and its reverse, whose source is still active.
    """
    if pair.removed_at or (action.promotes_kept_volume and pair.active_volume == pair_plan.kept_volume):
        return None
    if action.requires_attestation and pair.is_stopped and pair.active_volume == pair.source == pair_plan.source:
        return RESUME
    alternatives = PROTECTING_ACTIONS if action.is_destructive and not action.opens_test_copy else ()
    return find_continuation_action([action, *alternatives], [(pair_plan.kept_volume, pair)])
