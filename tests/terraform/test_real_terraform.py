"""Real Terraform and the real Google provider, against the emulator."""

import json
import re
import shutil
import tarfile
from datetime import UTC, datetime

import pytest

from replication.terraform.domain.hcl import quote_string
from replication.terraform.selectors.tasks import get_pairs_with_open_task
from tests.support.harness import DESTINATION, RESUME, SOURCE
from tests.terraform.helpers import (
    download_job_changes,
)
from tests.terraform.workspace import TerraformWorkspace

pytestmark = pytest.mark.slow
DESCRIPTION = 'The "orders" mirror\\ ${not.a.variable} %{ nor a directive } $${x}\nsecond line é'
VOLUME_BLOCK = """\
resource "google_netapp_volume" "orders" {
  location     = "us-east4"
  name         = "orders"
  share_name   = "orders"
  storage_pool = "premium-us-east4"
  capacity_gib = 1024
  protocols    = ["NFSV3"]
  # lifecycle
}
"""
# The most difficult address to re-import: one instance in a module, with another instance that stays.
MODULE_SOURCE = f"""\
variable "volumes" {{ type = set(string) }}

resource "google_netapp_volume_replication" "mirror" {{
  for_each             = var.volumes
  location             = "us-east4"
  volume_name          = each.key
  name                 = "${{each.key}}-replication"
  replication_schedule = "DAILY"
  description          = {quote_string(DESCRIPTION)}
  labels               = {{ app = "shop" }}
  force_stopping       = true
  deletion_policy      = "PREVENT"
  timeouts {{ update = "2h" }}
  # lifecycle
}}
"""
INSTANCE_ADDRESS = 'module.dr.google_netapp_volume_replication.mirror["orders"]'
IMPORT_BLOCKS = f"""\
import {{
  to = google_netapp_volume.orders
  id = "{SOURCE}"
}}
import {{
  for_each = toset(["orders", "orders-logs"])
  to       = module.dr.google_netapp_volume_replication.mirror[each.key]
  id       = "projects/shop/locations/us-east4/volumes/${{each.key}}/replications/${{each.key}}-replication"
}}
"""


@pytest.fixture
def clock(clock):
    """Terraform stamps its plans with the real time, so the application's clock must be earlier."""
    clock.move_to(datetime(2025, 3, 1, 6, tzinfo=UTC))
    return clock


@pytest.fixture
def terraform(emulator_server, tmp_path):
    with TerraformWorkspace(tmp_path / "configuration", emulator_server.rest_address) as workspace:
        yield workspace


def render_module_call(*volumes):
    arguments = ['source = "./dr"', "providers = { google = google.storage }", f"volumes = {json.dumps(volumes)}"]
    return "\n".join(['module "dr" {', *arguments, "}\n"])


def run_workers_until_settled(harness):
    """Run the workers past the five minutes during which Google's API may be stale."""
    harness.run_workers(seconds=360, min_poll_interval_seconds=60)
    harness.poll()


def insert_lifecycle_block(configuration, instructions):
    """Insert the last `lifecycle` block of `instructions`, which may be commented out."""
    block = re.findall(r"lifecycle \{[^}]*\}", instructions)[-1].replace("#", "")
    return configuration.replace("# lifecycle", block)


