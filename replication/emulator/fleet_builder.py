"""The methods of `Cloud` that add and configure resources."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal, Unpack, get_args

from replication.emulator.engine import Engine
from replication.emulator.errors import build_already_exists_error, build_invalid_argument_error, build_not_found_error
from replication.emulator.messages import PoolMessage, ReplicationMessage, VolumeMessage, build_message, merge_json
from replication.emulator.names import (
    ON_PREMISES_LOCATION,
    POOL_PATTERN,
    REPLICATION_PATTERN,
    VAULT_PATTERN,
    VOLUME_PATTERN,
    ResourcePath,
    get_region,
)
from replication.emulator.pair import EmulatedPair, Mirror, MirrorState, Schedule
from replication.emulator.replication_operations import start_replication_operation
from replication.emulator.volume import EmulatedVolume, Vault, VolumeOptions, VolumeSettings

type Labels = Mapping[str, str] | None

_DEFAULT_AGE_SECONDS = 30
_INITIAL_TRANSFER_SECONDS = 12
MAX_RETENTION_DAYS = 5475


class FleetBuilder(Engine):
    def add_volume(self, name: str, *, labels: Labels = None, **options: Unpack[VolumeOptions]) -> None:
        path = ResourcePath.parse(name, VOLUME_PATTERN)
        with self._lock_state() as state:
            if name in state.volumes:
                raise build_already_exists_error(name)
            created_at = state.now - timedelta(days=90)
            state.add_volume(VolumeSettings(path, created_at, dict(labels or {}), **options))
            state.fault_injector.add_project(path.project)

    def add_pair(
        self,
        source: str,
        destination: str,
        *,
        schedule: Schedule = "EVERY_10_MINUTES",
        labels: Labels = None,
        destination_labels: Labels = None,
        replication_labels: Labels = None,
        age: float = _DEFAULT_AGE_SECONDS,
        lag: float | None = None,
        healthy: bool = True,
        baseline: bool | Literal["PREPARING"] = False,
        stopped_for: float | None = None,
        **options: Unpack[VolumeOptions],
    ) -> None:
        """Add a replication, and either volume if it does not exist. `labels` and a backup policy go on the source.

        `age`, `lag` and `stopped_for` are in seconds. The recovery point is initially `age` old. With `lag`, it stays
        that old until an unscheduled transfer. A `baseline` lasts until `transfer`. With `stopped_for`, an
        out-of-band operation stopped the pair that long ago.
        """
        require_choice(schedule, Schedule)
        with self._lock_state() as state:
            if source == destination or source in state.pairs or destination in state.pairs:
                raise build_invalid_argument_error("A pair needs two volumes, and a volume is in at most one pair.")
            if source not in state.volumes:
                self.add_volume(source, labels=labels, **options)
            if destination not in state.volumes:
                options["backup_policy"] = False
                self.add_volume(destination, labels=destination_labels, **options)
            now = state.now
            started_at = now - timedelta(seconds=stopped_for or 0)
            state.now = started_at  # until `run_due_timers` below, so that a stop is dated in the past
            initial_mirror = _build_initial_mirror(
                source, destination, started_at, age if lag is None else lag, healthy=healthy
            )
            if baseline:
                baseline_state: MirrorState = "BASELINE_TRANSFERRING" if baseline is True else baseline
                initial_mirror = Mirror(started_at, source, destination, baseline_state, recovery_point=None)
            pair = EmulatedPair(
                source=state.volumes[source],
                destination=state.volumes[destination],
                schedule=schedule,
                labels=dict(replication_labels or {}),
                history=[initial_mirror],
                fixed_lag=None if lag is None else timedelta(seconds=lag),
                is_healthy_with_fixed_lag=healthy,
            )
            state.add_pair(pair)
            if baseline:
                pair.start_unscheduled_transfer(started_at, float("inf"))
            if stopped_for is not None:
                start_replication_operation(state, "stop", pair.destination, force=False, seconds=0)
            state.run_due_timers(now)
            state.update_connectivity(pair)

    def add_hybrid_replication(
        self,
        volume: str,
        *,
        outbound: bool = False,
        schedule: Schedule = "HOURLY",
        lag: float | None = None,
        healthy: bool = True,
        labels: Labels = None,
        **options: Unpack[VolumeOptions],
    ) -> None:
        """Add `volume`, replicated from an ONTAP system, or to one if `outbound`. See `add_pair` for `lag`."""
        require_choice(schedule, Schedule)
        with self._lock_state() as state:
            self.add_volume(volume, labels=labels, **options)
            google_volume = state.volumes[volume]
            ontap_volume = EmulatedVolume(
                replace(google_volume.settings, path=google_volume.path._replace(location=ON_PREMISES_LOCATION))
            )
            source, destination = (google_volume, ontap_volume) if outbound else (ontap_volume, google_volume)
            initial_mirror = _build_initial_mirror(
                source.name, destination.name, state.now, _DEFAULT_AGE_SECONDS if lag is None else lag, healthy=healthy
            )
            state.pairs[volume] = EmulatedPair(
                source=source,
                destination=destination,
                schedule=schedule,
                labels={},
                history=[initial_mirror],
                is_hybrid=True,
                fixed_lag=None if lag is None else timedelta(seconds=lag),
                is_healthy_with_fixed_lag=healthy,
            )
            state.update_connectivity(state.pairs[volume])

    def add_vault(self, name: str, retention_days: int = 0) -> None:
        """Add a vault. With `retention_days`, its retention policy makes manual backups immutable."""
        path = ResourcePath.parse(name, VAULT_PATTERN)
        if not 0 <= retention_days <= MAX_RETENTION_DAYS:
            raise ValueError(f"retention_days is {retention_days}; it must be from 0 to {MAX_RETENTION_DAYS}")
        if path.location != get_region(path.location):
            raise build_invalid_argument_error(f"A vault is in a region, and {path.location} is a zone.")
        with self._lock_state() as state:
            if path in state.vaults:
                raise build_already_exists_error(name)
            state.vaults[path] = Vault(retention_days)
            state.fault_injector.add_project(path.project)

    def assign_vault(self, volume: str, vault: str | None) -> None:
        """Set the volume's `backupConfig.backupVault` to an existing `vault` in its region, or clear it with None."""
        with self._lock_state() as state:
            target_volume = state.get_volume(volume)
            if vault is not None:
                path = ResourcePath.parse(vault, VAULT_PATTERN)
                if path not in state.vaults:
                    raise build_not_found_error(vault)
                if (path.project, path.location) != (
                    target_volume.path.project,
                    get_region(target_volume.path.location),
                ):
                    raise build_invalid_argument_error(
                        f"Vault '{vault}' is not in the project and region of volume '{volume}'."
                    )
            target_volume.assign_vault(vault or "")

    def add_storage_pool(self, name: str, **fields: object) -> None:
        """Add a READY pool with `fields` in the API's JSON form, such as `mode="ONTAP"`."""
        path = ResourcePath.parse(name, POOL_PATTERN)
        pool = merge_json(
            build_message(PoolMessage, name=name, state="READY", service_level="FLEX", capacity_gib=2048), fields
        )
        with self._lock_state() as state:
            if path in state.pools:
                raise build_already_exists_error(name)
            state.pools[path] = pool
            state.fault_injector.add_project(path.project)

    def override(self, name: str, **fields: object) -> None:
        """Make the volume or replication `name` report `fields`, given in the API's JSON form.

        They are merged into every later response (see `merge_json`), and change no behaviour.
        A replication reports them under both of its volumes.
        """
        with self._lock_state() as state:
            if REPLICATION_PATTERN.fullmatch(name):
                pair, _ = state.get_replication(ResourcePath.parse(name, REPLICATION_PATTERN))
                merge_json(ReplicationMessage(), fields)
                pair.overrides += (fields,)
            else:
                volume = state.get_volume(name)
                merge_json(VolumeMessage(), fields)
                volume.settings = replace(volume.settings, overrides=(*volume.settings.overrides, fields))

    def clear_overrides(self, name: str) -> None:
        with self._lock_state() as state:
            if REPLICATION_PATTERN.fullmatch(name):
                pair, _ = state.get_replication(ResourcePath.parse(name, REPLICATION_PATTERN))
                pair.overrides = ()
            else:
                volume = state.get_volume(name)
                volume.settings = replace(volume.settings, overrides=())

    def delete_pair(self, volume: str) -> None:
        with self._lock_state() as state:
            state.remove_pair(state.get_pair(volume))

    def set_backup_policy(self, volume: str, attached: bool) -> None:
        with self._lock_state() as state:
            target_volume = state.get_volume(volume)
            target_volume.settings = replace(target_volume.settings, backup_policy=attached)


def _build_initial_mirror(
    source: str, destination: str, started_at: datetime, age_seconds: float, *, healthy: bool
) -> Mirror:
    """Return the state after one transfer, whose recovery point is `age_seconds` before `started_at`."""
    recovery_point = started_at - timedelta(seconds=age_seconds)
    duration = timedelta(seconds=min(age_seconds, _INITIAL_TRANSFER_SECONDS))
    return Mirror(
        started_at,
        source,
        destination,
        "MIRRORED",
        recovery_point,
        is_healthy=healthy,
        transfer_count=1,
        last_transfer_ended_at=recovery_point + duration,
        last_transfer_duration=duration,
        total_transfer_duration=duration,
    )


def require_choice(value: str, choices: object) -> None:
    """Raise `ValueError` unless `value` is in the `Literal` type `choices`, so that a typo cannot disable a fault."""
    if value not in get_args(choices):
        raise ValueError(f"{value!r} is not one of {', '.join(get_args(choices))}")
