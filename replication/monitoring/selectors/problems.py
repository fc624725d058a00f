"""The current problems, grouped by cause. The pages, the alerts and the metrics all use `list_problems`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from django.db.models import Count, Max, Min, Value

from replication.common.formatting import format_timestamp
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import STOPPED
from replication.inventory.models.pairs import OutOfBandOverwrite, Pair
from replication.jobs.models import JobPair
from replication.monitoring.domain.paths import PROBLEM_LIST_PATH, build_problem_pairs_path
from replication.monitoring.domain.problems import (
    DRILL_OPEN,
    LOCATION_UNREACHABLE,
    REPLICATION_LATE,
    REPLICATION_STOPPED,
    TERRAFORM_OUTDATED,
    VOLUME_OVERWRITTEN,
    Severity,
)
from replication.monitoring.models import Acknowledgement
from replication.monitoring.selectors.problem_rules import (
    IS_CRITICALLY_LATE,
    ProblemRule,
    get_problem_fingerprints,
    get_problem_pairs,
    list_problem_rules,
    match_possible_problems,
)
from replication.plans.domain.actions import DRILL
from replication.terraform.selectors.tasks import get_pairs_with_open_task


@dataclass(frozen=True)
class Problem:
    # `ProblemRule.key`, which is constant while the problem lasts.
    key: str
    cause: str
    severity: Severity
    title: str
    message: str
    remedy: str
    pair_count: int
    started_at: datetime | None
    rule: ProblemRule
    # The unexpired acknowledgement. If the problem has grown since it was made, `is_acknowledged` is false.
    acknowledgement: Acknowledgement | None = None
    is_acknowledged: bool = False
    # The open drills that stopped some of its pairs.
    drill_job_ids: tuple[int, ...] = ()

    @property
    def path(self) -> str:
        """The page that lists the problem's pairs, or the problem list if it has none."""
        return build_problem_pairs_path(self.key) if self.pair_count else PROBLEM_LIST_PATH


@dataclass(frozen=True)
class _RuleTotals:
    pair_count: int
    critical_count: int
    started_at: datetime | None


def list_problems(now: datetime) -> list[Problem]:
    """Return every current problem, acknowledged or not, the most severe first."""
    rules = list_problem_rules(now)
    acknowledgements = Acknowledgement.objects.filter(expires_at__gt=now).in_bulk()
    problems = []
    for rule, totals in zip(rules, _compute_rule_totals(rules, now), strict=True):
        if not totals.pair_count and not rule.subject_names:
            continue
        problem = _build_problem(rule, totals)
        if rule.problem_type is VOLUME_OVERWRITTEN:
            problem = _add_overwrite_details(problem)
        elif rule.problem_type is REPLICATION_STOPPED:
            problem = _add_drill_details(problem)
        if acknowledgement := acknowledgements.get(rule.key):
            is_covered = get_problem_fingerprints(rule, now) <= set(acknowledgement.fingerprints)
            problem = replace(problem, acknowledgement=acknowledgement, is_acknowledged=is_covered)
        problems.append(problem)
    return sorted(problems, key=lambda problem: problem.severity.rank, reverse=True)


def find_problem(problem_key: str, now: datetime) -> Problem | None:
    return next((problem for problem in list_problems(now) if problem.key == problem_key), None)


def list_example_pairs(problem: Problem, max_count: int, now: datetime) -> list[Pair]:
    """Return the problem's first pairs in index order: the oldest recovery points, or else the longest overdue."""
    return list(get_problem_pairs(problem.rule, now).order_by("next_problem_at", "key")[:max_count])


