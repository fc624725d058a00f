"""Volume queries: name resolution, volume conditions and the volume list."""

from dataclasses import dataclass

from django.conf import settings
from django.db.models import QuerySet

from replication.common.bulk import read_dataclasses
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.name_matching import VolumeIndex
from replication.inventory.domain.volume_conditions import ListedVolume, VolumeCondition, get_volume_conditions
from replication.inventory.models.pairs import Pair
from replication.inventory.models.resources import Volume
from replication.inventory.selectors.pairs import match_search_terms
from replication.inventory.selectors.resources import get_project_ids_by_number


def get_unpaired_volumes() -> list[VolumeName]:
    pairs = Pair.objects.monitored()
    unpaired_volumes = Volume.objects.exclude(name__in=pairs.values("source")).exclude(
        name__in=pairs.values("destination")
    )
    return [VolumeName(name) for name in unpaired_volumes.values_list("name", flat=True)]


def build_pair_index() -> VolumeIndex:
    """Return an index of every known volume, whose targets are pair keys."""
    targets: list[tuple[VolumeName, str | None]] = [(volume, None) for volume in get_unpaired_volumes()]
    replication_names: dict[VolumeName, str] = {}
    rows = Pair.objects.monitored().values_list("key", "source", "destination", "replication_names")
    for key, source, destination, pair_replication_names in rows:
        targets += [(VolumeName(name), key) for name in (source, destination) if name]
        replication_names |= pair_replication_names
    return VolumeIndex(targets, get_project_ids_by_number(), replication_names)


@dataclass(frozen=True, slots=True)
class _PairColumns:
    key: str
    source: VolumeName
    destination: VolumeName
    volume_conditions: tuple[VolumeCondition, ...]


def find_changed_conditions() -> dict[str, tuple[VolumeCondition, ...]]:
    """Return the current conditions, by pair key, of each pair whose stored ones differ."""
    rows = Volume.objects.filter(has_replication=True, project__in=settings.PROJECTS)
    listed_volumes = {volume.name: volume for volume in read_dataclasses(ListedVolume, rows)}
    changed_conditions = {}
    for pair in read_dataclasses(_PairColumns, Pair.objects.monitored()):
        conditions = get_volume_conditions((pair.source, pair.destination), listed_volumes)
        if conditions != pair.volume_conditions:
            changed_conditions[pair.key] = conditions
    return changed_conditions


def filter_volumes(
    *, search: str = "", project: str = "", location: str = "", include_replicated: bool = False
) -> QuerySet[Volume]:
    """Return the matching volumes of the configured projects, by default only those with no replication."""
    volumes = Volume.objects.filter(project__in=settings.PROJECTS).order_by("name")
    if not include_replicated:
        volumes = volumes.filter(has_replication=False)
    if project:
        volumes = volumes.filter(project=project.lower())
    if location:
        volumes = volumes.filter(location=location.lower())
    return volumes.filter(match_search_terms(search, name_column="name", label_column="label_text"))
