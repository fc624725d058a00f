"""Template tags and filters for problems, readiness reports and RPO targets."""

from datetime import datetime

from django import template
from django.utils import timezone

from replication.common.formatting import format_exact_duration
from replication.groups.models import Group
from replication.inventory.domain.compliance import ComplianceDurations
from replication.inventory.domain.health import describe_last_transfer
from replication.inventory.domain.objectives import ObjectiveSettings, describe_unattainable_targets
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.pairs import has_outbound_pairs
from replication.monitoring.domain.problems import LOCATION_UNREACHABLE, Severity
from replication.monitoring.domain.readiness import READINESS_LIMITATIONS, ReadinessReport
from replication.monitoring.models import Objective
from replication.monitoring.selectors.problems import Problem
from replication.monitoring.selectors.readiness import (
    get_compliance_by_group_id,
    get_compliance_time,
    get_group_readiness,
    get_location_readiness,
)

_BADGE_STATES = {Severity.CRITICAL: "critical", Severity.WARNING: "warn", Severity.NOTICE: "pending"}

register = template.Library()
register.simple_tag(get_group_readiness)
register.simple_tag(get_compliance_by_group_id)
register.simple_tag(get_compliance_time)
register.filter(describe_last_transfer)
register.filter(describe_unattainable_targets)
register.filter(format_exact_duration)


@register.simple_tag
def get_readiness_limitations() -> tuple[str, ...]:
    return READINESS_LIMITATIONS


@register.filter
def get_problem_badge_state(problem: Problem) -> str:
    return "void" if problem.is_acknowledged else _BADGE_STATES[problem.severity]


@register.simple_tag
def get_readiness_badge(report: ReadinessReport) -> tuple[str, str]:
    """Return the state and label of the report's badge. A stale report is never green (safety rule 9)."""
    if report.is_stale(timezone.now()):
        return "unknown", "Out of date"
    if report.blocked_count:
        return "critical", f"{report.blocked_count:,} not ready"
    if not report.pair_count:
        return "void", "Nothing"
    if report.split_description:
        return "warn", "Would be split"
    if report.warning_count:
        return "warn", f"{report.warning_count:,} at risk"
    return "ok", "Ready"


@register.filter
def has_promotable_pairs(problem: Problem) -> bool:
    """Return whether `problem` is an outage, and a failover out of its location would promote any pair."""
    if problem.rule.problem_type is not LOCATION_UNREACHABLE:
        return False
    return has_outbound_pairs(problem.rule.subject_names[0])


@register.filter
def get_fresh_readiness_report(location: str) -> ReadinessReport | None:
    """Return the report of `location`, or None if it is missing or stale."""
    report = get_location_readiness(location)
    return report if report and not report.is_stale(timezone.now()) else None


@register.filter
def get_group_compliance(
    compliance_by_group_id: dict[int, ComplianceDurations], group: Group
) -> ComplianceDurations | None:
    return compliance_by_group_id.get(group.id)


@register.filter
def format_rpo_targets(compliance: ComplianceDurations) -> str:
    """Format the target, or the range of targets, that `compliance` was measured against."""
    targets = dict.fromkeys(filter(None, [compliance.min_target_seconds, compliance.max_target_seconds]))
    return " to ".join(map(format_exact_duration, targets)) or "an unknown length"


@register.filter
def format_percentage(part: int, total: int) -> str:
    """Format `part / total` with one decimal. The result is 0% only if `part` is 0, and 100% only if it is `total`."""
    per_mille = round(1000 * part / total) if total else 0
    if 0 < part < total:
        per_mille = min(999, max(1, per_mille))
    return f"{per_mille / 10:g}%"


@register.filter
def is_past(timestamp: datetime | None) -> bool:
    return timestamp is not None and timestamp < timezone.now()


@register.simple_tag
def get_objective_settings(subject: Pair | Group) -> ObjectiveSettings:
    return Objective.get_for_subject(subject).settings
