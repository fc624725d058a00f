"""Builds the API's messages from the model. They are raw protobufs, since proto-plus is ten times slower to build."""

import re
import zlib
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import lru_cache

from google.cloud import netapp_v1
from google.cloud.location import locations_pb2
from google.protobuf import any_pb2
from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2

from replication.emulator.behaviour import Behaviour, HealthReporting, LagReporting
from replication.emulator.errors import ApiError, build_invalid_argument_error
from replication.emulator.names import ResourcePath, compute_project_number, get_region
from replication.emulator.pair import EmulatedPair, Mirror
from replication.emulator.volume import EmulatedVolume, Snapshot, VolumeSettings

PEERING_PASSPHRASE = "emulator-passphrase"

VolumeMessage: type[Message] = netapp_v1.Volume.pb()
ReplicationMessage: type[Message] = netapp_v1.Replication.pb()
PoolMessage: type[Message] = netapp_v1.StoragePool.pb()
SnapshotMessage: type[Message] = netapp_v1.Snapshot.pb()


def build_message(message_type: type[Message], **fields: object) -> Message:
    """Return a `message_type` with `fields`. A field whose value is None stays unset."""
    return message_type(**fields)


def merge_json(message: Message, *patches: Mapping[str, object]) -> Message:
    """Merge `patches`, in the API's JSON form, into `message` and return it.

    An object is merged, a list or a map is replaced, and None clears the field.
    Raise INVALID_ARGUMENT for an unknown field or an invalid value.
    """
    try:
        for patch in patches:
            ParseDict(dict(patch), message)
    except ParseError as error:
        raise build_invalid_argument_error(str(error)) from None
    return message


def pack_message(message: Message) -> any_pb2.Any:
    packed = any_pb2.Any()
    packed.Pack(message)
    return packed


def build_status_message(error: ApiError) -> Message:
    details = []
    if error.reason:
        metadata = {"service": "netapp.googleapis.com"}
        if error.consumer:
            metadata["consumer"] = error.consumer
        info = error_details_pb2.ErrorInfo(reason=error.reason, domain="googleapis.com", metadata=metadata)
        details.append(pack_message(info))
    return build_message(status_pb2.Status, code=error.code, message=error.message, details=details)


def build_location_message(path: ResourcePath) -> Message:
    labels = {"cloud.googleapis.com/region": get_region(path.location)}
    return build_message(locations_pb2.Location, name=path.parent, location_id=path.location, labels=labels)


def build_snapshot_message(volume: EmulatedVolume, snapshot: Snapshot) -> Message:
    name = f"{volume.name}/snapshots/{snapshot.id}"
    return build_message(
        SnapshotMessage,
        name=name,
        state="READY",
        create_time=snapshot.created_at,
        used_bytes=_get_transfer_bytes(volume),
    )


def build_volume_message(volume: EmulatedVolume, pair: EmulatedPair | None, behaviour: Behaviour) -> Message:
    state: str = behaviour.destination_state if pair and pair.is_read_only(volume) else "READY"
    if volume.settings.is_key_disabled and behaviour.disabled_key_state != "READY":
        state = behaviour.disabled_key_state
    return _build_cached_volume_message(volume.settings, state, pair is not None)


