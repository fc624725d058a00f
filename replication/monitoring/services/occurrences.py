"""Recording when each problem started, grew and ended.

A problem that is no longer detected does not end while one of its pairs, locations or projects is unreadable (rule 9).
"""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q

from replication.integrations.netapp.names import format_project_location
from replication.integrations.netapp.timing import MAX_SAMPLE_AGE
from replication.integrations.netapp.types import STOPPED
from replication.inventory.domain.lag_history import SUMMARY_RETENTION_DAYS
from replication.inventory.models.pairs import Pair, match_project_locations, match_stale_pairs
from replication.inventory.models.resources import Project, ProjectLocation
from replication.monitoring.domain.problems import (
    DIVERGING,
    DRILL_OVERDUE,
    PAIR_REMOVED,
    TERRAFORM_OUTDATED,
    VOLUME_OVERWRITTEN,
    Severity,
)
from replication.monitoring.models import Acknowledgement, ProblemOccurrence
from replication.monitoring.selectors.problem_rules import ProblemRule, get_problem_pairs, match_possible_problems
from replication.monitoring.selectors.problems import Problem

# These depend only on Mirrordeck's own records, so they can end while Google is unreadable.
_LOCAL_PROBLEM_TYPES = (VOLUME_OVERWRITTEN, TERRAFORM_OUTDATED, PAIR_REMOVED, DRILL_OVERDUE)


def record_problem_occurrences(problems: Iterable[Problem], now: datetime) -> None:
    """Start or update an occurrence for each of `problems`, and end the others or mark them as unverified."""
    occurrences = {occurrence.problem_key: occurrence for occurrence in ProblemOccurrence.objects.ongoing()}
    unreadable_subjects = _get_unreadable_subjects(now) if occurrences else set()

    for problem in problems:
        subjects = _get_subjects(problem.rule, now)
        if occurrence := occurrences.pop(problem.key, None):
            subjects |= _get_unverified_subjects(occurrence, unreadable_subjects, now)
            _update_occurrence(occurrence, problem, sorted(subjects), now)
        else:
            _create_occurrence(problem, sorted(subjects), now)

    unverified_keys = []
    ended_occurrences = []
    for key, occurrence in occurrences.items():
        if _get_unverified_subjects(occurrence, unreadable_subjects, now):
            unverified_keys.append(key)
        else:
            ended_occurrences.append(occurrence)
    if unverified_keys:
        newly_unverified = ProblemOccurrence.objects.ongoing().filter(
            problem_key__in=unverified_keys, is_unverified=False
        )
        newly_unverified.update(is_unverified=True, changed_at=now)
    if ended_occurrences:
        _end_occurrences(ended_occurrences, now)


def _create_occurrence(problem: Problem, subjects: list[str], now: datetime) -> None:
    ProblemOccurrence.objects.create(
        problem_key=problem.key,
        title=problem.title,
        severity=problem.severity,
        message=problem.message,
        pair_count=problem.pair_count,
        started_at=now,
        changed_at=now,
        subjects=subjects,
    )


def _update_occurrence(occurrence: ProblemOccurrence, problem: Problem, subjects: list[str], now: datetime) -> None:
    recorded_size = (Severity(occurrence.severity).rank, occurrence.pair_count)
    has_grown = (problem.severity.rank, problem.pair_count) > recorded_size
    if has_grown:
        occurrence.severity = problem.severity
        occurrence.message = problem.message
        occurrence.pair_count = problem.pair_count
        occurrence.changed_at = now
    if has_grown or occurrence.is_unverified or subjects != occurrence.subjects:
        occurrence.subjects = subjects
        occurrence.is_unverified = False
        occurrence.save()


def _end_occurrences(occurrences: Collection[ProblemOccurrence], now: datetime) -> None:
    """End `occurrences`, and delete the acknowledgements of the critical ones, and all expired records."""
    keys = [occurrence.problem_key for occurrence in occurrences]
    critical_keys = [occurrence.problem_key for occurrence in occurrences if occurrence.severity == Severity.CRITICAL]
    Acknowledgement.objects.filter(Q(expires_at__lt=now) | Q(problem_key__in=critical_keys)).delete()
    ProblemOccurrence.objects.ongoing().filter(problem_key__in=keys).update(
        ended_at=now, changed_at=now, is_unverified=False, subjects=[]
    )
    ProblemOccurrence.objects.filter(ended_at__lt=now - timedelta(days=SUMMARY_RETENTION_DAYS)).delete()


def _get_subjects(rule: ProblemRule, now: datetime) -> set[str]:
    """Return the project location names, project ids or pair keys that must be readable for the problem to end."""
    if rule.problem_type in _LOCAL_PROBLEM_TYPES:
        return set()
    subjects = set(rule.subject_names)
    for failure in rule.failures:
        subjects.update(format_project_location(project_id, failure.name) for project_id in failure.project_ids)
    return subjects or set(get_problem_pairs(rule, now).values_list("key", flat=True))


def _get_unverified_subjects(occurrence: ProblemOccurrence, unreadable_subjects: set[str], now: datetime) -> set[str]:
    """Return the subjects of `occurrence` for which there is no evidence that the problem has ended."""
    unsampled_keys = _get_unsampled_keys(now) if occurrence.problem_key == DIVERGING.cause else set()
    return (unreadable_subjects | unsampled_keys) & set(occurrence.subjects)


def _get_unreadable_subjects(now: datetime) -> set[str]:
    locations = list(ProjectLocation.objects.exclude(cause=None))
    project_ids = Project.objects.filter(id__in=settings.PROJECTS).exclude(cause=None).values_list("id", flat=True)
    is_unreadable = Q(read_error__gt="") | match_stale_pairs(now) | match_project_locations(locations)
    pairs = Pair.objects.monitored().filter(match_possible_problems(now), is_unreadable)
    return {*(location.name for location in locations), *project_ids, *pairs.values_list("key", flat=True)}


def _get_unsampled_keys(now: datetime) -> set[str]:
    """Return the stopped pairs for which no recent sample shows a volume without writes."""
    stopped_pairs = Pair.objects.monitored().filter(match_possible_problems(now), mirror_state=STOPPED)
    return set(stopped_pairs.exclude(idle_sample_at__gt=now - MAX_SAMPLE_AGE).values_list("key", flat=True))
