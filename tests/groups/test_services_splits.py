"""A plan that leaves a group's active volumes in several locations says so, and so does the group's readiness."""

import re

import pytest

from replication.groups.domain.waves import WaveRule
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from tests.support.api import create_api_client
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE

SPLIT = "group-split"


def add_pair(harness, source_location, destination_location, volume_id="files", **options):
    source, destination = (
        VolumeName(f"projects/shop/locations/{location}/volumes/{volume_id}")
        for location in (source_location, destination_location)
    )
    harness.cloud.add_pair(source, destination, schedule="DAILY", **options)
    harness.poll()
    return compute_pair_key(source, destination), destination


def get_split_statements(plan):
    return {plan.get_risk_statements(pair_plan).get(SPLIT) for pair_plan in plan.pairs}


@pytest.mark.slow
@pytest.mark.parametrize("is_selected_as_group", [True, False])
def test_promote_into_two_regions_is_accepted_risk_and_runs(harness, is_selected_as_group):
    key, destination = add_pair(harness, DESTINATION.location, SOURCE.location)
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY, key)))
    request = harness.submit_request(
        "promote", {PAIR_KEY: DESTINATION, key: destination}, group=group if is_selected_as_group else None
    )
    expected = "Split the group Shop, with 1 active volume in us-central1 and 1 in us-east4."
    assert get_split_statements(request.plan) == {expected}
    assert expected in harness.create_client("approver").get(request.get_absolute_url()).text
    job = harness.approve_request(request)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


@pytest.mark.slow
def test_promote_against_other_pairs_of_group_is_accepted_risk(harness):
    key, destination = add_pair(harness, DESTINATION.location, SOURCE.location)
    harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY, key)))
    # This promote makes both pairs active in the region of `DESTINATION`.
    assert get_split_statements(harness.run_job("promote", DESTINATION).request.plan) == {None}
    assert None not in get_split_statements(harness.submit_request("promote", {key: destination}).plan)


@pytest.mark.parametrize(("action", "is_split"), [("promote", True), ("switchover", True), ("pause", False)])
def test_moving_part_of_group_is_accepted_risk(harness, action, is_split):
    ((key, _, _),) = harness.add_pairs("db")
    harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY, key)))
    plan = harness.submit_request(action, SOURCE if action == "pause" else DESTINATION).plan
    assert (SPLIT in plan.get_risk_statements(plan.pairs[0])) == is_split


def test_zones_of_one_region_are_no_split_after_cross_region_promote(harness):
    key, destination = add_pair(harness, "us-east4-a", "us-central1-b")
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY, key)))
    assert get_split_statements(
        harness.submit_request("promote", {PAIR_KEY: DESTINATION, key: destination}, group=group).plan
    ) == {None}


def test_group_within_one_region_is_compared_by_zone(harness):
    kept_volumes = dict(
        [add_pair(harness, "us-east4-a", "us-east4-b"), add_pair(harness, "us-east4-b", "us-east4-a", "logs")]
    )
    harness.create_group(WaveRule("All", pair_keys=tuple(kept_volumes)))
    assert None not in get_split_statements(harness.submit_request("promote", kept_volumes).plan)


def test_leaving_out_blocked_pair_splits_group(harness):
    key, destination = add_pair(harness, SOURCE.location, DESTINATION.location, baseline=True)
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY, key)))
    kept_volumes = {PAIR_KEY: DESTINATION, key: destination}
    assert get_split_statements(harness.create_checked_draft("promote", kept_volumes, group=group).plan) == {None}
    assert None not in get_split_statements(
        harness.submit_request("promote", kept_volumes, group=group, exclusions=[key]).plan
    )


def test_group_with_mixed_directions_is_not_reported_ready(harness):
    key, _ = add_pair(harness, DESTINATION.location, SOURCE.location)
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY, key)))
    harness.poll()
    page = harness.create_client("viewer").get(group.get_absolute_url()).text
    assert "Ready</span>" not in page
    assert "Would be split</span>" in page
    report = create_api_client(harness, "viewer", "read").get("/api/v1/readiness").json()["items"][0]
    assert re.findall(r"\b\d+|us-\w+", report["split"]) == ["1", "us-central1", "1", "us-east4"]


@pytest.mark.slow
def test_empty_first_wave_keeps_pause_of_next_wave(harness):
    group = harness.create_group(
        WaveRule("Databases", ("tier=misspelt",)), WaveRule("Apps", pair_keys=(PAIR_KEY,), requires_manual_start=True)
    )
    request = harness.submit_request("promote", DESTINATION, group=group)
    assert (
        "Apps: 1 pair, once a person continues"
        in harness.create_client("approver").get(request.get_absolute_url()).text
    )
    job = harness.approve_request(request)
    harness.run_workers()
    assert harness.get_job_status(job) == "stuck"
    assert harness.pair_state.is_stopped is False
    assert len(harness.get_notifications("person-needed")) == 1
    harness.start_next_stage(job)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_empty_first_wave_does_not_delay_wave_without_pause(harness):
    group = harness.create_group(
        WaveRule("Databases", ("tier=misspelt",), requires_manual_start=True), WaveRule("Apps", pair_keys=(PAIR_KEY,))
    )
    assert harness.run_job("promote", DESTINATION, group=group).status == "done"
