"""The query that selects the affected pairs of each problem type."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Self

from django.conf import settings
from django.db.models import Q, QuerySet

from replication.integrations.netapp.timing import MAX_SAMPLE_AGE
from replication.integrations.netapp.types import FAILED_REPLICATION_STATES, STOPPED
from replication.inventory.domain.health import Health
from replication.inventory.domain.timing import ACTIVE_VOLUME_TIMEOUT, EVENT_RETENTION
from replication.inventory.models.pairs import Pair, match_stale_pairs
from replication.inventory.models.resources import Project
from replication.inventory.selectors.overview import ReadFailure, list_read_failures
from replication.inventory.selectors.resources import get_ontap_pools
from replication.monitoring.domain.problems import (
    ACTIVE_VOLUME_UNKNOWN,
    DIVERGING,
    DRILL_OVERDUE,
    HEALTH_UNKNOWN,
    HYBRID_STOPPED,
    LOCATION_UNREACHABLE,
    ONTAP_MODE_POOLS,
    PAIR_REMOVED,
    REPLICATION_FAILED,
    REPLICATION_LATE,
    REPLICATION_PREPARING,
    REPLICATION_STOPPED,
    REPLICATIONS_UNREAD,
    RPO_TARGET_MISSED,
    TERRAFORM_OUTDATED,
    TRANSFER_ERROR,
    VOLUME_OVERWRITTEN,
    VOLUME_UNAVAILABLE,
    ProblemType,
    get_read_failure_type,
)
from replication.terraform.selectors.tasks import get_pairs_with_open_task

# Matches no pair. An empty `Q()` would match every pair.
_NO_PAIRS = Q(key="")
IS_CRITICALLY_LATE = Q(mirror_health=Health.CRITICAL)
# The `Pair` column that distinguishes one occurrence of a problem from the next, for the same pair.
_OCCURRENCE_COLUMNS = {
    PAIR_REMOVED: "removed_at",
    REPLICATION_STOPPED: "stopped_at",
    ACTIVE_VOLUME_UNKNOWN: "stopped_at",
    DIVERGING: "stopped_at",
    REPLICATION_PREPARING: "stopped_at",
}


@dataclass(frozen=True)
class ProblemRule:
    """A possible problem. It is present if any pair matches `condition`, or if there are `subject_names`."""

    # The cause, followed by `:LOCATION` for an outage.
    key: str
    problem_type: ProblemType
    condition: Q
    # The `Pair` column that holds the problem's start time, if there is one.
    start_column: str = ""
    failures: tuple[ReadFailure, ...] = ()
    # The affected projects, locations or storage pools.
    subject_names: tuple[str, ...] = ()

    @classmethod
    def for_pairs(cls, problem_type: ProblemType, condition: Q, start_column: str = "") -> Self:
        return cls(problem_type.cause, problem_type, condition, start_column)

    @classmethod
    def for_subjects(cls, problem_type: ProblemType, subject_names: tuple[str, ...]) -> Self:
        return cls(problem_type.cause, problem_type, _NO_PAIRS, subject_names=subject_names)


def list_problem_rules(now: datetime) -> list[ProblemRule]:
    """Return every rule, in the order in which problems of equal severity are listed."""
    failure_rules = list(_build_read_failure_rules())
    outage_rules = [rule for rule in failure_rules if rule.problem_type is LOCATION_UNREACHABLE]
    other_failure_rules = [rule for rule in failure_rules if rule.problem_type is not LOCATION_UNREACHABLE]
    has_read_failure = reduce(or_, (rule.condition for rule in failure_rules), _NO_PAIRS)
    is_unhealthy_from_outage = _match_outage_effects(outage_rules, "unhealthy_since", now)
    has_missed_target_from_outage = _match_outage_effects(outage_rules, "rpo_target_missed_at", now)

    is_monitored = Q(removed_at=None)
    is_stopped = is_monitored & Q(mirror_state=STOPPED, is_hybrid=False)
    is_running = is_monitored & ~Q(mirror_state=STOPPED)
    is_late = is_monitored & Q(mirror_health__in=[Health.LATE, Health.CRITICAL])
    has_transfer_error = is_running & (Q(transfer_error__gt="") | Q(is_healthy=False, stopped_at=None))
    has_failed = is_monitored & Q(replication_state__in=sorted(FAILED_REPLICATION_STATES))
    has_unknown_health = is_monitored & (Q(health=Health.UNKNOWN) | match_stale_pairs(now))
    has_no_active_volume = Q(declared_active_volume=None) | Q(last_observed_at__lte=now - ACTIVE_VOLUME_TIMEOUT)
    min_write_time = now - MAX_SAMPLE_AGE
    has_writes_on_both_volumes = Q(source_written_at__gt=min_write_time, destination_written_at__gt=min_write_time)
    incomplete_projects = Project.objects.filter(id__in=settings.PROJECTS, has_unread_replications=True, cause=None)
    incomplete_project_ids = tuple(incomplete_projects.order_by("id").values_list("id", flat=True))

    return [
        ProblemRule.for_pairs(VOLUME_OVERWRITTEN, Q(overwritten_at__isnull=False), "overwritten_at"),
        *outage_rules,
        *other_failure_rules,
        ProblemRule.for_pairs(DIVERGING, is_stopped & has_writes_on_both_volumes),
        ProblemRule.for_pairs(REPLICATION_FAILED, has_failed),
        ProblemRule.for_pairs(VOLUME_UNAVAILABLE, is_monitored & Q(has_unavailable_volume=True)),
        ProblemRule.for_pairs(REPLICATION_LATE, is_late & ~is_unhealthy_from_outage),
        ProblemRule.for_pairs(REPLICATION_STOPPED, is_stopped, "unprotected_since"),
        ProblemRule.for_pairs(ACTIVE_VOLUME_UNKNOWN, is_stopped & has_no_active_volume),
        ProblemRule.for_pairs(HYBRID_STOPPED, is_monitored & Q(mirror_state=STOPPED, is_hybrid=True)),
        ProblemRule.for_pairs(REPLICATION_PREPARING, is_monitored & Q(mirror_health=Health.PREPARING)),
        ProblemRule.for_pairs(TRANSFER_ERROR, has_transfer_error & ~is_unhealthy_from_outage),
        ProblemRule.for_pairs(RPO_TARGET_MISSED, Q(rpo_target_missed_at__lt=now) & ~has_missed_target_from_outage),
        ProblemRule.for_pairs(HEALTH_UNKNOWN, has_unknown_health & ~has_read_failure),
        ProblemRule.for_subjects(REPLICATIONS_UNREAD, incomplete_project_ids),
        ProblemRule.for_pairs(TERRAFORM_OUTDATED, Q(key__in=get_pairs_with_open_task().values("pk"))),
        ProblemRule.for_pairs(PAIR_REMOVED, Q(removed_at__gt=now - EVENT_RETENTION), "removed_at"),
        ProblemRule.for_subjects(ONTAP_MODE_POOLS, get_ontap_pools()),
        ProblemRule.for_pairs(DRILL_OVERDUE, Q(drill_due_at__lt=now), "drill_due_at"),
    ]


def _match_outage_effects(outage_rules: Sequence[ProblemRule], start_column: str, now: datetime) -> Q:
    """Match the pairs whose `start_column` falls within an ongoing outage that affects them.

    Such a pair is reported under the outage alone. A pair whose problem is older than the outage keeps that problem.
    """
    is_outage_effect = _NO_PAIRS
    for rule in outage_rules:
        outage_started_at = rule.failures[0].failing_since or now
        is_outage_effect |= rule.condition & Q((f"{start_column}__gte", outage_started_at))
    return is_outage_effect


def _build_read_failure_rules() -> Iterator[ProblemRule]:
    """Yield one rule for each unreachable location, and one for each other cause, across all projects."""
    failures_by_problem = defaultdict(list)
    for failure in list_read_failures():
        problem_type = get_read_failure_type(failure.cause, is_location=failure.kind == "location")
        key = f"{problem_type.cause}:{failure.name}" if problem_type is LOCATION_UNREACHABLE else problem_type.cause
        failures_by_problem[key, problem_type].append(failure)
    for (key, problem_type), failures in failures_by_problem.items():
        yield ProblemRule(
            key,
            problem_type,
            Q(removed_at=None) & _match_failed_endpoints(failures),
            failures=tuple(failures),
            subject_names=tuple(failure.name for failure in failures),
        )


def _match_failed_endpoints(failures: Sequence[ReadFailure]) -> Q:
    project_ids = [failure.name for failure in failures if failure.kind == "project"]
    has_failed_endpoint = _NO_PAIRS | Q(source_project__in=project_ids) | Q(destination_project__in=project_ids)
    for failure in failures:
        if failure.kind == "location":
            has_failed_endpoint |= Q(source_location=failure.name, source_project__in=failure.project_ids)
            has_failed_endpoint |= Q(destination_location=failure.name, destination_project__in=failure.project_ids)
    return has_failed_endpoint


def match_possible_problems(now: datetime) -> Q:
    """Match, by an index, a superset of the pairs that are unhealthy or have a problem other than a Terraform task."""
    return Q(next_problem_at__lte=now)


def find_problem_rule(problem_key: str, now: datetime) -> ProblemRule | None:
    return next((rule for rule in list_problem_rules(now) if rule.key == problem_key), None)


def get_problem_title(problem_key: str, now: datetime) -> str:
    """Return the title of the problem, or `problem_key` itself if it is empty or unknown."""
    rule = find_problem_rule(problem_key, now) if problem_key else None
    return rule.problem_type.title if rule else problem_key


def get_problem_condition(problem_key: str, now: datetime) -> Q:
    """Return the filter for the problem's pairs. It matches no pair if `problem_key` is unknown."""
    rule = find_problem_rule(problem_key, now)
    return rule.condition if rule else _NO_PAIRS


