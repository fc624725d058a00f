"""CSV exports of pairs, groups and volumes. The headers are public. Times are ISO 8601 in UTC, durations seconds."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import batched

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.http.downloads import build_csv_response, format_csv_timestamp
from replication.groups.models import Group
from replication.groups.selectors.members import get_group_members
from replication.inventory.domain.compliance import ComplianceDurations
from replication.inventory.domain.lag_history import SAMPLE_RETENTION_DAYS
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.models.pairs import Pair
from replication.inventory.models.resources import Volume
from replication.inventory.selectors.lag_history import get_compliance_by_pair
from replication.inventory.selectors.pairs import list_pairs_by_key
from replication.monitoring.selectors.readiness import get_compliance_by_group_id

_COMPLIANCE_HEADERS = ["seconds_within_30_days", "seconds_beyond_30_days", "seconds_unobserved_30_days"]
_PAIR_HEADERS = [
    "source",
    "destination",
    "health",
    "mirror_state",
    "live_side",
    "schedule",
    "recovery_point",
    "read_at",
    "objective_seconds",
    *_COMPLIANCE_HEADERS,
    "proven_at",
    "drill_due_at",
    "error",
]
_GROUP_HEADERS = [
    "group",
    "pairs",
    *_COMPLIANCE_HEADERS,
    "notes",
    "min_objective_seconds",
    "max_objective_seconds",
    "measured_since",
]
_VOLUME_COLUMNS = ["name", "project", "location", "has_replication", "used_gib", "capacity_gib", "service_level"]
_BATCH_SIZE = 500


@role_required(Role.VIEWER)
def export_group_csv(request: AuthenticatedHttpRequest, id: int) -> HttpResponseBase:
    group = get_object_or_404(Group, id=id)
    waves = group.waves
    wave_names = {key: waves[wave_index].name for key, wave_index in get_group_members(group).items()}
    return build_pairs_csv(list(wave_names), wave_names)


@role_required(Role.VIEWER)
def export_groups_csv(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    compliance_by_group_id = get_compliance_by_group_id()
    rows = (_build_group_cells(group, compliance_by_group_id.get(group.id)) for group in Group.objects.all())
    return build_csv_response("groups.csv", _GROUP_HEADERS, rows)


def build_pairs_csv(keys: Sequence[str], wave_names: Mapping[str, str] | None = None) -> HttpResponseBase:
    """Stream a row for each of `keys`, in order. `wave_names`, by pair key, adds the column `wave`."""
    now = timezone.now()

    def generate_rows() -> Iterator[list[object]]:
        for batch in batched(keys, _BATCH_SIZE, strict=False):
            compliance_by_key = get_compliance_by_pair(batch, SAMPLE_RETENTION_DAYS, now)
            for row in list_pairs_by_key(batch, now):
                compliance = compliance_by_key[row.key]
                wave_cells = [wave_names[row.key]] if wave_names else []
                measured_since = format_csv_timestamp(compliance.measured_since)
                yield [*_build_pair_cells(row, compliance, now), *wave_cells, measured_since]

    wave_headers = ["wave"] if wave_names else []
    return build_csv_response("pairs.csv", [*_PAIR_HEADERS, *wave_headers, "measured_since"], generate_rows())


def build_volumes_csv(volumes: QuerySet[Volume]) -> HttpResponseBase:
    values = volumes.values_list(*_VOLUME_COLUMNS, "label_text")
    rows = ([*cells, " ".join(label_text.split())] for *cells, label_text in values)
    return build_csv_response("volumes.csv", [*_VOLUME_COLUMNS, "labels"], rows)


def _build_pair_cells(row: Pair, compliance: ComplianceDurations, now: datetime) -> list[object]:
    pair = get_effective_state(row.state, now)
    return [
        pair.source,
        pair.destination,
        "gone" if pair.removed_at else row.effective_health,
        pair.mirror_state,
        pair.active_volume,
        pair.schedule,
        format_csv_timestamp(pair.recovery_point),
        format_csv_timestamp(pair.read_at),
        int(row.rpo_target.total_seconds()) if row.rpo_target else None,
        *_build_compliance_cells(compliance),
        format_csv_timestamp(pair.last_drill_passed_at),
        format_csv_timestamp(row.drill_due_at),
        pair.transfer_error,
    ]


def _build_group_cells(group: Group, compliance: ComplianceDurations | None) -> list[object]:
    cells = [group.name, len(get_group_members(group)), *_build_compliance_cells(compliance), group.notes]
    if compliance is None:
        return [*cells, None, None, ""]
    measured_since = format_csv_timestamp(compliance.measured_since)
    return [*cells, compliance.min_target_seconds, compliance.max_target_seconds, measured_since]


def _build_compliance_cells(compliance: ComplianceDurations | None) -> list[int | None]:
    if compliance is None:
        return [None, None, None]
    return [compliance.compliant_seconds, compliance.noncompliant_seconds, compliance.unobserved_seconds]
