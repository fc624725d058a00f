"""The pure transitions of `PairState` under an observation, and the freshness of its health."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replication.audit.domain.events import AuditEvent
from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import (
    STOPPED,
    UNRECOGNIZED_STATE,
    ErrorCategory,
    LocationStatus,
    Operation,
    PairObservation,
    ReplicationEndpoint,
)
from replication.inventory.domain.health import get_freshness_deadline
from replication.inventory.domain.reconciliation import (
    apply_observation,
    create_pair_state,
    get_effective_state,
    select_authoritative_endpoint,
)
from replication.inventory.domain.timing import ACTIVE_VOLUME_TIMEOUT
from tests.support.harness import DESTINATION, SOURCE

START = datetime(2027, 3, 1, tzinfo=UTC)
NOW = START + timedelta(minutes=1)
SECOND = timedelta(seconds=1)
MIRRORED = "MIRRORED"
LOCATIONS = {volume.project_location: LocationStatus(read_at=NOW) for volume in (SOURCE, DESTINATION)}


def build_endpoint(volume, mirror_state, *, is_reversed=False):
    source, destination = (DESTINATION, SOURCE) if is_reversed else (SOURCE, DESTINATION)
    return ReplicationEndpoint(f"{volume}/replications/mirror", source, destination, mirror_state)


MIRRORING_PAIR = create_pair_state(build_endpoint(DESTINATION, MIRRORED), START)
PROMOTED_PAIR = replace(
    create_pair_state(build_endpoint(DESTINATION, STOPPED), START).mark_promoted(DESTINATION),
    declared_active_volume=DESTINATION,
)
ENDPOINTS = st.builds(
    build_endpoint,
    st.sampled_from([SOURCE, DESTINATION]),
    st.sampled_from([MIRRORED, STOPPED, UNRECOGNIZED_STATE]),
    is_reversed=st.booleans(),
)


@pytest.mark.parametrize(
    ("source_state", "destination_state", "expected_volume"),
    [
        (MIRRORED, STOPPED, DESTINATION),
        (STOPPED, MIRRORED, DESTINATION),
        (None, STOPPED, DESTINATION),
        (MIRRORED, None, SOURCE),
        (MIRRORED, UNRECOGNIZED_STATE, SOURCE),
        (STOPPED, None, None),
        (None, None, None),
    ],
)
def test_destination_is_authoritative_and_source_can_only_confirm(source_state, destination_state, expected_volume):
    states = {SOURCE: source_state, DESTINATION: destination_state}
    endpoints = tuple(build_endpoint(volume, state) for volume, state in states.items() if state)
    endpoint = select_authoritative_endpoint(MIRRORING_PAIR, PairObservation(NOW, endpoints))
    assert (endpoint.volume if endpoint else None) == expected_volume


@given(st.lists(st.lists(ENDPOINTS, max_size=2, unique_by=lambda endpoint: endpoint.volume), max_size=8))
def test_observation_never_gives_a_stopped_pair_an_active_volume(endpoint_lists):
    pair = MIRRORING_PAIR
    for minutes, endpoints in enumerate(endpoint_lists, start=1):
        now = START + timedelta(minutes=minutes)
        pair, _ = apply_observation(pair, PairObservation(now, tuple(endpoints)), LOCATIONS, now)
        assert not (pair.is_stopped and pair.active_volume)


@given(st.lists(ENDPOINTS, max_size=2))
def test_observation_older_than_the_last_read_changes_nothing(endpoints):
    observation = PairObservation(START - SECOND, tuple(endpoints))
    assert apply_observation(PROMOTED_PAIR, observation, LOCATIONS, NOW) == (PROMOTED_PAIR, [])


@pytest.mark.parametrize(
    ("elapsed", "expected_events"),
    [(STATE_PROPAGATION_DELAY - SECOND, []), (STATE_PROPAGATION_DELAY, [AuditEvent.OUT_OF_BAND_STATE_CHANGE])],
)
def test_read_that_contradicts_own_call_is_ignored_during_the_propagation_delay(elapsed, expected_events):
    now = START + elapsed
    observation = PairObservation(now, (build_endpoint(DESTINATION, MIRRORED),))
    pair, changes = apply_observation(replace(PROMOTED_PAIR, last_call_applied_at=START), observation, LOCATIONS, now)
    assert [change.event for change in changes] == expected_events
    assert pair.is_stopped == (not expected_events)


@pytest.mark.parametrize(
    ("elapsed", "expected_volume"), [(ACTIVE_VOLUME_TIMEOUT - SECOND, DESTINATION), (ACTIVE_VOLUME_TIMEOUT, None)]
)
def test_active_volume_expires_at_the_timeout_but_promoted_volume_does_not(elapsed, expected_volume):
    pair = get_effective_state(PROMOTED_PAIR, START + elapsed)
    assert pair.active_volume == expected_volume
    assert pair.promoted_volume == DESTINATION


@pytest.mark.parametrize("verb", ["resume", "update", ""])
def test_unknown_operation_clears_the_active_volume_and_is_reported_once(verb):
    operation = Operation("operations/1", f"{DESTINATION}/replications/mirror", verb, created_at=NOW, ended_at=NOW)
    observation = PairObservation(NOW, operations=(operation,))
    pair, changes = apply_observation(PROMOTED_PAIR, observation, LOCATIONS, NOW)
    assert [change.event for change in changes] == [AuditEvent.OUT_OF_BAND_OPERATION]
    assert pair.active_volume is None
    assert pair.generation == PROMOTED_PAIR.generation + 1
    assert apply_observation(pair, observation, LOCATIONS, NOW) == (pair, [])


@pytest.mark.parametrize(("cause", "expected_removed_at"), [(None, NOW), (ErrorCategory.UNREACHABLE, None)])
def test_missing_replication_removes_the_pair_only_if_its_location_was_listed(cause, expected_removed_at):
    observation = PairObservation(NOW, volumes_without_replication=frozenset({DESTINATION}))
    locations = LOCATIONS | {DESTINATION.project_location: LocationStatus(cause=cause)}
    pair, _ = apply_observation(MIRRORING_PAIR, observation, locations, NOW)
    assert pair.removed_at == expected_removed_at


@pytest.mark.parametrize(
    ("lag_minutes", "delay_minutes", "expected_minutes"),
    [(2, 4, 7), (2, 60, 15), (14, 10, 6), (19, 10, 3), (25, 10, 13)],
)
def test_poll_delay_never_extends_freshness_past_becoming_late(lag_minutes, delay_minutes, expected_minutes):
    pair = replace(MIRRORING_PAIR, schedule="EVERY_10_MINUTES", recovery_point=START - timedelta(minutes=lag_minutes))
    assert get_freshness_deadline(pair, 60 * delay_minutes) == START + timedelta(minutes=expected_minutes)
