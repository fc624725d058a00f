"""Concurrent reads of everything that a decision about a set of pairs needs. Data that pairs share is read once."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain

from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.clock import ClockRecorder
from replication.integrations.netapp.errors import capture_failure
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.operations import attribute_to_volume
from replication.integrations.netapp.reads import (
    merge_observations,
    observe_endpoint,
    observe_latest_snapshot,
    observe_writes,
    select_volume_writes,
)
from replication.integrations.netapp.types import (
    ApiFailure,
    BackupVault,
    ErrorCategory,
    KnownPair,
    Operation,
    PairObservation,
    ReadRequest,
)

THREAD_COUNT = 128
SHORT_TIMEOUT_SECONDS = 3.0
# All the calls of one `fetch_observations` share a deadline of this many call timeouts.
TOTAL_TIMEOUT_FACTOR = 4
# The `Operation.volume` of an operation whose target is unknown.
_UNKNOWN_VOLUME = VolumeName("")

# Blocks until one read has finished, and returns its part of a pair's observation.
type _PendingRead = Callable[[], PairObservation]
type _OperationsByVolume = dict[VolumeName, list[Operation]]


def fetch_observations(
    client: NetAppClient,
    read_requests: Sequence[tuple[KnownPair, ReadRequest]],
    project_ids_by_number: Mapping[str, str],
    started_at: datetime,
    on_progress: Callable[[int], None] | None = None,
) -> dict[str, PairObservation]:
    """Run `read_requests` concurrently and return one observation per pair key.

    An API error is stored in the observation and is not raised. `on_progress` receives the number of completed pairs.
    """
    if all(request.use_short_timeout for _, request in read_requests):
        client = replace(client, timeout=min(client.timeout, SHORT_TIMEOUT_SECONDS))
        total_timeout = client.timeout
    else:
        total_timeout = TOTAL_TIMEOUT_FACTOR * client.timeout
    deadline = time.monotonic() + total_timeout
    clock_recorder = ClockRecorder()
    client = replace(client, get_remaining_seconds=lambda: deadline - time.monotonic(), clock_recorder=clock_recorder)

    observations = {}
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        scheduler = _ReadScheduler(client, executor, project_ids_by_number, started_at)
        scheduler.start_write_queries([request.write_query for _, request in read_requests if request.write_query])
        reads_by_pair_key = {pair.key: scheduler.start_reads(pair, request) for pair, request in read_requests}
        for pair_key, pending_reads in reads_by_pair_key.items():
            observations[pair_key] = merge_observations(started_at, (wait() for wait in pending_reads))
            if on_progress:
                on_progress(len(observations))
    clock = clock_recorder.get_measurement()
    return {pair_key: replace(observation, clock=clock) for pair_key, observation in observations.items()}


class _ReadScheduler:
    """Submits reads to `executor`, each shared listing once.

    A shared listing is submitted before any task that waits for it, so waiting tasks cannot occupy every thread.
    """

    def __init__(
        self,
        client: NetAppClient,
        executor: ThreadPoolExecutor,
        project_ids_by_number: Mapping[str, str],
        started_at: datetime,
    ) -> None:
        self._client = client
        self._executor = executor
        self._project_ids_by_number = project_ids_by_number
        self._started_at = started_at
        # By project.
        self._write_queries: dict[str, Future[PairObservation]] = {}
        # By `projects/P/locations/L`.
        self._operation_listings: dict[str, Future[_OperationsByVolume | ApiFailure]] = {}
        self._vault_listings: dict[str, Future[list[BackupVault] | ApiFailure]] = {}

    def start_write_queries(self, write_queries: Sequence[tuple[VolumeName, datetime]]) -> None:
        """Start one query per project, from the earliest start time that `write_queries` have for it."""
        start_times_by_project = defaultdict[str, dict[VolumeName, datetime]](dict)
        for volume, start_time in write_queries:
            start_times_by_project[volume.project][volume] = start_time
        for project, start_times in start_times_by_project.items():
            self._write_queries[project] = self._executor.submit(
                observe_writes,
                self._client,
                list(start_times),
                min(start_times.values()),
                self._started_at,
                self._project_ids_by_number,
            )

    def start_reads(self, pair: KnownPair, request: ReadRequest) -> list[_PendingRead]:
        """Start the reads of `request`. Its `write_query` must have been passed to `start_write_queries`."""
        pending_reads: list[_PendingRead] = []
        for volume in request.endpoint_volumes:
            if volume:  # the ONTAP volume of a hybrid replication cannot be read
                pending_reads += self._start_endpoint_reads(pair, volume)
        if request.operations_volume:
            self._start_operation_listing(request.operations_volume.project_location)
            pending_reads.append(partial(self._observe_operations, request.operations_volume))
        if request.operation_name:
            self._start_operation_listing(_get_operation_parent(request.operation_name))
            pending_reads.append(self._submit_read(self._observe_operation, request.operation_name, pair.destination))
        if request.backup_config_volume:
            self._start_vault_listing(request.backup_config_volume.project_region)
            pending_reads.append(self._submit_read(self._observe_backup_config, request.backup_config_volume))
        if request.backup_name:
            pending_reads.append(self._submit_read(self._observe_backup, request.backup_name))
        if request.write_query:
            volume, _ = request.write_query
            pending_reads.append(partial(self._observe_writes, volume))
        return pending_reads

    def _start_endpoint_reads(self, pair: KnownPair, volume: VolumeName) -> list[_PendingRead]:
        self._start_operation_listing(volume.project_location)
        pending_reads: list[_PendingRead] = [
            self._submit_read(
                observe_endpoint, self._client, volume, pair.key, self._project_ids_by_number, self._started_at
            ),
            partial(self._observe_operations, volume),
        ]
        if volume == pair.destination:
            pending_reads.append(self._submit_read(observe_latest_snapshot, self._client, volume, self._started_at))
        return pending_reads

    def _submit_read[*Arguments](
        self, read: Callable[[*Arguments], PairObservation], *arguments: *Arguments
    ) -> _PendingRead:
        return self._executor.submit(read, *arguments).result

    def _start_operation_listing(self, project_location: str) -> None:
        if project_location not in self._operation_listings:
            list_operations = partial(self._list_operations_by_volume, project_location)
            self._operation_listings[project_location] = self._executor.submit(capture_failure, list_operations)

    def _start_vault_listing(self, project_region: str) -> None:
        if project_region not in self._vault_listings:
            list_vaults = partial(self._client.list_vaults, project_region)
            self._vault_listings[project_region] = self._executor.submit(capture_failure, list_vaults)

    def _list_operations_by_volume(self, project_location: str) -> _OperationsByVolume:
        operations_by_volume = defaultdict(list)
        for operation in self._client.list_operations(project_location):
            operations_by_volume[operation.volume].append(operation)
        return operations_by_volume

    def _observe_operations(self, volume: VolumeName) -> PairObservation:
        """Return the operations of `volume`. The `operations` module explains those whose target is unknown."""
        listing = self._operation_listings[volume.project_location].result()
        if isinstance(listing, ApiFailure):
            return PairObservation(self._started_at, failures={volume: listing})
        unattributed = listing.get(_UNKNOWN_VOLUME, [])
        finished = [attribute_to_volume(operation, volume) for operation in unattributed if operation.ended_at]
        running = [operation for operation in unattributed if not operation.ended_at]
        observation = PairObservation(self._started_at, operations=(*listing.get(volume, ()), *finished))
        if running:
            message = f"Operation {running[0].name} is running, and its target cannot be parsed."
            return replace(observation, failures={volume: ApiFailure(ErrorCategory.ERROR, message)})
        return replace(observation, volumes_with_listed_operations=frozenset({volume}))

    def _observe_operation(self, name: str, volume: VolumeName) -> PairObservation:
        """Return the operation `name`, or a failure under `volume`."""
        operation = self._find_operation(name)
        if isinstance(operation, ApiFailure):
            return PairObservation(self._started_at, failures={volume: operation})
        return PairObservation(self._started_at, operations=(operation,))

    def _find_operation(self, name: str) -> Operation | ApiFailure:
        """Take the operation from the listing of its location, and call GetOperation only if that lacks it."""
        listing = self._operation_listings[_get_operation_parent(name)].result()
        if isinstance(listing, ApiFailure):
            if listing.cause in (ErrorCategory.UNREACHABLE, ErrorCategory.QUOTA):
                return listing
        else:
            for operation in chain.from_iterable(listing.values()):
                if operation.name == name:
                    return operation
        return capture_failure(partial(self._client.fetch_operation, name))

    def _observe_backup_config(self, volume: VolumeName) -> PairObservation:
        observation = PairObservation(self._started_at)
        config = capture_failure(partial(self._client.fetch_backup_config, volume))
        if not isinstance(config, ApiFailure):
            observation = replace(
                observation,
                assigned_vault=self._normalize_vault_name(config.backup_vault, volume),
                has_backup_policy=bool(config.backup_policies),
            )
        listing = self._vault_listings[volume.project_region].result()
        if not isinstance(listing, ApiFailure):
            vaults = [replace(vault, name=self._normalize_vault_name(vault.name, volume)) for vault in listing]
            observation = replace(observation, vaults=tuple(sorted(vaults, key=lambda vault: vault.name)))
        return observation

    def _observe_backup(self, name: str) -> PairObservation:
        backup_state = capture_failure(partial(self._client.fetch_backup_state, name))
        return PairObservation(self._started_at, backup_state=backup_state)

    def _observe_writes(self, volume: VolumeName) -> PairObservation:
        return select_volume_writes(self._write_queries[volume.project].result(), volume)

    def _normalize_vault_name(self, name: str, volume: VolumeName) -> str:
        """Return `name` with a project id in place of a number. An unknown number is taken as `volume`'s project."""
        match name.split("/", 2):
            case ["projects", number, path] if number.isdigit():
                return f"projects/{self._project_ids_by_number.get(number, volume.project)}/{path}"
            case _:
                return name


def _get_operation_parent(operation_name: str) -> str:
    return operation_name.partition("/operations/")[0]
