"""The alert state machine, which decides when a problem causes a notification.

A problem must outlast one poll to fire, and a flapping problem is notified once. A resolution is notified only for an
alert that fired, and never for a problem that is absent only because its pairs are unreadable (safety rule 9).
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, IntEnum, auto

import msgspec

from replication.inventory.domain.timing import POLL_INTERVAL
from replication.monitoring.domain.problems import Severity, get_outage_location

# How long a problem must last to fire. It exceeds the poll interval, so that two polls observe the problem.
PENDING_DURATION = POLL_INTERVAL * 1.5
# How long a problem must be absent to resolve, indexed by its flap count.
RESOLVE_DELAYS = (timedelta(minutes=5), timedelta(minutes=20), timedelta(minutes=80))
# A problem that recurs within this time is flapping. One that shrinks keeps its notified size for this time.
FLAP_WINDOW = timedelta(hours=3)
# The minimum time between notifications about a problem whose pair count grows.
REPEAT_INTERVAL = timedelta(minutes=15)
# How long pairs may lag after an outage without an alert: one transfer, and Google's refresh.
CATCH_UP_PERIOD = timedelta(minutes=15)


class InhibitionScope(IntEnum):
    """What a problem makes unobservable. A problem with a wider scope can make another one appear resolved."""

    NONE = 0
    SOME_PAIRS = 1
    ALL_PAIRS = 2
    ALL_PROBLEMS = 3


@dataclass(frozen=True)
class AlertCondition:
    """A problem that is present in the current evaluation."""

    key: str
    severity: Severity
    title: str
    message: str
    remedy: str
    # The page that the notification links to.
    path: str
    pair_count: int = 0
    is_acknowledged: bool = False
    # For an event, the time of its latest occurrence. No later poll can retract an event, so each fires at once.
    occurred_at: datetime | None = None
    inhibition_scope: InhibitionScope = InhibitionScope.NONE
    # The result of `format_pair_names`.
    pair_names: str = ""
    # How many of its pairs began to lag in an outage that ended within `CATCH_UP_PERIOD`.
    catching_up_count: int = 0


# The keys in `Alert.state` that differ from the field names.
_STORED_KEYS = {
    "started_at": "since",
    "inhibition_scope": "blinds",
    "inhibited_by": "hidden_by",
    "resolved_at": "ended_at",
    "flap_count": "relapses",
    "notified_at": "told_at",
    "severity_rank": "weight",
    "pair_count": "pairs",
    "occurred_at": "happened_at",
    "notification_ids": "messages",
    "is_silenced": "hushed",
}


class AlertState(msgspec.Struct, frozen=True, rename=_STORED_KEYS):
    """What is stored about one problem between evaluations."""

    started_at: datetime
    title: str = ""
    pair_names: str = ""
    inhibition_scope: InhibitionScope = InhibitionScope.NONE
    absent_since: datetime | None = None
    # The key of the problem that makes this one unobservable.
    inhibited_by: str = ""
    resolved_at: datetime | None = None
    flap_count: int = 0
    # The time of the latest notification, and the values that it reported.
    notified_at: datetime | None = None
    severity_rank: int = 0
    pair_count: int = 0
    occurred_at: datetime | None = None
    notification_ids: tuple[str, ...] = ()
    # Since when the pair count or the severity has been below the notified value.
    smaller_since: datetime | None = None
    # The problem has been acknowledged since the latest notification.
    is_silenced: bool = False


class AlertTransition(Enum):
    FIRED = auto()
    ESCALATED = auto()
    UNSILENCED = auto()  # the acknowledgement no longer applies
    RESOLVED = auto()


def compute_alert_transitions(
    previous_states: Mapping[str, AlertState],
    conditions: Sequence[AlertCondition],
    now: datetime,
    unverified_keys: Collection[str] = (),
) -> tuple[dict[str, AlertState], dict[str, AlertTransition]]:
    """Return the new states and the transitions to notify, both by problem key.

    A second call with the returned states and the same arguments returns no transitions.
    The problems in `unverified_keys` are absent only because their pairs are unreadable, so they do not resolve.
    """
    present_states = {}
    transitions = {}
    for condition in conditions:
        state, transition = _advance_present_alert(previous_states.get(condition.key), condition, now)
        present_states[condition.key] = state
        if transition:
            transitions[condition.key] = transition

    states = dict(present_states)
    for key, previous in previous_states.items():
        if key in present_states:
            continue
        if key in unverified_keys and previous.notified_at and not previous.resolved_at:
            states[key] = replace(previous, absent_since=None)
        elif absent_state := _advance_absent_alert(previous, present_states, now):
            states[key] = absent_state
            if absent_state.resolved_at and not previous.resolved_at:
                transitions[key] = AlertTransition.RESOLVED
    return states, transitions


def _advance_present_alert(
    previous: AlertState | None, condition: AlertCondition, now: datetime
) -> tuple[AlertState, AlertTransition | None]:
    if previous is None:
        previous = AlertState(started_at=now)
    elif previous.resolved_at:
        previous = AlertState(started_at=now, flap_count=previous.flap_count + 1)
    state = replace(previous, inhibition_scope=condition.inhibition_scope, absent_since=None, inhibited_by="")
    if condition.is_acknowledged:
        return replace(state, is_silenced=True), None
    if condition.catching_up_count and condition.pair_count - condition.catching_up_count <= state.pair_count:
        return state, None
    transition = _get_firing_transition(state, condition, now)
    if transition is None:
        return _decay_notified_size(state, condition, now), None
    notified_state = replace(
        state,
        title=condition.title,
        pair_names=condition.pair_names,
        notified_at=now,
        severity_rank=condition.severity.rank,
        pair_count=condition.pair_count,
        occurred_at=condition.occurred_at,
        smaller_since=None,
        is_silenced=False,
    )
    return notified_state, transition


def _get_firing_transition(state: AlertState, condition: AlertCondition, now: datetime) -> AlertTransition | None:
    if not state.notified_at:
        is_due = condition.occurred_at is not None or now - state.started_at >= PENDING_DURATION
        return AlertTransition.FIRED if is_due else None
    if state.is_silenced:
        return AlertTransition.UNSILENCED
    has_more_pairs = condition.pair_count > state.pair_count and now - state.notified_at >= REPEAT_INTERVAL
    is_more_severe = condition.severity.rank > state.severity_rank
    has_new_event = condition.occurred_at != state.occurred_at
    return AlertTransition.ESCALATED if has_more_pairs or is_more_severe or has_new_event else None


def _decay_notified_size(state: AlertState, condition: AlertCondition, now: datetime) -> AlertState:
    """Lower the notified pair count and severity once `condition` has been below them for `FLAP_WINDOW`."""
    if condition.pair_count >= state.pair_count and condition.severity.rank >= state.severity_rank:
        return replace(state, smaller_since=None)
    smaller_since = state.smaller_since or now
    if now - smaller_since < FLAP_WINDOW:
        return replace(state, smaller_since=smaller_since)
    return replace(
        state,
        pair_count=min(condition.pair_count, state.pair_count),
        severity_rank=min(condition.severity.rank, state.severity_rank),
        smaller_since=None,
    )


def _advance_absent_alert(
    previous: AlertState, present_states: Mapping[str, AlertState], now: datetime
) -> AlertState | None:
    """Return the next state of an alert whose problem is absent, or None if the state can be deleted."""
    if previous.resolved_at:
        return previous if now - previous.resolved_at < FLAP_WINDOW else None
    if previous.inhibited_by in present_states:
        return previous
    # The resolve delay restarts when an inhibition ends.
    absent_since = now if previous.inhibited_by else previous.absent_since or now
    if previous.notified_at:
        for key, other in present_states.items():
            is_simultaneous = abs(other.started_at - absent_since) <= RESOLVE_DELAYS[0]
            if is_simultaneous and other.inhibition_scope > previous.inhibition_scope:
                return replace(previous, absent_since=absent_since, inhibited_by=key)
    state = replace(previous, absent_since=absent_since, inhibited_by="")
    resolve_delay = RESOLVE_DELAYS[min(previous.flap_count, len(RESOLVE_DELAYS) - 1)]
    if now - absent_since < resolve_delay:
        return state
    return replace(state, resolved_at=now) if previous.notified_at else None


def get_resolved_notification_ids(resolved_states: Iterable[AlertState], all_states: Iterable[AlertState]) -> set[str]:
    """Return the notifications of `resolved_states` that have no unresolved alert left in `all_states`.

    One notification can report several problems, and a pager's incident must stay open until the last one resolves.
    """
    open_ids = {uid for state in all_states if not state.resolved_at for uid in state.notification_ids}
    return {uid for state in resolved_states for uid in state.notification_ids} - open_ids


def get_recent_outages(
    states: Mapping[str, AlertState], problem_keys: Collection[str], now: datetime
) -> dict[str, datetime]:
    """Return the earliest possible start of each outage that ended within `CATCH_UP_PERIOD`, by location."""
    return {
        location: state.started_at - PENDING_DURATION  # the poll that detected it ran before the evaluation
        for key, state in states.items()
        if (location := get_outage_location(key))
        and key not in problem_keys
        and now - (state.absent_since or now) < CATCH_UP_PERIOD
    }


def shift_alert_state(state: AlertState, clock_regression: timedelta) -> AlertState:
    """Return a copy whose timers start `clock_regression` earlier. `occurred_at` identifies an event, so it stays."""

    def shift_timestamp(timestamp: datetime | None) -> datetime | None:
        return timestamp - clock_regression if timestamp else None

    return replace(
        state,
        started_at=state.started_at - clock_regression,
        absent_since=shift_timestamp(state.absent_since),
        resolved_at=shift_timestamp(state.resolved_at),
        notified_at=shift_timestamp(state.notified_at),
        smaller_since=shift_timestamp(state.smaller_since),
    )
