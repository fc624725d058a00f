"""`mirrordeck tfcheck` with a server: what it sends, what the server stores, and the additional findings."""

import json
import re
from datetime import timedelta

import pytest
from django.core import serializers
from django.utils import timezone

from replication.api_client.client import ApiClient
from replication.audit.models import AuditEntry
from replication.terraform.models import TerraformResource
from replication.terraform.selectors.tasks import get_pairs_with_open_task
from tests.support.api import create_api_client, create_token_secret
from tests.support.harness import DESTINATION, SOURCE
from tests.terraform.helpers import (
    download_pair_changes,
    run_out_of_band_operations,
    wait_for_state_propagation,
)
from tests.terraform.plan_builders import (
    REPLICATION_ADDRESS,
    VOLUME_ADDRESS,
    build_plan,
    build_reimported_change,
    build_replication_change,
    build_resume_change,
    build_volume_change,
)

pytestmark = pytest.mark.usefixtures("tfcheck_server")
STOPPED = build_replication_change(mirror_state="STOPPED")
FORGOTTEN = build_replication_change("forget")
IMPORTING = build_reimported_change(importing={})
IMPORTED = build_reimported_change()


def test_only_addresses_and_settings_are_sent_and_stored(harness, run_tfcheck, monkeypatch):
    request_bodies = []
    send_request = ApiClient.send_request

    def record_request(client, method, path, body):
        request_bodies.append(body)
        return send_request(client, method, path, body)

    monkeypatch.setattr(ApiClient, "send_request", record_request)
    database_user = {"address": "google_sql_user.hunter2", "mode": "managed", "type": "google_sql_user"}
    changes = [
        build_replication_change(before={"description": " DR ", "hybrid_peering_details": [{"passphrase": "hunter2"}]}),
        build_volume_change("update", after={"description": "hunter2"}),
        build_volume_change(name=f"{SOURCE}-hunter2", is_replicated=False),
        database_user | {"change": {"actions": ["update"], "after": {"password": "hunter2"}}},
    ]
    changes[0]["change"] |= {"after_sensitive": {"labels": {"key": True}}}
    changes[0]["change"]["after"]["labels"] = {"key": "hunter2"}
    assert run_tfcheck(build_plan(*changes, variables={"password": {"value": "hunter2"}}))["exit_code"] == 0
    row = TerraformResource.objects.get()
    assert row.address == REPLICATION_ADDRESS
    assert row.target_volume == SOURCE
    assert row.volume_addresses == {SOURCE: VOLUME_ADDRESS}
    assert (row.description, row.labels) == (" DR ", None)
    assert "hunter2" not in json.dumps(request_bodies) + serializers.serialize("json", [row, *AuditEntry.objects.all()])
    run_tfcheck(build_plan(*changes))
    assert harness.get_audit_events("terraform") == ["terraform.learned"]


@pytest.mark.parametrize("fault", ["empty token", "wrong token", "wrong scope", "no address", "not Mirrordeck"])
def test_plan_is_never_safe_if_configured_server_fails(harness, run_tfcheck, monkeypatch, emulator_server, fault):
    name, value = {
        "empty token": ("TOKEN", ""),
        "wrong token": ("TOKEN", "wrong"),
        "wrong scope": ("TOKEN", create_token_secret(harness, "operator", "read")),
        "no address": ("URL", ""),
        "not Mirrordeck": ("URL", f"http://{emulator_server.rest_address}"),
    }[fault]
    monkeypatch.setenv(f"MIRRORDECK_{name}", value)
    plans = (build_plan(), build_plan(build_replication_change()), build_plan(build_resume_change()))
    assert [run_tfcheck(plan)["exit_code"] for plan in plans] == [2, 2, 1]
    assert run_tfcheck(build_plan(build_replication_change()), "--offline")["exit_code"] == 0
    assert not TerraformResource.objects.exists()


