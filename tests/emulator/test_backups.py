"""Vaults and backups, through Google's client."""

import pytest
from google.api_core import exceptions
from google.rpc import code_pb2

from replication.emulator.errors import ApiError
from replication.emulator.fleets import DEMO_PROJECTS, build_demo_fleet
from tests.emulator.helpers import DESTINATION, NO_RETRY, SOURCE, WILDCARD_PARENT, send_http_request

VAULT = "projects/shop/locations/us-east4/backupVaults/main"
BACKUP = f"{VAULT}/backups/safe"


@pytest.fixture
def create_backup(cloud, sdk):
    cloud.add_vault(VAULT)

    def send_request(backup_id="safe", volume=SOURCE, vault=VAULT):
        backup = {"source_volume": volume, "labels": {"by": "test"}}
        return sdk.client.create_backup(parent=vault, backup_id=backup_id, backup=backup, **NO_RETRY)

    return send_request


def list_backup_states(sdk):
    return [backup.state.name for backup in sdk.client.list_backups(parent=VAULT, **NO_RETRY)]


def test_backup_has_volume_contents_at_time_of_call(cloud, sdk, emulator_server, create_backup):
    cloud.behaviour.backup_seconds = 60
    cloud.write(SOURCE, "before")
    operation = create_backup()
    cloud.write(SOURCE, "after")
    assert operation.metadata.target == BACKUP
    assert list_backup_states(sdk) == ["CREATING"]
    assert cloud.backups() == {}
    cloud.advance(60)
    backup = sdk.client.get_backup(name=BACKUP, **NO_RETRY)
    assert operation.result(10) == backup
    assert backup.state.name == "READY"
    assert backup.source_volume == SOURCE
    assert backup.labels == {"by": "test"}
    response = send_http_request(emulator_server.rest_address, "POST", "/emulator/backups")
    assert response == (200, {"result": {BACKUP: ["before"]}})


def test_backup_requires_vault_in_project_and_region_of_volume(cloud, sdk, create_backup):
    zonal_volume = SOURCE.replace("us-east4", "us-east4-a")
    other_project_volume = SOURCE.replace("shop", "other")
    cloud.add_volume(zonal_volume)
    cloud.add_volume(other_project_volume)
    for volume in (DESTINATION, other_project_volume, ""):
        with pytest.raises(exceptions.InvalidArgument):
            create_backup(volume=volume)
    with pytest.raises(exceptions.NotFound):
        create_backup(vault=f"{VAULT}-2")
    create_backup(volume=zonal_volume)
    assert list_backup_states(sdk) == ["READY"]


@pytest.mark.parametrize("backup_id", ["", "1st", "Safe", "safe-", "a_b", "a" * 64])
def test_invalid_backup_id_is_rejected(create_backup, backup_id):
    with pytest.raises(exceptions.InvalidArgument):
        create_backup(backup_id)


def test_duplicate_backup_id_and_backup_over_regional_limit_are_rejected(cloud, create_backup):
    cloud.behaviour.backup_seconds = 60
    cloud.behaviour.concurrent_backups = 1
    create_backup()
    with pytest.raises(exceptions.AlreadyExists):
        create_backup()
    with pytest.raises(exceptions.ResourceExhausted):
        create_backup("second")
    other_region_vault = VAULT.replace("us-east4", "us-central1")
    cloud.add_vault(other_region_vault)
    create_backup(volume=DESTINATION, vault=other_region_vault)
    cloud.advance(60)
    create_backup("second")


@pytest.mark.parametrize(("kind", "expected_states"), [("fail_before_effect", []), ("fail_after_effect", ["ERROR"])])
def test_failed_operation_leaves_no_ready_backup(cloud, sdk, create_backup, kind, expected_states):
    cloud.inject("CreateBackup", kind)
    assert sdk.get_operation(create_backup().operation.name).error.code == code_pb2.INTERNAL
    assert list_backup_states(sdk) == expected_states
    assert cloud.backups() == {}


@pytest.mark.parametrize("kind", ["lose_reply", "arrive_late"])
def test_backup_is_created_despite_unavailable_response(cloud, create_backup, kind):
    cloud.inject("CreateBackup", kind, seconds=5)
    with pytest.raises(exceptions.ServiceUnavailable):
        create_backup()
    cloud.advance(5)
    assert cloud.backups() == {BACKUP: []}


def test_outage_during_backup_sets_error_state(cloud, sdk, create_backup):
    cloud.behaviour.backup_seconds = 60
    create_backup()
    cloud.take_down("us-east4")
    cloud.advance(60)
    cloud.bring_back("us-east4")
    assert list_backup_states(sdk) == ["ERROR"]


def test_volume_reports_backup_policy(cloud, sdk):
    cloud.set_backup_policy(SOURCE, True)
    listed = sdk.client.list_volumes(parent=WILDCARD_PARENT, **NO_RETRY)
    assert [volume.name for volume in listed if volume.backup_config.backup_policies] == [SOURCE]
    assert sdk.client.get_volume(name=SOURCE, **NO_RETRY).backup_config.backup_policies


