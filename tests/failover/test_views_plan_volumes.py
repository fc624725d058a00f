"""A plan of several pairs names the volumes that it overwrites."""

import re

import pytest

from replication.integrations.netapp.names import VolumeName, compute_pair_key
from tests.support.harness import DECLARE_ACTIVE_VOLUME, DESTINATION, PAIR_KEY


def get_request_html(harness, request):
    return harness.create_client("approver").get(request.get_absolute_url()).text


def submit_overwrite_request(harness, pair_count):
    pairs = harness.add_pairs(*range(pair_count), stopped_for=3600)
    return harness.submit_request(
        "reverse-resume", {key: destination for key, _, destination in pairs}, DECLARE_ACTIVE_VOLUME
    )


def get_overwritten_card(html):
    return re.search(r'<div class="side overwritten">(.*?)<dl', html, re.S)[1]


def test_approver_sees_overwritten_volumes_on_page_and_in_notification(harness):
    card = get_overwritten_card(get_request_html(harness, submit_overwrite_request(harness, 3)))
    assert re.findall(r"orders-\d", card) == ["orders-0", "orders-1", "orders-2"]
    (notification,) = harness.get_notifications("approval-wanted")
    assert "Overwritten: us-east4/orders-0, us-east4/orders-1, us-east4/orders-2" in notification.body


@pytest.mark.slow
def test_long_list_of_volumes_says_how_many_it_omits(harness):
    card = get_overwritten_card(get_request_html(harness, submit_overwrite_request(harness, 13)))
    assert card.count("orders-") == 10
    assert "and 3 more" in card


@pytest.mark.slow
def test_accepted_risk_is_tagged_with_overwritten_volume(harness):
    ((key, _, destination),) = harness.add_pairs("z", stopped_for=3600)
    harness.promote_and_write()
    html = get_request_html(
        harness,
        harness.submit_request("reverse-resume", {PAIR_KEY: DESTINATION, key: destination}, DECLARE_ACTIVE_VOLUME),
    )
    assert re.search(r'needs to survive\.\s+<span class="scope">(.*?)<', html)[1] == "overwrites us-east4/orders-z"


@pytest.mark.slow
def test_statement_about_several_regions_names_role_of_volume(harness):
    source = VolumeName("projects/shop/locations/europe-west3/volumes/files")
    destination = VolumeName("projects/shop/locations/europe-west4/volumes/files")
    harness.cloud.add_pair(source, destination, schedule="DAILY")
    harness.poll()
    kept_volumes = {PAIR_KEY: DESTINATION, compute_pair_key(source, destination): destination}
    harness.run_job("promote", kept_volumes)
    html = get_request_html(harness, harness.submit_request("reverse-resume", kept_volumes))
    assert "The destination volume, the volume to keep, is the live side." in html
    assert not re.search("(kept|other) volume", html)
