"""Tracking Google's long-running operations on a pair, to detect those that Mirrordeck did not start."""

from dataclasses import replace
from datetime import timedelta

from replication.audit.domain.events import AuditEvent
from replication.common.formatting import format_timestamp
from replication.integrations.netapp.types import Operation, PairObservation
from replication.inventory.domain.changes import PairChange, ReconciliationResult
from replication.inventory.domain.pair_state import PairState

# A pair with more known operation names than this has its old ones pruned.
MAX_OPERATION_NAMES = 50
_MAX_UNPRUNED_OPERATION_NAMES = 10 * MAX_OPERATION_NAMES
_MIN_PRUNED_OPERATION_AGE = timedelta(hours=1)


def apply_operations(pair: PairState, observation: PairObservation) -> ReconciliationResult:
    """Record the observed operations. An unknown one clears the active volume, unless it precedes Mirrordeck's last.

    Every verb counts, because Google does not document the verbs.
    """
    changes = []
    for operation in sorted(observation.operations, key=lambda operation: operation.created_at):
        is_known = pair.is_known_operation(operation)
        if is_known and operation.name not in pair.running_operation_names:
            continue
        if not is_known and pair.in_flight_call and pair.in_flight_call.may_have_started(operation):
            continue  # The job that sent the call decides whether the operation is its own.
        running_names = [name for name in pair.running_operation_names if name != operation.name]
        if not operation.ended_at:
            running_names.append(operation.name)
        pair = pair.extend_stale_read_window(operation.ended_at or observation.started_at)
        pair = replace(pair, running_operation_names=tuple(running_names))
        if is_known:
            continue
        pair = replace(pair, known_operation_names=(*pair.known_operation_names, operation.name))
        precedes_last_call = (
            operation.ended_at and pair.last_call_applied_at and operation.ended_at < pair.last_call_applied_at
        )
        if not precedes_last_call:
            pair = pair.clear_active_volume()
        if change := _build_operation_change(pair, operation):
            changes.append(change)
    return _prune_operations(pair, observation), changes


def _build_operation_change(pair: PairState, operation: Operation) -> PairChange | None:
    """Return the change to audit for a new operation, or None if it ended before the pair was discovered."""
    if pair.abandoned_call and pair.abandoned_call.may_have_started(operation):
        message = f"The {pair.abandoned_call.method} call that an ended job had left unanswered seems to have arrived."
        return PairChange(AuditEvent.STEP_LATE_RESULT, message, operation.name)
    if operation.ended_at and operation.ended_at < pair.first_seen_at:
        return None
    outcome = " It ended in an error." if operation.error else ""
    message = (
        f"Someone else ran “{operation.verb or 'an operation'}” on this replication "
        f"at {format_timestamp(operation.created_at)}.{outcome}"
    )
    return PairChange(AuditEvent.OUT_OF_BAND_OPERATION, message, operation.name)


def _prune_operations(pair: PairState, observation: PairObservation) -> PairState:
    """Replace the names of old, finished operations with `operations_pruned_until`, above `MAX_OPERATION_NAMES`."""
    if len(pair.known_operation_names) <= MAX_OPERATION_NAMES or not observation.operations:
        return pair
    cutoff = observation.started_at - _MIN_PRUNED_OPERATION_AGE
    end_times = {
        operation.name: operation.ended_at
        for operation in observation.operations
        if operation.ended_at and operation.ended_at < cutoff and operation.name in pair.known_operation_names
    }
    remaining_names = [name for name in pair.known_operation_names if name not in end_times]
    # Google may stop listing an operation before it is pruned, so the oldest names are also dropped by count.
    retained_names = dict.fromkeys([*pair.running_operation_names, *remaining_names[-_MAX_UNPRUNED_OPERATION_NAMES:]])
    pruned_until = max(filter(None, [pair.operations_pruned_until, *end_times.values()]), default=None)
    return replace(pair, known_operation_names=tuple(retained_names), operations_pruned_until=pruned_until)
