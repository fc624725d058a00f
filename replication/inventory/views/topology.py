"""The home page: the topology diagram, the current problems and failover readiness."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.database import read_snapshot
from replication.common.formatting import format_count
from replication.failover.selectors.approvals import list_usernames_with_role
from replication.integrations.netapp.names import ONTAP_VOLUME
from replication.inventory.charts.topology_geometry import Arrow, Box
from replication.inventory.charts.topology_layers import Edge
from replication.inventory.charts.topology_layout import lay_out_diagrams
from replication.inventory.domain.health import Health
from replication.inventory.selectors.overview import (
    LocationSummary,
    Route,
    count_readable_projects,
    get_location_summaries,
    list_routes,
)
from replication.monitoring.selectors.problems import list_problems
from replication.monitoring.selectors.readiness import list_readiness_reports

_MAX_LISTED_GROUPS = 5
_MAX_LABEL_HEALTH_COUNTS = 2


@dataclass(frozen=True)
class RouteArrow:
    route: Route
    label: str
    arrow: Arrow
    is_leftward: bool


@dataclass(frozen=True)
class TopologyDiagram:
    """A layout with the data that its cards and arrows display."""

    width: int
    height: int
    # The summary is None for ONTAP, and for a location that no configured project has.
    nodes: list[tuple[str, Box, LocationSummary | None]]
    arrows: list[RouteArrow]


@role_required(Role.VIEWER)
@read_snapshot()
def show_topology(request: AuthenticatedHttpRequest) -> HttpResponse:
    now = timezone.now()
    routes = {(route.source, route.destination): route for route in list_routes(now)}
    locations = get_location_summaries()
    health_counts = sum((route.health_counts for route in routes.values()), Counter[Health]())
    problems = list_problems(now)
    reports = list_readiness_reports()
    location_reports = [report for report in reports if report.scope_type == "location"]
    group_reports = [report for report in reports if report.scope_type == "group"]
    context = {
        "diagrams": _build_diagrams(routes, locations) if routes else [],
        "pair_count": health_counts.total(),
        "health_counts": [(health, health_counts[health]) for health in Health if health_counts[health]],
        "problems": sorted(problems, key=lambda problem: problem.is_acknowledged),
        "read_failures": [failure for problem in problems for failure in problem.rule.failures],
        "reports": location_reports + group_reports[:_MAX_LISTED_GROUPS],
        "omitted_group_count": len(group_reports[_MAX_LISTED_GROUPS:]),
        "source_locations": sorted({route.source for route in routes.values()} - {ONTAP_VOLUME.location}),
        "unreachable_locations": [name for name, location in locations.items() if location.outage],
        "projects": settings.PROJECTS,
        "readable_project_count": count_readable_projects(),
        "location_count": len(locations),
        "readable_location_count": sum(not location.failing_project_locations for location in locations.values()),
        "unreplicated_count": sum(location.unreplicated_count for location in locations.values()),
        # For the setup checklist, which appears only if there are no routes.
        "approvers": [] if routes else list_usernames_with_role(Role.APPROVER, excluded_user_id=request.user.pk),
    }
    return render(request, "inventory/topology.html", context)


def _build_diagrams(routes: Mapping[Edge, Route], locations: Mapping[str, LocationSummary]) -> list[TopologyDiagram]:
    labels = {edge: _format_route_label(route) for edge, route in routes.items()}
    connected_names = {name for edge in routes for name in edge}
    isolated_names = [
        name for name, summary in locations.items() if summary.volume_count and name not in connected_names
    ]
    diagrams = []
    for layout in lay_out_diagrams(labels, isolated_names):
        nodes = [(name, box, locations.get(name)) for name, box in layout.nodes.items()]
        arrows = []
        for edge, arrow in layout.arrows.items():
            source, destination = edge
            is_leftward = layout.nodes[source].x > layout.nodes[destination].x
            arrows.append(RouteArrow(routes[edge], labels[edge], arrow, is_leftward))
        diagrams.append(TopologyDiagram(layout.width, layout.height, nodes, arrows))
    return diagrams


def _format_route_label(route: Route) -> str:
    """Return the pair count, and the counts of only the worst health values, to keep the label short."""
    unhealthy_counts = [
        f"{route.health_counts[health]:,} {health}"
        for health in Health
        if route.health_counts[health] and health is not Health.OK
    ]
    return " · ".join([format_count(route.pair_count, "pair"), *unhealthy_counts[:_MAX_LABEL_HEALTH_COUNTS]])
