"""A volume: its settings, contents, snapshots and backups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple, TypedDict

from replication.emulator.names import ON_PREMISES_LOCATION, ResourcePath, get_region

ServiceLevel = Literal["STANDARD", "PREMIUM", "EXTREME", "FLEX"]
MountProtocol = Literal["NFSV3", "NFSV4", "SMB"]
UNSYNCED_FIELDS = frozenset(
    {
        "backupConfig",
        "description",
        "labels",
        "restrictedActions",
        "shareName",
        "storagePool",
        "throughputMibps",
        "tieringPolicy",
    }
)


class VolumeOptions(TypedDict, total=False):
    capacity_gib: int
    used_gib: int
    service_level: ServiceLevel
    protocols: Sequence[MountProtocol]
    description: str
    backup_policy: bool


@dataclass(frozen=True, slots=True, eq=False)
class VolumeSettings:
    """Immutable and hashed by identity, so that its wire form can be cached."""

    path: ResourcePath
    created_at: datetime
    labels: Mapping[str, str]
    capacity_gib: int = 1024
    used_gib: int | None = None
    service_level: ServiceLevel | None = None
    protocols: Sequence[MountProtocol] = ("NFSV3",)
    description: str = ""
    backup_policy: bool = False
    backup_vault: str = ""
    is_key_disabled: bool = False
    # Fields that were set through the API, in their JSON form. They take precedence over those above.
    api_fields: Mapping[str, object] = field(default_factory=dict)
    # From `Cloud.override`, oldest first. They change only what is reported, and never sync.
    overrides: tuple[Mapping[str, object], ...] = ()

    def get_vault_name(self) -> str:
        """Return the volume's `backupConfig.backupVault`, or "" if it has none."""
        if "backupConfig" in self.api_fields:
            config = self.api_fields["backupConfig"]
            return str(config.get("backupVault", "")) if isinstance(config, Mapping) else ""
        if self.backup_policy and not self.backup_vault:
            # A backup policy needs a vault.
            return ResourcePath(self.path.project, get_region(self.path.location), "main").vault_name
        return self.backup_vault


class Write(NamedTuple):
    written_at: datetime
    data: str


class Snapshot(NamedTuple):
    created_at: datetime
    id: str

    @classmethod
    def for_transfer(cls, created_at: datetime) -> Snapshot:
        return cls(created_at, f"replication-{created_at:%Y-%m-%d-%H%M%S}")

    @property
    def is_for_transfer(self) -> bool:
        return self.id.startswith("replication-")


@dataclass(slots=True, eq=False)
class EmulatedVolume:
    settings: VolumeSettings
    writes: tuple[Write, ...] = ()
    snapshots: tuple[Snapshot, ...] = ()
    write_times: list[datetime] = field(default_factory=list)  # of client writes, even if later erased
    backed_up_at: datetime | None = None  # when its latest backup started or ended
    name: str = field(init=False)
    path: ResourcePath = field(init=False)

    def __post_init__(self) -> None:
        self.path = self.settings.path
        self.name = self.path.volume_name

    def assign_vault(self, vault_name: str) -> None:
        api_fields = dict(self.settings.api_fields)
        if "backupConfig" in api_fields:
            config = api_fields["backupConfig"]
            api_fields["backupConfig"] = {**(config if isinstance(config, Mapping) else {}), "backupVault": vault_name}
        self.settings = replace(self.settings, backup_vault=vault_name, api_fields=api_fields)

    def sync_settings_from(self, other: EmulatedVolume) -> None:
        """Copy the settings that Google syncs between the two volumes of a replication from `other`."""
        unsynced_fields = UNSYNCED_FIELDS
        if self.path.project != other.path.project or ON_PREMISES_LOCATION in (self.path.location, other.path.location):
            unsynced_fields |= {"exportPolicy"}
        retained_fields = {name: value for name, value in self.settings.api_fields.items() if name in unsynced_fields}
        synced_fields = {
            name: value for name, value in other.settings.api_fields.items() if name not in unsynced_fields
        }
        if retained_fields | synced_fields != self.settings.api_fields:
            self.settings = replace(self.settings, api_fields=retained_fields | synced_fields)


@dataclass(slots=True)
class Backup:
    name: str
    source_volume: str
    created_at: datetime
    writes: tuple[Write, ...]
    description: str
    labels: Mapping[str, str]
    state: Literal["CREATING", "READY", "ERROR"] = "CREATING"


@dataclass(slots=True)
class Vault:
    retention_days: int = 0
    backups: dict[str, Backup] = field(default_factory=dict)  # by id
