"""The results of `diagnostics`. Importing these does not load Google's SDK."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta

from replication.integrations.netapp.types import ApiFailure, Operation, ReplicationEndpoint


@dataclass(frozen=True)
class PermissionTestResult:
    missing_permissions: tuple[str, ...]
    # The local clock minus Google's, or None if the response had no `date` header.
    host_clock_lead: timedelta | None


@dataclass(frozen=True)
class SnapshotSample:
    """The newest listed `replication-…` snapshot of a mirrored destination, and its statistics' recovery point."""

    newest_snapshot_at: datetime | None
    recovery_point: datetime | None


@dataclass(frozen=True)
class ApiSample:
    """Sampled responses from one or more projects. Anything that could not be read is omitted."""

    page_sizes: list[int] = field(default_factory=list)  # of every page but the last
    unreachable_locations: list[str] = field(default_factory=list)  # in Google's format
    locations: list[str] = field(default_factory=list)
    volume_states: list[tuple[str, str]] = field(default_factory=list)
    endpoints: list[ReplicationEndpoint] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    # The volumes for which Cloud Monitoring has a series with matching label values.
    monitored_volumes: list[str] = field(default_factory=list)
    snapshot_samples: list[SnapshotSample] = field(default_factory=list)

    def __add__(self, other: ApiSample) -> ApiSample:
        return ApiSample(*(getattr(self, item.name) + getattr(other, item.name) for item in fields(self)))


@dataclass(frozen=True)
class ProjectProbe:
    """The result of `probe_project`."""

    project: str
    permission_test: PermissionTestResult | ApiFailure
    # The error of its volume listing.
    failure: ApiFailure | None = None
    volume_count: int = 0
    api_sample: ApiSample = field(default_factory=ApiSample)
    ontap_pools: Sequence[str] | ApiFailure = ()
