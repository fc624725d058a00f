"""The changes for resources in a module that Terraform downloads, whose code the user cannot edit."""

import json
from pathlib import Path

import pytest
from django.core import serializers

from replication.terraform.models import TerraformResource
from tests.support.harness import DESTINATION, SOURCE
from tests.terraform.helpers import (
    PAIR_PAGE_PATH,
    download_pair_changes,
    promote_and_reverse,
    run_out_of_band_operations,
    submit_address_form,
)
from tests.terraform.plan_builders import (
    REPLICATION_ADDRESS,
    VOLUME_ADDRESS,
    build_plan,
    build_replication_change,
    build_volume_change,
)

pytestmark = pytest.mark.usefixtures("tfcheck_server")
COPY_STEP = 'source = "./modules/files"'
REGISTRY_SOURCE = "example-org/volumes/google"


def build_configuration(*sources):
    """Return a configuration with one nested module call for each of `sources`, outermost first."""
    module = {"resources": [{"address": REPLICATION_ADDRESS}, {"address": VOLUME_ADDRESS}]}
    for name, source in reversed(list(zip(("files", "inner"), sources, strict=False))):
        module = {"module_calls": {name: {"source": source, "module": module}}}
    return {"root_module": module}


def test_volume_instance_in_registry_module_is_removed_from_state_and_not_edited(harness, run_tfcheck, open_browser):
    promote_and_reverse(harness)
    text = (Path(__file__).parent / "plans/volume-in-registry-module.json").read_text()
    for location, name in (("us-east4", SOURCE), ("us-west2", DESTINATION)):
        text = text.replace(f"projects/mill/locations/{location}/volumes/cad", name)
    assert run_tfcheck(json.loads(text))["exit_code"] == 0
    changes = download_pair_changes(harness)
    assert '\nmoved {\n  from = module.files.google_netapp_volume.all["cad"]\n' in changes
    assert changes.count("destroy = false") == 2
    assert "ignore_changes = all" not in changes
    open_browser("operator", PAIR_PAGE_PATH).audit_page("terraform-registry-module")


@pytest.mark.parametrize(
    ("sources", "expected_step"),
    [
        ([REGISTRY_SOURCE], COPY_STEP),
        (["git::https://user:hunter2@example.com/volumes.git"], COPY_STEP),
        ([REGISTRY_SOURCE, "./inner"], COPY_STEP),
        (["./files", REGISTRY_SOURCE], "Copy .terraform/modules/files.inner "),
        (["../files", "./inner"], None),
    ],
)
def test_stopped_replication_in_remote_module_needs_copy_of_module(harness, run_tfcheck, sources, expected_step):
    address = "module.files." + "module.inner." * (len(sources) - 1) + f'{REPLICATION_ADDRESS}["a"]'
    run_tfcheck(build_plan(build_replication_change(address=address), configuration=build_configuration(*sources)))
    run_out_of_band_operations(harness, "stop")
    changes = download_pair_changes(harness)
    if expected_step:
        assert expected_step in changes
    else:
        assert "modules/" not in changes
    assert "hunter2" not in serializers.serialize("json", TerraformResource.objects.all())


@pytest.mark.parametrize(("index", "needs_copy"), [("", True), ('["a"]', False)])
def test_reimport_needs_copy_of_remote_module_unless_inputs_can_remove_resources(
    harness, run_tfcheck, index, needs_copy
):
    resources = (
        build_replication_change(address=f"module.files.{REPLICATION_ADDRESS}{index}"),
        build_volume_change(address=f"module.files.{VOLUME_ADDRESS}{index}"),
    )
    run_tfcheck(build_plan(*resources, configuration=build_configuration(REGISTRY_SOURCE)))
    run_out_of_band_operations(harness, "stop", "reverse")
    changes = download_pair_changes(harness)
    assert (changes.count(COPY_STEP), "ignore_changes = all" in changes) == (needs_copy, needs_copy)


def test_manually_entered_address_in_module_gets_conditional_copy_step(harness):
    submit_address_form(harness, address=f"module.files.{REPLICATION_ADDRESS}")
    run_out_of_band_operations(harness, "stop")
    assert "If the module is downloaded" in download_pair_changes(harness)
