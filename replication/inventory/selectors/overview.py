"""Aggregates by route and location. The size of each result is independent of the number of pairs."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from django.conf import settings
from django.db.models import Count, Min, QuerySet

from replication.integrations.netapp.types import STOPPED, ErrorCategory
from replication.inventory.domain.health import Health
from replication.inventory.models.pairs import ROUTE_COLUMNS, Pair, match_stale_pairs
from replication.inventory.models.resources import Project, ProjectLocation, Volume


@dataclass
class Route:
    """All pairs from one location to another."""

    source: str
    destination: str
    health_counts: Counter[Health] = field(default_factory=Counter)
    stopped_count: int = 0
    # Among the pairs that are not stopped.
    oldest_recovery_point: datetime | None = None

    @property
    def pair_count(self) -> int:
        return self.health_counts.total()

    @property
    def is_fully_stopped(self) -> bool:
        return self.stopped_count == self.pair_count

    @property
    def worst_health(self) -> Health:
        return next(health for health in Health if self.health_counts[health])


@dataclass(frozen=True)
class LocationSummary:
    volume_count: int = 0
    unreplicated_count: int = 0
    # The oldest read among its projects.
    read_at: datetime | None = None
    # The projects that cannot be listed in this location, longest failing first.
    failing_project_locations: tuple[ProjectLocation, ...] = ()

    @property
    def outage(self) -> ProjectLocation | None:
        """The first unreachable project location. Any other failure, such as a denial, is not an outage."""
        unreachable = (row for row in self.failing_project_locations if row.cause == ErrorCategory.UNREACHABLE)
        return next(unreachable, None)


@dataclass(frozen=True)
class ReadFailure:
    """A location or a project whose volumes cannot be listed."""

    kind: Literal["project", "location"]
    name: str
    cause: ErrorCategory
    message: str
    failing_since: datetime | None
    # For a location: the projects in which it fails.
    project_ids: tuple[str, ...] = ()


def list_routes(now: datetime) -> list[Route]:
    """Return the routes sorted by source and destination. A stale pair counts as unknown."""
    routes: dict[tuple[str, str], Route] = {}
    rows = (
        Pair.objects.monitored()
        .values_list(*ROUTE_COLUMNS)
        .annotate(
            pair_count=Count("*"),
            stale_count=Count("fresh_until", filter=match_stale_pairs(now)),
            oldest_point=Min("recovery_point"),
        )
    )
    for source, destination, health, mirror_state, pair_count, stale_count, oldest_point in rows:
        route = routes.setdefault((source, destination), Route(source, destination))
        # Adding counters drops the zero counts.
        route.health_counts += Counter({Health(health): pair_count - stale_count})
        route.health_counts += Counter({Health.UNKNOWN: stale_count})
        if mirror_state == STOPPED:
            route.stopped_count += pair_count
        elif oldest_point:
            route.oldest_recovery_point = min(oldest_point, route.oldest_recovery_point or oldest_point)
    return sorted(routes.values(), key=lambda route: (route.source, route.destination))


def list_location_names() -> list[str]:
    return list(ProjectLocation.objects.values_list("location", flat=True).distinct())


def get_location_summaries() -> dict[str, LocationSummary]:
    """Return a summary of each location of the configured projects, sorted by name."""
    failing_rows = _list_failing_project_locations()
    count_rows = Volume.objects.values_list("location", "has_replication").annotate(volume_count=Count("*"))
    volume_counts = Counter({(location, has_replication): count for location, has_replication, count in count_rows})
    read_times = _get_configured_project_locations().values_list("location").annotate(Min("read_at"))
    return {
        location: LocationSummary(
            volume_count=volume_counts[location, True] + volume_counts[location, False],
            unreplicated_count=volume_counts[location, False],
            read_at=read_at,
            failing_project_locations=tuple(row for row in failing_rows if row.location == location),
        )
        for location, read_at in read_times.order_by("location")
    }


def list_read_failures() -> list[ReadFailure]:
    """Return the failures of whole projects, then those of locations.

    A location has one failure for each cause, however many projects it affects.
    """
    failing_projects = Project.objects.filter(id__in=settings.PROJECTS).exclude(cause=None).order_by("id")
    failing_rows = _list_failing_project_locations()
    earliest_failure_times = {(row.project, row.cause): row.failing_since for row in reversed(failing_rows)}
    failures = [
        ReadFailure(
            kind="project",
            name=project.id,
            cause=ErrorCategory(str(project.cause)),
            message=project.message,
            failing_since=earliest_failure_times.get((project.id, project.cause)),
        )
        for project in failing_projects
    ]
    failing_project_ids = {failure.name for failure in failures}
    rows_by_failure = defaultdict(list)
    for row in failing_rows:
        if row.project not in failing_project_ids or row.cause == ErrorCategory.UNREACHABLE:
            rows_by_failure[row.location, ErrorCategory(str(row.cause))].append(row)
    for (location, cause), rows in rows_by_failure.items():
        project_ids = tuple(row.project for row in rows)
        failures.append(ReadFailure("location", location, cause, rows[0].message, rows[0].failing_since, project_ids))
    return failures


def get_unreachable_locations() -> list[str]:
    rows = _get_configured_project_locations().filter(cause=ErrorCategory.UNREACHABLE)
    return list(rows.values_list("location", flat=True).distinct())


def count_readable_projects() -> int:
    return Project.objects.filter(id__in=settings.PROJECTS, cause=None).exclude(first_read_at=None).count()


def _get_configured_project_locations() -> QuerySet[ProjectLocation]:
    return ProjectLocation.objects.filter(project__in=settings.PROJECTS)


def _list_failing_project_locations() -> list[ProjectLocation]:
    return list(_get_configured_project_locations().exclude(cause=None).order_by("failing_since", "name"))
