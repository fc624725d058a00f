"""The paste page, group waves and the API, with the output of real gcloud and of Mirrordeck's own exports."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from replication.groups.models import Group
from replication.inventory.models.pairs import Pair
from replication.plans.models import Draft, FailoverRequest
from tests.support.api import build_plan_input, create_api_client, post_request
from tests.support.cases import load_case
from tests.support.gcloud import build_gcloud_environment
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE

SAMPLES = Path(__file__).with_name("samples")


def load_sample(harness, settings, name):
    load_case(SAMPLES / name / "case.json", harness.cloud)
    settings.PROJECTS = ["shop", "mill"]
    harness.poll()
    return (SAMPLES / name / "pasted.txt").read_text()


def paste_names(harness, text):
    """Return the keys of the pairs that the paste page selects for `text`."""
    response = harness.create_client("operator").post("/select/names/", {"names": text})
    assert response.status_code == 302, response.context["errors"]
    (draft,) = (draft for draft in Draft.objects.all() if draft.get_absolute_url() == response.url)
    return {pair.key for pair in draft.pairs.all()}


def test_id_shared_with_unreplicated_volume_is_ambiguous_on_paste_page_and_in_wave(harness, settings):
    text = load_sample(harness, settings, "paste-bare-id-wrong-pair")
    client = harness.create_client("operator")
    group_form = {"name": "Mill", "form-TOTAL_FORMS": 1, "form-INITIAL_FORMS": 0, "form-0-names": text}
    for response in (client.post("/select/names/", {"names": text}), client.post("/groups/new/", group_form)):
        assert re.search(r"mill/europe-west3/home \w+ mill/us-east4/home \(no replication\)", response.text)
    assert Draft.objects.count() == 0
    assert Group.objects.count() == 0


def test_gcloud_table_sample_selects_both_pairs(harness, settings):
    text = load_sample(harness, settings, "paste-gcloud-output")
    assert paste_names(harness, text) == set(Pair.objects.filter(source_project="mill").values_list("key", flat=True))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcloud"), reason="gcloud is not installed")
@pytest.mark.parametrize(
    "arguments",
    [
        "list --filter=shareName=orders",
        "list --filter=shareName=orders --format=csv(name,capacityGib,state)",
        "list --filter=shareName=orders --format=json",
        "list --filter=shareName=orders --format=yaml",
        "replications list --volume=orders",
        "replications list --volume=orders --format=table(name.basename(),mirrorState)",
    ],
)
def test_real_gcloud_output_selects_the_listed_pair(harness, emulator_server, tmp_path, arguments):
    harness.cloud.add_pair(SOURCE.replace("orders", "ready"), DESTINATION.replace("orders", "ready"))
    harness.poll()
    command = ["gcloud", "netapp", "volumes", *arguments.split(), "--project=shop", f"--location={SOURCE.location}"]
    environment = build_gcloud_environment(emulator_server.rest_address, tmp_path)
    output = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200, check=True).stdout
    assert paste_names(harness, output) == {PAIR_KEY}


@pytest.mark.slow
def test_exported_csv_files_select_their_pairs(harness):
    ((other_key, *_),) = harness.add_pairs("logs")
    job = harness.run_job("promote", DESTINATION)
    client = harness.create_client("viewer")
    expected_keys = {
        "/pairs/?format=csv": {PAIR_KEY, other_key},
        "/volumes/?format=csv&replicated=on&q=logs": {other_key},
        f"/jobs/{job.pk}/mounts.csv": {PAIR_KEY},
    }
    for path, keys in expected_keys.items():
        assert paste_names(harness, client.get(path).getvalue().decode()) == keys


def test_paste_page_reports_comments(harness):
    page = harness.create_client("operator").post("/select/names/", {"names": "\n# logs\norders"}, follow=True)
    assert "Ignored 1 comment, on line 2." in page.text


@pytest.mark.parametrize(
    "name",
    [
        f"# {DESTINATION}",
        f"{DESTINATION} # note",
        f"{DESTINATION}, {DESTINATION}",
        f"name: {DESTINATION}",
        f"{DESTINATION.short_name}-replication",
    ],
)
def test_api_accepts_only_a_single_volume_name(harness, name):
    response = post_request(create_api_client(harness, "operator", "request"), build_plan_input("promote", name))
    assert response.status_code == 409
    assert not FailoverRequest.objects.exists()


def test_api_needs_the_project_if_an_unreplicated_volume_has_the_same_location_and_id(harness, settings):
    harness.cloud.add_volume(DESTINATION.with_project("lab"))
    settings.PROJECTS = ["shop", "lab"]
    harness.poll()
    api_client = create_api_client(harness, "operator", "request")
    response = post_request(api_client, build_plan_input("promote", DESTINATION.short_name))
    assert "lab/us-central1/orders (no replication)" in response.json()["message"]
    assert post_request(api_client, build_plan_input("promote", f"shop/{DESTINATION.short_name}")).status_code == 201
