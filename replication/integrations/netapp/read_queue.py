"""Runs reads in thread pools, and their result handlers on the caller's thread."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue

from replication.integrations.netapp.errors import capture_failure
from replication.integrations.netapp.types import ApiFailure

_THREADS_PER_EXECUTOR = 48
_MAX_BATCH_SECONDS = 0.25
_IDLE_TIMEOUT_SECONDS = 0.02


class ReadQueue:
    """Handlers run only inside `handle_results`, so the state that they share needs no lock."""

    def __init__(self) -> None:
        # Reads whose handlers have not run yet.
        self.pending_read_count = 0
        self._executors = defaultdict[str, ThreadPoolExecutor](lambda: ThreadPoolExecutor(_THREADS_PER_EXECUTOR))
        self._ready_handlers: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def submit_read[T](
        self, executor_key: str, read: Callable[[], T], on_result: Callable[[T | ApiFailure], None]
    ) -> None:
        """Run `read` in the thread pool of `executor_key`, so that it can block only reads with the same key."""

        def enqueue_handler(future: Future[T | ApiFailure]) -> None:
            self._ready_handlers.put(lambda: on_result(future.result()))

        self.pending_read_count += 1
        self._executors[executor_key].submit(capture_failure, read).add_done_callback(enqueue_handler)

    def handle_results(self) -> None:
        """Run handlers for up to `_MAX_BATCH_SECONDS`. After the first, stop at a gap of `_IDLE_TIMEOUT_SECONDS`."""
        deadline = time.monotonic() + _MAX_BATCH_SECONDS
        timeout = _MAX_BATCH_SECONDS
        while self.pending_read_count and time.monotonic() < deadline:
            try:
                handler = self._ready_handlers.get(timeout=timeout)
            except Empty:
                return
            self.pending_read_count -= 1
            timeout = _IDLE_TIMEOUT_SECONDS
            handler()

    def cancel_reads(self) -> None:
        """Cancel the reads that have not started, without waiting for the others."""
        for executor in self._executors.values():
            executor.shutdown(wait=False, cancel_futures=True)
