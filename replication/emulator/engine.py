"""The emulator's clock and lock, and the entry points for RPCs."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from google.protobuf.message import Message

from replication.emulator.api import handle_request
from replication.emulator.behaviour import Behaviour
from replication.emulator.clock_rewind import rewind_state
from replication.emulator.errors import ApiError, NoResponseError, StatusCode
from replication.emulator.faults import CallLogEntry
from replication.emulator.request import Request
from replication.emulator.state import CloudState

MAX_CLOCK_OFFSET = timedelta(days=3650)


class Engine:
    def __init__(self, behaviour: Behaviour | None = None) -> None:
        self.behaviour = behaviour or Behaviour()
        self._state = CloudState(self.behaviour)
        self._clock_offset = timedelta()
        self._lock = threading.RLock()

    def now(self) -> datetime:
        return datetime.now(UTC) + self._clock_offset

    def advance(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError(f"Cannot advance the clock by {seconds} seconds; the value must not be negative")
        with self._lock:
            self._clock_offset += timedelta(seconds=seconds)

    def set_clock_offset(self, seconds: float) -> None:
        """Set the clock to the host's plus `seconds`, which may be negative. This replaces any `advance`."""
        offset = timedelta(seconds=seconds)
        if abs(offset) > MAX_CLOCK_OFFSET:
            raise ValueError(f"The clock offset is {seconds} seconds; the limit is {MAX_CLOCK_OFFSET.days} days")
        with self._lock:
            # No rewind here: the new offset may compensate for a host clock that was just set back.
            self._state.behaviour = self.behaviour
            self._state.run_due_timers(max(self.now(), self._state.now))
            self._clock_offset = offset
            self._synchronize_state()

    def _synchronize_state(self) -> None:
        now = self.now()
        self._state.behaviour = self.behaviour
        if now < self._state.now:
            rewind_state(self._state, now)
        self._state.run_due_timers(now)

    @contextmanager
    def _lock_state(self) -> Iterator[CloudState]:
        """Hold the lock and yield the state, with every timer that is due already run."""
        with self._lock:
            self._synchronize_state()
            try:
                yield self._state
            finally:
                # End zero-duration operations now, under the behaviour and outages that they started with.
                self._state.run_due_timers(self._state.now)

    async def serve_request(self, request: Request) -> Message:
        """Return the response to `request`. The call takes effect on arrival, and `latency` delays the response."""
        call = self._log_call(request)
        while True:
            try:
                response = self._handle_request(request, call)
            except NoResponseError as error:
                if error.retry_trigger:
                    await asyncio.wrap_future(error.retry_trigger)
                else:
                    await asyncio.Future()  # until the caller cancels
            except ApiError:
                await asyncio.sleep(self.behaviour.latency)
                raise
            else:
                return await asyncio.sleep(self.behaviour.latency, response)

    def answer(self, request: Request) -> Message:
        """A synchronous `serve_request` with no latency. A call that would hang raises DEADLINE_EXCEEDED."""
        try:
            return self._handle_request(request, self._log_call(request))
        except NoResponseError:
            raise ApiError(StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded") from None

    def _log_call(self, request: Request) -> CallLogEntry:
        with self._lock_state() as state:
            call = CallLogEntry(request.method, request.name, state.now, request.force)
            state.log_call(call)
            return call

    def _handle_request(self, request: Request, call: CallLogEntry) -> Message:
        with self._lock_state() as state:
            return handle_request(state, request, call)
