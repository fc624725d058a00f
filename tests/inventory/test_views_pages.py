"""The topology, the pair list and the pair page, and properties that every page shares."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from replication.common.runtime.activity import record_heartbeat
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from replication.inventory.models.resources import Volume
from replication.inventory.services.search_index import update_search_index
from replication.plans.models import FailoverRequest
from tests.support.harness import DESTINATION, PAIR_KEY, REVERSE, SOURCE

EUROPE_SOURCE = VolumeName("projects/shop/locations/europe-west3/volumes/files")
EUROPE_DESTINATION = VolumeName("projects/shop/locations/europe-west4/volumes/files")


def get_listed_keys(harness, **query):
    return re.findall(r'href="/pairs/(\w{20})/"', harness.create_client("viewer").get("/pairs/", query).text)


@pytest.mark.parametrize(
    "query",
    [
        {"q": " FILES "},
        {"q": "europe-west4/files"},
        {"q": f"{EUROPE_DESTINATION}/replications/any"},
        {"q": "team=legal"},
        {"q": "tier:gold, files"},
        {"q": "case=42"},
        {"health": "Late"},
        {"source": "Europe-West3", "destination": "europe-west4"},
        {"location": "europe-west4", "project": "shop"},
    ],
    ids=str,
)
def test_pair_list_filters_by_name_location_health_and_any_label(harness, query):
    labels = {"labels": {"team": "legal"}, "destination_labels": {"tier": "gold"}, "replication_labels": {"case": "42"}}
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION, lag=1500, **labels)
    harness.poll()
    assert get_listed_keys(harness, **query) == [compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)]


@pytest.mark.slow
def test_search_reflects_a_label_change(harness):
    harness.cloud.add_pair(
        EUROPE_SOURCE, EUROPE_DESTINATION, labels={"team": "legal"}, replication_labels={"case": "1"}
    )
    harness.poll()
    Volume.objects.update(labels={"old": "1"}, label_text=" old=1 ")
    update_search_index([EUROPE_SOURCE])
    assert get_listed_keys(harness, q="old=1 case=1") == [compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)]
    harness.poll()
    assert get_listed_keys(harness, q="old=1") == []
    assert get_listed_keys(harness, q="team=legal") == [compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)]
    Pair.objects.update(label_text=" old=2 ")
    update_search_index([EUROPE_SOURCE])
    harness.poll()
    assert get_listed_keys(harness, q="old=2") == []
    assert get_listed_keys(harness, q="case=1") == [compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)]


def test_ontap_source_filter_matches_hybrid_pairs(harness):
    harness.cloud.add_hybrid_replication(EUROPE_SOURCE)
    harness.poll()
    assert get_listed_keys(harness, source="ONTAP") == [compute_pair_key(EUROPE_SOURCE, VolumeName())]


@pytest.mark.slow
def test_worst_pair_is_first_and_live_refresh_keeps_row_order(harness):
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION, lag=1500)
    harness.poll()
    displayed_keys = get_listed_keys(harness)
    assert displayed_keys == [compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION), PAIR_KEY]
    harness.promote_and_write()
    assert get_listed_keys(harness, rows=",".join(displayed_keys)) == displayed_keys
    assert get_listed_keys(harness) == displayed_keys[::-1]


@pytest.mark.slow
def test_reverse_keeps_the_order_of_volume_cards_and_flips_the_arrow(harness):
    def get_card_layout():
        page = harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").text
        return re.findall(r'class="volume-title"><strong>([\w-]+)', page), "leftward" in page

    locations, is_leftward = get_card_layout()
    assert set(locations) == {SOURCE.location, DESTINATION.location}
    harness.promote_and_write()
    harness.run_job("reverse-resume", DESTINATION)
    assert get_card_layout() == (locations, not is_leftward)


@pytest.mark.slow
def test_topology_marks_a_stopped_route_and_an_unreachable_region(harness):
    harness.promote_and_write()
    harness.cloud.take_down("us-east4")
    harness.poll()
    page = harness.create_client("viewer").get("/").text
    assert 'class="arrow paused broken"' in page
    assert "us-east4 to us-central1: 1 pair · 1 stopped" in page
    assert page.count('class="node down"') == 1


def test_empty_topology_shows_the_setup_checklist(harness, settings):
    Pair.objects.all().delete()
    assert "Create a replication" in harness.create_client("admin").get("/").text
    harness.cloud.disable_api("shop")
    harness.poll()
    Pair.objects.all().delete()
    assert "gcloud services enable netapp.googleapis.com --project shop" in harness.create_client("admin").get("/").text
    settings.PROJECTS = []
    assert "MIRRORDECK_PROJECTS=" in harness.create_client("admin").get("/").text


@pytest.mark.parametrize(("queue", "notice"), [("polls", "The poller is not"), ("jobs", "The job worker is not")])
def test_status_bar_reports_an_unresponsive_worker(harness, queue, notice):
    harness.simulate_downtime(days=400)
    harness.poll()
    record_heartbeat(queue)
    assert notice not in harness.create_client("viewer").get("/status/").text
    harness.simulate_downtime(seconds=31)
    assert notice in harness.create_client("viewer").get("/status/").text


def test_refresh_requests_a_poll(harness):
    due_at = Poller.objects.get().due_at
    harness.create_client("viewer").post("/refresh/")
    assert Poller.objects.get().due_at < due_at


@pytest.mark.slow
def test_unknown_outcome_is_resolved_from_the_job_page(harness):
    harness.promote_and_write()
    harness.cloud.inject(REVERSE, "reject", code=14)
    job = harness.run_job("reverse-resume", DESTINATION)
    client = harness.create_client("operator")
    assert "Settle as not sent" not in client.get(job.get_absolute_url()).text
    harness.run_for_duration(minutes=7)
    page = client.get(f"/jobs/{job.pk}/pairs/{PAIR_KEY}/").text
    assert "us-central1/orders reads STOPPED" in page
    assert "Settle as not sent" in page
    form = {
        "prompt": "unknown-outcome",
        "response": "not-sent",
        "pair_keys": PAIR_KEY,
        "comment": "Nothing in the audit logs",
    }
    assert "Nothing in the audit logs" in client.post(f"/jobs/{job.pk}/respond/", form, follow=True).text
    assert harness.get_job_status(job) == "failed"


@pytest.mark.slow
def test_markup_from_users_and_google_is_escaped(harness):
    markup = "<b>x</b>"
    harness.cloud.add_pair(
        EUROPE_SOURCE, EUROPE_DESTINATION, labels={"note": markup}, replication_labels={"note": markup}
    )
    harness.poll()
    request = harness.submit_request("promote", DESTINATION)
    FailoverRequest.objects.update(reason=markup, ticket=markup)
    harness.approve_request(request)
    for url in (
        f"/pairs/{compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)}/",
        f"/pairs/?q={markup}",
        "/approvals/",
        "/requests/1/",
        "/jobs/1/",
        "/audit/",
    ):
        page = harness.create_client("admin").get(url.replace("/1/", f"/{request.id}/")).text
        assert markup not in page, url
        assert "&lt;b&gt;" in page, url


@pytest.mark.parametrize(
    "url",
    [
        "/pairs/?page=-1",
        "/pairs/?page=x&rows=%00,,'",
        "/pairs/?q=%00",
        "/pairs/?health=purple",
        f"/pairs/?q={'a+' * 140}",
        f"/pairs/?q={'a' * 5000}",
        "/pairs/nothing/",
        f"/requests/{10**30}/",
        f"/jobs/{10**30}/",
        f"/audit/?before={10**30}",
        "/audit/?kind=x&request=one&pair=%00&after=-",
    ],
)
def test_malformed_url_causes_no_server_error(harness, url):
    assert harness.create_client("admin").get(url).status_code in (200, 400, 404)


@pytest.mark.slow
@pytest.mark.parametrize("url", ["/", "/pairs/", "/approvals/", "/jobs/", "/audit/", "/attention/", "/volumes/"])
def test_page_query_count_is_independent_of_pair_count(harness, url):
    def count_queries():
        client = harness.create_client("admin")
        with CaptureQueriesContext(connection) as captured:
            client.get(url)
        return len(captured)

    harness.pause_and_write()
    initial_query_count = count_queries()
    for index in range(20):
        harness.cloud.add_pair(f"{SOURCE}-{index}", f"{DESTINATION}-{index}")
    harness.poll()
    harness.run_job("promote", DESTINATION)
    assert count_queries() == initial_query_count


def test_live_refresh_omits_the_status_bar(harness):
    client = harness.create_client("viewer")
    assert 'id="status"' in client.get("/").text
    refreshed = client.get("/", headers={"HX-Request": "true", "HX-Trigger": "live"}).text
    assert 'id="live"' in refreshed
    assert 'id="status"' not in refreshed


def test_longest_location_names_leave_space_for_the_volume_name(harness, open_browser):
    volumes = (
        f"projects/shop/locations/northamerica-northeast{index}/volumes/finance-department-archive" for index in (1, 2)
    )
    harness.cloud.add_pair(*volumes)
    harness.poll()
    page = open_browser("viewer", "/pairs/").page
    assert page.get_by_role("link", name="finance-department").bounding_box()["height"] < 50
    assert page.locator(".card.flush").evaluate("card => card.scrollWidth <= card.clientWidth")