def _compute_rule_totals(rules: Sequence[ProblemRule], now: datetime) -> Iterator[_RuleTotals]:
    """Evaluate `rules` in one query that skips healthy pairs.

    A healthy pair can have a Terraform task, so that rule has its own query.
    """
    aggregates: dict[str, Count | Min] = {}
    for index, rule in enumerate(rules):
        if rule.problem_type is not TERRAFORM_OUTDATED:
            aggregates[f"pair_count_{index}"] = Count("key", filter=rule.condition)
        if rule.start_column:
            aggregates[f"started_at_{index}"] = Min(rule.start_column, filter=rule.condition)
        if rule.problem_type is REPLICATION_LATE:
            aggregates[f"critical_count_{index}"] = Count("key", filter=IS_CRITICALLY_LATE & rule.condition)
    # Grouping by a constant returns the same single row as `aggregate()`, even if no pair matches. `aggregate()` also
    # hashes every condition, which adds about a third to the CPU time of this query, on every load of the home page.
    single_group = Pair.objects.filter(match_possible_problems(now)).values(group_key=Value(1))
    (row,) = single_group.annotate(**aggregates).values_list(*aggregates)
    values = dict(zip(aggregates, row, strict=True))
    for index, rule in enumerate(rules):
        if rule.problem_type is TERRAFORM_OUTDATED:
            pair_count = get_pairs_with_open_task().count()
        else:
            pair_count = values[f"pair_count_{index}"]
        yield _RuleTotals(pair_count, values.get(f"critical_count_{index}", 0), values.get(f"started_at_{index}"))


def _build_problem(rule: ProblemRule, totals: _RuleTotals) -> Problem:
    problem_type = rule.problem_type
    severity = problem_type.severity
    message = problem_type.format_message(totals.pair_count, rule.subject_names)
    if problem_type is LOCATION_UNREACHABLE and not totals.pair_count:
        severity = Severity.WARNING
    if problem_type is REPLICATION_LATE and totals.critical_count:
        severity = Severity.CRITICAL
        verb = "is" if totals.critical_count == 1 else "are"
        message += f" {totals.critical_count:,} {verb} beyond three intervals, or aborted."
    failure_times = [failure.failing_since for failure in rule.failures if failure.failing_since]
    return Problem(
        key=rule.key,
        cause=problem_type.cause,
        severity=severity,
        title=problem_type.title,
        message=message,
        remedy=problem_type.remedy,
        pair_count=totals.pair_count,
        started_at=min(failure_times, default=totals.started_at),
        rule=rule,
    )


def _add_overwrite_details(problem: Problem) -> Problem:
    """Add the overwritten volumes and the latest detection time to the message."""
    volumes = OutOfBandOverwrite.objects.filter(acknowledged_at=None).values_list("volume")
    detection_times = dict(volumes.annotate(latest=Max("detected_at")).order_by("-latest", "volume"))
    if not detection_times:
        return problem
    short_names = [VolumeName(volume).short_name for volume in detection_times]
    message = VOLUME_OVERWRITTEN.format_message(problem.pair_count, short_names)
    latest_time = format_timestamp(max(detection_times.values()))
    return replace(problem, message=f"{message} The latest was detected at {latest_time}.")


def _add_drill_details(problem: Problem) -> Problem:
    """Add the open drills to the message. If they account for every stopped pair, use the drill's title and remedy."""
    drill_pairs = JobPair.objects.filter(
        is_active=True, job__request__action_name=DRILL.name, pair__mirror_state=STOPPED, pair__removed_at=None
    )
    pair_counts_by_job = dict(drill_pairs.values_list("job").annotate(Count("id")).order_by("job"))
    if not pair_counts_by_job:
        return problem
    drill_pair_count = sum(pair_counts_by_job.values())
    job_names = [f"job {job_id}" for job_id in pair_counts_by_job]
    message = f"{problem.message} {DRILL_OPEN.format_message(drill_pair_count, job_names)}"
    problem = replace(problem, message=message, drill_job_ids=tuple(pair_counts_by_job))
    if drill_pair_count < problem.pair_count:
        return problem
    return replace(problem, title=DRILL_OPEN.title, remedy=DRILL_OPEN.remedy)
