"""Selecting pairs for a draft by name, filter, location and group."""

import csv
import re

import pytest
from django.utils.html import escape

from replication.groups.models import Group
from replication.groups.selectors.members import get_group_members
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.inventory.domain.name_matching import select_pairs
from replication.inventory.models.resources import Volume
from replication.inventory.selectors.pairs import has_outbound_pairs
from replication.inventory.selectors.volumes import build_pair_index
from replication.plans.models import Draft
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE

EUROPE_SOURCE = VolumeName("projects/shop/locations/europe-west3/volumes/files")
EUROPE_DESTINATION = VolumeName("projects/shop/locations/europe-west4/volumes/files")
EUROPE_PAIR_KEY = compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)


@pytest.fixture
def client(harness):
    harness.cloud.add_pair(
        EUROPE_SOURCE, EUROPE_DESTINATION, labels={"team": "legal"}, destination_labels={"tier": "10"}
    )
    harness.poll()
    return harness.create_client("operator")


def get_selected_keys():
    return {pair.key for draft in Draft.objects.all() for pair in draft.pairs.all()}


@pytest.mark.parametrize(
    "names",
    [
        f"{SOURCE}\r\n{EUROPE_DESTINATION}/replications/files-replication\r\n",
        "shop/us-east4/orders/any, europe-west3/files/any,",
        "\ufeff US-East4 / Orders ;\tshop/europe-west4/files",
        f'["//netapp.googleapis.com/{DESTINATION}", "{EUROPE_SOURCE}/"]',
        "- orders\n- files\n- us-central1/orders",
    ],
)
def test_pasted_names_select_pairs_in_each_format(client, names):
    assert client.post("/select/names/", {"names": names}).status_code == 302
    assert get_selected_keys() == {PAIR_KEY, EUROPE_PAIR_KEY}


def test_unknown_and_ambiguous_names_are_listed_and_select_nothing(harness, client, settings):
    harness.cloud.add_pair(SOURCE.with_project("staging"), DESTINATION.with_project("staging"))
    settings.PROJECTS = ["shop", "staging"]
    harness.poll()
    names = "files, us-east4/orders, us-east4/ordres"
    page = client.post("/select/names/", {"names": names}).text
    messages_by_code = {error.code: str(error) for error in select_pairs(names, build_pair_index()).errors}
    assert {code: re.findall(r"\S+/[\w-]+", message) for code, message in messages_by_code.items()} == {
        "volume_not_found": ["us-east4/ordres"],
        "volume_ambiguous": ["us-east4/orders", "shop/us-east4/orders", "staging/us-east4/orders"],
    }
    assert all(escape(message) in page for message in messages_by_code.values())
    assert get_selected_keys() == set()


@pytest.mark.parametrize(
    ("query", "expected_keys"),
    [("source=europe-west3", {EUROPE_PAIR_KEY}), ("", {PAIR_KEY, EUROPE_PAIR_KEY}), ("health=x", set())],
)
def test_filter_selects_matching_pairs(client, query, expected_keys):
    client.post(f"/select/filter/?{query}")
    assert get_selected_keys() == expected_keys


@pytest.mark.slow
def test_location_failover_starts_at_checks_and_lists_exceptions_first(harness, client):
    harness.add_pairs("late", lag=300_000)
    harness.add_pairs("new", baseline=True)
    harness.cloud.take_down("us-east4")
    harness.poll()
    assert "Fail over everything out of us-east4" in client.get("/").text
    checks = client.post("/select/location/", {"source": "us-east4"}, follow=True)
    assert checks.text.index("holds no complete copy") < checks.text.index("missed its schedule")

    digest = re.search(r'name="digest" value="(\w+)"', checks.text)[1]
    review = client.post(checks.wsgi_request.path, {"digest": digest, "exclude": "copy"}, follow=True).text
    assert "Promote 2 volumes in us-central1" in re.sub("<.*?>", "", review)
    assert review.index("Left out") < review.index("orders-new") < review.index("Recovery points")
    assert re.findall(r'<progress value="1" max="2" aria-label="(.*?)"', review) == ["under 15 min", "over a day"]


def test_intent_from_before_reverse_is_rejected(harness, client):
    url = client.post("/select/filter/").url
    intent = re.search(r'value="(serve:\w+)"', client.get(url).text)[1]
    for operation in ("stop", "reverse"):
        harness.cloud.outside(operation, EUROPE_DESTINATION)
    harness.poll()
    assert "direction has changed" in client.post(url, {"intent": intent}).text


