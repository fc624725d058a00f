"""The inputs of the alert state machine: the current conditions and the stored states."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from django.db.models import F, Max, Q

from replication.common.formatting import format_count, format_timestamp
from replication.common.runtime.names import JOBS_QUEUE, POLLS_QUEUE
from replication.common.runtime.selectors import get_unresponsive_queues
from replication.common.serialization import decode_value
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import ErrorCategory
from replication.inventory.domain.timing import MAX_READ_AGE
from replication.inventory.models.poller import Poller
from replication.inventory.models.resources import ProjectLocation
from replication.monitoring.domain.alert_messages import MAX_NAMED_PAIRS, format_pair_names
from replication.monitoring.domain.alerts import AlertCondition, AlertState, InhibitionScope, get_recent_outages
from replication.monitoring.domain.clock_skew import CLOCK_SKEW_REMEDY, CLOCK_SKEW_TITLE, describe_clock_skew
from replication.monitoring.domain.paths import TOPOLOGY_PATH
from replication.monitoring.domain.problems import (
    HEALTH_UNKNOWN,
    REPLICATION_LATE,
    RPO_TARGET_MISSED,
    TRANSFER_ERROR,
    VOLUME_OVERWRITTEN,
    Severity,
    get_outage_location,
)
from replication.monitoring.models import Alert, ProblemOccurrence
from replication.monitoring.selectors.problem_rules import ProblemRule, get_problem_pairs
from replication.monitoring.selectors.problems import Problem, list_problems

# The problem types that an outage causes, each with the `Pair` column that holds its start time.
_OUTAGE_EFFECT_COLUMNS = {
    REPLICATION_LATE: "unhealthy_since",
    TRANSFER_ERROR: "unhealthy_since",
    RPO_TARGET_MISSED: "rpo_target_missed_at",
}


def get_readable_locations() -> set[str]:
    """Return the locations that are readable in every project."""
    failing_locations = ProjectLocation.objects.exclude(cause=None).values("location")
    return set(ProjectLocation.objects.exclude(location__in=failing_locations).values_list("location", flat=True))


def get_alert_states() -> dict[str, AlertState]:
    return {alert.key: decode_value(AlertState, alert.state) for alert in Alert.objects.all()}


def get_unverified_problem_keys() -> set[str]:
    return set(ProblemOccurrence.objects.ongoing().filter(is_unverified=True).values_list("problem_key", flat=True))


def list_alert_conditions(now: datetime) -> list[AlertCondition]:
    """Return a condition for each problem and each stopped worker. A stopped poller replaces all problems."""
    poller = Poller.objects.get()
    last_heartbeats = get_unresponsive_queues(now)
    poller_stopped_at = last_heartbeats.get(POLLS_QUEUE)
    if not poller_stopped_at and poller.finished_at and now - poller.finished_at > MAX_READ_AGE:
        poller_stopped_at = poller.finished_at

    if poller_stopped_at:
        conditions = [_build_stopped_poller_condition(poller_stopped_at)]
    else:
        problems = list_problems(now)
        recent_outages = get_recent_outages(get_alert_states(), {problem.key for problem in problems}, now)
        conditions = [_build_problem_condition(problem, recent_outages, now) for problem in problems]
        if description := describe_clock_skew(poller.clock_offset):
            conditions.append(_build_clock_skew_condition(description))
    if job_worker_stopped_at := last_heartbeats.get(JOBS_QUEUE):
        consequence = "No job can run, not even a promote."
        conditions.append(_build_stopped_worker_condition(JOBS_QUEUE, "job worker", job_worker_stopped_at, consequence))
    return conditions


def _build_clock_skew_condition(description: str) -> AlertCondition:
    return AlertCondition(
        key="clock_skew",
        severity=Severity.WARNING,
        title=CLOCK_SKEW_TITLE,
        message=description,
        remedy=CLOCK_SKEW_REMEDY,
        path=TOPOLOGY_PATH,
    )


def _build_stopped_poller_condition(stopped_at: datetime) -> AlertCondition:
    consequence = "No problem with a pair can be noticed."
    condition = _build_stopped_worker_condition(POLLS_QUEUE, "poller", stopped_at, consequence)
    return replace(condition, inhibition_scope=InhibitionScope.ALL_PROBLEMS)


def _build_stopped_worker_condition(
    queue: str, worker_name: str, stopped_at: datetime, consequence: str
) -> AlertCondition:
    return AlertCondition(
        key=f"worker:{queue}",
        severity=Severity.CRITICAL,
        title=f"Mirrordeck's {worker_name} has stopped",
        message=f"It last worked at {format_timestamp(stopped_at)}. {consequence}",
        remedy=f"Check the {queue} and beat processes, and the broker. mirrordeck doctor says which is at fault.",
        path=TOPOLOGY_PATH,
    )


def _build_problem_condition(problem: Problem, recent_outages: Mapping[str, datetime], now: datetime) -> AlertCondition:
    title = problem.title
    if location := get_outage_location(problem.key):
        title += f" ({location})"
    elif problem.pair_count:
        title += f" ({format_count(problem.pair_count, 'pair')})"
    return AlertCondition(
        key=problem.key,
        severity=problem.severity,
        title=title,
        message=problem.message,
        remedy=problem.remedy,
        path=problem.path,
        pair_count=problem.pair_count,
        is_acknowledged=problem.is_acknowledged,
        occurred_at=_get_latest_event_time(problem.rule, now),
        inhibition_scope=_get_inhibition_scope(problem),
        pair_names=_get_pair_names(problem, now),
        catching_up_count=_count_catching_up_pairs(problem.rule, recent_outages, now),
    )


def _get_latest_event_time(rule: ProblemRule, now: datetime) -> datetime | None:
    """Return the time of the latest overwrite, or None for any other problem type: those are states, not events."""
    if rule.problem_type is not VOLUME_OVERWRITTEN:
        return None
    latest: datetime | None = get_problem_pairs(rule, now).aggregate(latest=Max(rule.start_column))["latest"]
    return latest


def _get_inhibition_scope(problem: Problem) -> InhibitionScope:
    if problem.cause == ErrorCategory.CREDENTIALS:
        return InhibitionScope.ALL_PAIRS
    if problem.rule.failures or problem.rule.problem_type is HEALTH_UNKNOWN:
        return InhibitionScope.SOME_PAIRS
    return InhibitionScope.NONE


def _get_pair_names(problem: Problem, now: datetime) -> str:
    """Name the most recently affected pairs, so that an escalation shows what is new."""
    if not problem.pair_count:
        return ""
    newest_first = F(problem.rule.start_column or "unhealthy_since").desc(nulls_last=True)
    pairs = get_problem_pairs(problem.rule, now).order_by(newest_first, "source")
    rows = pairs.values_list("source", "destination")[:MAX_NAMED_PAIRS]
    examples = [(VolumeName(source), VolumeName(destination)) for source, destination in rows]
    return format_pair_names(examples, problem.pair_count)


def _count_catching_up_pairs(rule: ProblemRule, recent_outages: Mapping[str, datetime], now: datetime) -> int:
    """Count the pairs whose problem started during one of `recent_outages`, which maps locations to start times."""
    start_column = _OUTAGE_EFFECT_COLUMNS.get(rule.problem_type)
    if not start_column or not recent_outages:
        return 0
    is_catching_up = Q()
    for location, started_at in recent_outages.items():
        has_endpoint_in_location = Q(source_location=location) | Q(destination_location=location)
        is_catching_up |= has_endpoint_in_location & Q((f"{start_column}__gte", started_at))
    return get_problem_pairs(rule, now).filter(is_catching_up).count()
