"""Google's clock, measured from the `date` header of responses to calls that are made anyway."""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import lru_cache

import grpc

from replication.integrations.netapp.types import ClockMeasurement

# If a call's wall-clock and monotonic durations differ by more than this, the local clock was stepped during it.
MAX_CLOCK_STEP_SECONDS = 5.0
DATE_RESOLUTION_SECONDS = 1.0


class ClockRecorder:
    """Holds the clock measurement from the most recently started call that it has seen. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started_monotonic = float("-inf")
        # Google's time, and the local Unix times at which the call started and ended.
        self._latest_response: tuple[datetime, float, float] | None = None

    def record_response(self, date_header: str, started_at: float, started_monotonic: float) -> None:
        """Record a response that has just arrived, unless `date_header` is invalid or the local clock was stepped."""
        ended_at = time.time()
        clock_step = (ended_at - started_at) - (time.monotonic() - started_monotonic)
        google_time = _parse_date_header(date_header)
        if google_time is None or abs(clock_step) > MAX_CLOCK_STEP_SECONDS:
            return
        with self._lock:
            if started_monotonic >= self._started_monotonic:
                self._started_monotonic = started_monotonic
                self._latest_response = (google_time, min(started_at, ended_at), max(started_at, ended_at))

    def get_measurement(self) -> ClockMeasurement | None:
        if self._latest_response is None:
            return None
        google_time, started_at, ended_at = self._latest_response
        min_offset = google_time.timestamp() - ended_at
        max_offset = google_time.timestamp() + DATE_RESOLUTION_SECONDS - started_at
        return ClockMeasurement(google_time, timedelta(seconds=max(min_offset, min(max_offset, 0))))


# The SDK does not expose response headers, so the interceptor finds the calling thread's recorder here.
current_clock_recorder: ContextVar[ClockRecorder | None] = ContextVar("current_recorder", default=None)


class DateHeaderInterceptor(grpc.UnaryUnaryClientInterceptor):
    """Passes the `date` header of each response to `current_recorder`."""

    def intercept_unary_unary[Request, Outcome: grpc.Call](
        self,
        continuation: Callable[[grpc.ClientCallDetails, Request], Outcome],
        client_call_details: grpc.ClientCallDetails,
        request: Request,
    ) -> Outcome:
        started_at = time.time()
        started_monotonic = time.monotonic()
        outcome = continuation(client_call_details, request)
        if recorder := current_clock_recorder.get():
            for key, value in outcome.initial_metadata() or ():
                if key == "date":
                    recorder.record_response(str(value), started_at, started_monotonic)
        return outcome


@lru_cache(maxsize=16)
def _parse_date_header(date_header: str) -> datetime | None:
    try:
        parsed = parsedate_to_datetime(date_header)
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        return None
