"""`mirrordeck doctor`, and the two roles that it checks for."""

import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from replication.common.runtime.models import Heartbeat
from replication.integrations.netapp.permissions import CUSTOM_ROLES, READ_PERMISSIONS
from replication.polling.services.permissions import refresh_missing_permissions
from tests.support.harness import DESTINATION, SOURCE

ROOT = Path(__file__).parents[2]


def run_doctor():
    """Return whether `mirrordeck doctor` passed, and its output."""
    stdout = StringIO()
    try:
        call_command("doctor", stdout=stdout)
    except SystemExit:
        return False, stdout.getvalue()
    return True, stdout.getvalue()


def get_checks_with_status(status_label, output):
    return re.findall(rf"^{status_label} +(.+?): ", output, re.MULTILINE)


def delete_latest_migration_record():
    MigrationRecorder.Migration.objects.filter(app="replication").latest("name").delete()


def read_role_permissions(role):
    return yaml.safe_load((ROOT / "iam" / f"{role}.yaml").read_text())["includedPermissions"]


@pytest.fixture
def healthy_harness(harness):
    """Return the harness, with workers that have sent a heartbeat since the last migration."""
    MigrationRecorder.Migration.objects.update(applied="2027-02-01T00:00Z")
    Heartbeat.objects.update(received_at=timezone.now())
    return harness


