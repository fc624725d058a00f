"""Parsed API resources, errors and observations. Importing these does not load Google's SDK."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum
from typing import Protocol

from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW


class AccessLevel(IntEnum):
    NONE = 0
    READ_ONLY = 1
    READ_WRITE = 2


@dataclass(frozen=True, slots=True)
class ExportRule:
    """One client range and one NFS version of a rule in an export policy."""

    clients: str
    protocol: str
    level: AccessLevel


@dataclass(frozen=True, slots=True)
class ClientAccess:
    """The settings of a volume that decide who can mount it, and at which path."""

    protocols: tuple[str, ...] = ()
    network: str = ""
    share_name: str = ""
    # In the policy's order: the first rule that matches a client applies.
    export_rules: tuple[ExportRule, ...] = ()
    is_block: bool = False
    has_host_group: bool = False


STOPPED = "STOPPED"
PREPARING = "PREPARING"
UNRECOGNIZED_STATE = "UNRECOGNISED"
MIRRORED_STATES = frozenset({"MIRRORED", "TRANSFERRING"})
BASELINE_STATES = frozenset({"BASELINE_TRANSFERRING", "PENDING_PEERING"})
# Values of a replication's `state`, which is separate from its `mirrorState`.
FAILED_REPLICATION_STATES = frozenset({"ERROR", "DELETING"})
PENDING_REPLICATION_STATES = frozenset(
    {"CREATING", "PENDING_CLUSTER_PEERING", "PENDING_SVM_PEERING", "PENDING_REMOTE_RESYNC"}
)


class ErrorCategory(StrEnum):
    """Why a call failed. The values are stored."""

    UNREACHABLE = "unreachable"
    DENIED = "denied"
    API_DISABLED = "api_disabled"
    SCOPE_INSUFFICIENT = "scope_insufficient"
    PERIMETER_DENIED = "perimeter_denied"
    QUOTA_PROJECT_DENIED = "quota_project_denied"
    BILLING_DISABLED = "billing_disabled"
    PROJECT_INVALID = "project_invalid"
    CREDENTIALS = "credentials"
    QUOTA = "quota"
    NOT_FOUND = "not_found"
    REFUSED = "refused"  # a failed precondition
    BUSY = "busy"  # ABORTED: another operation holds the resource
    NOT_SENT = "not_sent"  # the call never left this process
    ERROR = "error"


@dataclass(frozen=True, slots=True)
class ApiFailure:
    cause: ErrorCategory
    message: str

    @property
    def is_definite_rejection(self) -> bool:
        """Whether a mutating call that failed this way was certainly not accepted."""
        return self.cause not in (ErrorCategory.UNREACHABLE, ErrorCategory.ERROR)


@dataclass(frozen=True, slots=True)
class LocationStatus:
    """When the volumes of one project in one location were last listed, and any failure since."""

    read_at: datetime | None = None
    failing_since: datetime | None = None
    cause: ErrorCategory | None = None


@dataclass(frozen=True, slots=True)
class MountPath:
    protocol: str
    path: str


@dataclass(frozen=True, slots=True)
class VolumeResource:
    name: VolumeName
    capacity_gib: int
    used_gib: int
    service_level: str
    has_replication: bool
    mounts: tuple[MountPath, ...]
    labels: Mapping[str, str]
    state: str = ""
    state_details: str = ""
    # None in a row that release 0.1.0 stored.
    access: ClientAccess | None = None


@dataclass(frozen=True, slots=True)
class ReplicationEndpoint:
    """A replication as one of its two volumes reports it."""

    name: str
    source: VolumeName
    destination: VolumeName
    mirror_state: str
    schedule: str = ""
    is_healthy: bool | None = None
    is_external: bool = False
    transfer_error: str = ""
    recovery_point: datetime | None = None  # from the statistics, which are less exact than a snapshot
    last_transfer_at: datetime | None = None
    last_transfer_seconds: int | None = None
    transferred_bytes: int | None = None  # cumulative, and may reset
    created_at: datetime | None = None
    # The number of `volume`'s project, if Google uses project numbers in `sourceVolume` and `destinationVolume`.
    project_number: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    # Empty if Google does not report it.
    replication_state: str = ""

    @property
    def volume(self) -> VolumeName:
        return VolumeName.from_resource_name(self.name)

    @property
    def pair_key(self) -> str:
        return compute_pair_key(self.source, self.destination)

    @property
    def is_stopped(self) -> bool:
        return self.mirror_state == STOPPED

    @property
    def mirror_status(self) -> tuple[VolumeName, bool]:
        """The source and whether the mirror is stopped. Two endpoints agree if these are equal."""
        return self.source, self.is_stopped


@dataclass(frozen=True, slots=True)
class Operation:
    """A long-running operation. Its times are on the local clock, within `MAX_CLOCK_SKEW`."""

    name: str
    target: str
    verb: str
    created_at: datetime
    ended_at: datetime | None = None
    error: ApiFailure | None = None
    # Its metadata could not be parsed: its times may be those of the read, and `target` any replication of its
    # location. `target` is empty until `attribute_to_volume` sets it.
    is_malformed: bool = False

    @property
    def volume(self) -> VolumeName:
        """The volume that the call addressed. A project number in `target` is replaced by the project in `name`."""
        target = VolumeName.from_resource_name(self.target)
        return target.with_project(self.name.split("/")[1]) if target.project.isdigit() else target


@dataclass(frozen=True, slots=True)
class WriteSample:
    """Whether Cloud Monitoring saw writes to a volume between two times."""

    start: datetime
    end: datetime
    has_writes: bool


@dataclass(frozen=True, slots=True)
class BackupVault:
    """A backup vault that is ready and accepts manual backups."""

    name: str
    # For how many days a manual backup in this vault cannot be deleted. None if that could not be read.
    retention_days: int | None = 0

    @property
    def id(self) -> str:
        return self.name.rpartition("/")[2]


@dataclass(frozen=True, slots=True)
class ClockMeasurement:
    """Google's clock, from the `date` header of a response."""

    # Truncated to whole seconds.
    google_time: datetime
    # Google's clock minus the local clock: the value nearest zero that the call's duration and the truncation allow.
    offset: timedelta

    @property
    def is_skewed(self) -> bool:
        return abs(self.offset) > MAX_CLOCK_SKEW

    def to_local_time(self, google_time: datetime) -> datetime:
        """Return `google_time` on the local clock. An offset within `MAX_CLOCK_SKEW` is ignored."""
        return google_time - self.offset if self.is_skewed else google_time


