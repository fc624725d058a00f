"""Resource names of volumes and locations, and pair keys."""

import re
from collections.abc import Sequence
from hashlib import sha256

# The wildcard location of a listing.
ALL_LOCATIONS = "-"
# How many volumes `format_volume_list` names.
MAX_NAMED_VOLUMES = 10


class VolumeName(str):
    """`projects/P/locations/L/volumes/V`, or empty for the ONTAP volume of a hybrid replication."""

    __slots__ = ()

    @classmethod
    def from_resource_name(cls, resource_name: str) -> VolumeName:
        """Return the volume that a resource, such as a replication, belongs to, or an empty name if it has none."""
        segments = resource_name.split("/")[:6]
        if len(segments) == 6 and segments[::2] == ["projects", "locations", "volumes"]:
            return cls("/".join(segments))
        return cls("")

    @property
    def project(self) -> str:
        return self.split("/")[1] if self else ""

    @property
    def location(self) -> str:
        return self.split("/")[3] if self else "ONTAP"

    @property
    def id(self) -> str:
        return self.split("/")[5] if self else "external system"

    @property
    def short_name(self) -> str:
        """`location/id`, for display. The id alone is ambiguous: both volumes of a pair usually share it."""
        return f"{self.location}/{self.id}"

    @property
    def project_location(self) -> str:
        return format_project_location(self.project, self.location)

    @property
    def project_region(self) -> str:
        """`project_location`, with a zone replaced by its region. The volume's backup vaults are there."""
        return format_project_location(self.project, re.sub(r"-[a-z]$", "", self.location))

    def with_project(self, project: str) -> VolumeName:
        return VolumeName(f"{format_project_location(project, self.location)}/volumes/{self.id}")


ONTAP_VOLUME = VolumeName("")


def format_project_location(project: str, location: str) -> str:
    """Return the resource name of `location` in `project`, which is the unit for which readability is tracked."""
    return f"projects/{project}/locations/{location}"


def format_volume_list(volumes: Sequence[VolumeName]) -> str:
    """Return the first `MAX_NAMED_VOLUMES` of `volumes` as `location/id`, and how many more there are."""
    names = ", ".join(volume.short_name for volume in volumes[:MAX_NAMED_VOLUMES])
    omitted_count = len(volumes) - MAX_NAMED_VOLUMES
    return f"{names} and {omitted_count:,} more" if omitted_count > 0 else names


def compute_pair_key(volume: VolumeName, peer_volume: VolumeName) -> str:
    """Return the key of a pair. It does not depend on the order of the arguments, so a reverse keeps it."""
    return sha256(" ".join(sorted((volume, peer_volume))).encode()).hexdigest()[:20]
