"""Shares gRPC channels between threads, and replaces a channel whose connection has died silently."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import grpc
from google.api_core import exceptions

from replication.integrations.netapp.errors import capture_failure, convert_api_error

# A hanging region looks like a dead connection, so this limits how often each key reconnects.
MIN_REPLACEMENT_INTERVAL_SECONDS = 30


@dataclass
class _PoolEntry[Client]:
    channel: grpc.Channel
    client: Client
    active_call_count: int = 0
    success_count: int = 0


class ChannelPool[Client]:
    """Holds one channel per key. A channel is closed only when it has left the pool and has no call in flight.

    It leaves the pool when a call times out and no other call has succeeded in the meantime, or, unless
    `keep_idle` is set, when its last call ends.
    """

    def __init__(
        self,
        open_channel: Callable[[], grpc.Channel],
        create_client: Callable[[grpc.Channel], Client],
        *,
        keep_idle: bool = True,
    ) -> None:
        self._open_channel = open_channel
        self._create_client = create_client
        self._keep_idle = keep_idle
        self._lock = threading.Lock()
        self._entries: dict[str, _PoolEntry[Client]] = {}
        self._next_replacement_times: dict[str, float] = {}

    @contextmanager
    def acquire_client(self, key: str = "") -> Iterator[Client]:
        """Yield the client of `key` for one call, and convert that call's error to `GoogleApiError`."""
        with self._lock:
            if key not in self._entries:
                channel = self._open_channel()
                self._entries[key] = _PoolEntry(channel, self._create_client(channel))
            entry = self._entries[key]
            entry.active_call_count += 1
            initial_success_count = entry.success_count
        try:
            yield entry.client
            entry.success_count += 1
        except (grpc.RpcError, exceptions.GoogleAPICallError) as original_error:
            if isinstance(original_error, grpc.RpcError):
                error = convert_api_error(exceptions.from_grpc_error(original_error))
            else:
                error = convert_api_error(original_error)
            if error.status is grpc.StatusCode.DEADLINE_EXCEEDED and entry.success_count == initial_success_count:
                self._evict_entry(key, entry)
            raise error from original_error
        finally:
            self._release_entry(key, entry)

    def _evict_entry(self, key: str, entry: _PoolEntry[Client]) -> None:
        now = time.monotonic()
        with self._lock:
            if self._entries.get(key) is entry and now >= self._next_replacement_times.get(key, now):
                del self._entries[key]
                self._next_replacement_times[key] = now + MIN_REPLACEMENT_INTERVAL_SECONDS

    def _release_entry(self, key: str, entry: _PoolEntry[Client]) -> None:
        with self._lock:
            entry.active_call_count -= 1
            if entry.active_call_count:
                return
            if self._entries.get(key) is entry:
                if self._keep_idle:
                    return
                del self._entries[key]
        capture_failure(entry.channel.close)  # an error here must not replace the call's result
