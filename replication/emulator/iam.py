"""The permission that each RPC requires, and Resource Manager's TestIamPermissions."""

from google.iam.v1 import iam_policy_pb2
from google.protobuf.message import Message

from replication.emulator.errors import ApiError, StatusCode
from replication.emulator.messages import build_message
from replication.emulator.names import ResourcePath
from replication.emulator.request import Request
from replication.emulator.state import CloudState

_PERMISSIONS_BY_METHOD = {
    "ListVolumes": "netapp.volumes.list",
    "GetVolume": "netapp.volumes.get",
    "ListReplications": "netapp.replications.list",
    "GetReplication": "netapp.replications.get",
    "StopReplication": "netapp.replications.stop",
    "ResumeReplication": "netapp.replications.resume",
    "ReverseReplicationDirection": "netapp.replications.reverse",
    "SyncReplication": "netapp.replications.sync",
    "ListSnapshots": "netapp.snapshots.list",
    "ListOperations": "netapp.operations.list",
    "GetOperation": "netapp.operations.get",
    "ListLocations": "netapp.locations.list",
    "GetLocation": "netapp.locations.get",
    "ListStoragePools": "netapp.storagePools.list",
    "GetStoragePool": "netapp.storagePools.get",
    "ListBackupVaults": "netapp.backupVaults.list",
    "ListBackups": "netapp.backups.list",
    "GetBackup": "netapp.backups.get",
    "CreateBackup": "netapp.backups.create",
    "ListTimeSeries": "monitoring.timeSeries.list",
    **{
        f"{verb}{resource_type}": f"netapp.{resource_type.lower()}s.{verb.lower()}"
        for verb in ("Create", "Update", "Delete")
        for resource_type in ("Volume", "Replication")
    },
}


def require_method_permission(state: CloudState, project: str, method: str) -> None:
    granted_permissions = state.fault_injector.permissions_by_project.get(project)
    required_permission = _PERMISSIONS_BY_METHOD.get(method)
    if granted_permissions is not None and required_permission and required_permission not in granted_permissions:
        message = f"Permission '{required_permission}' denied on project {project}."
        raise ApiError(StatusCode.PERMISSION_DENIED, message, "IAM_PERMISSION_DENIED")


def list_granted_permissions(state: CloudState, path: ResourcePath, request: Request) -> Message:
    granted_permissions = state.fault_injector.permissions_by_project.get(path.project, request.permissions)
    permissions = [permission for permission in request.permissions if permission in granted_permissions]
    return build_message(iam_policy_pb2.TestIamPermissionsResponse, permissions=permissions)
