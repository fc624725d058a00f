"""Single reads that return a partial `PairObservation`. A failed read is recorded in it, and is never raised."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.errors import capture_failure, is_log_due
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import ApiFailure, ErrorCategory, PairObservation, ReplicationEndpoint
from replication.integrations.netapp.write_samples import fetch_write_samples

logger = logging.getLogger(__name__)


def resolve_project_numbers(
    endpoint: ReplicationEndpoint, project_ids_by_number: Mapping[str, str]
) -> ReplicationEndpoint:
    """Return `endpoint` with project ids in its volume names. A number that cannot be resolved is kept."""

    def resolve_volume(volume: VolumeName) -> VolumeName:
        if not volume.project.isdigit():
            return volume
        if volume.project == endpoint.project_number:
            return volume.with_project(endpoint.volume.project)
        return volume.with_project(project_ids_by_number.get(volume.project, volume.project))

    return replace(endpoint, source=resolve_volume(endpoint.source), destination=resolve_volume(endpoint.destination))


def merge_observations(started_at: datetime, parts: Iterable[PairObservation]) -> PairObservation:
    """Merge `parts` into one observation. A volume keeps its first failure; for any other value the last one wins."""
    merged = PairObservation(started_at)
    for part in parts:
        merged = PairObservation(
            started_at,
            endpoints=merged.endpoints + part.endpoints,
            operations=merged.operations + part.operations,
            volumes_with_listed_operations=merged.volumes_with_listed_operations | part.volumes_with_listed_operations,
            snapshot_times={**merged.snapshot_times, **part.snapshot_times},
            volumes_without_replication=merged.volumes_without_replication | part.volumes_without_replication,
            failures={**part.failures, **merged.failures},
            write_samples={**merged.write_samples, **part.write_samples},
            monitoring_failures={**merged.monitoring_failures, **part.monitoring_failures},
            assigned_vault=merged.assigned_vault if part.assigned_vault is None else part.assigned_vault,
            vaults=merged.vaults if part.vaults is None else part.vaults,
            has_backup_policy=merged.has_backup_policy if part.has_backup_policy is None else part.has_backup_policy,
            backup_state=part.backup_state or merged.backup_state,
        )
    return merged


def observe_endpoint(
    client: NetAppClient,
    volume: VolumeName,
    pair_key: str,
    project_ids_by_number: Mapping[str, str],
    started_at: datetime,
) -> PairObservation:
    """Read the replication of the pair `pair_key` under `volume`.

    `volume` goes in `volumes_without_replication` if it does not exist, or has no replication or another pair's.
    """
    endpoints = capture_failure(
        lambda: [resolve_project_numbers(endpoint, project_ids_by_number) for endpoint in client.list_endpoints(volume)]
    )
    if isinstance(endpoints, ApiFailure):
        if endpoints.cause is not ErrorCategory.NOT_FOUND:
            return PairObservation(started_at, failures={volume: endpoints})
        endpoints = []
    pair_endpoints = tuple(endpoint for endpoint in endpoints if endpoint.pair_key == pair_key)
    if not pair_endpoints:
        return PairObservation(started_at, volumes_without_replication=frozenset({volume}))
    return PairObservation(started_at, endpoints=pair_endpoints)


def observe_latest_snapshot(client: NetAppClient, volume: VolumeName, started_at: datetime) -> PairObservation:
    snapshot_time = capture_failure(lambda: client.fetch_latest_snapshot_time(volume))
    if isinstance(snapshot_time, ApiFailure):
        return PairObservation(started_at, failures={volume: snapshot_time})
    return PairObservation(started_at, snapshot_times={volume: snapshot_time})


def observe_writes(
    client: NetAppClient,
    volumes: Sequence[VolumeName],
    since: datetime,
    started_at: datetime,
    project_ids_by_number: Mapping[str, str],
) -> PairObservation:
    """Read the write samples of `volumes`, which are all in one project. An error goes in `monitoring_failures`."""
    samples = capture_failure(lambda: fetch_write_samples(client, volumes, since, started_at, project_ids_by_number))
    if not isinstance(samples, ApiFailure):
        return PairObservation(started_at, write_samples=samples)
    project = volumes[0].project
    if is_log_due(("monitoring", project, samples.cause)):
        logger.warning("The Cloud Monitoring query for project %s failed: %s", project, samples.message)
    return PairObservation(started_at, monitoring_failures=dict.fromkeys(volumes, samples))


def select_volume_writes(observation: PairObservation, volume: VolumeName) -> PairObservation:
    """Return the part of an `observe_writes` result that concerns `volume`."""
    started_at = observation.started_at
    if volume in observation.monitoring_failures:
        return PairObservation(started_at, monitoring_failures={volume: observation.monitoring_failures[volume]})
    if volume in observation.write_samples:
        return PairObservation(started_at, write_samples={volume: observation.write_samples[volume]})
    return PairObservation(started_at)