@pytest.mark.slow
def test_plan_older_than_failover_is_stale_and_cannot_be_allowed(harness, run_tfcheck):
    harness.pause_and_write()
    old_timestamp = {"timestamp": timezone.now().isoformat()}
    assert run_tfcheck(build_plan(STOPPED, **old_timestamp))["exit_code"] == 0
    wait_for_state_propagation(harness)
    overrides = harness.get_blocking_check_ids("promote", DESTINATION)
    assert harness.run_job("promote", DESTINATION, *overrides).status == "done"
    assert run_tfcheck(build_plan(STOPPED, **old_timestamp), "--allow", REPLICATION_ADDRESS)["kinds"] == ["stale-plan"]
    assert run_tfcheck(build_plan(build_volume_change("update", after={"capacity_gib": 1}), **old_timestamp))[
        "kinds"
    ] == ["stale-plan"]
    # Google's API can be stale, so a later plan can still show the mirror running.
    new_timestamp = {"timestamp": (timezone.now() + timedelta(seconds=1)).isoformat()}
    assert run_tfcheck(build_plan(build_replication_change(), **new_timestamp))["kinds"] == ["stale-plan"]
    assert run_tfcheck(build_plan(STOPPED, **new_timestamp))["exit_code"] == 0


def test_change_to_pair_with_running_job_is_refused(harness, run_tfcheck):
    job = harness.start_job("promote", DESTINATION)
    (finding,) = run_tfcheck(build_plan(build_replication_change("update", after={"description": "x"})))["findings"]
    assert finding["kind"] == "job-running"
    assert f"Job {job.pk}" in finding["sentence"]
    assert run_tfcheck(build_plan(build_replication_change()))["exit_code"] == 0


def test_server_supplies_direction_of_volume_without_replication_in_plan(harness, run_tfcheck):
    resize_plan = build_plan(build_volume_change("update", after={"capacity_gib": 1}))
    assert run_tfcheck(resize_plan)["exit_code"] == 0
    run_out_of_band_operations(harness, "stop", "reverse")
    assert [(finding["kind"], finding["volume"]) for finding in run_tfcheck(resize_plan)["findings"]] == [
        ("changes-destination", DESTINATION)
    ]
    assert run_tfcheck(build_plan(build_volume_change("delete", is_replicated=False)))["kinds"] == ["destroys-volume"]


def test_server_reports_that_export_rules_do_not_sync_across_projects(harness, run_tfcheck):
    source = f"{SOURCE}-cad"
    destination = f"{DESTINATION.with_project('dr')}-cad"
    harness.cloud.add_pair(source, destination)
    harness.poll()
    rules = {"export_policy": [{"rules": [{"allowed_clients": "10.8.0.0/24"}]}]}
    assert run_tfcheck(build_plan(build_volume_change("update", destination, after=rules)))["kinds"] == []
    assert run_tfcheck(build_plan(build_volume_change("update", DESTINATION, after=rules)))["kinds"] == [
        "changes-destination"
    ]


@pytest.mark.slow
def test_stale_plan_is_not_stored_and_reverted_reimport_reopens_task(harness, run_tfcheck):
    run_out_of_band_operations(harness, "stop", "reverse")
    run_tfcheck(build_plan(FORGOTTEN, IMPORTING))
    assert not TerraformResource.objects.exists()
    run_tfcheck(build_plan(IMPORTED))
    run_tfcheck(build_plan(build_replication_change()))
    assert (get_pairs_with_open_task().count(), TerraformResource.objects.get().target_volume) == (0, DESTINATION)
    run_tfcheck(build_plan(build_replication_change(endpoints=(DESTINATION, SOURCE))))
    assert get_pairs_with_open_task().get().terraform_resource.target_volume == SOURCE


def test_targeted_plan_is_checked_against_server(harness, run_tfcheck):
    run_out_of_band_operations(harness, "stop")
    assert run_tfcheck(build_plan(build_replication_change(), complete=False))["kinds"] == ["stale-plan"]


