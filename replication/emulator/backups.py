"""The RPCs for backup vaults and manual backups."""

import re

from google.cloud import netapp_v1
from google.protobuf.message import Message

from replication.emulator.errors import (
    ApiError,
    StatusCode,
    build_already_exists_error,
    build_invalid_argument_error,
    build_not_found_error,
)
from replication.emulator.faults import InjectedFault
from replication.emulator.messages import build_message
from replication.emulator.names import VOLUME_PATTERN, ResourcePath, get_region
from replication.emulator.request import Request, get_page, get_page_by_location
from replication.emulator.state import CloudState, EmulatedOperation
from replication.emulator.volume import Backup, EmulatedVolume, Vault

BACKUP_ID_PATTERN = re.compile(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?")


def create_backup(
    state: CloudState, path: ResourcePath, request: Request, fault: InjectedFault | None
) -> EmulatedOperation:
    if not BACKUP_ID_PATTERN.fullmatch(request.backup_id):
        raise build_invalid_argument_error(
            f"The backup id '{request.backup_id}' does not match {BACKUP_ID_PATTERN.pattern}"
        )
    backups_by_id = _get_vault_backups(state, path)
    volume = _get_source_volume(state, path, request)
    name = f"{path.vault_name}/backups/{request.backup_id}"
    if request.backup_id in backups_by_id:
        raise build_already_exists_error(name)
    _require_assigned_vault(state, volume, path.vault_name)
    _require_backup_capacity(state, path)
    if not volume.settings.get_vault_name():
        volume.assign_vault(path.vault_name)
    volume.backed_up_at = state.now
    backup = Backup(name, volume.name, state.now, volume.writes, request.description, request.labels)
    backups_by_id[request.backup_id] = backup
    was_down_at_start = state.is_volume_down(volume)

    def compute_result() -> ApiError | Message:
        if fault and fault.never_finishes:
            return _build_backup_message(backup)
        if fault and fault.kind == "fail_before_effect":
            del backups_by_id[request.backup_id]
            return fault.build_error()
        backup.state = "ERROR"
        if fault and fault.kind == "fail_after_effect":
            return fault.build_error()
        if was_down_at_start or state.is_volume_down(volume):
            return ApiError(StatusCode.INTERNAL, f"Could not reach {volume.path.location}.")
        backup.state = "READY"
        volume.backed_up_at = state.now
        return _build_backup_message(backup)

    return state.start_operation(path, "create", name, state.behaviour.backup_seconds, compute_result)


def get_backup(state: CloudState, path: ResourcePath, request: Request) -> Message:
    if backup := _get_vault_backups(state, path).get(path.subresource_id):
        return _build_backup_message(backup)
    raise build_not_found_error(request.name)


def list_backups(state: CloudState, path: ResourcePath, request: Request) -> Message:
    page, next_page_token, _ = get_page(state, request, {path.location: list(_get_vault_backups(state, path).values())})
    return build_message(
        netapp_v1.ListBackupsResponse.pb(), backups=map(_build_backup_message, page), next_page_token=next_page_token
    )


def list_vaults(state: CloudState, path: ResourcePath, request: Request) -> Message:
    vaults_by_location: dict[str, list[Message]] = {}
    for vault_path, vault in state.vaults.items():
        if vault_path.project == path.project:
            vaults_by_location.setdefault(vault_path.location, []).append(_build_vault_message(vault_path, vault))
    page, next_page_token, unreachable = get_page_by_location(state, path, request, vaults_by_location)
    response_type = netapp_v1.ListBackupVaultsResponse.pb()
    return build_message(response_type, backup_vaults=page, next_page_token=next_page_token, unreachable=unreachable)


def _get_vault_backups(state: CloudState, path: ResourcePath) -> dict[str, Backup]:
    vault = state.vaults.get(path._replace(subresource_id=""))
    if vault is None:
        raise build_not_found_error(path.vault_name)
    return vault.backups


def _build_vault_message(path: ResourcePath, vault: Vault) -> Message:
    policy = {"backup_minimum_enforced_retention_days": vault.retention_days, "manual_backup_immutable": True}
    return build_message(
        netapp_v1.BackupVault.pb(),
        name=path.vault_name,
        state="READY",
        backup_vault_type="IN_REGION",
        backup_retention_policy=policy if vault.retention_days else None,
    )


def _require_assigned_vault(state: CloudState, volume: EmulatedVolume, vault_name: str) -> None:
    assigned_name = volume.settings.get_vault_name()
    if assigned_name and assigned_name != vault_name:
        raise build_invalid_argument_error(
            f"Volume '{volume.name}' has the vault '{assigned_name}', not '{vault_name}'."
        )
    if not assigned_name and state.behaviour.backup_without_vault == "refuse":
        raise build_invalid_argument_error(f"Volume '{volume.name}' has no backup vault.")


def _get_source_volume(state: CloudState, vault_path: ResourcePath, request: Request) -> EmulatedVolume:
    path = ResourcePath.parse(request.source_volume, VOLUME_PATTERN)
    path = path._replace(project=state.fault_injector.authorize_project(path.project))
    if (path.project, get_region(path.location)) != (vault_path.project, vault_path.location):
        raise build_invalid_argument_error("The vault must be in the same project and region as the volume.")
    return state.get_volume(path.volume_name)


def _require_backup_capacity(state: CloudState, path: ResourcePath) -> None:
    state.require_operation_capacity(path.project)
    limit = state.behaviour.concurrent_backups
    regional_vaults = (vault for vault_path, vault in state.vaults.items() if vault_path.parent == path.parent)
    creating_count = sum(backup.state == "CREATING" for vault in regional_vaults for backup in vault.backups.values())
    if limit is not None and creating_count >= limit:
        raise ApiError(StatusCode.RESOURCE_EXHAUSTED, f"Too many backups are being created in {path.location}.")


def _build_backup_message(backup: Backup) -> Message:
    return build_message(
        netapp_v1.Backup.pb(),
        name=backup.name,
        state=backup.state,
        backup_type="MANUAL",
        source_volume=backup.source_volume,
        create_time=backup.created_at,
        description=backup.description,
        labels=backup.labels,
    )
