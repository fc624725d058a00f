"""Limits on the reads of one poll cycle: a call quota per project, and a circuit breaker per location."""

import math
import threading
from collections import Counter
from collections.abc import Mapping

from replication.integrations.netapp.errors import GoogleApiError
from replication.integrations.netapp.poll_types import PollScope
from replication.integrations.netapp.types import ApiFailure, ErrorCategory

# After this many, the location's remaining pairs are read through their other volumes.
MAX_CONSECUTIVE_UNREACHABLE_READS = 8
# Calls per project that are set aside for listings, in addition to one for each page of known volumes.
_BASE_LISTING_CALL_COUNT = 40
_EXPECTED_VOLUMES_PER_PAGE = 100


class ReadRateLimiter:
    """Counts calls against each project's limit, and rejects reads in locations that do not respond. Thread-safe."""

    def __init__(self, call_limits: Mapping[str, int]) -> None:
        self.call_counts: Counter[str] = Counter()
        self._call_limits = call_limits
        self._unreachable_counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def admit_read(self, resource_name: str) -> None:
        """Count one call, or raise `GoogleApiError`. The circuit breaker spares listings of a whole location."""
        segments = resource_name.split("/")
        project = segments[1]
        is_inside_location = len(segments) > 4
        with self._lock:
            if is_inside_location and self._unreachable_counts[segments[3]] >= MAX_CONSECUTIVE_UNREACHABLE_READS:
                raise GoogleApiError(ErrorCategory.UNREACHABLE, "The location is not answering.")
            if self.call_counts[project] >= self._call_limits[project]:
                raise GoogleApiError(ErrorCategory.NOT_SENT, "Polling has used its half of the project's quota.")
            self.call_counts[project] += 1

    def record_result(self, location: str, failure: ApiFailure | None) -> None:
        """Update the circuit breaker of `location` with the result of a read. `failure` is None for a success."""
        with self._lock:
            if failure is None:
                self._unreachable_counts[location] = 0
            elif failure.cause is ErrorCategory.UNREACHABLE:
                self._unreachable_counts[location] += 1


class PairReadBudget:
    """Allocates each project's call limit to pair reads before they start, less what its listings need."""

    def __init__(self, scope: PollScope) -> None:
        self._listing_call_counts: dict[str, int] = {}
        self._remaining_call_counts: dict[str, int] = {}
        self._requested_call_counts: Counter[str] = Counter()
        for project, call_limit in scope.call_limits.items():
            volume_count = sum(len(volumes) for volumes in scope.known_volumes[project].values())
            listing_call_count = _BASE_LISTING_CALL_COUNT + volume_count // _EXPECTED_VOLUMES_PER_PAGE
            self._listing_call_counts[project] = listing_call_count
            self._remaining_call_counts[project] = call_limit - listing_call_count

    def reserve_calls(self, project: str, call_count: int) -> bool:
        """Reserve `call_count` calls in `project`. Return False, and reserve none, if too few remain."""
        self._requested_call_counts[project] += call_count
        if self._remaining_call_counts[project] < call_count:
            return False
        self._remaining_call_counts[project] -= call_count
        return True

    def count_required_cycles(self, project: str, call_limit: int) -> int:
        """Return how many cycles of `call_limit` calls it takes to make all the reads requested in `project`."""
        calls_per_cycle = max(1, call_limit - self._listing_call_counts[project])
        return max(1, math.ceil(self._requested_call_counts[project] / calls_per_cycle))
