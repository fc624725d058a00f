"""The alert state machine, and the text of its notifications."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from django.urls import reverse
from hypothesis import given
from hypothesis import strategies as st

from replication.common.serialization import decode_value, to_json_value
from replication.monitoring.domain.alert_messages import format_alert_notification, format_resolution_notification
from replication.monitoring.domain.alerts import (
    AlertCondition,
    AlertState,
    AlertTransition,
    InhibitionScope,
    compute_alert_transitions,
)
from replication.monitoring.domain.paths import PROBLEM_LIST_PATH, TOPOLOGY_PATH, build_problem_pairs_path
from replication.monitoring.domain.problems import Severity

FIRED = AlertTransition.FIRED
ESCALATED = AlertTransition.ESCALATED
UNSILENCED = AlertTransition.UNSILENCED
RESOLVED = AlertTransition.RESOLVED
START_TIME = datetime(2027, 3, 1, tzinfo=UTC)
LATE = AlertCondition("late", Severity.WARNING, "Late", "1 pair is late.", "Sync.", "/", pair_count=1)
OUTAGE = AlertCondition(
    "outage", Severity.CRITICAL, "Outage", "It is down.", "Fail over.", "/", inhibition_scope=InhibitionScope.SOME_PAIRS
)
ACKNOWLEDGED = replace(LATE, is_acknowledged=True)


def simulate_alerts(*periods):
    """Evaluate once a minute, and return each transition as (minute, key, transition).

    Each period is a length in minutes, followed by the conditions that are present during it.
    """
    states = {}
    history = []
    conditions_by_minute = [conditions for minute_count, *conditions in periods for _ in range(minute_count)]
    for minute, conditions in enumerate(conditions_by_minute):
        now = START_TIME + timedelta(minutes=minute)
        states, transitions = compute_alert_transitions(states, conditions, now)
        _, repeated_transitions = compute_alert_transitions(states, conditions, now)
        assert repeated_transitions == {}
        history += [(minute, key, transition) for key, transition in transitions.items()]
    return history


def get_transitions(history, problem_key):
    return [transition for _, key, transition in history if key == problem_key]


def test_problem_in_single_poll_does_not_fire():
    assert simulate_alerts((1, LATE), (10,), (1, LATE), (10,)) == []


def test_persistent_problem_fires_once_and_resolves_once():
    assert simulate_alerts((600, LATE), (600,)) == [(2, "late", FIRED), (605, "late", RESOLVED)]


def test_problem_in_every_second_poll_fires_once():
    assert simulate_alerts(*[(1, LATE), (1,)] * 100) == [(2, "late", FIRED)]


def test_each_flap_increases_resolve_delay():
    history = simulate_alerts(*[(10, LATE), (50,)] * 24)
    assert get_transitions(history, "late") == [FIRED, RESOLVED, FIRED, RESOLVED, FIRED]


def test_growth_escalates_after_repeat_interval_and_higher_severity_escalates_immediately():
    growth = [(1, replace(LATE, pair_count=pair_count)) for pair_count in range(1, 21)]
    history = simulate_alerts(*growth, (5, replace(LATE, pair_count=20, severity=Severity.CRITICAL)))
    assert history == [(2, "late", FIRED), (17, "late", ESCALATED), (20, "late", ESCALATED)]


def test_regrowth_escalates_only_after_flap_window():
    many_late = replace(LATE, pair_count=50)
    assert len(simulate_alerts(*[(30, many_late), (30, LATE)] * 10)) == 1
    history = simulate_alerts((30, many_late), (200, LATE), (1, replace(LATE, pair_count=2)))
    assert history[1:] == [(230, "late", ESCALATED)]


def test_each_event_is_notified_immediately():
    first_event = replace(LATE, occurred_at=START_TIME)
    second_event = replace(LATE, occurred_at=START_TIME + timedelta(minutes=3))
    assert simulate_alerts((3, first_event), (3, second_event)) == [(0, "late", FIRED), (3, "late", ESCALATED)]


def test_acknowledged_problem_is_silenced_until_acknowledgement_ends():
    assert simulate_alerts((60, ACKNOWLEDGED), (60,)) == []
    history = simulate_alerts((5, LATE), (60, replace(ACKNOWLEDGED, pair_count=9)), (60, LATE))
    assert history[1:] == [(65, "late", UNSILENCED)]


def test_problem_inhibited_by_outage_does_not_resolve():
    assert get_transitions(simulate_alerts((30, LATE), (60, OUTAGE), (30, LATE)), "late") == [FIRED]
    assert simulate_alerts((30, LATE), (60, OUTAGE), (30,))[2:] == [(95, "outage", RESOLVED), (95, "late", RESOLVED)]


def test_earlier_outage_does_not_inhibit_resolution():
    assert simulate_alerts((30, OUTAGE), (30, OUTAGE, LATE), (30, OUTAGE))[-1] == (65, "late", RESOLVED)


@given(st.lists(st.tuples(st.integers(1, 30), st.sampled_from([(), (LATE,), (ACKNOWLEDGED,), (OUTAGE,)])), max_size=12))
def test_firings_and_resolutions_alternate(periods):
    history = simulate_alerts(*[(minute_count, *conditions) for minute_count, conditions in periods], (90,))
    for key in ("late", "outage"):
        transitions = [transition for transition in get_transitions(history, key) if transition in (FIRED, RESOLVED)]
        assert transitions == [FIRED, RESOLVED] * (len(transitions) // 2)


def test_pairs_that_are_catching_up_neither_fire_nor_escalate():
    catching_up = replace(LATE, pair_count=301, catching_up_count=300)
    assert simulate_alerts((10, replace(catching_up, pair_count=300)), (10,)) == []
    assert simulate_alerts((30, LATE), (10, catching_up), (30, LATE)) == [(2, "late", FIRED)]
    assert simulate_alerts((10, catching_up)) == [(2, "late", FIRED)]


def test_alert_state_keeps_stored_keys():
    timestamp = "2027-03-01T00:00:00Z"
    stored_state = {
        **dict.fromkeys(["since", "absent_since", "ended_at", "told_at", "happened_at", "smaller_since"], timestamp),
        **dict.fromkeys(["title", "pair_names", "hidden_by"], "text"),
        **dict.fromkeys(["blinds", "relapses", "weight", "pairs"], 2),
        "messages": ["id"],
        "hushed": True,
    }
    assert to_json_value(decode_value(AlertState, stored_state)) == stored_state


def test_notification_paths_match_url_configuration():
    assert reverse("topology") == TOPOLOGY_PATH
    assert reverse("attention") == PROBLEM_LIST_PATH
    assert build_problem_pairs_path("a:b") == reverse("pairs", query={"problem": "a:b"})


def test_combined_notification_starts_with_most_severe_alert_and_is_truncated():
    title, body, level = format_alert_notification([*[(LATE, ESCALATED)] * 30, (OUTAGE, FIRED)])
    assert (title, level) == ("Critical: Outage, and 30 other problems", "failure")
    assert body.startswith("It is down.\nFail over.\n\nWarning, worse: Late. 1 pair is late.\n")
    assert body.endswith("And 22 more.")


def test_combined_notification_names_pairs_of_each_problem():
    _, body, _ = format_alert_notification([(replace(LATE, pair_names="a → b"), FIRED), (OUTAGE, FIRED)])
    assert body.endswith("1 pair is late. Affected: a → b.")


def test_resolution_does_not_report_unreadable_location_as_reachable():
    state = AlertState(START_TIME, "Location unreachable (us-east4)", absent_since=START_TIME + timedelta(minutes=9))
    _, body = format_resolution_notification({"unreachable:us-east4": state}, readable_locations=())
    assert body == "No longer reported since 2027-03-01 00:09:00 UTC, after 9 min: Location unreachable (us-east4)."
