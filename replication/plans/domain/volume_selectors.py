"""Rules 1 and 3 for API callers, which type no confirmation: they name each volume to keep and to overwrite."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from replication.common.errors import DomainError
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.name_matching import VolumeIndex
from replication.inventory.domain.volume_references import parse_volume_reference
from replication.plans.domain.actions import Action


@dataclass(frozen=True, slots=True)
class VolumeSelector:
    """The volume names that a caller sent for one pair."""

    kept_name: str
    overwritten_name: str = ""


@dataclass(frozen=True, slots=True)
class PairVolumes:
    key: str
    source: VolumeName
    destination: VolumeName


def resolve_kept_volumes(
    action: Action,
    selectors: Sequence[VolumeSelector],
    pairs: Iterable[PairVolumes],
    unpaired_volumes: Iterable[VolumeName],
    project_ids_by_number: Mapping[str, str],
) -> dict[str, VolumeName]:
    """Return the volume to keep, by pair key.

    Raise `DomainError` unless every selector names exactly one pair, in the direction that `action` needs.
    """
    pairs_by_volume: defaultdict[VolumeName, list[PairVolumes]] = defaultdict(list)
    for pair in pairs:
        for volume in filter(None, (pair.source, pair.destination)):
            pairs_by_volume[volume].append(pair)
    targets = dict.fromkeys(unpaired_volumes) | {volume: volume for volume in pairs_by_volume}
    index = VolumeIndex(targets.items(), project_ids_by_number)

    kept_volumes = {}
    for selector in selectors:
        kept_volume = _resolve_volume(selector.kept_name, index)
        overwritten_volume = _resolve_volume(selector.overwritten_name, index) if selector.overwritten_name else None
        pair = _select_pair(action, kept_volume, overwritten_volume, pairs_by_volume[kept_volume])
        if pair.key in kept_volumes:
            raise DomainError(f"The pair of {kept_volume.short_name} is named twice.", code="duplicate_pair")
        kept_volumes[pair.key] = kept_volume
    return kept_volumes


def _resolve_volume(name: str, index: VolumeIndex) -> VolumeName:
    """Resolve exactly one name with its location. Lists, comments and the other pasted formats are rejected."""
    reference = parse_volume_reference(name)
    if any(not pattern.location for pattern in reference.patterns):
        message = f"“{name}” does not say which end you mean. Name it as LOCATION/VOLUME."
        raise DomainError(message, code="location_required")
    return VolumeName(index.resolve_record((reference,)))


def _select_pair(
    action: Action, kept_volume: VolumeName, overwritten_volume: VolumeName | None, candidates: Sequence[PairVolumes]
) -> PairVolumes:
    kept_name = kept_volume.short_name
    if action.is_destructive and not overwritten_volume:
        message = f"A {action.name} erases data. Beside {kept_name}, name the volume to overwrite."
        raise DomainError(message, code="overwrite_required")
    if overwritten_volume and not action.is_destructive:
        message = f"A {action.name} overwrites nothing. Leave out the volume to overwrite, or change the action."
        raise DomainError(message, code="overwrite_not_allowed")
    if overwritten_volume:
        volumes = {kept_volume, overwritten_volume}
        candidates = [pair for pair in candidates if {pair.source, pair.destination} == volumes]
        if not candidates:
            message = f"{kept_name} and {overwritten_volume.short_name} are not the two ends of one pair."
            raise DomainError(message, code="not_a_pair")

    matching_pairs = [pair for pair in candidates if getattr(pair, action.kept_side) == kept_volume]
    if not matching_pairs:
        direction = f"{candidates[0].source.short_name} → {candidates[0].destination.short_name}"
        raise DomainError(
            f"A {action.name} keeps the {action.kept_side}, and {kept_name} is not that: the pair is {direction}. "
            "Look at the pair before you change either the action or the names.",
            code="invalid_kept_volume",
        )
    if len(matching_pairs) > 1:
        message = f"{kept_name} is the {action.kept_side} of several pairs. Choose one in the wizard."
        raise DomainError(message, code="volume_ambiguous")
    return matching_pairs[0]
