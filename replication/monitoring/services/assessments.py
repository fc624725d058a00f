"""The assessment after each poll: objectives, readiness reports, the history of problems, and data retention.

It reads without the write lock, and takes the lock only to store its results.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import replace
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from replication.audit.transaction import audited_transaction
from replication.common.bulk import bulk_insert, read_dataclasses
from replication.common.serialization import decode_value, to_json_value
from replication.groups.domain.splits import describe_group_split
from replication.groups.models import Group, ReadinessSnapshot
from replication.groups.selectors.members import find_deleted_members, get_group_members
from replication.integrations.netapp.names import ONTAP_VOLUME
from replication.inventory.domain.compliance import ComplianceDurations
from replication.inventory.domain.lag_history import SAMPLE_RETENTION_DAYS, SUMMARY_RETENTION_DAYS
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.models.lag_history import DailyLagSamples, DailyLagSummary
from replication.inventory.models.pairs import Pair
from replication.inventory.models.resources import Project, Volume
from replication.inventory.selectors.lag_history import get_compliance_by_pair
from replication.inventory.selectors.overview import get_location_summaries
from replication.inventory.selectors.resources import get_missing_permissions, get_ontap_pools, get_project_locations
from replication.jobs.models import JobPair
from replication.jobs.selectors.jobs import describe_active_job, get_active_job_pairs
from replication.monitoring.domain.readiness import (
    PairReadiness,
    apply_location_outage,
    assess_pair_readiness,
    is_within_location,
    summarize_readiness,
)
from replication.monitoring.selectors.problems import list_problems
from replication.monitoring.services.objectives import propagate_group_objectives
from replication.monitoring.services.occurrences import record_problem_occurrences

COMPLIANCE_REFRESH_INTERVAL = timedelta(minutes=15)


def run_assessment() -> None:
    propagate_group_objectives()
    _update_unread_replication_flags()
    now = timezone.now()
    stored_pairs = read_dataclasses(PairState, Pair.objects.order_by("source", "key"))
    pairs = {pair.key: get_effective_state(pair, now) for pair in stored_pairs}
    readiness_by_key = _assess_pairs(pairs, now)
    snapshots = [
        *_build_location_snapshots(pairs, readiness_by_key, now),
        *_build_group_snapshots(pairs, readiness_by_key, now),
    ]
    problems = list_problems(now)
    with audited_transaction():
        _replace_snapshots(snapshots)
        record_problem_occurrences(problems, now)
    _delete_expired_lag_history(now)


def _replace_snapshots(snapshots: Iterable[ReadinessSnapshot]) -> None:
    """Store `snapshots`, except those of groups that were deleted before the write lock was taken."""
    group_ids = set(Group.objects.values_list("id", flat=True))
    ReadinessSnapshot.objects.all().delete()
    bulk_insert(ReadinessSnapshot, [row for row in snapshots if row.group_id is None or row.group_id in group_ids])


def _update_unread_replication_flags() -> None:
    """Flag each project with a replicated volume that is in no pair. No rule about pairs can detect that."""
    is_in_pair = Q(name__in=Pair.objects.values("source")) | Q(name__in=Pair.objects.values("destination"))
    project_ids = set(Volume.objects.filter(~is_in_pair, has_replication=True).values_list("project", flat=True))
    flagged_ids = set(Project.objects.filter(has_unread_replications=True).values_list("id", flat=True))
    if project_ids != flagged_ids:
        with audited_transaction():
            Project.objects.update(has_unread_replications=False)
            Project.objects.filter(id__in=project_ids).update(has_unread_replications=True)


def _assess_pairs(pairs: Mapping[str, PairState], now: datetime) -> dict[str, PairReadiness]:
    freshness_deadlines = dict(Pair.objects.values_list("key", "fresh_until"))
    missed_targets = dict(Pair.objects.exclude(rpo_target_missed_at=None).values_list("key", "rpo_target_seconds"))
    overwritten_keys = set(Pair.objects.exclude(overwritten_at=None).values_list("key", flat=True))
    project_locations = get_project_locations()
    missing_permissions = get_missing_permissions()
    active_job_pairs = get_active_job_pairs(JobPair.objects.filter(is_active=True).values_list("pair", flat=True))
    return {
        key: assess_pair_readiness(
            pair,
            now,
            project_locations=project_locations,
            active_job_description=describe_active_job(active_job_pairs.get(key)),
            missing_permissions=missing_permissions.get(pair.destination.project, ()),
            fresh_until=freshness_deadlines[key],
            missed_rpo_target_seconds=missed_targets.get(key),
            is_overwritten=key in overwritten_keys,
        )
        for key, pair in pairs.items()
    }


def _build_location_snapshots(
    pairs: Mapping[str, PairState], readiness_by_key: Mapping[str, PairReadiness], now: datetime
) -> Iterator[ReadinessSnapshot]:
    """Yield a snapshot for each location with an active volume. The report of a region includes its zones."""
    keys_by_active_location = defaultdict(list)
    for key, pair in pairs.items():
        if not pair.removed_at and pair.source != ONTAP_VOLUME:
            keys_by_active_location[(pair.active_volume or pair.source).location].append(key)
    location_summaries = get_location_summaries()
    pool_locations = [pool_name.split("/")[1] for pool_name in get_ontap_pools()]

    for failed_location in keys_by_active_location:
        pair_results = [
            apply_location_outage(failed_location, pairs[key], readiness_by_key[key])
            for location, keys in keys_by_active_location.items()
            if is_within_location(location, failed_location)
            for key in keys
        ]
        report = replace(
            summarize_readiness("location", failed_location, pair_results, now),
            unreplicated_volume_count=sum(
                summary.unreplicated_count
                for location, summary in location_summaries.items()
                if is_within_location(location, failed_location)
            ),
            ontap_pool_count=sum(is_within_location(location, failed_location) for location in pool_locations),
        )
        yield ReadinessSnapshot(location=failed_location, report_json=to_json_value(report))


def _build_group_snapshots(
    pairs: Mapping[str, PairState], readiness_by_key: Mapping[str, PairReadiness], now: datetime
) -> Iterator[ReadinessSnapshot]:
    """Yield a snapshot for each group. Compliance is expensive, so it is reused for `COMPLIANCE_REFRESH_INTERVAL`."""
    min_computed_at = now - COMPLIANCE_REFRESH_INTERVAL
    recent_snapshots = ReadinessSnapshot.objects.filter(compliance_computed_at__gt=min_computed_at)
    snapshots_by_group_id = {snapshot.group_id: snapshot for snapshot in recent_snapshots}
    for group in Group.objects.all():
        member_keys = list(get_group_members(group))
        assessed_keys = list(dict.fromkeys([*member_keys, *find_deleted_members(group, now)]))
        pair_results = [readiness_by_key[key] for key in assessed_keys if key in readiness_by_key]
        destinations = {key: pairs[key].destination for key in member_keys if key in pairs}
        report = replace(
            summarize_readiness("group", group.name, pair_results, now),
            group_id=group.id,
            split_description=describe_group_split((pairs[key] for key in destinations), destinations),
        )

        snapshot = snapshots_by_group_id.get(group.id)
        if snapshot is None or not decode_value(ComplianceDurations, snapshot.compliance_json).total_seconds:
            compliance_by_pair = get_compliance_by_pair(member_keys, SAMPLE_RETENTION_DAYS, now)
            compliance = sum(compliance_by_pair.values(), ComplianceDurations())
            snapshot = ReadinessSnapshot(
                group_id=group.id, compliance_json=to_json_value(compliance), compliance_computed_at=now
            )
        snapshot.report_json = to_json_value(report)
        snapshot.is_invalidated = False
        snapshot.member_keys = assessed_keys
        snapshot.member_count = len(member_keys)
        snapshot.waves_json = group.waves_json
        yield snapshot


def _delete_expired_lag_history(now: datetime) -> None:
    """Delete one day in each transaction, so that the write lock is held briefly even after a long downtime."""
    for manager, retention_days in (
        (DailyLagSamples.objects, SAMPLE_RETENTION_DAYS),
        (DailyLagSummary.objects, SUMMARY_RETENTION_DAYS),
    ):
        expired_rows = manager.filter(day__lt=now.date() - timedelta(days=retention_days))
        while day := expired_rows.order_by("day").values_list("day", flat=True).first():
            with audited_transaction():
                manager.filter(day=day).delete()
