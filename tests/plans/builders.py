"""Plans for the tests that need no database."""

from datetime import UTC, datetime

from replication.plans.domain.plan import PairPlan, Plan
from tests.support.harness import DESTINATION, SOURCE

CHECKED_AT = datetime(2027, 3, 1, 6, tzinfo=UTC)


def build_plan(action):
    """Return a plan of `action`, with no findings, for the pair from `SOURCE` to `DESTINATION`."""
    kept_volume, peer_volume = (SOURCE, DESTINATION) if action.kept_side == "source" else (DESTINATION, SOURCE)
    pair_plan = PairPlan(
        source=SOURCE,
        destination=DESTINATION,
        kept_volume=kept_volume,
        overwritten_volume=peer_volume if action.is_destructive else None,
        calls=action.calls,
        mirror_state="STOPPED" if action.requires_stopped_mirror else "MIRRORED",
        active_volume=kept_volume if action.requires_stopped_mirror else SOURCE,
        generation=0,
        recovery_point=CHECKED_AT,
        checked_at=CHECKED_AT,
        findings=(),
    )
    return Plan(action.name, (pair_plan,))
