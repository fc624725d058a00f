"""Gauges for Prometheus. They are read from the database, so every web process reports the same values.

Times are exported as timestamps, not as ages, so that a derived age keeps increasing when nothing updates them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from django.conf import settings
from django.db.models import Count, Q

from replication.common.runtime.models import Heartbeat
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.health import Health
from replication.inventory.models.pairs import Pair, match_stale_pairs
from replication.inventory.models.poller import Poller
from replication.inventory.selectors.overview import list_routes
from replication.jobs.models import Job
from replication.monitoring.domain.problems import get_outage_location
from replication.monitoring.selectors.problem_rules import match_possible_problems
from replication.monitoring.selectors.problems import list_problems
from replication.monitoring.selectors.readiness import list_readiness_reports
from replication.notifications.selectors import count_pending_deliveries, list_failing_channel_names
from replication.plans.models import FailoverRequest

_HEALTHY_STATES = (Health.OK, Health.EXTERNAL)

# None is exported as 0.
type SampleValue = float | datetime | None


@dataclass(frozen=True)
class Gauge:
    # Without the `mirrordeck_` prefix.
    name: str
    description: str
    label_names: tuple[str, ...]
    # Each sample is the label values, followed by the sample value.
    samples: Iterable[tuple[*tuple[str, ...], SampleValue]]

    @classmethod
    def from_value(cls, name: str, description: str, value: SampleValue) -> Self:
        """Return a gauge with one sample and no labels."""
        return cls(name, description, (), [(value,)])


def collect_fleet_metrics(now: datetime) -> Iterator[Gauge]:
    """Yield gauges by route and by project. With both labels at once, a large fleet would have thousands of series."""
    routes = list_routes(now)
    yield Gauge(
        "pairs",
        "Pairs by health.",
        ("source", "destination", "health"),
        [
            (route.source, route.destination, health.value, route.health_counts[health])
            for route in routes
            for health in Health
        ],
    )
    yield Gauge(
        "oldest_recovery_point_timestamp_seconds",
        "The oldest recovery point among the pairs that are not stopped.",
        ("source", "destination"),
        [
            (route.source, route.destination, route.oldest_recovery_point)
            for route in routes
            if route.oldest_recovery_point
        ],
    )
    is_unhealthy = match_stale_pairs(now) | ~Q(health__in=_HEALTHY_STATES)
    unhealthy_pairs = Pair.objects.monitored().filter(match_possible_problems(now), is_unhealthy)
    counts_by_project = dict.fromkeys(settings.PROJECTS, 0)
    counts_by_project.update(unhealthy_pairs.values_list("destination_project").annotate(Count("key")))
    yield Gauge(
        "unhealthy_pairs",
        "Pairs that are neither ok nor external, by the destination's project.",
        ("project",),
        counts_by_project.items(),
    )


def collect_problem_metrics(now: datetime) -> Iterator[Gauge]:
    yield Gauge(
        "problem_pairs",
        "Present while a problem lasts, with how many pairs it concerns.",
        ("cause", "location", "severity", "acknowledged"),
        [
            (
                problem.cause,
                get_outage_location(problem.key),
                problem.severity.value,
                str(problem.is_acknowledged).lower(),
                problem.pair_count,
            )
            for problem in list_problems(now)
        ],
    )


def collect_readiness_metrics(now: datetime) -> Iterator[Gauge]:
    """Yield the figures of each readiness report. A stale report has no samples."""
    reports = [report for report in list_readiness_reports() if not report.is_stale(now)]
    label_names = ("kind", "name")
    ready_samples = [(report.scope_type, report.name, report.ready_count) for report in reports]
    yield Gauge("failover_ready_pairs", "Pairs that would promote.", label_names, ready_samples)
    blocked_samples = [(report.scope_type, report.name, report.blocked_count) for report in reports]
    yield Gauge("failover_blocked_pairs", "Pairs that would not promote.", label_names, blocked_samples)
    warning_samples = [(report.scope_type, report.name, report.warning_count) for report in reports]
    yield Gauge("failover_warned_pairs", "Ready pairs that have a warning.", label_names, warning_samples)
    loss_samples = [
        (report.scope_type, report.name, report.max_loss_seconds)
        for report in reports
        if report.max_loss_seconds is not None
    ]
    yield Gauge("failover_loss_seconds", "The most that the ready pairs are known to lose.", label_names, loss_samples)


def collect_process_metrics(now: datetime) -> Iterator[Gauge]:
    """Yield the gauges about Mirrordeck's own poller, workers, jobs and notifications."""
    poller = Poller.objects.get()
    yield Gauge.from_value("last_sweep_timestamp_seconds", "When a sweep last finished, or 0.", poller.finished_at)
    offset_samples = [] if poller.clock_offset is None else [(poller.clock_offset.total_seconds(),)]
    yield Gauge("clock_offset_seconds", "Google's clock minus Mirrordeck's, as last measured.", (), offset_samples)
    yield Gauge(
        "worker_heartbeat_timestamp_seconds",
        "When a queue's worker was last heard of.",
        ("queue",),
        Heartbeat.objects.values_list("queue", "received_at"),
    )
    request_count = FailoverRequest.objects.pending().count()
    yield Gauge.from_value("pending_requests", "Requests that wait for approval or a commit.", request_count)
    job_counts = dict.fromkeys(Job.Status.values, 0)
    job_counts.update(Job.objects.values_list("status").annotate(job_count=Count("*")))
    yield Gauge("jobs", "Jobs by status.", ("status",), job_counts.items())
    channel_count = len(list_failing_channel_names())
    yield Gauge.from_value("failing_channels", "Notification channels that are failing.", channel_count)
    delivery_count = sum(count_pending_deliveries().values())
    yield Gauge.from_value("undelivered_notices", "Deliveries that are still owed.", delivery_count)


def collect_pair_metrics(now: datetime) -> Iterator[Gauge]:
    """Yield the gauge with one series for each pair."""
    rows = Pair.objects.monitored().exclude(recovery_point=None).values_list("key", "destination", "recovery_point")
    samples = []
    for pair_key, destination_name, recovery_point in rows:
        destination = VolumeName(destination_name)
        samples.append((pair_key, destination.project, destination.short_name, recovery_point))
    yield Gauge(
        "pair_recovery_point_timestamp_seconds",
        "The moment that the destination's data is from.",
        ("pair", "project", "destination"),
        samples,
    )
