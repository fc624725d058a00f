"""Reading projects, locations, volumes and missing permissions."""

from collections.abc import Iterable
from typing import Protocol

from django.conf import settings

from replication.common.serialization import decode_value
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import LocationStatus
from replication.inventory.models.resources import MissingPermissions, Project, ProjectLocation, Volume


class VolumePair(Protocol):
    """A `PairState`, or a pair in a plan."""

    @property
    def source(self) -> VolumeName: ...

    @property
    def destination(self) -> VolumeName: ...


def get_project_locations() -> dict[str, LocationStatus]:
    """Return the listing status of each project location, by resource name."""
    rows = ProjectLocation.objects.values("name", "read_at", "failing_since", "cause")
    return {row["name"]: decode_value(LocationStatus, row) for row in rows}


def get_volumes_by_name(names: Iterable[VolumeName]) -> dict[str, Volume]:
    return Volume.objects.in_bulk(list(names))


def get_ontap_pools() -> tuple[str, ...]:
    """Return `PROJECT/LOCATION/POOL` for each storage pool in ONTAP mode."""
    projects = Project.objects.filter(id__in=settings.PROJECTS).order_by("id")
    return tuple(name for names in projects.values_list("ontap_pools", flat=True) for name in names)


def get_project_ids_by_number() -> dict[str, str]:
    return dict(Project.objects.exclude(number="").values_list("number", "id"))


def has_ambiguous_short_name(pair: VolumePair) -> bool:
    """Return whether another project has a volume with the same location and id as either volume of `pair`."""
    project_ids = list(Project.objects.values_list("id", flat=True))
    candidate_names = [
        volume.with_project(project_id)
        for volume in (pair.source, pair.destination)
        for project_id in project_ids
        if volume and project_id != volume.project
    ]
    return Volume.objects.filter(name__in=candidate_names).exists()


def get_missing_permissions() -> dict[str, list[str]]:
    """Return the permissions that the account lacked at the last IAM check, by project id."""
    return dict(MissingPermissions.objects.filter(project__in=settings.PROJECTS).order_by("project").values_list())