def get_vault_name(sdk, volume=SOURCE):
    return sdk.client.get_volume(name=volume, **NO_RETRY).backup_config.backup_vault


def test_backup_into_another_vault_than_the_volumes_is_refused(cloud, sdk, create_backup):
    cloud.add_vault(f"{VAULT}-2")
    cloud.assign_vault(SOURCE, f"{VAULT}-2")
    with pytest.raises(exceptions.InvalidArgument):
        create_backup()
    create_backup(vault=f"{VAULT}-2")
    assert list(cloud.backups()) == [f"{VAULT}-2/backups/safe"]
    assert get_vault_name(sdk) == f"{VAULT}-2"
    assert get_vault_name(sdk, DESTINATION) == ""


def test_backup_of_volume_without_vault_assigns_the_vault_by_default(sdk, create_backup):
    assert get_vault_name(sdk) == ""
    create_backup()
    assert get_vault_name(sdk) == VAULT


def test_backup_without_vault_switch_refuses_until_a_vault_is_assigned(cloud, sdk, create_backup):
    cloud.behaviour.backup_without_vault = "refuse"
    with pytest.raises(exceptions.InvalidArgument):
        create_backup()
    assert get_vault_name(sdk) == ""
    assert list_backup_states(sdk) == []
    cloud.assign_vault(SOURCE, VAULT)
    create_backup()
    assert list_backup_states(sdk) == ["READY"]


@pytest.mark.parametrize(("volume", "vault"), [(DESTINATION, VAULT), (SOURCE, f"{VAULT}-missing")])
def test_assign_vault_rejects_missing_vault_and_other_region(cloud, volume, vault):
    cloud.add_vault(VAULT)
    with pytest.raises(ApiError):
        cloud.assign_vault(volume, vault)


def test_vault_reports_retention_policy_only_with_retention_days(cloud, sdk):
    cloud.add_vault(VAULT)
    cloud.add_vault(f"{VAULT}-2", retention_days=30)
    plain_vault, retaining_vault = sdk.client.list_backup_vaults(parent=WILDCARD_PARENT, **NO_RETRY)
    policy = retaining_vault.backup_retention_policy
    assert "backup_retention_policy" not in plain_vault
    assert policy.backup_minimum_enforced_retention_days == 30
    assert policy.manual_backup_immutable is True


@pytest.mark.parametrize(
    ("is_blocking", "age_seconds", "expected_code"),
    [(False, 0, code_pb2.OK), (True, 299, code_pb2.INVALID_ARGUMENT), (True, 300, code_pb2.OK)],
)
def test_recent_backup_blocks_reverse_only_with_switch(
    cloud, sdk, create_backup, is_blocking, age_seconds, expected_code
):
    cloud.behaviour.backup_blocks_reverse = is_blocking
    cloud.outside("stop", DESTINATION)
    create_backup()
    cloud.advance(age_seconds)
    assert sdk.run_operation("reverse", DESTINATION) == expected_code


@pytest.mark.parametrize("kind", ["never_finish", "never_finish_after_effect"])
def test_backup_with_unfinished_operation_stays_creating(cloud, sdk, create_backup, kind):
    cloud.inject("CreateBackup", kind)
    operation_name = create_backup().operation.name
    cloud.advance(86400)
    assert sdk.get_operation(operation_name).done is False
    assert list_backup_states(sdk) == ["CREATING"]


@pytest.mark.slow
def test_demo_assigns_vaults_to_most_volumes_and_has_one_retention_policy(emulator_server, sdk):
    emulator_server.cloud = build_demo_fleet()
    parents = [f"projects/{project}/locations/us-east4" for project in DEMO_PROJECTS]
    volumes = [volume for parent in parents for volume in sdk.client.list_volumes(parent=parent, **NO_RETRY)]
    vaults = [vault for parent in parents for vault in sdk.client.list_backup_vaults(parent=parent, **NO_RETRY)]
    vault_names = [volume.backup_config.backup_vault for volume in volumes if volume.has_replication]
    assert 1 < vault_names.count("") < len(vault_names) / 4
    assert set(vault_names) == {"", *(vault.name for vault in vaults)}
    assert sum("backup_retention_policy" in vault for vault in vaults) == 1


@pytest.mark.parametrize("project", DEMO_PROJECTS)
@pytest.mark.parametrize("region", ["us-east4", "us-central1", "europe-west3"])
def test_demo_fleet_has_vault_in_each_main_region(emulator_server, sdk, project, region):
    emulator_server.cloud = build_demo_fleet()
    parent = f"projects/{project}/locations/{region}"
    (vault,) = sdk.client.list_backup_vaults(parent=parent, **NO_RETRY)
    assert vault.name == f"{parent}/backupVaults/main"
    assert vault.state.name == "READY"
    assert list(sdk.client.list_volumes(parent=parent, **NO_RETRY))