def get_problem_pairs(rule: ProblemRule, now: datetime) -> QuerySet[Pair]:
    pairs = Pair.objects.filter(rule.condition)
    return pairs if rule.problem_type is TERRAFORM_OUTDATED else pairs.filter(match_possible_problems(now))


def get_problem_fingerprints(rule: ProblemRule, now: datetime) -> set[str]:
    """Return one string for each part of the problem. `Acknowledgement.fingerprints` stores these strings.

    A new fingerprint means that the problem has grown: by another pair, a recurrence or a higher severity.
    """
    fingerprints = set(rule.subject_names)
    fingerprints.update(f"{failure.name} {failure.failing_since}" for failure in rule.failures)
    pairs = get_problem_pairs(rule, now)
    if rule.problem_type is REPLICATION_LATE:
        critical_rows = pairs.filter(IS_CRITICALLY_LATE).values_list("key", "unhealthy_since")
        fingerprints.update(f"{key} critical {unhealthy_since}" for key, unhealthy_since in critical_rows)
    if occurrence_column := _OCCURRENCE_COLUMNS.get(rule.problem_type):
        fingerprints.update(f"{key} {started_at}" for key, started_at in pairs.values_list("key", occurrence_column))
    else:
        fingerprints.update(pairs.values_list("key", flat=True))
    return fingerprints