@pytest.fixture
def closed_address():
    """Yield a loopback address that this process has bound and does not listen on."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*bound_socket.getsockname())


def test_doctor_passes_a_healthy_installation_and_only_reads(healthy_harness):
    healthy_harness.cloud.calls.clear()
    with CaptureQueriesContext(connection) as queries:
        has_passed, output = run_doctor()
    assert has_passed
    assert {"Database", "Broker", "Job worker", "Permissions in shop", "Clock"} <= set(
        get_checks_with_status("ok", output)
    )
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
    assert {re.match("[A-Z][a-z]+", call.method)[0] for call in healthy_harness.cloud.calls} == {"List", "Test"}


@pytest.mark.parametrize(
    ("inject_fault", "check_id", "expected_remedy"),
    [
        (
            lambda cloud: cloud.disable_api("shop"),
            "API in shop",
            "gcloud services enable netapp.googleapis.com --project=shop",
        ),
        (
            lambda cloud: cloud.deny("shop"),
            "API in shop",
            "gcloud iam roles create mirrordeckOperator --project=shop",
        ),
        (
            lambda cloud: cloud.inject("ListVolumes", "reject", code=16),
            "Credentials",
            "GOOGLE_APPLICATION_CREDENTIALS",
        ),
        (
            lambda cloud: cloud.grant("shop", [*READ_PERMISSIONS, "netapp.replications.stop"]),
            "Permissions in shop",
            "roles create",
        ),
        (lambda cloud: cloud.advance(200), "Clock", "set-ntp"),
        (
            lambda cloud: Heartbeat.objects.filter(queue="jobs").update(received_at="2027-03-01T05:00Z"),
            "Job worker",
            "serve",
        ),
        (lambda cloud: delete_latest_migration_record(), "Database", "migrate"),
    ],
)
def test_each_fault_causes_one_failure_with_its_remedy(healthy_harness, inject_fault, check_id, expected_remedy):
    inject_fault(healthy_harness.cloud)
    has_passed, output = run_doctor()
    assert (has_passed, get_checks_with_status("FAIL", output)) == (False, [check_id])
    assert expected_remedy in re.search(r"^FAIL.*\n( +Fix: .*\n( .*\n)*)", output, re.MULTILINE)[1]


def test_doctor_ignores_the_heartbeats_that_a_migration_initializes(healthy_harness):
    MigrationRecorder.Migration.objects.update(applied=timezone.now())
    assert get_checks_with_status("FAIL", run_doctor()[1]) == ["Polling worker", "Job worker"]


@pytest.mark.slow
def test_api_behavior_report_follows_the_emulator_switches(healthy_harness):
    output = run_doctor()[1]
    assert "1 share one replication id" in output
    assert "By project id." in output
    assert "mirrored destination: READY." in output
    assert len(re.findall("^not seen", output, re.MULTILINE)) == 8

    behaviour = healthy_harness.cloud.behaviour
    behaviour.distinct_replication_ids = behaviour.project_numbers = True
    behaviour.destination_state = "READ_ONLY"
    behaviour.monitoring_labels = "other"
    behaviour.page_size = 1
    behaviour.healthy_while_stopped = behaviour.lag_while_stopped = "absent"
    ((_, source, _),) = healthy_harness.add_pairs("stopped")
    healthy_harness.cloud.outside("sync", SOURCE)
    healthy_harness.cloud.outside("stop", source)
    output = run_doctor()[1]
    for expected_text in (
        "0 share one",
        "By project number.",
        "READ_ONLY.",
        "up to 1 volume.",
        "1 of 1 syncs",
        "stop, sync",
    ):
        assert expected_text in output
    assert "the lag is absent and healthy is absent" in output
    assert "Series can be matched to 2 volumes." in output
    behaviour.monitoring_series = False
    assert "not seen The labels" in run_doctor()[1]

    healthy_harness.cloud.take_down(SOURCE.location)
    assert "can be read while us-east4 is unreachable" in run_doctor()[1]


def get_api_behavior_lines():
    return re.findall("^(?:not )?seen .*", run_doctor()[1], re.MULTILINE)


@pytest.mark.parametrize(
    ("is_listed", "delay_seconds", "expected_text"),
    [
        (True, 0, "1 of 1 mirrored destination. The newest is at least as recent as"),
        (True, 60, "1 of 1 mirrored destination. The newest is up to 2 min older than"),
        (True, 3600, "0 of 1 mirrored destination. Without one"),
        (False, 0, "0 of 1 mirrored destination. Without one"),
    ],
)
def test_api_behavior_report_has_snapshot_listing_and_delay(healthy_harness, is_listed, delay_seconds, expected_text):
    healthy_harness.cloud.behaviour.lists_replication_snapshots = is_listed
    healthy_harness.cloud.behaviour.snapshot_listing_delay = delay_seconds
    healthy_harness.cloud.transfer(SOURCE)
    healthy_harness.cloud.advance(120)
    healthy_harness.cloud.transfer(SOURCE)
    lines = get_api_behavior_lines()
    assert len(lines) == 14
    assert lines[10].startswith(f"seen     Whether replication snapshots are listed: Listed for {expected_text}")


@pytest.mark.parametrize(
    "arrange",
    [
        lambda cloud: cloud.inject("ListSnapshots", "reject", code=7),
        lambda cloud: cloud.outside("stop", DESTINATION),
    ],
    ids=["listing_denied", "stopped"],
)
def test_snapshot_listing_is_unobserved_without_a_listing_of_a_mirrored_destination(healthy_harness, arrange):
    arrange(healthy_harness.cloud)
    assert get_api_behavior_lines()[10].startswith("not seen Whether replication snapshots are listed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("database", "expected_message"),
    [("missing", "There is no database"), ("empty", "has no tables"), ("down", "cannot be opened")],
)
def test_doctor_checks_google_when_the_database_is_unusable(
    harness, emulator_server, tmp_path, closed_address, database, expected_message
):
    data_directory = tmp_path / "data"
    database_path = data_directory / "mirrordeck.sqlite3"
    data_directory.mkdir()
    environment = os.environ | {
        "MIRRORDECK_DATA_DIR": str(data_directory),
        "MIRRORDECK_PROJECTS": "shop",
        "NETAPP_EMULATOR_HOST": emulator_server.grpc_address,
        "DATABASE_URL": f"postgres://me:hunter2@{closed_address}/deck" if database == "down" else "",
        "REDIS_URL": f"redis://:hunter2@{closed_address}/0" if database == "down" else "",
    }
    if database == "empty":
        with closing(sqlite3.connect(database_path)) as empty_database:
            empty_database.execute("VACUUM")
    result = subprocess.run(
        [sys.executable, ROOT / "manage.py", "doctor"], env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr, database_path.exists()) == (1, "", database == "empty")
    assert expected_message in result.stdout
    assert ("Redis does not answer" in result.stdout) == (database == "down")
    assert "Workers" in get_checks_with_status("unknown", result.stdout)
    assert "API in shop" in get_checks_with_status("ok", result.stdout)
    assert "hunter2" not in result.stdout


@pytest.mark.parametrize("role", CUSTOM_ROLES)
def test_role_file_equals_the_definition_that_doctor_prints(role):
    stdout = StringIO()
    call_command("doctor", role=role, stdout=stdout)
    assert (ROOT / "iam" / f"{role}.yaml").read_text() == stdout.getvalue()


@pytest.mark.slow
def test_operator_role_permits_every_action(healthy_harness):
    healthy_harness.cloud.grant("shop", read_role_permissions("operator"))
    healthy_harness.cloud.add_vault(f"{SOURCE.project_location}/backupVaults/main")
    assert healthy_harness.run_job("sync", SOURCE).status == "done"
    healthy_harness.pause_and_write()
    assert healthy_harness.run_job("resume", SOURCE).status == "done"
    healthy_harness.promote_and_write()
    healthy_harness.run_for_duration(minutes=11)
    job = healthy_harness.run_job("reverse-resume", DESTINATION)
    assert (job.status, len(healthy_harness.cloud.backups())) == ("done", 1)
    plan = job.request.plan
    assert "unknown" not in {finding.status for finding in plan.pairs[0].findings}


@pytest.mark.slow
def test_reader_role_permits_polling_and_is_reported_as_monitor_only(healthy_harness):
    healthy_harness.cloud.grant("shop", read_role_permissions("reader"))
    has_passed, output = run_doctor()
    assert (has_passed, "Monitor only" in output) == (True, True)
    healthy_harness.cloud.outside("stop", SOURCE)
    healthy_harness.run_for_duration(minutes=1)
    assert (healthy_harness.pair_state.is_stopped, healthy_harness.pair_state.read_error) == (True, "")

    refresh_missing_permissions()
    healthy_harness.cloud.inject("TestIamPermissions", "reject", code=14)
    refresh_missing_permissions()
    assert "Monitor only" in healthy_harness.create_client("viewer").get("/").text
    job = healthy_harness.run_job("promote", DESTINATION)
    assert job.status == "failed"
    assert "netapp.replications.stop" in healthy_harness.get_current_step(job).status_message

    healthy_harness.cloud.grant("shop", read_role_permissions("operator"))
    refresh_missing_permissions()
    refresh_missing_permissions()
    assert "Monitor only" not in healthy_harness.create_client("viewer").get("/").text
    assert healthy_harness.get_audit_events("permissions.") == ["permissions.changed"] * 2


def set_free_space(monkeypatch, *, free_mib, free_inodes=1000):
    usage = SimpleNamespace(f_frsize=2**20, f_bavail=free_mib, f_files=10_000, f_favail=free_inodes)
    monkeypatch.setattr("os.statvfs", lambda path: usage)


@pytest.mark.parametrize("space", [{"free_mib": 0}, {"free_mib": 9000, "free_inodes": 0}], ids=["blocks", "inodes"])
def test_full_disk_is_the_only_failure_when_it_stops_the_heartbeats(healthy_harness, monkeypatch, settings, space):
    set_free_space(monkeypatch, **space)
    healthy_harness.simulate_downtime(minutes=5)
    has_passed, output = run_doctor()
    assert (has_passed, get_checks_with_status("FAIL", output)) == (False, ["Disk"])
    assert f"The disk of {settings.DATA_DIR} is full" in output
    assert ("Job worker" in get_checks_with_status("unknown", output), "mirrordeck serve" in output) == (True, False)


def test_nearly_full_disk_is_a_warning(healthy_harness, monkeypatch):
    set_free_space(monkeypatch, free_mib=100)
    has_passed, output = run_doctor()
    assert (has_passed, "Disk" in get_checks_with_status("warn", output)) == (True, True)
