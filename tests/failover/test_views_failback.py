"""The failback page."""

import pytest

from replication.failover.selectors import failback
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.plans.models import Draft
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE


def get_failback_html(harness):
    return harness.create_client("operator").get("/failback/").text


def start_failback_draft(harness, origin, next_action):
    """Press a button of the page, and return the new draft's action name and pair keys."""
    harness.create_client("operator").post("/failback/draft/", {"origin": origin, "next_action": next_action})
    draft = Draft.objects.latest("created_at")
    return draft.action_name, set(draft.pairs.values_list("key", flat=True))


@pytest.mark.slow
def test_failback_draft_has_only_pairs_failed_over_from_origin(harness):
    (paused_key, paused_source, _), _ = harness.add_pairs("paused", "untouched")
    west_source = VolumeName("projects/shop/locations/us-west2/volumes/files")
    west_destination = VolumeName(f"{DESTINATION}-files")
    harness.cloud.add_pair(west_source, west_destination, schedule="DAILY")
    harness.poll()
    assert "No pair is failed over" in get_failback_html(harness)

    harness.run_job("pause", {paused_key: paused_source})
    west_key = compute_pair_key(west_source, west_destination)
    harness.run_job("promote", {PAIR_KEY: DESTINATION, west_key: west_destination})
    html = get_failback_html(harness)
    assert html.count("Reverse-resume 1 pair") == 2
    assert "Resume 1 pair" not in html
    assert start_failback_draft(harness, SOURCE.location, "reverse-resume") == ("reverse-resume", {PAIR_KEY})

    harness.run_job("reverse-resume", DESTINATION)
    harness.run_for_duration(minutes=2)
    assert "Switch 1 pair back" in get_failback_html(harness)
    assert start_failback_draft(harness, SOURCE.location, "switchover") == ("switchover", {PAIR_KEY})


@pytest.mark.slow
def test_failback_offers_no_action_while_origin_is_unreadable(harness):
    harness.cloud.take_down(SOURCE.location)
    harness.promote_and_write()
    harness.poll()
    html = get_failback_html(harness)
    assert "wait until us-east4 can be read" in html
    assert "Reverse-resume 1 pair" not in html


@pytest.mark.slow
def test_origin_over_plan_limit_is_split_by_project(harness, monkeypatch):
    monkeypatch.setattr(failback, "MAX_PLAN_PAIRS", 0)
    harness.promote_and_write()
    assert "Back to shop/us-east4" in get_failback_html(harness)
    assert start_failback_draft(harness, "shop/us-east4", "reverse-resume") == ("reverse-resume", {PAIR_KEY})


def test_outdated_failback_button_creates_no_draft(harness):
    data = {"origin": SOURCE.location, "next_action": "switchover"}
    assert "No pair is selected" in harness.create_client("operator").post("/failback/draft/", data, follow=True).text
    assert not Draft.objects.exists()
