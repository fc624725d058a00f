"""Timings, limits, and a switch for each behaviour that Google does not document. The field names are public."""

from dataclasses import dataclass
from typing import Literal

LagReporting = Literal["growing", "frozen", "zero", "absent"]
HealthReporting = Literal["frozen", "healthy", "unhealthy", "absent"]


@dataclass(slots=True)
class Behaviour:
    """Any field may change at any time. `latency` is in real seconds; other durations are on the emulator's clock."""

    latency: float = 0
    quota_per_minute: int | None = 1200
    transfer_seconds: float = 0
    date_header: bool = True

    # While a region is down.
    stop_works_without_source: bool = True
    reads_work_without_peer: bool = True
    wildcard_hangs: bool = False

    # How far responses lag the actual state, and how the two endpoints differ.
    stale_seconds: float = 0
    source_stale_seconds: float = 0
    stale_roles: bool = False
    distinct_replication_ids: bool = False

    # Statistics while stopped, and from a reverse until its first transfer ends.
    lag_while_stopped: LagReporting = "growing"
    healthy_while_stopped: HealthReporting = "frozen"
    lag_after_reverse: LagReporting = "growing"
    healthy_after_reverse: HealthReporting = "frozen"

    sync_works: bool = True
    syncs_per_day: int | None = None

    refuse_at_once: bool = False
    operation_seconds: float = 0
    verbs: Literal["descriptive", "update"] = "descriptive"
    concurrent_operations: int | None = None
    busy_code: Literal["INVALID_ARGUMENT", "ABORTED"] = "INVALID_ARGUMENT"

    project_numbers: bool = False

    page_size: int = 100
    unreachable_format: Literal["id", "name"] = "id"
    lists_zones: bool = False

    destination_state: Literal["READY", "READ_ONLY"] = "READY"
    disabled_key_state: Literal["DISABLED", "ERROR", "READY"] = "DISABLED"

    lists_replication_snapshots: bool = True
    snapshot_listing_delay: float = 0

    backup_policy_blocks_reverse: bool = False
    backup_seconds: float = 0
    concurrent_backups: int | None = 10
    backup_without_vault: Literal["assign", "refuse"] = "assign"
    backup_blocks_reverse: bool = False
    backup_block_seconds: float = 300

    monitoring_labels: Literal["name", "other", "full_name"] = "name"
    monitoring_series: bool = True
    monitoring_during_outage: Literal["gap", "zeros", "error"] = "gap"
    monitoring_delay: float = 0
    monitoring_period: float = 300
