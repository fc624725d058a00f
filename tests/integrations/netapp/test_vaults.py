import pytest
from google.rpc import code_pb2

from replication.integrations.netapp.types import BackupVault
from tests.support.harness import DESTINATION, SOURCE

FIRST_VAULT = f"{SOURCE.project_location}/backupVaults/archive"
SECOND_VAULT = f"{SOURCE.project_location}/backupVaults/orders"


@pytest.mark.parametrize("project_numbers", [False, True])
def test_observation_has_the_assigned_vault_and_the_retention_of_each_vault(netapp, project_numbers):
    netapp.cloud.behaviour.project_numbers = project_numbers
    netapp.cloud.add_vault(SECOND_VAULT)
    netapp.cloud.add_vault(FIRST_VAULT, retention_days=365)
    netapp.cloud.add_vault(f"{DESTINATION.project_location}/backupVaults/other-region")
    netapp.cloud.assign_vault(SOURCE, SECOND_VAULT)
    observation = netapp.observe_pair(backup_config_volume=SOURCE)
    assert observation.assigned_vault == SECOND_VAULT
    assert observation.vaults == (BackupVault(FIRST_VAULT, 365), BackupVault(SECOND_VAULT, 0))


@pytest.mark.parametrize(("method", "expected"), [("GetVolume", (None, ())), ("ListBackupVaults", ("", None))])
def test_failed_vault_read_differs_from_having_no_vault(netapp, method, expected):
    netapp.cloud.inject(method, "reject", code=code_pb2.PERMISSION_DENIED)
    observation = netapp.observe_pair(backup_config_volume=SOURCE)
    assert (observation.assigned_vault, observation.vaults) == expected
