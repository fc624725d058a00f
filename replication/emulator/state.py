"""The emulator's resources, timers and call log. Not thread-safe: the caller holds the lock of `Engine`."""

import heapq
import itertools
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from google.protobuf.message import Message

from replication.emulator.behaviour import Behaviour
from replication.emulator.errors import ApiError, StatusCode, build_not_found_error
from replication.emulator.faults import CallLogEntry, FaultInjector
from replication.emulator.names import ResourcePath
from replication.emulator.pair import SCHEDULE_EPOCH, EmulatedPair
from replication.emulator.volume import EmulatedVolume, Vault, VolumeSettings

MAX_CALL_LOG_LENGTH = 500_000


@dataclass(slots=True)
class EmulatedOperation:
    name: str
    target: str
    verb: str
    created_at: datetime
    ended_at: datetime | None = None
    result: ApiError | Message | None = None
    never_finishes: bool = False
    has_corrupt_metadata: bool = False


class CloudState:
    def __init__(self, behaviour: Behaviour) -> None:
        self.behaviour = behaviour
        self.now = SCHEDULE_EPOCH
        self.fault_injector = FaultInjector()
        self.calls: list[CallLogEntry] = []
        self.volumes: dict[str, EmulatedVolume] = {}
        self.pairs: dict[str, EmulatedPair] = {}  # by the name of each of its volumes
        self.vaults: dict[ResourcePath, Vault] = {}
        self.pools: dict[ResourcePath, Message] = {}
        self.operations: dict[str, EmulatedOperation] = {}
        # By project and then location, so that the cost of a page does not depend on the size of the fleet.
        self.volumes_by_project: defaultdict[str, dict[str, list[EmulatedVolume]]] = defaultdict(dict)
        self.operations_by_project: defaultdict[str, dict[str, list[EmulatedOperation]]] = defaultdict(dict)
        self._running_operation_counts: Counter[str] = Counter()
        # A heap of (due time, sequence number, callback).
        self.timers: list[tuple[datetime, int, Callable[[], None]]] = []
        self._timer_sequence = itertools.count()

    def run_due_timers(self, now: datetime) -> None:
        """Advance `self.now` to `now`. Each due callback runs with `self.now` set to its own due time."""
        while self.timers and self.timers[0][0] <= now:
            self.now, _, callback = heapq.heappop(self.timers)
            callback()
        self.now = now

    def schedule_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        heapq.heappush(self.timers, (self.now + timedelta(seconds=seconds), next(self._timer_sequence), callback))

    def log_call(self, call: CallLogEntry) -> None:
        # Bound the memory of a demo that is polled for days. Calls that started an operation are kept.
        if len(self.calls) >= MAX_CALL_LOG_LENGTH:
            half_length = MAX_CALL_LOG_LENGTH // 2
            self.calls[:half_length] = [entry for entry in self.calls[:half_length] if entry.accepted]
        self.calls.append(call)

    def get_volume(self, name: str) -> EmulatedVolume:
        """Return the volume, after applying every transfer that is due. Raise NOT_FOUND if it does not exist."""
        if name not in self.volumes:
            raise build_not_found_error(name)
        if pair := self.pairs.get(name):
            pair.advance_to(self.now, self.behaviour)
        return self.volumes[name]

    def get_pair(self, volume_name: str) -> EmulatedPair:
        if self.get_volume(volume_name).name not in self.pairs:
            raise ApiError(StatusCode.NOT_FOUND, f"Volume '{volume_name}' has no replication")
        return self.pairs[volume_name]

    def get_replication(self, path: ResourcePath) -> tuple[EmulatedPair, EmulatedVolume]:
        """Return the pair of the replication `path`, and the volume under which `path` names it."""
        volume = self.get_volume(path.volume_name)
        pair = self.pairs.get(path.volume_name)
        name = f"{path.volume_name}/replications/{path.subresource_id}"
        if not pair or pair.get_replication_name(volume, self.behaviour) != name:
            raise build_not_found_error(name)
        return pair, volume

    def add_volume(self, settings: VolumeSettings) -> EmulatedVolume:
        path = settings.path
        volume = EmulatedVolume(settings)
        self.volumes[path.volume_name] = volume
        self.volumes_by_project[path.project].setdefault(path.location, []).append(volume)
        return volume

    def add_pair(self, pair: EmulatedPair) -> None:
        self.pairs[pair.source.name] = pair
        self.pairs[pair.destination.name] = pair

    def remove_pair(self, pair: EmulatedPair) -> None:
        self.pairs.pop(pair.source.name, None)
        self.pairs.pop(pair.destination.name, None)

    def is_volume_down(self, volume: EmulatedVolume) -> bool:
        return self.fault_injector.get_outage(volume.path.location) is not None

    def update_connectivity(self, pair: EmulatedPair) -> None:
        is_disconnected = self.is_volume_down(pair.source) or self.is_volume_down(pair.destination)
        pair.set_connectivity(self.now, self.behaviour, is_disconnected=is_disconnected)

    def require_operation_capacity(self, project: str) -> None:
        limit = self.behaviour.concurrent_operations
        if limit is not None and self._running_operation_counts[project] >= limit:
            message = f"Too many operations are running in project {project}."
            raise ApiError(StatusCode.RESOURCE_EXHAUSTED, message)

    def start_operation(
        self,
        path: ResourcePath,
        verb: str,
        target: str,
        seconds: float,
        compute_result: Callable[[], ApiError | Message],
    ) -> EmulatedOperation:
        """Start an operation in the location of `path`. It ends after `seconds`, with what `compute_result` returns.

        If `never_finishes` is set on it by then, `compute_result` still runs and its result is discarded.
        """
        operation_id = f"operation-{self.now.timestamp() * 1000:.0f}-{uuid.uuid4().hex[:21]}"
        operation = EmulatedOperation(f"{path.parent}/operations/{operation_id}", target, verb, self.now)
        self.operations[operation.name] = operation
        self.operations_by_project[path.project].setdefault(path.location, []).append(operation)
        self._running_operation_counts[path.project] += 1

        def finish_operation() -> None:
            self._running_operation_counts[path.project] -= 1
            result = compute_result()
            if not operation.never_finishes:
                operation.ended_at = self.now
                operation.result = result

        self.schedule_timer(seconds, finish_operation)
        return operation