def post_group_form(client, url="/groups/new/", name="Shop", **wave_fields):
    """Post the group form. Each of `wave_fields` ends in the index of its wave, such as `labels0`."""
    form = {"name": name, "form-TOTAL_FORMS": 3, "form-INITIAL_FORMS": 0}
    return client.post(url, form | {f"form-{field[-1]}-{field[:-1]}": value for field, value in wave_fields.items()})


@pytest.mark.parametrize("labels", ["team=legal", " Team : Legal, tier=10 ", "team", 'team = "legal"'])
def test_group_waves_take_pairs_by_label_and_by_name(client, labels):
    post_group_form(client, labels0=labels, names2="us-east4/orders, files", pause2="on")
    group = Group.objects.get()
    assert get_group_members(group) == {EUROPE_PAIR_KEY: 0, PAIR_KEY: 1}
    assert "shop/us-east4/orders" in client.get(f"/groups/{group.id}/edit/").text
    client.post(f"/groups/{group.id}/draft/")
    assert (get_selected_keys(), Draft.objects.get().group) == ({PAIR_KEY, EUROPE_PAIR_KEY}, group)


def test_group_label_does_not_match_prefix(client):
    post_group_form(client, labels0="tier=1")
    assert get_group_members(Group.objects.get()) == {}


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"names0": "nothing"}, "nothing is not a volume"),
        ({}, "at least one wave"),
        ({"name0": "Apps"}, "has no labels"),
        ({"labels0": "a", "name": " "}, "This field is required"),
        ({"labels0": "a", "name": "TAKEN"}, "already a group"),
    ],
)
def test_invalid_group_form_shows_error(client, form, message):
    post_group_form(client, name="Taken", labels0="a")
    assert message in post_group_form(client, **form).text
    assert Group.objects.count() == 1


@pytest.mark.slow
def test_group_page_offers_failback_actions(harness, client):
    url = post_group_form(client, names0="orders files").url
    harness.promote_and_write()
    assert "1 pair unprotected since" in client.get(url).text
    client.post(f"{url}draft/", {"next_action": "reverse-resume"})
    assert [pair.key for pair in Draft.objects.get(request=None).pairs.all()] == [PAIR_KEY]
    harness.run_job("reverse-resume", DESTINATION)
    assert "Switch 1 pair back" in client.get(url).text


@pytest.mark.slow
def test_mount_paths_csv_escapes_formulas(harness, client):
    Volume.objects.filter(name=EUROPE_DESTINATION).update(mounts=[{"protocol": "SMB", "path": " =cmd()"}])
    job = harness.run_job("promote", {PAIR_KEY: DESTINATION, EUROPE_PAIR_KEY: EUROPE_DESTINATION})
    csv_text = client.get(f"/jobs/{job.pk}/mounts.csv").getvalue().decode()
    rows = {row["volume"]: row for row in csv.DictReader(csv_text.splitlines())}
    assert rows["orders"]["mount_path"] == Volume.objects.get(name=DESTINATION).mounts[0]["path"]
    assert (rows["files"]["mount_path"], rows["files"]["status"]) == ("' =cmd()", "done")


@pytest.mark.parametrize("operation", ["cancel/confirm", "continue", "retry"])
def test_viewer_cannot_control_job(harness, operation):
    job = harness.start_job("promote", DESTINATION)
    form = {"stage": 1, "failure_count": 0}
    page = harness.create_client("viewer").post(f"/jobs/{job.pk}/{operation}/", form, follow=True)
    assert "needs the operator role" in page.text


@pytest.mark.parametrize(
    "query",
    [
        DESTINATION.short_name,
        f"{DESTINATION.project}/{DESTINATION.short_name}".upper(),
        f"projects/{DESTINATION.project}",
        f"{DESTINATION}/replications/any",
    ],
)
def test_search_finds_pair_by_each_displayed_name(harness, query):
    assert f"/pairs/{PAIR_KEY}/" in harness.create_client("viewer").get("/pairs/", {"q": query}).text


def test_region_has_outbound_pairs_if_only_its_last_zone_has(harness):
    harness.cloud.add_pair("projects/shop/locations/europe-west3-z/volumes/files", EUROPE_DESTINATION)
    harness.poll()
    assert [has_outbound_pairs(name) for name in ("europe-west3", "europe-west", EUROPE_DESTINATION.location)] == [
        True,
        False,
        False,
    ]
