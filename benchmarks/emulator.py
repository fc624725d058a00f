"""The emulator, in a process of its own."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Concatenate

from benchmarks.remote import RemoteProcess
from replication.emulator.behaviour import Behaviour
from replication.emulator.cloud import Cloud
from replication.emulator.server import Server

LATENCY_SECONDS = 0.15
OPERATION_SECONDS = 30
# The quota, and 100 items a page, are the emulator's defaults.
MEASURED_BEHAVIOUR = Behaviour(latency=LATENCY_SECONDS, operation_seconds=OPERATION_SECONDS)
INSTANT_BEHAVIOUR = Behaviour(quota_per_minute=None)

_server: Server


def _start_server(build_fleet: Callable[[], Cloud]) -> None:
    global _server
    _server = Server(build_fleet()).__enter__()
    gc.freeze()  # otherwise every collection traverses the fleet
    gc.set_threshold(20_000)


def _apply_to_cloud[T](function: Callable[[Cloud], T]) -> T:
    return function(_server.cloud)


def _get_address() -> str:
    return _server.grpc_address


def _set_behaviour(cloud: Cloud, behaviour: Behaviour) -> None:
    cloud.behaviour = behaviour


def _call_with_cloud[T](
    function: Callable[..., T], args: Sequence[object], kwargs: dict[str, object], cloud: Cloud
) -> T:
    return function(cloud, *args, **kwargs)


class RemoteEmulator:
    """Calls functions on the emulator's `Cloud`. It starts with `INSTANT_BEHAVIOUR`, for seeding."""

    def __init__(self, remote: RemoteProcess) -> None:
        self._remote = remote
        self.address = remote(_get_address)
        self.set_behaviour(INSTANT_BEHAVIOUR)

    def __call__[**P, T](self, function: Callable[Concatenate[Cloud, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._remote(_apply_to_cloud, partial(_call_with_cloud, function, args, kwargs))

    def set_behaviour(self, behaviour: Behaviour) -> None:
        self(_set_behaviour, replace(behaviour))

    def get_cpu_seconds(self) -> float:
        return self._remote(time.process_time)


@contextmanager
def start_emulator(build_fleet: Callable[[], Cloud] = Cloud) -> Iterator[RemoteEmulator]:
    with RemoteProcess(partial(_start_server, build_fleet)) as remote:
        yield RemoteEmulator(remote)


def list_project_ids(cloud: Cloud) -> list[str]:
    return list(cloud.projects)


def count_calls(cloud: Cloud) -> int:
    return len(cloud.calls)


def get_first_stop_time(cloud: Cloud, volumes: Sequence[str]) -> datetime:
    volume_set = set(volumes)
    stops = (call for call in cloud.calls if call.method == "StopReplication")
    return min(call.at for call in stops if call.name.partition("/replications/")[0] in volume_set)


def are_all_writable(cloud: Cloud, volumes: Sequence[str]) -> bool:
    return all(cloud.mirror(volume).state == "STOPPED" for volume in volumes)


def get_last_writable_time(cloud: Cloud, volumes: Sequence[str]) -> datetime:
    assert are_all_writable(cloud, volumes)
    return max(cloud.mirror(volume).stopped_or_reversed_at for volume in volumes)
