"""Which Terraform change a pair requires, and the data that is needed to generate it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.terraform.domain.hcl import ResourceAddress, sanitize_identifier
from replication.terraform.domain.plan_summary import REPLICATION_RESOURCE_TYPE, VOLUME_RESOURCE_TYPE


class RequiredChange(StrEnum):
    PREVENT_RESUME = "hold"
    REIMPORT = "hand-over"  # import the replication at its new source
    PREVENT_STOP = "release"


def get_required_change(source: str, target_volume: str, *, is_stopped: bool, has_active_job: bool) -> RequiredChange:
    """Return the change for a resource that names `target_volume`. An active job can stop the pair at any time."""
    if is_stopped or has_active_job:
        return RequiredChange.PREVENT_RESUME
    return RequiredChange.PREVENT_STOP if target_volume == source else RequiredChange.REIMPORT


@dataclass(frozen=True, slots=True)
class ChangeContext:
    """A pair and its Terraform configuration. An `address` of "" or a `description` of None is unknown."""

    required_change: RequiredChange
    source: VolumeName
    destination: VolumeName
    # The replication's id at the source.
    replication_id: str
    schedule: str
    labels: Mapping[str, str]
    description: str | None = None
    address: str = ""
    # The address of each volume resource, by volume name.
    volume_addresses: Mapping[str, str] = field(default_factory=dict)
    provider: str = ""
    options: Mapping[str, bool | str] = field(default_factory=dict)
    # `ResourceSummary.remote_module_depth` by address, if a plan gave it.
    remote_module_depths: Mapping[str, int] = field(default_factory=dict)
    # An even number of reverses has restored the original direction.
    has_failed_back: bool = False

    @property
    def replication_address(self) -> ResourceAddress | None:
        return ResourceAddress.parse(self.address, REPLICATION_RESOURCE_TYPE)

    @property
    def destination_address(self) -> ResourceAddress | None:
        return ResourceAddress.parse(self.volume_addresses.get(self.destination, ""), VOLUME_RESOURCE_TYPE)

    def can_remove_by_input(self, address: ResourceAddress | None) -> bool:
        """Return whether `address` is an instance in a downloaded module, which the module's inputs create."""
        return address is not None and address.is_instance and bool(self.remote_module_depths.get(address.text))

    @property
    def edited_addresses(self) -> list[ResourceAddress]:
        """The known addresses whose resource blocks have to be edited or deleted."""
        if self.required_change is not RequiredChange.REIMPORT:
            return [self.replication_address] if self.replication_address else []
        addresses = (self.replication_address, self.destination_address)
        return [address for address in addresses if address and not self.can_remove_by_input(address)]

    @property
    def reimport_name(self) -> str:
        """The resource name after a re-import. The pair key distinguishes equal volume ids in different projects."""
        key_prefix = compute_pair_key(self.source, self.destination)[:6]
        name = sanitize_identifier(f"{self.source.id}_from_{self.source.location}_{key_prefix}")
        return f"{name}_again" if f"{REPLICATION_RESOURCE_TYPE}.{name}" == self.address else name

    @property
    def reimport_address(self) -> str:
        return f"{REPLICATION_RESOURCE_TYPE}.{self.reimport_name}"
