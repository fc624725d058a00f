"""Storing volume listings: the status of each project and location, and its volumes."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from django.db.models import Q, Value
from django.db.models.functions import Least

from replication.audit.writer import AuditTransaction
from replication.common.bulk import bulk_upsert, read_dataclasses
from replication.groups.models import ReadinessSnapshot
from replication.groups.services.label_tracking import track_volume_labels
from replication.integrations.netapp.denials import PERMISSION_DENIED_CATEGORIES
from replication.integrations.netapp.names import ALL_LOCATIONS, format_project_location
from replication.integrations.netapp.poll_types import VolumeListing
from replication.integrations.netapp.types import ApiFailure, ErrorCategory, VolumeResource
from replication.inventory.domain.health import Health
from replication.inventory.models.pairs import Pair, match_project_locations
from replication.inventory.models.resources import Project, ProjectLocation, Volume
from replication.inventory.services.search_index import update_search_index

_PROJECT_WIDE_ERROR_CATEGORIES = (*PERMISSION_DENIED_CATEGORIES, ErrorCategory.CREDENTIALS, ErrorCategory.QUOTA)


def record_listings(transaction: AuditTransaction, listings: Iterable[VolumeListing], read_at: datetime) -> set[str]:
    """Store `listings`. Return the names of the project locations that are new or whose error category changed."""
    locations = ProjectLocation.objects.in_bulk()
    projects = Project.objects.in_bulk()
    previous_causes = {name: row.cause for name, row in locations.items()}
    updated_locations = {}
    previous_labels: dict[str, Mapping[str, str] | None] = {}
    for listing in listings:
        for location in _get_covered_locations(listing, locations.values()):
            name = format_project_location(listing.project, location)
            row = locations.setdefault(name, ProjectLocation(name, listing.project, location))
            _update_project_location(row, listing.failure, read_at)
            updated_locations[name] = row
        _update_project(projects[listing.project], listing, locations.values(), read_at)
        if not listing.failure:  # A failed read is never a deletion (rule 9).
            previous_labels = _replace_volumes(listing) | previous_labels
    bulk_upsert(ProjectLocation, updated_locations.values())
    if newly_failing := [row for name, row in updated_locations.items() if row.cause and not previous_causes.get(name)]:
        _mark_pairs_unknown(newly_failing, read_at)
    if previous_labels:
        track_volume_labels(transaction, previous_labels, read_at)
    return {
        name
        for name, row in updated_locations.items()
        if name not in previous_causes or row.cause != previous_causes[name]
    }


def _mark_pairs_unknown(failing_locations: Iterable[ProjectLocation], read_at: datetime) -> None:
    """Update the pairs' health in the transaction that stores the failure. Saving each pair takes many later ones."""
    pairs = Pair.objects.monitored().filter(match_project_locations(failing_locations))
    if pairs.update(next_problem_at=Least("next_problem_at", Value(read_at))):
        ReadinessSnapshot.objects.update(is_invalidated=True)
    # These conditions must agree with `get_mirror_health` and `get_overall_health`.
    is_inbound_hybrid = Q(mirror_health=Health.EXTERNAL, destination__gt="") & ~Q(mirror_state="EXTERNALLY_MANAGED")
    affected_pairs = pairs.filter(Q(mirror_health__in=[Health.OK, Health.PREPARING]) | is_inbound_hybrid)
    affected_pairs.exclude(health=Health.CRITICAL).update(health=Health.UNKNOWN)
    affected_pairs.update(mirror_health=Health.UNKNOWN)


def _get_covered_locations(listing: VolumeListing, locations: Iterable[ProjectLocation]) -> set[str]:
    """Return the locations whose status `listing` determines."""
    known_locations = {row.location for row in locations if row.project == listing.project}
    if listing.location != ALL_LOCATIONS:
        is_unreachable = listing.failure and listing.failure.cause is ErrorCategory.UNREACHABLE
        if listing.volumes or is_unreachable:
            return {listing.location}
        # An empty location, or a name that Google rejects as a location, gets no new row.
        return known_locations & {listing.location}
    if listing.failure and listing.failure.cause not in _PROJECT_WIDE_ERROR_CATEGORIES:
        return set()  # The poller lists each location separately instead.
    return known_locations | {volume.name.location for volume in listing.volumes}


def _update_project_location(row: ProjectLocation, failure: ApiFailure | None, read_at: datetime) -> None:
    if failure is None:
        row.read_at = read_at
        row.failing_since = None
        row.cause = None
        row.message = ""
        return
    if row.cause != failure.cause or not row.failing_since:
        row.failing_since = read_at
    row.cause = failure.cause
    row.message = failure.message


def _update_project(
    project: Project, listing: VolumeListing, locations: Iterable[ProjectLocation], read_at: datetime
) -> None:
    if listing.failure and listing.location == ALL_LOCATIONS:
        if any(row.project == project.id and not row.cause for row in locations):
            return  # The listings of its single locations decide.
        project.cause = listing.failure.cause
        project.message = listing.failure.message
    elif not listing.failure and (project.cause or not project.first_read_at):
        project.first_read_at = project.first_read_at or read_at
        project.cause = None
        project.message = ""
    else:
        return
    project.save(update_fields=["first_read_at", "cause", "message"])


def _replace_volumes(listing: VolumeListing) -> dict[str, Mapping[str, str] | None]:
    """Return the previous labels of each volume that is relabelled, removed or new. A new volume has None."""
    rows = Volume.objects.filter(project=listing.project)
    if listing.location != ALL_LOCATIONS:
        rows = rows.filter(location=listing.location)
    stored_volumes = {volume.name: volume for volume in read_dataclasses(VolumeResource, rows)}
    stored_labels: dict[str, Mapping[str, str]] = {name: volume.labels for name, volume in stored_volumes.items()}
    changed_volumes = [volume for volume in listing.volumes if stored_volumes.get(volume.name) != volume]
    bulk_upsert(Volume, map(Volume.from_resource, changed_volumes))
    listed_names = {volume.name for volume in listing.volumes}
    removed_names = [name for name in stored_volumes if name not in listed_names]
    if removed_names:
        Volume.objects.filter(name__in=removed_names).delete()
    relabelled_names = [volume.name for volume in changed_volumes if stored_labels.get(volume.name) != volume.labels]
    affected_names = [*removed_names, *relabelled_names]
    update_search_index(affected_names)
    return {name: stored_labels.get(name) for name in affected_names}
