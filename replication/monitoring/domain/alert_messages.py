"""The text of alert and resolution notifications."""

from collections.abc import Collection, Mapping, Sequence

from replication.common.formatting import format_count, format_duration, format_timestamp
from replication.integrations.netapp.names import VolumeName
from replication.integrations.notifications.types import NotificationLevel
from replication.monitoring.domain.alerts import AlertCondition, AlertState, AlertTransition
from replication.monitoring.domain.problems import Severity, get_outage_location

MAX_NAMED_PAIRS = 5
MAX_LISTED_PROBLEMS = 8
_NOTIFICATION_LEVELS = {
    Severity.NOTICE: NotificationLevel.INFO,
    Severity.WARNING: NotificationLevel.WARNING,
    Severity.CRITICAL: NotificationLevel.FAILURE,
}
_SEVERITY_SUFFIXES = {AlertTransition.ESCALATED: ", worse", AlertTransition.UNSILENCED: ", no longer acknowledged"}


def format_pair_names(examples: Sequence[tuple[VolumeName, VolumeName]], pair_count: int) -> str:
    """Format each (source, destination) in `examples`, followed by how many of `pair_count` they omit."""
    names = []
    for source, destination in examples:
        destination_project = "" if destination.project == source.project else destination.project
        source_name = f"{source.project}/{source.short_name}".removeprefix("/")
        destination_name = f"{destination_project}/{destination.short_name}".removeprefix("/")
        names.append(f"{source_name} → {destination_name}")
    if pair_count > len(names):
        names.append(f"and {pair_count - len(names):,} more")
    return "; ".join(names)


def format_alert_notification(
    alerts: Sequence[tuple[AlertCondition, AlertTransition]],
) -> tuple[str, str, NotificationLevel]:
    """Return the title, body and level of one notification about all `alerts`, the most severe first."""
    (worst, worst_transition), *other_alerts = sorted(
        alerts, key=lambda alert: (alert[0].severity.rank, alert[0].inhibition_scope), reverse=True
    )
    title = _format_heading(worst, worst_transition)
    body = "\n".join(filter(None, [worst.message, _describe_pairs(worst.pair_names), worst.remedy]))
    if other_alerts:
        title += f", and {format_count(len(other_alerts), 'other problem')}"
        lines = [
            f"{_format_heading(condition, transition)}. {condition.message} {_describe_pairs(condition.pair_names)}"
            for condition, transition in other_alerts
        ]
        body += "\n\n" + _join_truncated_lines(lines)
    return title, body, _NOTIFICATION_LEVELS[worst.severity]


def format_resolution_notification(
    resolved_states: Mapping[str, AlertState], readable_locations: Collection[str]
) -> tuple[str, str]:
    """Return the title and body of one notification about all `resolved_states`, which is keyed by problem key."""
    lines = [
        f"{_describe_resolution(key, state, readable_locations)} {_describe_pairs(state.pair_names)}"
        for key, state in resolved_states.items()
    ]
    titles = [state.title for state in resolved_states.values()]
    subject = titles[0] if len(titles) == 1 else format_count(len(titles), "problem")
    return f"Ended: {subject}", _join_truncated_lines(lines)


def _format_heading(condition: AlertCondition, transition: AlertTransition) -> str:
    return f"{condition.severity.capitalize()}{_SEVERITY_SUFFIXES.get(transition, '')}: {condition.title}"


def _describe_resolution(key: str, state: AlertState, readable_locations: Collection[str]) -> str:
    if state.occurred_at:
        event_time = format_timestamp(state.occurred_at)
        return f"{state.title}: it happened at {event_time} and is no longer listed. It is not undone."
    ended_at = state.absent_since or state.started_at
    end_time = format_timestamp(ended_at)
    duration = format_duration(ended_at - state.started_at)
    location = get_outage_location(key)
    if location and location in readable_locations:
        return f"{location} is reachable again since {end_time}, after {duration}. Its pairs may still be behind."
    return f"No longer reported since {end_time}, after {duration}: {state.title}."


def _describe_pairs(pair_names: str) -> str:
    return f"Affected: {pair_names}." if pair_names else ""


def _join_truncated_lines(lines: Sequence[str]) -> str:
    listed_lines = [line.rstrip() for line in lines[:MAX_LISTED_PROBLEMS]]
    if len(lines) > MAX_LISTED_PROBLEMS:
        listed_lines.append(f"And {len(lines) - MAX_LISTED_PROBLEMS} more.")
    return "\n".join(listed_lines)
