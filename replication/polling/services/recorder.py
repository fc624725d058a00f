"""Storing a poll's results batch by batch, so that a slow location delays no other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched

from replication.audit.domain.events import OUT_OF_BAND_ACTOR, AuditEvent
from replication.audit.domain.snapshots import build_pair_snapshot
from replication.audit.writer import AuditTransaction
from replication.common.runtime.domain import CLOCK_TOLERANCE
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.poll_types import PollBatch, VolumeListing
from replication.integrations.netapp.types import STOPPED, Operation, PairObservation, ReplicationEndpoint
from replication.inventory.domain.operation_tracking import MAX_OPERATION_NAMES
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import create_pair_state
from replication.inventory.models.pairs import Pair
from replication.inventory.models.resources import Project
from replication.inventory.selectors.pairs import get_pair_states
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.selectors.volumes import find_changed_conditions
from replication.inventory.services.pairs import record_observation, save_pairs
from replication.polling.services.lease import PollerLease
from replication.polling.services.listings import record_listings

# These bound the duration of a transaction, which a job may have to wait for. The volume limit is approximate.
_PAIRS_PER_TRANSACTION = 250
_VOLUMES_PER_TRANSACTION = 2000

# A pair key, and an observation of that pair.
type _KeyedObservation = tuple[str, PairObservation]


class PollRecorder:
    """Stores the results of one poll. Every method raises `LeaseLostError` if `lease` is lost."""

    def __init__(
        self, known_pairs: Sequence[PairState], lease: PollerLease, get_poll_delay_seconds: Callable[[str], int]
    ) -> None:
        """`get_poll_delay_seconds` receives a project id."""
        self._lease = lease
        self._started_at = lease.acquired_at
        self._get_poll_delay_seconds = get_poll_delay_seconds
        self._pair_keys_by_volume = {volume: pair.key for pair in known_pairs for volume in pair.volumes}
        # These are skipped. A pair with too many names still receives its finished operations, to prune them.
        self._finished_operation_names = {
            name
            for pair in known_pairs
            if len(pair.known_operation_names) <= MAX_OPERATION_NAMES
            for name in pair.known_operation_names
            if name not in pair.running_operation_names
        }
        # Operations are buffered until their volume's pair is known.
        self._operations_by_volume: defaultdict[VolumeName, list[Operation]] = defaultdict(list)
        self._not_found_observations: list[_KeyedObservation] = []
        self._first_read_times = dict(Project.objects.values_list("id", "first_read_at"))

    def record_batch(self, batch: PollBatch) -> None:
        observations = []
        for key, observation in batch.observations:
            if observation.volumes_without_replication and not observation.endpoints:
                # Whether the pair is deleted depends on its location's listing, which may arrive later.
                self._not_found_observations.append((key, observation))
            else:
                observations.append((key, observation))
            for endpoint in observation.endpoints:
                self._pair_keys_by_volume[endpoint.source] = key
                self._pair_keys_by_volume[endpoint.destination] = key
        observations += self._match_operations(batch.operations)

        changed_locations: set[str] = set()
        for listings in _batch_listings(batch.listings):
            with self._lease.open_transaction() as transaction:
                changed_locations |= record_listings(transaction, listings, self._started_at)
        if changed_locations:
            observations += self._build_empty_observations(
                key for volume, key in self._pair_keys_by_volume.items() if volume.project_location in changed_locations
            )
        self._save_observations(observations)

    def finish_poll(self) -> None:
        """Store what depends on every listing: deletions, stopped pairs' active volumes and volume conditions."""
        stopped_keys = Pair.objects.monitored().filter(mirror_state=STOPPED).values_list("key", flat=True)
        self._save_observations(self._not_found_observations + self._build_empty_observations(stopped_keys))
        self._save_volume_conditions()

    def _match_operations(self, operations: Iterable[Operation]) -> list[_KeyedObservation]:
        """Buffer `operations`, and return those in the buffer whose pair is known."""
        for operation in operations:
            if operation.name not in self._finished_operation_names:
                self._operations_by_volume[operation.volume].append(operation)
        observations = []
        for volume in self._operations_by_volume.keys() & self._pair_keys_by_volume.keys():
            observation = PairObservation(self._started_at, operations=tuple(self._operations_by_volume.pop(volume)))
            observations.append((self._pair_keys_by_volume[volume], observation))
        return observations

    def _build_empty_observations(self, keys: Iterable[str]) -> list[_KeyedObservation]:
        """An empty observation re-evaluates a pair against the status of its locations."""
        return [(key, PairObservation(self._started_at)) for key in set(keys)]

    def _save_observations(self, observations: list[_KeyedObservation]) -> None:
        if not observations:
            return
        observations_by_key = defaultdict(list)
        for key, observation in observations:
            observations_by_key[key].append(observation)
        # Only the lease holder changes these, so they can be read outside the transactions.
        locations = get_project_locations()
        for keys in batched(observations_by_key, _PAIRS_PER_TRANSACTION, strict=False):
            with self._lease.open_transaction() as transaction:
                pairs = {key: self._reset_future_read(transaction, pair) for key, pair in get_pair_states(keys).items()}
                endpoints = {}
                for key in keys:
                    for observation in observations_by_key[key]:
                        pair = pairs.get(key) or self._create_pair(transaction, observation.endpoints[0])
                        pairs[key] = record_observation(transaction, pair, observation, locations)
                        if observation.endpoints:
                            endpoints[key] = observation.endpoints[-1]
                poll_delays = {
                    key: self._get_poll_delay_seconds(endpoint.volume.project) for key, endpoint in endpoints.items()
                }
                save_pairs(pairs.values(), locations, transaction.now, endpoints=endpoints, poll_delays=poll_delays)

    def _save_volume_conditions(self) -> None:
        """This runs last, because a pair's two listings and its replication arrive in any order."""
        conditions = find_changed_conditions()
        for keys in batched(conditions, _PAIRS_PER_TRANSACTION, strict=False):
            with self._lease.open_transaction() as transaction:
                pairs = [
                    replace(pair, volume_conditions=conditions[key]) for key, pair in get_pair_states(keys).items()
                ]
                save_pairs(pairs, get_project_locations(), transaction.now)

    def _reset_future_read(self, transaction: AuditTransaction, pair: PairState) -> PairState:
        """Reset the times of a read that began before a clock setback and was stored after it.

        Otherwise every read would be ignored as older, until the clock reached `read_at` again.
        """
        if pair.read_at - transaction.now <= CLOCK_TOLERANCE:
            return pair
        return replace(
            pair,
            read_at=self._started_at,
            last_poll_attempt_at=self._started_at,
            last_observed_at=min(pair.last_observed_at, self._started_at),
        )

    def _create_pair(self, transaction: AuditTransaction, endpoint: ReplicationEndpoint) -> PairState:
        """Return a new pair's state. Audit its creation if that followed the first read of its project."""
        pair = create_pair_state(endpoint, self._started_at)
        first_read_at = self._first_read_times.get(endpoint.volume.project)
        if first_read_at and endpoint.created_at and endpoint.created_at >= first_read_at:
            transaction.record_event(
                AuditEvent.OUT_OF_BAND_CREATION,
                f"A replication from {endpoint.source.short_name} to {endpoint.destination.short_name} was created.",
                actor=OUT_OF_BAND_ACTOR,
                pair_key=pair.key,
                details={"after": build_pair_snapshot(pair)},
            )
        return pair


def _batch_listings(listings: Iterable[VolumeListing]) -> Iterator[list[VolumeListing]]:
    batch = []
    volume_count = 0
    for listing in listings:
        batch.append(listing)
        volume_count += len(listing.volumes)
        if volume_count >= _VOLUMES_PER_TRANSACTION:
            yield batch
            batch = []
            volume_count = 0
    if batch:
        yield batch
