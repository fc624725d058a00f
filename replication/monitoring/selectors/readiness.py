"""The readiness reports and group compliance figures that the last assessment stored."""

from datetime import datetime

from django.db.models import QuerySet

from replication.common.serialization import decode_value
from replication.groups.models import Group, ReadinessSnapshot
from replication.inventory.domain.compliance import ComplianceDurations
from replication.monitoring.domain.readiness import ReadinessReport


def list_readiness_reports() -> list[ReadinessReport]:
    """Return the reports of locations and then those of groups, each with the least ready first."""
    return sorted(
        _load_reports(ReadinessSnapshot.objects.all()),
        key=lambda report: (
            report.scope_type == "group",
            -report.blocked_count,
            -report.warning_count,
            report.name.lower(),
        ),
    )


def get_location_readiness(location: str) -> ReadinessReport | None:
    """Return None if the last assessment did not include `location`."""
    reports = _load_reports(ReadinessSnapshot.objects.filter(location=location))
    return reports[0] if reports else None


def get_group_readiness(group: Group) -> ReadinessReport | None:
    """Return None if the last assessment did not include `group`."""
    reports = _load_reports(ReadinessSnapshot.objects.filter(group=group))
    return reports[0] if reports else None


def _load_reports(snapshots: QuerySet[ReadinessSnapshot]) -> list[ReadinessReport]:
    rows = snapshots.values_list("report_json", "is_invalidated")
    documents = [report_json | {"is_invalidated": is_invalidated} for report_json, is_invalidated in rows]
    return decode_value(list[ReadinessReport], documents)


def get_compliance_by_group_id() -> dict[int, ComplianceDurations]:
    """Return each group's RPO compliance over the last 30 days."""
    rows = ReadinessSnapshot.objects.exclude(compliance_computed_at=None).values_list("group", "compliance_json")
    return decode_value(dict[int, ComplianceDurations], dict(rows))


def get_compliance_time(group: Group) -> datetime | None:
    """Return when the group's RPO compliance was last computed."""
    return ReadinessSnapshot.objects.filter(group=group).values_list("compliance_computed_at", flat=True).first()