@lru_cache(maxsize=50_000)
def _build_cached_volume_message(settings: VolumeSettings, state: str, has_replication: bool) -> Message:
    path = settings.path
    is_zonal = get_region(path.location) != path.location
    service_level = settings.service_level or ("FLEX" if is_zonal else "PREMIUM")
    region = ResourcePath(path.project, get_region(path.location)).parent
    backup_config: dict[str, object] = {}
    if vault_name := settings.get_vault_name():
        backup_config["backup_vault"] = vault_name
    if settings.backup_policy:
        backup_config |= {"backup_policies": [f"{region}/backupPolicies/nightly"], "scheduled_backup_enabled": True}
    message = build_message(
        VolumeMessage,
        name=path.volume_name,
        state=state,
        state_details="Available for use",
        create_time=settings.created_at,
        share_name=path.resource_id,
        storage_pool=f"{service_level.lower()}-{path.location}",
        network=f"projects/{compute_project_number(path.project)}/global/networks/default",
        service_level=service_level,
        capacity_gib=settings.capacity_gib,
        used_gib=settings.capacity_gib * 3 // 5 if settings.used_gib is None else settings.used_gib,
        protocols=settings.protocols,
        mount_options=[_build_mount_option(path, protocol) for protocol in settings.protocols],
        security_style="NTFS" if "SMB" in settings.protocols else "UNIX",
        unix_permissions=None if "SMB" in settings.protocols else "0770",
        encryption_type="SERVICE_MANAGED",
        labels=settings.labels,
        description=settings.description,
        has_replication=has_replication,
        backup_config=backup_config or None,
        zone=path.location if is_zonal else None,
    )
    for field in settings.api_fields:
        message.ClearField(re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", field))
    return merge_json(message, settings.api_fields, *settings.overrides)


def _build_mount_option(path: ResourcePath, protocol: str) -> dict[str, str]:
    seed = zlib.crc32(path.parent.encode())
    share_name = path.resource_id
    address = f"10.{seed % 200 + 16}.{seed // 200 % 250}.4"
    if protocol == "SMB":
        export = share_name
        export_full = rf"\\netapp-{seed % 0x10000:04x}.corp.example.com\{share_name}"
        instructions = f"net use Z: {export_full}"
    else:
        export = f"/{share_name}"
        export_full = f"{address}:/{share_name}"
        version = "3" if protocol == "NFSV3" else "4.1"
        instructions = f"sudo mount -t nfs -o rw,hard,vers={version},tcp {export_full} {export}"
    return {
        "export": export,
        "export_full": export_full,
        "ip_address": address,
        "protocol": protocol,
        "instructions": instructions,
    }


def build_replication_message(
    pair: EmulatedPair, volume: EmulatedVolume, behaviour: Behaviour, now: datetime
) -> Message:
    """Return the replication as `volume` reports it, which lags the actual state by the configured staleness."""
    stale_seconds = behaviour.stale_seconds + (behaviour.source_stale_seconds if volume is pair.source else 0)
    as_of = now - timedelta(seconds=stale_seconds)
    reported_mirror = pair.get_mirror_at(as_of)
    as_of = max(as_of, reported_mirror.started_at)
    roles_mirror = reported_mirror if behaviour.stale_roles else pair.mirror
    lag_reporting, health_reporting = _get_reporting_modes(reported_mirror, behaviour)
    fields: dict[str, object] = {
        "name": pair.get_replication_name(volume, behaviour),
        "state": "READY",
        "role": "SOURCE" if volume.name == roles_mirror.source else "DESTINATION",
        "source_volume": _format_volume_name(roles_mirror.source, behaviour),
        "destination_volume": _format_volume_name(roles_mirror.destination, behaviour),
        "replication_schedule": pair.schedule,
        "mirror_state": reported_mirror.state,
        "healthy": {"frozen": reported_mirror.is_healthy, "healthy": True, "unhealthy": False, "absent": None}[
            health_reporting
        ],
        "create_time": pair.original_source.settings.created_at,
        "labels": pair.labels,
        "description": pair.description or None,
        "transfer_stats": _build_transfer_stats(
            reported_mirror,
            _get_transfer_bytes(pair.original_source),
            _compute_lag(reported_mirror, lag_reporting, as_of),
            as_of,
        ),
    }
    if pair.is_hybrid:
        fields |= _build_hybrid_fields(volume, is_outbound=volume.name == roles_mirror.source)
    return merge_json(build_message(ReplicationMessage, **fields), *pair.overrides)


def _get_reporting_modes(reported_mirror: Mirror, behaviour: Behaviour) -> tuple[LagReporting, HealthReporting]:
    if reported_mirror.state == "STOPPED":
        return behaviour.lag_while_stopped, behaviour.healthy_while_stopped
    if reported_mirror.is_just_reversed:
        return behaviour.lag_after_reverse, behaviour.healthy_after_reverse
    return "growing", "frozen"


def _compute_lag(reported_mirror: Mirror, lag_reporting: LagReporting, as_of: datetime) -> timedelta | None:
    if reported_mirror.recovery_point is None or lag_reporting == "absent":
        return None
    if lag_reporting == "zero":
        return timedelta()
    return (
        reported_mirror.stopped_or_reversed_at if lag_reporting == "frozen" else as_of
    ) - reported_mirror.recovery_point


def _build_transfer_stats(
    reported_mirror: Mirror, bytes_per_transfer: int, lag: timedelta | None, as_of: datetime
) -> dict[str, object]:
    statistics: dict[str, object] = {"update_time": as_of}
    if lag is not None:
        statistics["lag_duration"] = lag
    if not reported_mirror.is_healthy:
        statistics["last_transfer_error"] = "The scheduled transfer did not complete."
    if reported_mirror.last_transfer_ended_at:
        statistics |= {
            "last_transfer_end_time": reported_mirror.last_transfer_ended_at,
            "last_transfer_duration": reported_mirror.last_transfer_duration,
            "last_transfer_bytes": bytes_per_transfer,
            "total_transfer_duration": reported_mirror.total_transfer_duration,
            "transfer_bytes": bytes_per_transfer * reported_mirror.transfer_count,
        }
    return statistics


def _build_hybrid_fields(volume: EmulatedVolume, *, is_outbound: bool) -> dict[str, object]:
    peering = {
        "passphrase": PEERING_PASSPHRASE,
        "command": "cluster peer create -ipspace Default -peer-addrs 10.8.0.4",
        "peer_cluster_name": "ontap-dc1",
        "peer_svm_name": "svm1",
        "peer_volume_name": volume.path.resource_id.replace("-", "_"),
    }
    fields: dict[str, object] = {"hybrid_peering_details": peering, "cluster_location": "dc1"}
    if not is_outbound:
        return fields | {"hybrid_replication_type": "ONPREM_REPLICATION", "source_volume": None}
    # The ONTAP system manages an outbound mirror, so Google cannot report its state.
    return fields | {
        "hybrid_replication_type": "REVERSE_ONPREM_REPLICATION",
        "state": "EXTERNALLY_MANAGED_REPLICATION",
        "mirror_state": "EXTERNALLY_MANAGED",
        "destination_volume": None,
        "healthy": None,
        "transfer_stats": None,
    }


def _format_volume_name(name: str, behaviour: Behaviour) -> str:
    if not behaviour.project_numbers:
        return name
    _, project, path = name.split("/", 2)
    return f"projects/{compute_project_number(project)}/{path}"


def _get_transfer_bytes(volume: EmulatedVolume) -> int:
    """Return a plausible size for one incremental transfer."""
    return volume.settings.capacity_gib * 96 * 1024
