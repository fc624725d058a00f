"""Running the alert state machine, and enqueuing the notifications for its transitions."""

from collections.abc import Mapping, Sequence
from copy import replace

from django.utils import timezone

from replication.audit.transaction import audited_transaction
from replication.audit.writer import AuditTransaction
from replication.common.serialization import to_json_value
from replication.integrations.notifications.types import NotificationLevel
from replication.monitoring.domain.alert_messages import format_alert_notification, format_resolution_notification
from replication.monitoring.domain.alerts import (
    AlertCondition,
    AlertState,
    AlertTransition,
    compute_alert_transitions,
    get_resolved_notification_ids,
)
from replication.monitoring.domain.paths import PROBLEM_LIST_PATH
from replication.monitoring.models import Alert
from replication.monitoring.selectors.alerts import (
    get_alert_states,
    get_readable_locations,
    get_unverified_problem_keys,
    list_alert_conditions,
)
from replication.notifications.domain import Topic
from replication.notifications.selectors import list_subscribed_channels
from replication.notifications.services.outbox import enqueue_notification


def evaluate_alerts() -> None:
    """Advance every alert, and enqueue at most one notification of problems and one of resolutions.

    While no channel subscribes to alerts, no state advances, so the first channel is notified of existing problems.
    """
    if not list_subscribed_channels(Topic.ALERT):
        return
    now = timezone.now()
    conditions = list_alert_conditions(now)
    previous_states = get_alert_states()
    states, transitions = compute_alert_transitions(previous_states, conditions, now, get_unverified_problem_keys())
    if states == previous_states:
        return
    firing_alerts = [
        (condition, transitions[condition.key]) for condition in conditions if condition.key in transitions
    ]
    resolved_keys = [key for key, transition in transitions.items() if transition is AlertTransition.RESOLVED]

    with audited_transaction() as transaction:
        if get_alert_states() != previous_states:
            return  # a concurrent evaluation has committed first
        if firing_alerts:
            notification_id = _enqueue_alert_notification(transaction, firing_alerts)
            for condition, _ in firing_alerts:
                state = states[condition.key]
                states[condition.key] = replace(state, notification_ids=(*state.notification_ids, notification_id))
        if resolved_keys:
            _enqueue_resolution_notification(transaction, resolved_keys, states)
        _save_alert_states(previous_states, states)


def _enqueue_alert_notification(
    transaction: AuditTransaction, alerts: Sequence[tuple[AlertCondition, AlertTransition]]
) -> str:
    """Enqueue one notification about all `alerts`, and return its id."""
    title, body, level = format_alert_notification(alerts)
    first_condition, _ = alerts[0]
    path = first_condition.path if len(alerts) == 1 else PROBLEM_LIST_PATH
    return str(enqueue_notification(transaction, Topic.ALERT, title, body, path, level=level).uid)


def _enqueue_resolution_notification(
    transaction: AuditTransaction, resolved_keys: Sequence[str], states: Mapping[str, AlertState]
) -> None:
    resolved_states = {key: states[key] for key in resolved_keys}
    title, body = format_resolution_notification(resolved_states, get_readable_locations())
    enqueue_notification(
        transaction,
        Topic.ALERT,
        title,
        body,
        PROBLEM_LIST_PATH,
        level=NotificationLevel.SUCCESS,
        resolved_ids=get_resolved_notification_ids(resolved_states.values(), states.values()),
    )


def _save_alert_states(previous_states: Mapping[str, AlertState], states: Mapping[str, AlertState]) -> None:
    Alert.objects.filter(key__in=previous_states.keys() - states.keys()).delete()
    changed_alerts = [
        Alert(key=key, state=to_json_value(state)) for key, state in states.items() if state != previous_states.get(key)
    ]
    Alert.objects.bulk_create(changed_alerts, update_conflicts=True, unique_fields=["key"], update_fields=["state"])
