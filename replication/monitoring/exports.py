"""The CSV exports of problems, changes and readiness. Their column names are public."""

from collections.abc import Iterable, Iterator

from django.db.models import QuerySet
from django.http import HttpResponseBase

from replication.audit.models import AuditEntry
from replication.audit.selectors import stream_entries
from replication.common.http.downloads import build_csv_response, format_csv_timestamp
from replication.jobs.models import Job
from replication.monitoring.domain.readiness import ReadinessReport
from replication.monitoring.models import ProblemOccurrence
from replication.monitoring.selectors.problems import Problem

_PROBLEM_COLUMNS = [
    "problem",
    "severity",
    "pairs",
    "since",
    "sentence",
    "remedy",
    "owner",
    "acknowledged_until",
    "note",
]
_CHANGE_COLUMNS = ["kind", "at", "ended_at", "what", "source", "destination"]
_READINESS_COLUMNS = [
    "kind",
    "name",
    "total",
    "ready",
    "blocked",
    "warned",
    "loss_seconds",
    "unknown_loss",
    "unreplicated",
    "at",
    "first_obstacles",
]


def build_problems_csv(problems: Iterable[Problem]) -> HttpResponseBase:
    return build_csv_response("attention.csv", _PROBLEM_COLUMNS, map(_build_problem_row, problems))


def _build_problem_row(problem: Problem) -> list[object]:
    started_at = format_csv_timestamp(problem.started_at)
    row: list[object] = [problem.key, problem.severity, problem.pair_count, started_at, problem.message, problem.remedy]
    if problem.is_acknowledged and (acknowledgement := problem.acknowledgement):
        return [*row, acknowledgement.owner, format_csv_timestamp(acknowledgement.expires_at), acknowledgement.note]
    return [*row, "", "", ""]


def build_changes_csv(
    occurrences: Iterable[ProblemOccurrence], out_of_band_entries: QuerySet[AuditEntry], jobs: Iterable[Job]
) -> HttpResponseBase:
    rows = _generate_change_rows(occurrences, out_of_band_entries, jobs)
    return build_csv_response("changes.csv", _CHANGE_COLUMNS, rows)


def _generate_change_rows(
    occurrences: Iterable[ProblemOccurrence], out_of_band_entries: QuerySet[AuditEntry], jobs: Iterable[Job]
) -> Iterator[list[object]]:
    for occurrence in occurrences:
        times = map(format_csv_timestamp, (occurrence.started_at, occurrence.ended_at))
        yield ["problem", *times, occurrence.message, "", ""]
    for job in jobs:
        times = map(format_csv_timestamp, (job.approved_at, job.ended_at))
        yield ["job", *times, f"{job.request.title}: {job.status}", "", ""]
    for entry in stream_entries(out_of_band_entries):
        pair = entry.details.get("after") or {}
        yield [
            "outside",
            format_csv_timestamp(entry.at),
            "",
            entry.summary,
            pair.get("source"),
            pair.get("destination"),
        ]


def build_readiness_csv(reports: Iterable[ReadinessReport]) -> HttpResponseBase:
    return build_csv_response("readiness.csv", _READINESS_COLUMNS, map(_build_readiness_row, reports))


def _build_readiness_row(report: ReadinessReport) -> list[object]:
    return [
        report.scope_type,
        report.name,
        report.pair_count,
        report.ready_count,
        report.blocked_count,
        report.warning_count,
        report.max_loss_seconds,
        report.unknown_loss_count,
        report.unreplicated_volume_count,
        format_csv_timestamp(report.assessed_at),
        " ".join(finding.message for finding in report.blocking_findings),
    ]
