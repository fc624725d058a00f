"""The parts of the output of `terraform show -json` that the plan parser reads. The field names are Terraform's."""

from datetime import datetime
from typing import Annotated, Literal, get_args

import msgspec

from replication.integrations.netapp.names import VolumeName, format_project_location
from replication.terraform.domain.plan_summary import ResourceOption


class Change(msgspec.Struct):
    actions: tuple[str, ...]
    before: dict[str, object] | None = None
    after: dict[str, object] | None = None
    # Masks with the structure of the values, in which true marks an unknown or sensitive part.
    after_unknown: dict[str, object] | bool | None = None
    before_sensitive: dict[str, object] | bool | None = None
    after_sensitive: dict[str, object] | bool | None = None
    importing: dict[str, object] | None = None


class ResourceChange(msgspec.Struct):
    address: str
    mode: Literal["managed", "data", "ephemeral"]
    type: str
    change: Change
    previous_address: str = ""


class StateResource(msgspec.Struct):
    address: str
    mode: str
    type: str


class StateModule(msgspec.Struct):
    resources: list[StateResource] = []
    child_modules: list[StateModule] = []


class StateValues(msgspec.Struct):
    root_module: StateModule = msgspec.field(default_factory=StateModule)


class PriorState(msgspec.Struct):
    values: StateValues = msgspec.field(default_factory=StateValues)


class PlannedValues(msgspec.Struct):
    root_module: dict[str, object] = {}


class ResourceBlock(msgspec.Struct):
    address: str
    provider_config_key: str = ""


class ModuleConfiguration(msgspec.Struct):
    resources: list[ResourceBlock] = []
    module_calls: dict[str, ModuleCall] = {}


class ModuleCall(msgspec.Struct):
    source: str = ""
    module: ModuleConfiguration = msgspec.field(default_factory=ModuleConfiguration)


class Configuration(msgspec.Struct):
    root_module: ModuleConfiguration = msgspec.field(default_factory=ModuleConfiguration)


class PlanDocument(msgspec.Struct):
    format_version: str
    configuration: Configuration = msgspec.field(default_factory=Configuration)
    planned_values: PlannedValues = msgspec.field(default_factory=PlannedValues)
    prior_state: PriorState = msgspec.field(default_factory=PriorState)
    resource_changes: list[ResourceChange] = []
    deferred_changes: list[object] = []
    timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    errored: bool = False
    # OpenTofu, and Terraform before 1.8, omit this key.
    complete: bool = True


class PriorAttributes(msgspec.Struct):
    """The attributes of a volume or a replication before the apply."""

    id: str | None = None
    project: str | None = None
    location: str | None = None
    name: str | None = None
    volume_name: str | None = None
    has_replication: bool | None = None
    source_volume: str | None = None
    destination_volume: str | None = None
    mirror_state: str | None = None
    delete_destination_volume: bool | None = None
    deletion_policy: str | None = None
    hybrid_replication_type: str | None = None

    @property
    def volume(self) -> VolumeName:
        """The volume itself, or the volume that the replication resource names."""
        if volume := VolumeName.from_resource_name(self.id or ""):
            return volume
        project_location = format_project_location(self.project or "-", self.location or "-")
        return VolumeName.from_resource_name(f"{project_location}/volumes/{self.volume_name or self.name}")


class PlannedAttributes(msgspec.Struct):
    """The attributes of a replication after the apply."""

    replication_enabled: bool | None = None
    description: str | None = None
    labels: dict[str, str | None] | None = None
    force_stopping: bool | None = None
    wait_for_mirror: bool | None = None
    deletion_policy: str | None = None
    timeouts: dict[str, str | None] | None = None

    @property
    def options(self) -> dict[ResourceOption, bool | str]:
        """The options that differ from their defaults."""
        values = msgspec.structs.asdict(self)
        values |= {f"timeouts.{operation}": timeout for operation, timeout in (self.timeouts or {}).items()}
        return {name: value for name in get_args(ResourceOption) if (value := values.get(name)) and value != "DELETE"}
