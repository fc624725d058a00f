"""Reads for `mirrordeck doctor`: which permissions the account has, and how the API behaves."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from itertools import chain
from urllib.parse import urlencode

from google.iam.v1.iam_policy_pb2 import TestIamPermissionsRequest, TestIamPermissionsResponse

from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.diagnostic_types import (
    ApiSample,
    PermissionTestResult,
    ProjectProbe,
    SnapshotSample,
)
from replication.integrations.netapp.errors import GoogleApiError, capture_failure, sanitize_api_text
from replication.integrations.netapp.names import ALL_LOCATIONS, VolumeName, format_project_location
from replication.integrations.netapp.parsing import parse_volumes
from replication.integrations.netapp.permissions import MUTATION_PERMISSIONS, READ_PERMISSIONS
from replication.integrations.netapp.reads import observe_writes, resolve_project_numbers
from replication.integrations.netapp.timing import MAX_SAMPLE_AGE
from replication.integrations.netapp.types import (
    MIRRORED_STATES,
    UNRECOGNIZED_STATE,
    ApiFailure,
    ReplicationEndpoint,
    VolumeResource,
)

# The number of volume ids per project whose replications are read. It keeps a probe far below the quota.
MAX_SAMPLED_VOLUME_IDS = 20


def check_iam_permissions(client: NetAppClient, project: str) -> PermissionTestResult | ApiFailure:
    """Return which of Mirrordeck's permissions are missing on `project`. The call itself needs no permission."""
    request = TestIamPermissionsRequest(
        resource=f"projects/{project}", permissions=(*READ_PERMISSIONS, *MUTATION_PERMISSIONS)
    )
    routing_metadata = (("x-goog-request-params", urlencode({"resource": request.resource})),)
    try:
        with client.connection.acquire_resource_manager_channel() as channel:
            method = channel.unary_unary(
                "/google.cloud.resourcemanager.v3.Projects/TestIamPermissions",
                TestIamPermissionsRequest.SerializeToString,
                TestIamPermissionsResponse.FromString,
            )
            response, call = method.with_call(request, timeout=client.timeout, metadata=routing_metadata)
    except GoogleApiError as error:
        return error.failure
    date_header = dict(call.initial_metadata()).get("date")
    host_clock_lead = datetime.now(UTC) - parsedate_to_datetime(str(date_header)) if date_header else None
    missing = tuple(permission for permission in request.permissions if permission not in response.permissions)
    return PermissionTestResult(missing, host_clock_lead)


def probe_project(client: NetAppClient, project: str) -> ProjectProbe:
    """Test the permissions on `project` and sample its resources. An API error is recorded or skipped, not raised."""
    permission_test = check_iam_permissions(client, project)
    wildcard_parent = format_project_location(project, ALL_LOCATIONS)
    try:
        pages = list(client.iterate_volume_pages(wildcard_parent))
    except GoogleApiError as error:
        return ProjectProbe(project, permission_test, error.failure)
    volumes = [volume for page in pages for volume in parse_volumes(page)]
    sampled_volumes = _sample_replicated_volumes(volumes)
    with ThreadPoolExecutor(2 * MAX_SAMPLED_VOLUME_IDS) as executor:
        endpoints = list(chain.from_iterable(executor.map(partial(_list_endpoints_or_empty, client), sampled_volumes)))
        destinations = filter(_is_mirrored_destination, endpoints)
        snapshot_samples = executor.map(partial(_fetch_snapshot_sample, client), destinations)
    api_sample = ApiSample(
        page_sizes=[len(page.volumes) for page in pages[:-1]],
        unreachable_locations=[sanitize_api_text(name) for page in pages for name in page.unreachable],
        volume_states=[(volume.name, volume.state or UNRECOGNIZED_STATE) for volume in volumes],
        endpoints=endpoints,
        snapshot_samples=[sample for sample in snapshot_samples if sample],
    )
    with suppress(GoogleApiError):
        api_sample.locations.extend(client.list_locations(project))
    with suppress(GoogleApiError):
        api_sample.operations.extend(client.list_operations(wildcard_parent))
    if sampled_volumes:
        api_sample.monitored_volumes.extend(_find_monitored_volumes(client, sampled_volumes))
    ontap_pools = capture_failure(lambda: client.list_ontap_pools(project))
    return ProjectProbe(
        project, permission_test, volume_count=len(volumes), api_sample=api_sample, ontap_pools=ontap_pools
    )


def _sample_replicated_volumes(volumes: Sequence[VolumeResource]) -> list[VolumeName]:
    """Sample by volume id, which the two volumes of a pair usually share."""
    replicated_volumes = [volume.name for volume in volumes if volume.has_replication]
    sampled_ids = sorted({volume.id for volume in replicated_volumes})[:MAX_SAMPLED_VOLUME_IDS]
    return [volume for volume in replicated_volumes if volume.id in sampled_ids]


def _find_monitored_volumes(client: NetAppClient, volumes: Sequence[VolumeName]) -> list[VolumeName]:
    """Return those of `volumes` that are in the first one's location and have a Cloud Monitoring series."""
    queried_volumes = [volume for volume in volumes if volume.project_location == volumes[0].project_location]
    now = datetime.now(UTC)
    return list(observe_writes(client, queried_volumes, now - MAX_SAMPLE_AGE, now, {}).write_samples)


def _is_mirrored_destination(endpoint: ReplicationEndpoint) -> bool:
    return (
        endpoint.volume == endpoint.destination
        and endpoint.mirror_state in MIRRORED_STATES
        and not endpoint.is_external
    )


def _fetch_snapshot_sample(client: NetAppClient, endpoint: ReplicationEndpoint) -> SnapshotSample | None:
    """Return None if the snapshots cannot be listed, which is not the same as an empty listing."""
    try:
        return SnapshotSample(client.fetch_latest_snapshot_time(endpoint.volume), endpoint.recovery_point)
    except GoogleApiError:
        return None


def _list_endpoints_or_empty(client: NetAppClient, volume: VolumeName) -> list[ReplicationEndpoint]:
    try:
        return [resolve_project_numbers(endpoint, {}) for endpoint in client.list_endpoints(volume)]
    except GoogleApiError:
        return []
