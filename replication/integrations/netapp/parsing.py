"""Converts Google's messages to the dataclasses of `types`.

The functions read the raw protobufs, which are faster than the SDK's wrappers and distinguish an absent field from
a zero. Only the fields named here are ever read, which keeps peering passphrases out of the product.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import proto
from google.cloud import netapp_v1
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from replication.integrations.netapp.errors import GoogleApiError, sanitize_api_text
from replication.integrations.netapp.names import ONTAP_VOLUME, VolumeName
from replication.integrations.netapp.types import (
    UNRECOGNIZED_STATE,
    AccessLevel,
    BackupVault,
    ClientAccess,
    ErrorCategory,
    ExportRule,
    MountPath,
    ReplicationEndpoint,
    VolumeResource,
)


def _get_enum_names(message: type[proto.Message], field: str) -> dict[int, str]:
    values = message.pb().DESCRIPTOR.fields_by_name[field].enum_type.values
    return {value.number: value.name for value in values if value.number}


_Replication = netapp_v1.Replication
_MIRROR_STATES = _get_enum_names(_Replication, "mirror_state")
_REPLICATION_STATES = {0: ""} | _get_enum_names(_Replication, "state")
_VOLUME_STATES = {0: ""} | _get_enum_names(netapp_v1.Volume, "state")
_BACKUP_STATES = _get_enum_names(netapp_v1.Backup, "state")
_SCHEDULES = _get_enum_names(_Replication, "replication_schedule")
_SERVICE_LEVELS = {number: name.title() for number, name in _get_enum_names(netapp_v1.Volume, "service_level").items()}
_PROTOCOLS = {
    number: name.replace("NFSV", "NFSv") for number, name in _get_enum_names(netapp_v1.Volume, "protocols").items()
}
_REPLICATION_SNAPSHOT_PATTERN = re.compile(r"/replication-(\d{4}-\d\d-\d\d-\d{6})$")

PROJECT_LOCATION_REGEX = r"projects/[\w.:-]+/locations/[\w-]+"
VOLUME_NAME_PATTERN = re.compile(rf"{PROJECT_LOCATION_REGEX}/volumes/[\w.-]+")
REPLICATION_NAME_PATTERN = re.compile(rf"{VOLUME_NAME_PATTERN.pattern}/replications/[\w.-]+")
# A time outside this range is invalid, and could overflow in date arithmetic.
_MIN_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_MAX_TIME = datetime(3000, 1, 1, tzinfo=UTC)
_MAX_DURATION_SECONDS = 2**31 - 1


def parse_volumes(page: netapp_v1.ListVolumesResponse) -> list[VolumeResource]:
    return [
        VolumeResource(
            name=VolumeName(_validate_name(volume.name, VOLUME_NAME_PATTERN)),
            capacity_gib=volume.capacity_gib,
            used_gib=volume.used_gib,
            service_level=_SERVICE_LEVELS.get(volume.service_level, ""),
            has_replication=volume.has_replication,
            mounts=tuple(
                MountPath(_PROTOCOLS.get(option.protocol, ""), option.export_full) for option in volume.mount_options
            ),
            labels=dict(volume.labels),
            state=_VOLUME_STATES.get(volume.state, UNRECOGNIZED_STATE),
            state_details=sanitize_api_text(volume.state_details),
            access=_parse_client_access(volume),
        )
        for volume in netapp_v1.ListVolumesResponse.pb(page).volumes
    ]


def _parse_client_access(volume: netapp_v1.Volume) -> ClientAccess:
    """`volume` is the raw protobuf, which has the same fields as the SDK's wrapper."""
    return ClientAccess(
        protocols=tuple(_PROTOCOLS[number] for number in volume.protocols if number in _PROTOCOLS),
        network=sanitize_api_text(volume.network),
        share_name=sanitize_api_text(volume.share_name),
        export_rules=tuple(
            ExportRule(sanitize_api_text(clients), protocol, _parse_access_level(rule))
            for rule in volume.export_policy.rules
            for clients in rule.allowed_clients.replace(",", " ").split()
            for protocol, is_enabled in (("NFSv3", rule.nfsv3), ("NFSv4", rule.nfsv4))
            if is_enabled or not (rule.nfsv3 or rule.nfsv4)
        ),
        is_block=bool(volume.block_devices),
        has_host_group=any(device.host_groups for device in volume.block_devices),
    )


def _parse_access_level(rule: netapp_v1.SimpleExportPolicyRule) -> AccessLevel:
    """Return the highest level that `rule` grants, with or without Kerberos."""
    if rule.kerberos_5_read_write or rule.kerberos_5i_read_write or rule.kerberos_5p_read_write:
        return AccessLevel.READ_WRITE
    if rule.access_type == netapp_v1.AccessType.READ_NONE:
        has_kerberos = rule.kerberos_5_read_only or rule.kerberos_5i_read_only or rule.kerberos_5p_read_only
        return AccessLevel.READ_ONLY if has_kerberos else AccessLevel.NONE
    return AccessLevel.READ_ONLY if rule.access_type == netapp_v1.AccessType.READ_ONLY else AccessLevel.READ_WRITE


