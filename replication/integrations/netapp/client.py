"""The NetApp Volumes calls that Mirrordeck makes. Each has a deadline, and the SDK never retries one."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Protocol

import grpc
from google.cloud import netapp_v1

from replication.integrations.netapp.calls import ApiMethod, MutationRequest
from replication.integrations.netapp.clock import ClockRecorder
from replication.integrations.netapp.connection import GoogleConnection
from replication.integrations.netapp.errors import (
    TIMEOUT_MESSAGE,
    UNREACHABLE_LOCATION_MESSAGE,
    GoogleApiError,
    capture_failure,
    sanitize_api_text,
)
from replication.integrations.netapp.names import ALL_LOCATIONS, VolumeName, format_project_location
from replication.integrations.netapp.operations import OPERATION_NAME_PATTERN, parse_operation
from replication.integrations.netapp.parsing import (
    parse_backup_state,
    parse_endpoint,
    parse_ontap_pools,
    parse_snapshot_times,
    parse_unreachable_location,
    parse_vaults,
    parse_volumes,
)
from replication.integrations.netapp.types import (
    ApiFailure,
    BackupVault,
    ErrorCategory,
    Operation,
    ReplicationEndpoint,
    VolumeResource,
)

_PAGE_SIZE = 1000
_BACKUP_DESCRIPTION = "Made by Mirrordeck before an overwrite."
_SDK_METHOD_NAMES = {
    ApiMethod.STOP: "stop_replication",
    ApiMethod.RESUME: "resume_replication",
    ApiMethod.REVERSE: "reverse_replication_direction",
    ApiMethod.SYNC: "sync_replication",
    ApiMethod.BACKUP: "create_backup",
}


class _Page(Protocol):
    next_page_token: str


class _Pager[Page](Protocol):
    @property
    def pages(self) -> Iterator[Page]: ...


@dataclass(frozen=True)
class NetAppClient:
    """Every read raises `GoogleApiError` if it fails. A `project_location` may have the location `ALL_LOCATIONS`."""

    connection: GoogleConnection
    # In seconds, for each read.
    timeout: float
    # Called with the parent's name before each page of a listing. It rejects the read by raising `GoogleApiError`.
    admit_read: Callable[[str], None] = lambda resource_name: None
    # The time left until a deadline that all reads share.
    get_remaining_seconds: Callable[[], float] = lambda: math.inf
    clock_recorder: ClockRecorder | None = None

    def get_call_timeout(self) -> float:
        """Return the timeout for a read that starts now. Raise `GoogleApiError` if the shared deadline has passed."""
        remaining_seconds = self.get_remaining_seconds()
        if remaining_seconds <= 0:
            raise GoogleApiError(ErrorCategory.UNREACHABLE, TIMEOUT_MESSAGE)
        return min(self.timeout, remaining_seconds)

    def list_volumes(self, project_location: str) -> tuple[list[VolumeResource], list[str]]:
        """Return the volumes, and the ids of the locations that the listing reports as unreachable."""
        volumes: list[VolumeResource] = []
        unreachable_locations: list[str] = []
        for page in self.iterate_volume_pages(project_location):
            volumes += parse_volumes(page)
            unreachable_locations += [parse_unreachable_location(name) for name in page.unreachable]
        return volumes, unreachable_locations

    def iterate_volume_pages(self, project_location: str) -> Iterator[netapp_v1.ListVolumesResponse]:
        return self._iterate_resource_pages(project_location, lambda sdk: sdk.list_volumes)

    def list_endpoints(self, volume: VolumeName) -> list[ReplicationEndpoint]:
        """Return the replication of `volume` as a list, which is empty if it has none."""
        endpoints = []
        for page in self._iterate_resource_pages(volume, lambda sdk: sdk.list_replications):
            if page.unreachable and not page.replications:
                raise GoogleApiError(ErrorCategory.UNREACHABLE, UNREACHABLE_LOCATION_MESSAGE)
            for replication in page.replications:
                endpoint = parse_endpoint(replication)
                if endpoint is None:
                    raise GoogleApiError(ErrorCategory.ERROR, "Google does not name the replication's other volume.")
                endpoints.append(endpoint)
        return endpoints

    def fetch_latest_snapshot_time(self, volume: VolumeName) -> datetime | None:
        """Return the time of the newest replication snapshot of `volume`, or None if none is listed."""
        snapshot_times = []
        for page in self._iterate_resource_pages(volume, lambda sdk: sdk.list_snapshots):
            if page.unreachable:
                raise GoogleApiError(ErrorCategory.UNREACHABLE, UNREACHABLE_LOCATION_MESSAGE)
            snapshot_times += parse_snapshot_times(page)
        return max(snapshot_times, default=None)

    def list_operations(self, project_location: str) -> list[Operation]:
        """Return the operations on replications, and those whose target is unknown."""
        project = project_location.split("/")[1]
        operations = []
        for page in self._iterate_pages(project_location, lambda sdk: sdk.list_operations, parent_field="name"):
            for message in page.operations:
                operation = parse_operation(message, project)
                if "/replications/" in operation.target or not operation.target:
                    operations.append(operation)
        return self._convert_to_local_time(operations)

    def list_locations(self, project: str) -> list[str]:
        pages = self._iterate_pages(f"projects/{project}", lambda sdk: sdk.list_locations, parent_field="name")
        return [location.location_id for page in pages for location in page.locations]

    def fetch_operation(self, name: str) -> Operation:
        with self._acquire_sdk_client(name) as sdk:
            message = sdk.get_operation({"name": name}, retry=None, timeout=self.get_call_timeout())
        message.name = name
        operation = parse_operation(message, project=name.split("/")[1])
        return self._convert_to_local_time([operation])[0]

    def fetch_backup_config(self, volume: VolumeName) -> netapp_v1.BackupConfig:
        with self._acquire_sdk_client(volume) as sdk:
            message = sdk.get_volume({"name": volume}, retry=None, timeout=self.get_call_timeout())
        return message.backup_config

    def list_vaults(self, project_location: str) -> list[BackupVault]:
        """Return the vaults that are ready and accept manual backups."""
        vaults = []
        for page in self._iterate_resource_pages(project_location, lambda sdk: sdk.list_backup_vaults):
            if page.unreachable:
                raise GoogleApiError(ErrorCategory.UNREACHABLE, UNREACHABLE_LOCATION_MESSAGE)
            vaults += parse_vaults(page)
        return vaults

    def list_ontap_pools(self, project: str) -> list[str]:
        """Return the sorted names of the storage pools in ONTAP mode. Raise `GoogleApiError` for a partial listing."""
        parent = format_project_location(project, ALL_LOCATIONS)
        pool_names = []
        for page in self._iterate_resource_pages(parent, lambda sdk: sdk.list_storage_pools):
            if page.unreachable:
                raise GoogleApiError(ErrorCategory.UNREACHABLE, "Google could not reach every location.")
            pool_names += parse_ontap_pools(page)
        return sorted(pool_names)

    def fetch_backup_state(self, name: str) -> str:
        with self._acquire_sdk_client(name) as sdk:
            return parse_backup_state(sdk.get_backup({"name": name}, retry=None, timeout=self.get_call_timeout()))

    def send_mutation(self, request: MutationRequest) -> str | ApiFailure:
        """Send `request` once, and return the name of its operation or an `ApiFailure`. Never raises."""
        return capture_failure(lambda: self._start_operation(request))

    def _start_operation(self, request: MutationRequest) -> str:
        token_timeout = _get_seconds_until(request.deadline)
        try:
            with self.connection.acquire_mutation_client(request.target, token_timeout) as sdk:
                sdk_method = getattr(sdk, _SDK_METHOD_NAMES[request.method])
                sdk_request = _build_sdk_request(request)
                # Rule 6: a worker that was suspended past the deadline sends nothing.
                remaining_seconds = _get_seconds_until(request.deadline)
                if remaining_seconds <= 0:
                    raise GoogleApiError(ErrorCategory.NOT_SENT, "Its deadline passed before it left Mirrordeck.")
                operation_name = str(sdk_method(sdk_request, retry=None, timeout=remaining_seconds).operation.name)
        except GoogleApiError as error:
            if request.method is ApiMethod.BACKUP and error.status is grpc.StatusCode.ALREADY_EXISTS:
                # The backup's name is its idempotency key, so an earlier attempt may have created it.
                raise GoogleApiError(ErrorCategory.ERROR, error.failure.message) from error
            raise
        if not OPERATION_NAME_PATTERN.fullmatch(operation_name):
            message = f"Google returned the invalid operation name {sanitize_api_text(operation_name)!r}."
            raise GoogleApiError(ErrorCategory.ERROR, message)
        return operation_name

    def _convert_to_local_time(self, operations: list[Operation]) -> list[Operation]:
        """Return `operations` on the local clock, since their times are compared with those of local calls."""
        clock = self.clock_recorder.get_measurement() if self.clock_recorder else None
        if clock is None or not clock.is_skewed:
            return operations
        converted_operations = []
        for operation in operations:
            if operation.is_malformed:  # its times may be local already
                converted_operations.append(operation)
            else:
                created_at = clock.to_local_time(operation.created_at)
                ended_at = operation.ended_at and clock.to_local_time(operation.ended_at)
                converted_operations.append(replace(operation, created_at=created_at, ended_at=ended_at))
        return converted_operations

    def _acquire_sdk_client(self, resource_name: str) -> AbstractContextManager[netapp_v1.NetAppClient]:
        return self.connection.acquire_read_client(resource_name, self.get_call_timeout(), self.clock_recorder)

    def _iterate_resource_pages[Page: _Page](
        self, parent: str, get_list_method: Callable[[netapp_v1.NetAppClient], Callable[..., _Pager[Page]]]
    ) -> Iterator[Page]:
        """Like `_iterate_pages`, for an SDK method that returns a pager. Only each pager's first page is used."""

        def get_page_method(sdk: netapp_v1.NetAppClient) -> Callable[..., Page]:
            return lambda request, **options: next(get_list_method(sdk)(request, **options).pages)

        return self._iterate_pages(parent, get_page_method, parent_field="parent")

    def _iterate_pages[Page: _Page](
        self,
        parent: str,
        get_page_method: Callable[[netapp_v1.NetAppClient], Callable[..., Page]],
        *,
        parent_field: str,
    ) -> Iterator[Page]:
        """Yield the pages of a listing. Each is a separate read, with its own admission and timeout."""
        page_token = ""
        while True:
            self.admit_read(parent)
            request = {parent_field: parent, "page_size": _PAGE_SIZE, "page_token": page_token}
            with self._acquire_sdk_client(parent) as sdk:
                page = get_page_method(sdk)(request, retry=None, timeout=self.get_call_timeout())
            yield page
            page_token = page.next_page_token
            if not page_token:
                return


def _build_sdk_request(request: MutationRequest) -> dict[str, object]:
    if request.method is ApiMethod.BACKUP:
        vault_name, _, backup_id = request.target.rpartition("/backups/")
        backup = {"source_volume": request.backup_source, "description": _BACKUP_DESCRIPTION}
        return {"parent": vault_name, "backup_id": backup_id, "backup": backup}
    if request.is_forced:
        return {"name": request.target, "force": True}
    return {"name": request.target}


def _get_seconds_until(deadline: datetime) -> float:
    return (deadline - datetime.now(UTC)).total_seconds()