def test_managed_pair_fails_over_and_back_with_generated_changes(harness, tfcheck_server, terraform, run_tfcheck):
    cloud = harness.cloud
    plan_path = terraform.directory / "plan.json"
    ((_, logs_volume, _),) = harness.add_pairs("logs")
    cloud.write(SOURCE, "order 1")
    cloud.transfer(SOURCE)

    terraform.write_file("dr/main.tf", MODULE_SOURCE)
    terraform.write_file("main.tf", VOLUME_BLOCK + render_module_call("orders", "orders-logs") + IMPORT_BLOCKS)
    terraform.run_command("get")
    assert "3 to import" in terraform.create_plan("before.json")
    assert run_tfcheck(terraform.directory / "before.json")["exit_code"] == 0
    terraform.apply_plan()
    terraform.write_file("main.tf", VOLUME_BLOCK + render_module_call("orders", "orders-logs"))
    run_workers_until_settled(harness)
    assert not get_pairs_with_open_task()

    promotion = harness.run_job("promote", DESTINATION)
    cloud.write(DESTINATION, "order 2")
    assert run_tfcheck(terraform.directory / "before.json")["kinds"] == ["stale-plan"]
    assert "1 to change, 0 to destroy" in terraform.create_plan()
    (finding,) = run_tfcheck(plan_path)["findings"]
    assert (finding["kind"], finding["address"], finding["volume"]) == ("resumes-mirror", INSTANCE_ADDRESS, DESTINATION)
    assert "The live side is us-central1/orders" in finding["sentence"]
    assert get_pairs_with_open_task().count() == 1

    # Also edit a label, so that the provider updates the stopped replication.
    terraform.write_file(
        "dr/main.tf",
        insert_lifecycle_block(MODULE_SOURCE, download_job_changes(harness, promotion)).replace('"shop"', '"store"'),
    )
    terraform.create_plan()
    assert run_tfcheck(plan_path)["exit_code"] == 0
    terraform.apply_plan()
    # Neither the plan nor the state after its apply shows `ignore_changes`.
    terraform.create_plan()
    assert [task["closed_by"] for task in run_tfcheck(plan_path)["open_tasks"]] == ["operator"]
    assert (cloud.mirror(DESTINATION).state, cloud.contents(DESTINATION)) == ("STOPPED", ["order 1", "order 2"])

    run_workers_until_settled(harness)
    reversal = harness.run_job(
        "reverse-resume", DESTINATION, *harness.get_blocking_check_ids("reverse-resume", DESTINATION)
    )
    assert (reversal.status, get_pairs_with_open_task().count()) == ("done", 1)
    blocks = download_job_changes(harness, reversal)
    terraform.write_file("reimport.tf", blocks)
    terraform.run_command("fmt", "-check", "reimport.tf")
    # The old source's volume would resize the active volume, until it has `ignore_changes`.
    smaller_volume_block = VOLUME_BLOCK.replace("1024", "512")
    terraform.write_file("main.tf", smaller_volume_block + render_module_call("orders-logs"))
    terraform.create_plan()
    assert [(finding["kind"], finding["volume"]) for finding in run_tfcheck(plan_path)["findings"]] == [
        ("changes-destination", DESTINATION)
    ]
    terraform.write_file(
        "main.tf", insert_lifecycle_block(smaller_volume_block, blocks) + render_module_call("orders-logs")
    )
    apply_reimport(terraform, run_tfcheck)

    cloud.write(DESTINATION, "order 3")
    run_workers_until_settled(harness)
    switchover = harness.run_job("switchover", SOURCE)
    harness.start_next_stage(switchover, is_attested=True, comment="")
    run_workers_until_settled(harness)
    assert (harness.get_job_status(switchover), get_pairs_with_open_task().count()) == ("done", 1)
    terraform.write_file("reimport.tf", download_job_changes(harness, switchover))
    terraform.write_file("main.tf", VOLUME_BLOCK + render_module_call("orders-logs"))
    apply_reimport(terraform, run_tfcheck)

    changes = json.loads(plan_path.read_text())["resource_changes"]
    (final_attributes,) = [
        change["change"]["after"] for change in changes if change["name"].startswith("orders_from_us_east4")
    ]
    assert (final_attributes["description"], final_attributes["labels"]) == (DESCRIPTION, {"app": "store"})
    assert (final_attributes["replication_schedule"], final_attributes["role"]) == ("DAILY", "SOURCE")
    assert final_attributes["force_stopping"]
    assert final_attributes["deletion_policy"] == "PREVENT"
    assert final_attributes["timeouts"]["update"] == "2h"
    assert "provider = google.storage" in (terraform.directory / "reimport.tf").read_text()
    assert cloud.contents(SOURCE) == cloud.contents(DESTINATION) == ["order 1", "order 2", "order 3"]
    assert cloud.mirror(SOURCE).source == SOURCE
    assert cloud.mirror(SOURCE).state == "MIRRORED"
    assert cloud.mirror(logs_volume).state == "MIRRORED"
    assert not harness.get_calls(RESUME, "DeleteReplication", "DeleteVolume", "CreateReplication")


def apply_reimport(terraform, run_tfcheck):
    assert re.search(r"1 to import, 0 to add, \d to change, 0 to destroy", terraform.create_plan())
    assert run_tfcheck(terraform.directory / "plan.json")["exit_code"] == 0
    assert get_pairs_with_open_task()
    terraform.apply_plan()
    assert "No changes." in terraform.create_plan()
    assert run_tfcheck(terraform.directory / "plan.json")["exit_code"] == 0
    assert not get_pairs_with_open_task()


