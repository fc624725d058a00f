"""Describes the data that a plan loses."""

from replication.common.formatting import format_timestamp
from replication.plans.domain.plan import LossBoundary, Plan


def describe_data_loss(plan: Plan) -> str:
    """Return the data that `plan` loses, in one or two sentences."""
    action = plan.action
    first_pair = plan.pairs[0]
    kept_label = plan.kept_volumes_label
    peer_label = plan.peer_volumes_label
    if action.requires_attestation:
        return f"Only what is written to {peer_label} after a person attests that the writers have stopped is erased."
    if not action.changes_mirror:
        return "No data is lost. The copy is brought up to date."
    if action.opens_test_copy:
        return (
            f"When the drill ends, everything written to {peer_label} since the mirror stopped is erased. "
            f"Until then, nothing written to {kept_label} is copied."
        )
    if all(pair.data_loss and pair.data_loss.boundary is LossBoundary.STOP for pair in plan.pairs):
        return f"Everything written to {peer_label} since the mirror stopped is erased. It exists nowhere else."
    if len(plan.pairs) > 1:
        recovery_point = "each one's recovery point"
    elif first_pair.recovery_point:
        recovery_point = format_timestamp(first_pair.recovery_point)
    else:
        recovery_point = "the last transfer, whose time is unknown"
    if first_pair.overwritten_volume:
        return f"Everything written to {peer_label} after {recovery_point} is erased. It exists nowhere else."
    if action.promotes_kept_volume:
        return f"Whatever was written to {peer_label} after {recovery_point} is missing from the promoted copy."
    return f"No data is lost, but nothing written to {kept_label} is copied until the mirror is resumed."