def parse_endpoint(replication: netapp_v1.Replication) -> ReplicationEndpoint | None:
    """Return None while Google does not name the peer volume, as when the replication is being created."""
    raw = _Replication.pb(replication)
    own_volume = VolumeName.from_resource_name(_validate_name(raw.name, REPLICATION_NAME_PATTERN))
    # Unlike `raw.name`, these two may have a project number in place of the id.
    named_source = VolumeName.from_resource_name(raw.source_volume)
    named_destination = VolumeName.from_resource_name(raw.destination_volume)
    is_external = bool(raw.hybrid_replication_type)
    mirror_state = _MIRROR_STATES.get(raw.mirror_state, UNRECOGNIZED_STATE)

    is_source = raw.role == _Replication.ReplicationRole.SOURCE
    matches_source = named_source.short_name == own_volume.short_name
    matches_destination = named_destination.short_name == own_volume.short_name
    if not is_external and matches_source != matches_destination:
        if raw.role and is_source != matches_source:
            mirror_state = UNRECOGNIZED_STATE  # the role and the volumes contradict each other
        is_source = matches_source
    own_project = named_source.project if is_source else named_destination.project
    peer_volume = named_destination if is_source else named_source
    if is_external:
        peer_volume = ONTAP_VOLUME
    elif not VOLUME_NAME_PATTERN.fullmatch(peer_volume):
        return None

    stats = raw.transfer_stats
    updated_at = parse_timestamp(stats.update_time)
    lag = _parse_duration(stats.lag_duration) if stats.HasField("lag_duration") else None
    duration = _parse_duration(stats.last_transfer_duration) if stats.HasField("last_transfer_duration") else None
    state_error = raw.state_details if raw.state == _Replication.State.ERROR else ""
    return ReplicationEndpoint(
        name=raw.name,
        source=own_volume if is_source else peer_volume,
        destination=peer_volume if is_source else own_volume,
        mirror_state=mirror_state,
        schedule=_SCHEDULES.get(raw.replication_schedule, ""),
        is_healthy=raw.healthy if raw.HasField("healthy") else None,
        is_external=is_external,
        transfer_error=sanitize_api_text(stats.last_transfer_error or state_error),
        recovery_point=updated_at - lag if updated_at and lag is not None else None,
        last_transfer_at=parse_timestamp(stats.last_transfer_end_time),
        last_transfer_seconds=None if duration is None else int(duration.total_seconds()),
        transferred_bytes=stats.transfer_bytes if stats.HasField("transfer_bytes") else None,
        created_at=parse_timestamp(raw.create_time),
        project_number=own_project if own_project.isdigit() else "",
        labels=dict(raw.labels),
        replication_state=_REPLICATION_STATES.get(raw.state, UNRECOGNIZED_STATE),
    )


def parse_snapshot_times(page: netapp_v1.ListSnapshotsResponse) -> list[datetime]:
    """Return the time in the name of each `replication-YYYY-MM-DD-HHMMSS` snapshot, if it is valid."""
    snapshot_times = []
    for snapshot in netapp_v1.ListSnapshotsResponse.pb(page).snapshots:
        if match := _REPLICATION_SNAPSHOT_PATTERN.search(snapshot.name):
            with suppress(ValueError):  # a user can create a snapshot with any name
                snapshot_times.append(datetime.strptime(match[1], "%Y-%m-%d-%H%M%S").replace(tzinfo=UTC))
    return [time for time in snapshot_times if _MIN_TIME <= time < _MAX_TIME]


def parse_vaults(page: netapp_v1.ListBackupVaultsResponse) -> list[BackupVault]:
    """Return the vaults that are ready and accept manual backups, which a cross-region destination does not."""
    vaults = []
    for raw in netapp_v1.ListBackupVaultsResponse.pb(page).backup_vaults:
        if raw.state == netapp_v1.BackupVault.State.READY and not raw.source_backup_vault:
            policy = raw.backup_retention_policy
            retention_days = policy.backup_minimum_enforced_retention_days if policy.manual_backup_immutable else 0
            vaults.append(BackupVault(raw.name, retention_days))
    return vaults


def parse_ontap_pools(page: netapp_v1.ListStoragePoolsResponse) -> list[str]:
    """Return `PROJECT/LOCATION/POOL` for each pool in ONTAP mode."""
    pools = netapp_v1.ListStoragePoolsResponse.pb(page).storage_pools
    return [
        sanitize_api_text("/".join(pool.name.split("/")[1::2])) for pool in pools if pool.mode == netapp_v1.Mode.ONTAP
    ]


def parse_backup_state(backup: netapp_v1.Backup) -> str:
    return _BACKUP_STATES.get(netapp_v1.Backup.pb(backup).state, UNRECOGNIZED_STATE)


def parse_unreachable_location(name: str) -> str:
    """Return the location in an entry of `unreachable`, which may be a location's id or any resource's name."""
    _, separator, path = name.partition("locations/")
    return sanitize_api_text(path.partition("/")[0] if separator else name.rstrip("/").rpartition("/")[2])


def parse_timestamp(timestamp: Timestamp) -> datetime | None:
    """Return None if `timestamp` is unset or invalid."""
    with suppress(ValueError, OverflowError):
        if _MIN_TIME <= (time := timestamp.ToDatetime(UTC)) < _MAX_TIME:
            return time
    return None


def _parse_duration(duration: Duration) -> timedelta | None:
    """Return None if `duration` is invalid."""
    with suppress(ValueError):
        if abs(duration.seconds) <= _MAX_DURATION_SECONDS:
            return duration.ToTimedelta()
    return None


def _validate_name(name: str, pattern: re.Pattern[str]) -> str:
    """Return `name`, or raise `GoogleApiError`. Skipping its resource instead would look like a deletion (rule 9)."""
    if not pattern.fullmatch(name):
        raise GoogleApiError(
            ErrorCategory.ERROR, f"Google returned a resource with the invalid name {sanitize_api_text(name)!r}."
        )
    return name