@pytest.mark.parametrize(
    ("provider", "expects_provider", "actions"),
    [("google-beta.dr", True, "delete"), ("google", False, "no-op"), ("module.dr:google", False, "no-op")],
)
def test_reimport_preserves_provider_and_options(harness, run_tfcheck, provider, expects_provider, actions):
    """The plan has a `delete` action if the old resource was deleted before the new blocks were added."""
    run_out_of_band_operations(harness, "stop", "reverse")
    options = {"force_stopping": True, "deletion_policy": "PREVENT", "delete_destination_volume": True}
    options["timeouts"] = {"create": None, "update": "2h"}
    old_resource = build_replication_change(
        actions,
        address=f"module.dr[0].{REPLICATION_ADDRESS}",
        endpoints=(DESTINATION, SOURCE),
        before=options | {"description": "DR"},
    )
    module = {"resources": [{"address": REPLICATION_ADDRESS, "provider_config_key": provider}]}
    run_tfcheck(build_plan(old_resource, configuration={"root_module": {"module_calls": {"dr": {"module": module}}}}))
    text = download_pair_changes(harness)
    arguments = dict(re.findall(r"^  (\w+) += (.*)", text, re.M))
    assert arguments.get("provider") == (provider if expects_provider else None)
    assert (arguments["force_stopping"], arguments["deletion_policy"]) == ("true", '"PREVENT"')
    assert arguments["description"] == '"DR"'
    assert '  timeouts {\n    update = "2h"\n  }' in text
    assert not {"delete_destination_volume", "wait_for_mirror"} & arguments.keys()


def test_plan_that_deletes_resource_keeps_provider_and_stores_no_sensitive_value(harness, run_tfcheck):
    root_module = {"resources": [{"address": REPLICATION_ADDRESS, "provider_config_key": "google.dr"}]}
    run_tfcheck(build_plan(build_replication_change(), configuration={"root_module": root_module}))
    run_tfcheck(
        build_plan(
            build_replication_change(
                "delete", before={"description": "hunter2"}, before_sensitive={"description": True}
            )
        )
    )
    assert TerraformResource.objects.get().provider == "google.dr"
    assert TerraformResource.objects.get().description is None


@pytest.mark.slow
def test_stop_and_resume_open_task_but_sync_does_not(harness, run_tfcheck):
    run_tfcheck(build_plan(build_replication_change()))
    harness.cloud.outside("sync", SOURCE)
    wait_for_state_propagation(harness)
    harness.run_job("sync", SOURCE)
    assert not get_pairs_with_open_task()
    harness.pause_and_write()
    assert harness.run_job("resume", SOURCE).status == "done"
    assert get_pairs_with_open_task()


@pytest.mark.slow
def test_large_plan_is_sent_in_batches_that_keep_each_pair_together(harness, run_tfcheck, monkeypatch):
    monkeypatch.setattr("replication.terraform.cli.MAX_PAIRS_PER_REQUEST", 2)
    pairs = harness.add_pairs(*"abcde")
    replications = [
        build_replication_change(
            address=f'{REPLICATION_ADDRESS}["{key}"]', target_volume=source, endpoints=(source, destination)
        )
        for key, source, destination in pairs
    ]
    volumes = [build_volume_change(name=destination) for _, _, destination in pairs]
    unmonitored = build_replication_change(target_volume=f"{SOURCE}-x", endpoints=(f"{SOURCE}-x", f"{DESTINATION}-x"))
    report = run_tfcheck(build_plan(*volumes, *replications, unmonitored))
    assert report["exit_code"] == 0
    assert "does not watch 1 replication" in report["notes"][0]
    stored_addresses = {row.pk: row.volume_addresses for row in TerraformResource.objects.all()}
    assert stored_addresses == {key: {destination: VOLUME_ADDRESS} for key, _, destination in pairs}


def test_malformed_summary_of_known_pair_causes_no_server_error(harness):
    run_out_of_band_operations(harness, "stop")
    replication = {"source": "x", "destination": "projects/", "stopped": None, "enabled": None}
    resources = [{"address": "}", "volume": f"{SOURCE}/more", "effect": "update", "mirror": replication}]
    api_client = create_api_client(harness, "operator", "terraform")
    for made_at, expected_status in ((None, 200), ("0001-01-01T00:00:00+10:00", 422)):
        body = {"resources": resources, "made_at": made_at}
        assert (
            api_client.post("/api/v1/terraform/plans", body, content_type="application/json").status_code
            == expected_status
        )
    assert not TerraformResource.objects.exists()


def test_invalid_provider_reference_is_rejected(harness):
    replication = {
        "source": SOURCE,
        "destination": DESTINATION,
        "stopped": False,
        "enabled": True,
        "provider": "google\n}",
    }
    body = {"resources": [{"address": REPLICATION_ADDRESS, "volume": SOURCE, "effect": "none", "mirror": replication}]}
    response = create_api_client(harness, "operator", "terraform").post(
        "/api/v1/terraform/plans", body, "application/json"
    )
    assert "pattern" in response.json()["message"]
