"""The behaviour that Google's documentation leaves open, and what a read-only sample of the API shows of it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta

from replication.common.formatting import format_count, format_duration
from replication.integrations.netapp.diagnostic_types import ApiSample
from replication.integrations.netapp.types import MIRRORED_STATES, ErrorCategory

# A snapshot's name has whole seconds, and the statistics may be rounded too.
SNAPSHOT_TIME_TOLERANCE = timedelta(seconds=2)


@dataclass(frozen=True)
class BehaviorObservation:
    question: str
    is_observed: bool
    # The observation, or else why there is none.
    message: str


def describe_api_behavior(sample: ApiSample) -> list[BehaviorObservation]:
    """Return what `sample` shows about each open question."""
    observations = []
    for question, describe, fallback_message in _OPEN_QUESTIONS:
        description = describe(sample) if describe else ""
        observations.append(BehaviorObservation(question, bool(description), description or fallback_message))
    return observations


def _join_unique(values: Iterable[str]) -> str:
    return ", ".join(sorted(set(values)))


def _get_resource_id(resource_name: str) -> str:
    return resource_name.rpartition("/")[2]


def _describe_outage(sample: ApiSample) -> str:
    unreachable_locations = {_get_resource_id(name) for name in sample.unreachable_locations}
    source_locations = [
        endpoint.source.location
        for endpoint in sample.endpoints
        if endpoint.volume == endpoint.destination and endpoint.source.location in unreachable_locations
    ]
    if not source_locations:
        return ""
    return f"Destinations can be read while {_join_unique(source_locations)} is unreachable."


def _describe_endpoint_agreement(sample: ApiSample) -> str:
    endpoints_by_pair = defaultdict(list)
    for endpoint in sample.endpoints:
        endpoints_by_pair[endpoint.pair_key].append(endpoint)
    complete_pairs = [endpoints for endpoints in endpoints_by_pair.values() if len(endpoints) == 2]
    if not complete_pairs:
        return ""
    disagreement_count = sum(first.mirror_status != second.mirror_status for first, second in complete_pairs)
    shared_id_count = sum(
        _get_resource_id(first.name) == _get_resource_id(second.name) for first, second in complete_pairs
    )
    return (
        f"Of {format_count(len(complete_pairs), 'pair')} read at both ends, "
        f"{disagreement_count} disagree and {shared_id_count} share one replication id."
    )


def _describe_stopped_statistics(sample: ApiSample) -> str:
    endpoints = [endpoint for endpoint in sample.endpoints if endpoint.is_stopped]
    if not endpoints:
        return ""
    lag_values = _join_unique("absent" if endpoint.recovery_point is None else "reported" for endpoint in endpoints)
    healthy_values = _join_unique(
        "absent" if endpoint.is_healthy is None else str(endpoint.is_healthy).lower() for endpoint in endpoints
    )
    return f"While stopped, the lag is {lag_values} and healthy is {healthy_values}."


def _describe_syncs(sample: ApiSample) -> str:
    native_volumes = {endpoint.volume for endpoint in sample.endpoints if not endpoint.is_external}
    syncs = [
        operation
        for operation in sample.operations
        if "sync" in operation.verb.lower() and operation.ended_at and operation.volume in native_volumes
    ]
    if not syncs:
        return ""
    success_count = sum(not operation.error for operation in syncs)
    return f"{success_count} of {len(syncs)} syncs of native pairs succeeded."


def _describe_operations(sample: ApiSample) -> str:
    operations = sample.operations
    durations = [operation.ended_at - operation.created_at for operation in operations if operation.ended_at]
    if not durations:
        return ""
    verbs = _join_unique(operation.verb or "(none)" for operation in operations)
    description = f"Verbs: {verbs}. The longest took {format_duration(max(durations))}."
    if any(operation.error and operation.error.cause is ErrorCategory.REFUSED for operation in operations):
        description += " A precondition has failed inside an operation."
    return description


def _describe_project_names(sample: ApiSample) -> str:
    name_kinds = _join_unique(
        "number" if endpoint.project_number else "id" for endpoint in sample.endpoints if not endpoint.is_external
    )
    return f"By project {name_kinds}." if name_kinds else ""


def _describe_listings(sample: ApiSample) -> str:
    statements = []
    if sample.page_sizes:
        statements.append(f"A page holds up to {format_count(max(sample.page_sizes), 'volume')}.")
    if sample.unreachable_locations:
        statements.append(f"An unreachable location is spelled {sample.unreachable_locations[0]}.")
    if sample.locations:
        has_zones = any(location[-2:-1] == "-" for location in sample.locations)
        statements.append(f"The list of locations has {'' if has_zones else 'no '}zones.")
    return " ".join(statements)


def _describe_destination_states(sample: ApiSample) -> str:
    destinations = {endpoint.destination for endpoint in sample.endpoints if endpoint.mirror_state in MIRRORED_STATES}
    states = _join_unique(state for volume, state in sample.volume_states if volume in destinations)
    return f"{states}." if states else ""


def _describe_monitoring_series(sample: ApiSample) -> str:
    if not sample.monitored_volumes:
        return ""
    return f"Series can be matched to {format_count(len(sample.monitored_volumes), 'volume')}."


def _describe_snapshots(sample: ApiSample) -> str:
    snapshots = sample.snapshot_samples
    if not snapshots:
        return ""
    listed_count = sum(snapshot.newest_snapshot_at is not None for snapshot in snapshots)
    statements = [f"Listed for {listed_count} of {format_count(len(snapshots), 'mirrored destination')}."]
    delays = [
        snapshot.recovery_point - snapshot.newest_snapshot_at
        for snapshot in snapshots
        if snapshot.recovery_point and snapshot.newest_snapshot_at
    ]
    if delays and max(delays) > SNAPSHOT_TIME_TOLERANCE:
        statements.append(
            f"The newest is up to {format_duration(max(delays))} older than the recovery point in the statistics."
        )
    elif delays:
        statements.append("The newest is at least as recent as the recovery point in the statistics.")
    if listed_count < len(snapshots):
        statements.append("Without one, a planned failover cannot prove its final sync.")
    return " ".join(statements)


# The question, the function that answers it from a sample if reads can, and the message if there is no answer.
_OPEN_QUESTIONS: list[tuple[str, Callable[[ApiSample], str] | None, str]] = [
    ("Which calls work while a source is down", _describe_outage, "It takes an outage."),
    ("Whether the ends disagree, or share an id", _describe_endpoint_agreement, "No pair was read at both ends."),
    (
        "Lag and healthy while stopped",
        _describe_stopped_statistics,
        "No pair that was read is stopped. Run this during a drill.",
    ),
    ("Whether sync works on native pairs", _describe_syncs, "No sync is listed. Run this after one."),
    ("Verbs, durations and refusals of operations", _describe_operations, "None is listed. Run this after a drill."),
    ("How replications name their volumes", _describe_project_names, "No replication was read."),
    ("Page sizes, unreachable locations and zones", _describe_listings, "Nothing was listed."),
    ("The state of a mirrored destination", _describe_destination_states, "No mirrored destination was read."),
    ("Whether a backup policy fails a reverse", None, "Only a reverse can show it."),
    (
        "The labels of Cloud Monitoring's series",
        _describe_monitoring_series,
        "No series matched, so writes will show as unknown.",
    ),
    ("Whether replication snapshots are listed", _describe_snapshots, "No mirrored destination's snapshots were read."),
    ("Backups without a vault, and before a reverse", None, "Only a backup can show it."),
    ("A busy resource's error, and a disabled key's state", None, "It takes a refused call or a disabled key."),
    ("Cloud Monitoring during and after an outage", None, "It takes an outage with known writes."),
]
