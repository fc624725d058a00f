"""One poll cycle over every project, which yields results in batches as they arrive.

Known pairs are read immediately, without waiting for a listing. Each location has its own threads, so one that hangs
blocks no other. A project is listed with one wildcard call; if that is slow, fails or is partial, the locations that
it may not have covered are listed individually.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.clock import ClockRecorder
from replication.integrations.netapp.errors import UNREACHABLE_LOCATION_MESSAGE, GoogleApiError
from replication.integrations.netapp.names import ALL_LOCATIONS, VolumeName, format_project_location
from replication.integrations.netapp.observations import TOTAL_TIMEOUT_FACTOR
from replication.integrations.netapp.operations import attribute_to_volume
from replication.integrations.netapp.poll_types import PollBatch, PollScope, VolumeListing
from replication.integrations.netapp.rate_limit import PairReadBudget, ReadRateLimiter
from replication.integrations.netapp.read_queue import ReadQueue
from replication.integrations.netapp.reads import (
    merge_observations,
    observe_endpoint,
    observe_latest_snapshot,
    observe_writes,
    resolve_project_numbers,
    select_volume_writes,
)
from replication.integrations.netapp.timing import MAX_SAMPLE_AGE
from replication.integrations.netapp.types import (
    MIRRORED_STATES,
    ApiFailure,
    ClockMeasurement,
    ErrorCategory,
    KnownPair,
    Operation,
    PairObservation,
    ReplicationEndpoint,
    VolumeResource,
)

_WILDCARD_TIMEOUT_SECONDS = 2.0
# A wildcard listing that fails with one of these may still succeed for single locations.
_WILDCARD_FALLBACK_CATEGORIES = (
    ErrorCategory.UNREACHABLE,
    ErrorCategory.ERROR,
    ErrorCategory.BUSY,
    ErrorCategory.REFUSED,
)


class PollCycle:
    """Run it once, with `iterate_batches`. The public attributes are final when that iterator is exhausted."""

    def __init__(self, client: NetAppClient, scope: PollScope, started_at: datetime) -> None:
        self.rate_limiter = ReadRateLimiter(scope.call_limits)
        # Those of `scope`, and those that this cycle has discovered.
        self.project_ids_by_number = dict(scope.project_ids_by_number)
        # Volumes that were not read because of the call limit.
        self.deferred_volumes: list[VolumeName] = []
        # The pools in ONTAP mode, for each project whose pools this cycle tried to list.
        self.ontap_pools: dict[str, list[str] | ApiFailure] = {}

        self._clock_recorder = ClockRecorder()
        self._client = replace(client, admit_read=self.rate_limiter.admit_read, clock_recorder=self._clock_recorder)
        self._scope = scope
        self._started_at = started_at
        self._budget = PairReadBudget(scope)
        self._queue = ReadQueue()
        self._batch = PollBatch()
        # Volumes that need no discovery: those of known pairs, and those whose discovery has started or is deferred.
        self._claimed_volumes = {volume for pair in scope.pairs for volume in (pair.source, pair.destination)}
        self._projects_awaiting_wildcard: set[str] = set()
        self._projects_with_listed_locations: set[str] = set()
        # These two hold names of the form `projects/P/locations/L`.
        self._individually_listed_locations: set[str] = set()
        self._fully_listed_locations: set[str] = set()
        # Discovered replications that name a volume by a project number which is still unknown.
        self._unresolved_observations: list[PairObservation] = []

    @property
    def clock(self) -> ClockMeasurement | None:
        """The latest measurement of Google's clock from this cycle's calls."""
        return self._clock_recorder.get_measurement()

    def iterate_batches(self) -> Iterator[PollBatch]:
        try:
            self._start_initial_reads()
            wildcard_deadline = time.monotonic() + _WILDCARD_TIMEOUT_SECONDS
            while self._queue.pending_read_count:
                self._queue.handle_results()
                if time.monotonic() > wildcard_deadline:
                    while self._projects_awaiting_wildcard:
                        self._list_individual_locations(self._projects_awaiting_wildcard.pop())
                yield self._take_batch()
            self._batch.observations += [
                self._resolve_pair_key(observation) for observation in self._unresolved_observations
            ]
            yield self._take_batch()
        finally:
            self._queue.cancel_reads()

    def count_required_cycles(self, project: str, call_limit: int) -> int:
        """Return how many cycles of `call_limit` calls it takes to make every read that `project` needs."""
        return self._budget.count_required_cycles(project, call_limit)

    def _take_batch(self) -> PollBatch:
        """Return the current batch, with the latest clock measurement in each observation, and start a new one."""
        batch = self._batch
        self._batch = PollBatch()
        clock = self.clock
        batch.observations = [(key, replace(observation, clock=clock)) for key, observation in batch.observations]
        return batch

    def _start_initial_reads(self) -> None:
        for project in self._scope.call_limits:
            self._projects_awaiting_wildcard.add(project)
            self._start_listings(project, ALL_LOCATIONS)
        for volume in self._scope.unpaired_volumes:
            self._start_discovery(volume)
        for pair in self._scope.pairs:
            self._start_pair_read(pair)
        self._start_write_queries()

    def _is_monitored(self, volume: VolumeName) -> bool:
        return volume.project in self._scope.call_limits

    def _reserve_calls(self, volume: VolumeName, *, call_count: int) -> bool:
        """Reserve calls for reading `volume`. If too few remain, defer it and return False."""
        is_reserved = self._budget.reserve_calls(volume.project, call_count)
        if not is_reserved:
            self.deferred_volumes.append(volume)
        return is_reserved

    # Listings of volumes and operations.

    def _start_listings(self, project: str, location: str) -> None:
        parent = format_project_location(project, location)
        if parent not in self._fully_listed_locations:
            on_volumes = partial(self._handle_volume_listing, project, location)
            self._queue.submit_read(parent, partial(self._client.list_volumes, parent), on_volumes)
        on_operations = partial(self._handle_operation_listing, project, location)
        self._queue.submit_read(parent, partial(self._client.list_operations, parent), on_operations)

    def _list_individual_locations(self, project: str, extra_locations: Sequence[str] = ()) -> None:
        """List the known locations of `project` and `extra_locations`. If there are none, call ListLocations first."""
        locations = {*self._scope.known_volumes[project], *extra_locations}
        if not locations and project not in self._projects_with_listed_locations:
            self._projects_with_listed_locations.add(project)
            on_locations = partial(self._handle_location_listing, project)
            self._queue.submit_read(project, partial(self._client.list_locations, project), on_locations)
        for location in locations:
            parent = format_project_location(project, location)
            if parent not in self._individually_listed_locations:
                self._individually_listed_locations.add(parent)
                self._start_listings(project, location)

    def _handle_location_listing(self, project: str, locations: list[str] | ApiFailure) -> None:
        if not isinstance(locations, ApiFailure):
            self._list_individual_locations(project, locations)

    def _handle_volume_listing(
        self, project: str, location: str, result: tuple[list[VolumeResource], list[str]] | ApiFailure
    ) -> None:
        is_wildcard = location == ALL_LOCATIONS
        if is_wildcard:
            self._projects_awaiting_wildcard.discard(project)
        if isinstance(result, ApiFailure):
            if result.cause is not ErrorCategory.NOT_SENT:
                self._batch.listings.append(VolumeListing(project, location, failure=result))
            if is_wildcard and result.cause in _WILDCARD_FALLBACK_CATEGORIES:
                self._list_individual_locations(project)
            return
        volumes, unreachable_locations = result
        for volume in volumes:
            if volume.has_replication:
                self._start_discovery(volume.name)
        if not unreachable_locations:
            self._batch.listings.append(VolumeListing(project, location, volumes))
            # Pools are listed only after a complete wildcard listing, and so never during an outage.
            if is_wildcard and project in self._scope.pool_projects:
                on_pools = partial(self.ontap_pools.__setitem__, project)
                self._queue.submit_read(project, partial(self._client.list_ontap_pools, project), on_pools)
        elif is_wildcard:
            self._handle_partial_listing(project, volumes, unreachable_locations)
        else:
            failure = ApiFailure(ErrorCategory.UNREACHABLE, UNREACHABLE_LOCATION_MESSAGE)
            self._batch.listings.append(VolumeListing(project, location, failure=failure))

    def _handle_partial_listing(
        self, project: str, volumes: list[VolumeResource], unreachable_locations: list[str]
    ) -> None:
        """The format of `unreachable` is undocumented, so a location is complete only if no known volume is missing."""
        volumes_by_location = defaultdict(list)
        for volume in volumes:
            volumes_by_location[volume.name.location].append(volume)
        for location, known_names in self._scope.known_volumes[project].items():
            location_volumes = volumes_by_location.get(location, [])
            listed_names = {volume.name for volume in location_volumes}
            if known_names and location not in unreachable_locations and known_names <= listed_names:
                self._fully_listed_locations.add(format_project_location(project, location))
                self._batch.listings.append(VolumeListing(project, location, location_volumes))
        self._list_individual_locations(project, [*unreachable_locations, *volumes_by_location])

    def _handle_operation_listing(self, project: str, location: str, operations: list[Operation] | ApiFailure) -> None:
        if isinstance(operations, ApiFailure):
            return  # the next cycle lists them again, and so does every check before a mutating call
        for operation in operations:
            if operation.target:
                self._batch.operations.append(operation)
            elif operation.ended_at:
                operation_location = operation.name.split("/")[3] if location == ALL_LOCATIONS else location
                self._batch.operations += [
                    attribute_to_volume(operation, volume)
                    for volume in self._claimed_volumes
                    if volume.project == project and operation_location in (volume.location, ALL_LOCATIONS)
                ]

    # Known pairs.

    def _start_pair_read(self, pair: KnownPair) -> None:
        volumes = [volume for volume in (pair.destination, pair.source) if self._is_monitored(volume)]
        if volumes and self._reserve_calls(volumes[0], call_count=2 if pair.stopped_at else 1):
            on_observation = partial(self._handle_pair_observation, pair)
            self._queue.submit_read(volumes[0].location, partial(self._read_pair, pair, volumes), on_observation)

    def _read_pair(self, pair: KnownPair, volumes: list[VolumeName]) -> PairObservation:
        """Read `volumes` in order, until one reports that it is the destination. Runs in a worker thread."""
        parts = []
        for volume in volumes:
            part = observe_endpoint(self._client, volume, pair.key, self._scope.project_ids_by_number, self._started_at)
            self.rate_limiter.record_result(volume.location, part.failures.get(volume))
            parts.append(part)
            if part.endpoints and part.endpoints[0].destination == volume:
                is_after_stop = pair.stopped_at is not None
                parts.append(self._observe_snapshot_if_needed(part.endpoints[0], is_after_stop=is_after_stop))
                break
        return merge_observations(self._started_at, parts)

    def _observe_snapshot_if_needed(self, endpoint: ReplicationEndpoint, *, is_after_stop: bool) -> PairObservation:
        is_native_destination = endpoint.volume == endpoint.destination and not endpoint.is_external
        if is_native_destination and (is_after_stop or endpoint.mirror_state not in MIRRORED_STATES):
            return observe_latest_snapshot(self._client, endpoint.volume, self._started_at)
        return PairObservation(self._started_at)

    def _handle_pair_observation(self, pair: KnownPair, observation: PairObservation | ApiFailure) -> None:
        if isinstance(observation, PairObservation):
            self._batch.observations.append((pair.key, observation))

    def _start_write_queries(self) -> None:
        """Query Cloud Monitoring, once per project, for recent writes to the volumes of stopped pairs."""
        pair_keys_by_project = defaultdict[str, dict[VolumeName, str]](dict)
        for pair in self._scope.pairs:
            if pair.is_stopped:
                for volume in filter(self._is_monitored, (pair.source, pair.destination)):
                    pair_keys_by_project[volume.project][volume] = pair.key
        deadline = time.monotonic() + TOTAL_TIMEOUT_FACTOR * self._client.timeout
        client = replace(self._client, get_remaining_seconds=lambda: deadline - time.monotonic())
        since = self._started_at - MAX_SAMPLE_AGE
        for pair_keys in pair_keys_by_project.values():
            volumes = list(pair_keys)
            read = partial(observe_writes, client, volumes, since, self._started_at, self._scope.project_ids_by_number)
            self._queue.submit_read("Cloud Monitoring", read, partial(self._handle_write_samples, pair_keys))

    def _handle_write_samples(
        self, pair_keys: Mapping[VolumeName, str], observation: PairObservation | ApiFailure
    ) -> None:
        if isinstance(observation, PairObservation):
            for volume in (*observation.write_samples, *observation.monitoring_failures):
                self._batch.observations.append((pair_keys[volume], select_volume_writes(observation, volume)))

    # Discovery of new pairs.

    def _start_discovery(self, volume: VolumeName) -> None:
        if volume in self._claimed_volumes or not self._is_monitored(volume):
            return
        self._claimed_volumes.add(volume)
        if self._reserve_calls(volume, call_count=1):
            self._queue.submit_read(volume.location, partial(self._read_new_volume, volume), self._handle_discovery)

    def _read_new_volume(self, volume: VolumeName) -> list[PairObservation]:
        """Return an observation with one endpoint for each replication of `volume`. Runs in a worker thread."""
        try:
            endpoints = self._client.list_endpoints(volume)
        except GoogleApiError as error:
            self.rate_limiter.record_result(volume.location, error.failure)
            raise
        self.rate_limiter.record_result(volume.location, None)
        return [
            replace(self._observe_snapshot_if_needed(endpoint, is_after_stop=False), endpoints=(endpoint,))
            for endpoint in endpoints
        ]

    def _handle_discovery(self, observations: list[PairObservation] | ApiFailure) -> None:
        if isinstance(observations, ApiFailure):
            return
        for observation in observations:
            endpoint = observation.endpoints[0]
            if endpoint.project_number:
                self.project_ids_by_number[endpoint.project_number] = endpoint.volume.project
            endpoint = resolve_project_numbers(endpoint, self.project_ids_by_number)
            if endpoint.source.project.isdigit() or endpoint.destination.project.isdigit():
                # A later read of the other volume may resolve the number.
                self._unresolved_observations.append(observation)
            else:
                self._batch.observations.append(self._resolve_pair_key(observation))

    def _resolve_pair_key(self, observation: PairObservation) -> tuple[str, PairObservation]:
        """Resolve the project numbers of a discovered replication, and return its pair key and its observation."""
        endpoint = resolve_project_numbers(observation.endpoints[0], self.project_ids_by_number)
        return endpoint.pair_key, replace(observation, endpoints=(endpoint,))