class KnownPair(Protocol):
    """The stored state of a pair, as far as reads depend on it."""

    @property
    def key(self) -> str: ...

    @property
    def source(self) -> VolumeName: ...

    @property
    def destination(self) -> VolumeName: ...

    @property
    def is_stopped(self) -> bool: ...

    @property
    def stopped_at(self) -> datetime | None: ...


@dataclass(frozen=True, slots=True)
class ReadRequest:
    """What to read about one pair."""

    # For each: its replication and operations, and its snapshots if it is the destination.
    endpoint_volumes: tuple[VolumeName, ...] = ()
    _: KW_ONLY
    # A volume of which only the operations are read. One call covers every pair in its project and location.
    operations_volume: VolumeName | None = None
    # A volume, and the time from which its write samples are read.
    write_query: tuple[VolumeName, datetime] | None = None
    # The volume whose backup vault and backup policy are read.
    backup_config_volume: VolumeName | None = None
    operation_name: str = ""
    backup_name: str = ""
    # Rule 8: a promote proceeds on the stored state rather than wait long for these reads.
    use_short_timeout: bool = False


@dataclass(frozen=True, slots=True)
class PairObservation:
    """The results of reads about one pair, none of which began before `started_at`."""

    started_at: datetime
    endpoints: tuple[ReplicationEndpoint, ...] = ()
    operations: tuple[Operation, ...] = ()
    # The volumes whose operations were listed in full.
    volumes_with_listed_operations: frozenset[VolumeName] = frozenset()
    # The time of the newest replication snapshot, for each volume whose snapshots were listed.
    snapshot_times: Mapping[VolumeName, datetime | None] = field(default_factory=dict)
    # The volumes that were read successfully and do not have this pair's replication.
    volumes_without_replication: frozenset[VolumeName] = frozenset()
    failures: Mapping[VolumeName, ApiFailure] = field(default_factory=dict)
    # Oldest first. A volume that is missing has no data, which is not the same as no writes.
    write_samples: Mapping[VolumeName, tuple[WriteSample, ...]] = field(default_factory=dict)
    # Why Cloud Monitoring could not be queried for a volume.
    monitoring_failures: Mapping[VolumeName, ApiFailure] = field(default_factory=dict)
    # From a response to a call that began no earlier than `started_at`. None if no response had a `date` header.
    clock: ClockMeasurement | None = None
    # The remaining fields are None if they were not requested, or could not be read.
    # The volume's own vault (`backupConfig.backupVault`), by project id; empty if it has none.
    assigned_vault: str | None = None
    # The vaults of the volume's region, sorted by name.
    vaults: tuple[BackupVault, ...] | None = None
    has_backup_policy: bool | None = None
    backup_state: str | ApiFailure | None = None

    def to_local_time(self, google_time: datetime) -> datetime:
        return self.clock.to_local_time(google_time) if self.clock else google_time

    def get_endpoint(self, volume: VolumeName) -> ReplicationEndpoint | None:
        return next((endpoint for endpoint in self.endpoints if endpoint.volume == volume), None)

    def get_operation(self, name: str) -> Operation | None:
        return next((operation for operation in self.operations if operation.name == name), None)
