"""Template tags and filters that show drills on other features' pages."""

from django import template

from replication.drills.selectors import find_undisclosed_drill_volumes, get_latest_drill
from replication.inventory.domain.pair_state import PairState
from replication.plans.domain.plan import Plan

register = template.Library()
register.simple_tag(find_undisclosed_drill_volumes)
register.simple_tag(get_latest_drill)


@register.filter
def can_offer_drill(pair: PairState) -> bool:
    """Return whether to show the button. The wizard's checks decide whether a drill may run."""
    return pair.has_copy and not (pair.is_stopped or pair.is_catching_up or pair.is_hybrid or pair.removed_at)


@register.filter
def get_drill_volume_name(plan: Plan, pair_key: str) -> str:
    return plan.pairs_by_key[pair_key].peer_volume.short_name
