"""Limits on a worker process's threads, so that batches which hang in one region cannot delay a promote (rule 8)."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

# The job worker has three times as many threads.
SLOTS_PER_PARTITION = 16

_lock = threading.Lock()
_active_batch_counts: Counter[str] = Counter()


@contextmanager
def try_acquire_slot(*, is_promote: bool, location: str) -> Iterator[bool]:
    """Yield whether a slot was free. If none was, the scheduler enqueues the steps again within a second.

    A promote calls only its destination, so each `location` has its own slots. Other jobs read both volumes, and share
    one set of slots.
    """
    pool_name = location if is_promote else ""
    with _lock:
        is_acquired = _active_batch_counts[pool_name] < SLOTS_PER_PARTITION
        if is_acquired:
            _active_batch_counts[pool_name] += 1
    try:
        yield is_acquired
    finally:
        if is_acquired:
            with _lock:
                _active_batch_counts[pool_name] -= 1
