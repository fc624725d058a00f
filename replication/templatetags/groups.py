"""Template tags for the label changes that wait for a second admin."""

from collections.abc import Iterable

from django import template

from replication.groups.selectors.label_changes import count_label_changes

register = template.Library()


@register.inclusion_tag("groups/label_change_notice.html")
def label_change_notice(pair_keys: str | Iterable[str]) -> dict[str, int]:
    """Link to the pending label changes of one pair or several."""
    return {"label_change_count": count_label_changes([pair_keys] if isinstance(pair_keys, str) else pair_keys)}
