"""The IAM permissions that Mirrordeck uses, and the two custom roles that hold them."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass

READ_PERMISSIONS = (
    "monitoring.timeSeries.list",
    "netapp.backupVaults.list",
    "netapp.backups.get",
    "netapp.locations.list",
    "netapp.operations.get",
    "netapp.operations.list",
    "netapp.replications.list",
    "netapp.snapshots.list",
    "netapp.volumes.get",
    "netapp.volumes.list",
)
# Used only to find pools in ONTAP mode. The roles of release 0.1.0 lack it, so it is never reported as missing.
LIST_POOLS_PERMISSION = "netapp.storagePools.list"
MUTATION_PERMISSIONS = (
    "netapp.backups.create",
    "netapp.replications.resume",
    "netapp.replications.reverse",
    "netapp.replications.stop",
    "netapp.replications.sync",
)


@dataclass(frozen=True)
class CustomRole:
    id: str
    title: str
    description: str
    permissions: tuple[str, ...]

    @property
    def yaml_definition(self) -> str:
        """The input of `gcloud iam roles create --file`."""
        items = "".join(f"- {permission}\n" for permission in self.permissions)
        return f"title: {self.title}\ndescription: {self.description}\nstage: GA\nincludedPermissions:\n{items}"

    def format_gcloud_commands(self, project: str, account: str = "") -> str:
        """Return the shell commands that create this role in `project` and bind it to the service `account`."""
        permissions = ",".join(self.permissions)
        member = f"serviceAccount:{account or 'ACCOUNT'}"
        role_name = f"projects/{project}/roles/{self.id}"
        create_command = shlex.join(
            ["gcloud", "iam", "roles", "create", self.id, f"--project={project}", f"--permissions={permissions}"]
        )
        bind_command = shlex.join(
            ["gcloud", "projects", "add-iam-policy-binding", project, f"--member={member}", f"--role={role_name}"]
        )
        return f"{create_command}\n{bind_command}"


READER_ROLE = CustomRole(
    "mirrordeckReader",
    "Mirrordeck Reader",
    "Watch NetApp Volumes replications.",
    (*READ_PERMISSIONS, LIST_POOLS_PERMISSION),
)
OPERATOR_ROLE = CustomRole(
    "mirrordeckOperator",
    "Mirrordeck Operator",
    "Watch, fail over and fail back NetApp Volumes replications. Cannot create, edit or delete a volume.",
    (*READ_PERMISSIONS, LIST_POOLS_PERMISSION, *MUTATION_PERMISSIONS),
)
CUSTOM_ROLES = {"reader": READER_ROLE, "operator": OPERATOR_ROLE}


def is_read_only_access(missing_permissions: Collection[str]) -> bool:
    """Return whether the account has every read permission and no mutation permission, like `READER_ROLE`."""
    return set(missing_permissions) == set(MUTATION_PERMISSIONS)
