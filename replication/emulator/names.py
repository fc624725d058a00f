"""Resource names, regions and project numbers."""

import re
import zlib
from typing import NamedTuple

from replication.emulator.errors import ApiError, StatusCode, build_invalid_argument_error

WILDCARD_LOCATION = "-"
ON_PREMISES_LOCATION = "on-premises"  # of the ONTAP volume of a hybrid replication
REGIONS = (
    "asia-southeast1",
    "australia-southeast1",
    "europe-west2",
    "europe-west3",
    "europe-west4",
    "europe-west6",
    "us-central1",
    "us-east4",
    "us-west2",
    "us-west3",
    "us-west4",
)

PROJECT_PATTERN = re.compile(r"projects/[^/]+")
LOCATION_PATTERN = re.compile(PROJECT_PATTERN.pattern + r"/locations/[^/]+")
OPERATION_PATTERN = re.compile(LOCATION_PATTERN.pattern + r"/operations/[^/]+")
VOLUME_PATTERN = re.compile(LOCATION_PATTERN.pattern + r"/volumes/[^/]+")
REPLICATION_PATTERN = re.compile(VOLUME_PATTERN.pattern + r"/replications/[^/]+")
VAULT_PATTERN = re.compile(LOCATION_PATTERN.pattern + r"/backupVaults/[^/]+")
BACKUP_PATTERN = re.compile(VAULT_PATTERN.pattern + r"/backups/[^/]+")
POOL_PATTERN = re.compile(LOCATION_PATTERN.pattern + r"/storagePools/[^/]+")
RESOURCE_ID_PATTERN = re.compile(r"[a-z]([a-z0-9_-]{0,61}[a-z0-9])?")


class ResourcePath(NamedTuple):
    """The ids in a resource name. Those that the name lacks are empty."""

    project: str
    location: str = ""
    resource_id: str = ""  # of a volume, vault, pool or operation
    subresource_id: str = ""  # of a replication or backup

    @classmethod
    def parse(cls, name: str, pattern: re.Pattern[str]) -> ResourcePath:
        if not pattern.fullmatch(name):
            expected = pattern.pattern.replace("[^/]+", "*")
            raise ApiError(StatusCode.INVALID_ARGUMENT, f"'{name}' is not of the form {expected}")
        return cls(*name.split("/")[1::2])

    @property
    def parent(self) -> str:
        return f"projects/{self.project}/locations/{self.location}"

    @property
    def volume_name(self) -> str:
        return f"{self.parent}/volumes/{self.resource_id}"

    @property
    def vault_name(self) -> str:
        return f"{self.parent}/backupVaults/{self.resource_id}"


def validate_resource_id(resource_id: str) -> str:
    if not RESOURCE_ID_PATTERN.fullmatch(resource_id):
        raise build_invalid_argument_error(f"The id '{resource_id}' does not match {RESOURCE_ID_PATTERN.pattern}")
    return resource_id


def get_region(location: str) -> str:
    """Return the region of a zone such as `us-central1-a`. A region is returned unchanged."""
    return location[:-2] if location[-2:-1] == "-" else location


def compute_project_number(project: str) -> str:
    return str(400_000_000_000 + zlib.crc32(project.encode()))
