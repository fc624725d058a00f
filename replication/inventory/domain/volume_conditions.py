"""Abnormal states and client access differences of a pair's volumes, from the volume listings."""

from collections.abc import Mapping
from dataclasses import dataclass

from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import ClientAccess
from replication.inventory.domain.client_access import describe_lost_access, describe_missing_export

# Google does not document whether a mirrored destination is READY or READ_ONLY. An empty state is not reported.
_NORMAL_STATES = frozenset({"", "READY", "READ_ONLY", "UPDATING", "CREATING", "PREPARING"})
_UNAVAILABLE_STATES = frozenset({"ERROR", "DISABLED", "DELETING"})


@dataclass(frozen=True, slots=True)
class ListedVolume:
    """The columns of a stored volume that `get_volume_conditions` reads."""

    name: VolumeName
    state: str
    state_details: str
    access: ClientAccess | None


@dataclass(frozen=True, slots=True)
class VolumeCondition:
    volume: VolumeName
    # Both are empty if the state is normal.
    abnormal_state: str = ""
    state_details: str = ""
    # What the other volume's clients would lack on this one.
    lost_access: str = ""

    @property
    def is_unavailable(self) -> bool:
        return self.abnormal_state in _UNAVAILABLE_STATES

    def describe_state(self) -> str:
        details = f": {self.state_details.rstrip('.')}" if self.state_details else ""
        return f"{self.volume.short_name} is in state {self.abnormal_state}{details}." if self.abnormal_state else ""


def get_volume_conditions(
    volumes: tuple[VolumeName, VolumeName], listed_volumes: Mapping[VolumeName, ListedVolume]
) -> tuple[VolumeCondition, ...]:
    """Return a condition for each of `volumes` that has a fault. A reverse does not change the result."""
    first, second = (listed_volumes.get(name) for name in sorted(volumes))
    # Google never copies an export policy across projects.
    is_cross_project = all(volumes) and volumes[0].project != volumes[1].project
    conditions = []
    for volume, peer in (first, second), (second, first):
        if volume is None:
            continue
        lost_access = ""
        if peer and peer.access and volume.access and peer.access != volume.access:
            lost_access = describe_lost_access(peer.access, volume.access, volume.name)
        elif peer is None and volume.access and is_cross_project:
            lost_access = describe_missing_export(volume.access, volume.name)
        if volume.state not in _NORMAL_STATES:
            conditions.append(VolumeCondition(volume.name, volume.state, volume.state_details, lost_access))
        elif lost_access:
            conditions.append(VolumeCondition(volume.name, lost_access=lost_access))
    return tuple(conditions)