def test_applying_refused_plans_loses_data(harness, terraform, run_tfcheck):
    cloud = harness.cloud
    plan_path = terraform.directory / "plan.json"
    source = f"{SOURCE}-new"
    destination = f"{DESTINATION}-new"
    terraform.write_file(
        "main.tf",
        VOLUME_BLOCK.replace('= "orders"', '= "orders-new"')
        + """
        resource "google_netapp_volume_replication" "orders" {
          location                  = "us-east4"
          volume_name               = google_netapp_volume.orders.name
          name                      = "dr"
          replication_schedule      = "HOURLY"
          delete_destination_volume = true
          destination_volume_parameters {
            storage_pool = "projects/shop/locations/us-central1/storagePools/main"
          }
        }
        """,
    )
    terraform.run_command("apply", "-auto-approve")
    cloud.outside("stop", destination)
    cloud.write(destination, "after the failover")

    terraform.create_plan()
    assert [(finding["kind"], finding["volume"]) for finding in run_tfcheck(plan_path)["findings"]] == [
        ("resumes-mirror", destination)
    ]
    terraform.apply_plan()
    assert cloud.contents(destination) == []

    terraform.write_file("main.tf", "")
    terraform.create_plan()
    assert {finding["volume"] for finding in run_tfcheck(plan_path)["findings"]} == {source, destination}
    terraform.apply_plan()
    assert {call.name for call in harness.get_calls("DeleteVolume") if call.accepted} == {source, destination}


def test_changes_work_for_downloaded_module(harness, tfcheck_server, terraform, run_tfcheck, tmp_path):
    plan_path = terraform.directory / "plan.json"
    module = MODULE_SOURCE + VOLUME_BLOCK.replace('name         = "orders"', "for_each = var.volumes\nname = each.key")
    (tmp_path / "main.tf").write_text(module.replace("# lifecycle", "# replication lifecycle", 1))
    with tarfile.open(archive := tmp_path / "dr.tar.gz", "w:gz") as package:
        package.add(tmp_path / "main.tf", "main.tf")
    imports = f"""
        import {{
          to = module.dr.google_netapp_volume.orders["orders"]
          id = "{SOURCE}"
        }}
        import {{
          to = {INSTANCE_ADDRESS}
          id = "{SOURCE}/replications/orders-replication"
        }}
    """

    def call_module(source, *volumes, extra=""):
        terraform.write_file("main.tf", render_module_call(*volumes).replace("./dr", source) + extra)
        terraform.run_command("get")

    call_module(f"file::{archive}", "orders", extra=imports)
    terraform.create_plan()
    assert run_tfcheck(plan_path)["exit_code"] == 0
    terraform.apply_plan()
    run_workers_until_settled(harness)

    changes = download_job_changes(harness, harness.run_job("promote", DESTINATION))
    harness.cloud.write(DESTINATION, "order 1")
    download_directory, copy_directory = re.search(r"Copy (\S+) to ([\w/]+)", changes).groups()
    shutil.copytree(terraform.directory / download_directory, terraform.directory / copy_directory)
    code = (terraform.directory / copy_directory / "main.tf").read_text().replace("# lifecycle", "")
    terraform.write_file(
        f"{copy_directory}/main.tf",
        insert_lifecycle_block(code.replace("# replication lifecycle", "# lifecycle"), changes),
    )
    call_module(re.search(r'source = "(.*)"', changes)[1], "orders")
    assert "No changes." in terraform.create_plan()

    run_workers_until_settled(harness)
    overrides = harness.get_blocking_check_ids("reverse-resume", DESTINATION)
    reversal = harness.run_job("reverse-resume", DESTINATION, *overrides)
    terraform.write_file("reimport.tf", download_job_changes(harness, reversal))
    call_module(f"file::{archive}")
    apply_reimport(terraform, run_tfcheck)
    assert "google_netapp_volume." not in terraform.run_command("state", "list")
    assert not harness.get_calls(RESUME, "DeleteReplication", "DeleteVolume")
    assert harness.cloud.contents(DESTINATION) == ["order 1"]


def test_abandon_policy_deletes_nothing_on_replace_or_destroy(harness, terraform, run_tfcheck):
    volume_block = VOLUME_BLOCK.replace("# lifecycle", 'deletion_policy = "ABANDON"')
    replication_block = MODULE_SOURCE.replace("PREVENT", "ABANDON").replace(
        "set(string) }", 'set(string)\ndefault = ["orders"]\n}'
    )
    replication_block = replication_block.replace('variable "volumes" { type', 'variable "volumes" {\ntype')
    imports = IMPORT_BLOCKS.replace("module.dr.", "").replace(', "orders-logs"', "")
    terraform.write_file("main.tf", volume_block + replication_block + imports)
    terraform.run_command("apply", "-auto-approve")
    terraform.write_file("main.tf", volume_block.replace('= "orders"', '= "renamed"'))
    assert "1 to add, 0 to change, 2 to destroy" in terraform.create_plan()
    assert run_tfcheck(terraform.directory / "plan.json")["exit_code"] == 0
    terraform.apply_plan()
    assert not harness.get_calls("DeleteReplication", "DeleteVolume")
