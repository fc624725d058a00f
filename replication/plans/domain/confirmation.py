"""Rule 3: the user types the location and name of the volume that is overwritten, or else of the one made active."""

import re
from collections import Counter

from replication.common.errors import DomainError
from replication.integrations.netapp.names import VolumeName
from replication.plans.domain.plan import PairPlan, Plan


def get_confirmation_text(plan: Plan) -> str:
    """Return `[PROJECT/]LOCATION/VOLUME` for one pair, and each location with its volume count for several."""
    volumes = [_get_target_volume(pair_plan) for pair_plan in plan.pairs]
    if len(volumes) == 1:
        (volume,) = volumes
        return f"{volume.project}/{volume.short_name}" if plan.has_ambiguous_names else volume.short_name
    counts_by_location = Counter(volume.location for volume in volumes)
    return ", ".join(f"{location} {count}" for location, count in sorted(counts_by_location.items()))


def require_single_direction(plan: Plan) -> None:
    """Raise `DomainError` if a location has both kept and overwritten volumes: its name would then be ambiguous."""
    kept_locations = {pair_plan.kept_volume.location for pair_plan in plan.pairs}
    overwritten_locations = {
        pair_plan.overwritten_volume.location for pair_plan in plan.pairs if pair_plan.overwritten_volume
    }
    if mixed_locations := kept_locations & overwritten_locations:
        raise DomainError(
            f"{min(mixed_locations)} is both kept and overwritten. Choose the pairs of one direction at a time.",
            code="mixed_directions",
        )


def validate_confirmation_text(plan: Plan, text: str) -> None:
    """Raise `DomainError` unless `text` is the plan's confirmation text, or a fuller name of the same volume."""
    expected_text = get_confirmation_text(plan)
    tokens = _tokenize_text(text)
    if tokens == _tokenize_text(expected_text):
        return
    if len(plan.pairs) > 1:
        message = f"That does not match. Type each location with its count: {expected_text}"
        raise DomainError(message, code="confirmation_mismatch")

    pair_plan = plan.pairs[0]
    target_volume = _get_target_volume(pair_plan)
    if tokens in _tokenize_qualified_names(target_volume):
        return
    if pair_plan.overwritten_volume:
        target_effect = "is overwritten"
        other_volume = pair_plan.kept_volume
        other_effect = "is kept"
    else:
        target_effect = "will be live"
        other_volume = pair_plan.peer_volume
        other_effect = "is not the one that will be live"
    if tokens in (_tokenize_text(other_volume.short_name), *_tokenize_qualified_names(other_volume)):
        raise DomainError(
            f"You typed the other end: {other_volume.short_name} {other_effect}. "
            f"This plan means that {target_volume.short_name} {target_effect}. If that is not what you want, go back.",
            code="confirmation_other_volume",
        )
    if tokens == _tokenize_text(target_volume.short_name):
        message = f"More than one project has {target_volume.short_name}. Type it with its project: {expected_text}"
        raise DomainError(message, code="confirmation_needs_project")
    if tokens == _tokenize_text(target_volume.id):
        message = f"The name alone does not say which end you mean. Type it with its location: {expected_text}"
        raise DomainError(message, code="confirmation_needs_location")
    message = f"That does not match. Type the volume that {target_effect}: {expected_text}"
    raise DomainError(message, code="confirmation_mismatch")


def _get_target_volume(pair_plan: PairPlan) -> VolumeName:
    return pair_plan.overwritten_volume or pair_plan.kept_volume


def _tokenize_qualified_names(volume: VolumeName) -> list[list[str]]:
    """Return the tokens of `PROJECT/LOCATION/VOLUME` and of the full resource name."""
    return [_tokenize_text(f"{volume.project}/{volume.short_name}"), _tokenize_text(volume)]


def _tokenize_text(text: str) -> list[str]:
    return re.findall(r"[^\s/,]+", text.casefold())
