"""The Python API of the emulator, which tests and the control API call."""

from dataclasses import replace

from replication.emulator.errors import ApiError, StatusCode, build_invalid_argument_error
from replication.emulator.faults import (
    CallLogEntry,
    DenialReason,
    FaultKind,
    InjectedFault,
    Outage,
    OutageMode,
    ReplicationVerb,
    RpcMethod,
)
from replication.emulator.fleet_builder import FleetBuilder, require_choice
from replication.emulator.names import get_region
from replication.emulator.pair import Mirror
from replication.emulator.replication_operations import (
    check_preconditions,
    get_outage_error,
    start_replication_operation,
)
from replication.emulator.volume import EmulatedVolume, Snapshot, Write


class Cloud(FleetBuilder):
    """Thread-safe. A volume is given by its full name, and a pair by either of its volumes."""

    # Volume contents and transfers.

    def write(self, volume: str, data: str) -> None:
        """Append `data` to the contents of `volume`. Raise `ApiError` if it is a mirrored destination."""
        with self._lock_state() as state:
            target_volume = self._get_writable_volume(volume)
            target_volume.writes += (Write(state.now, data),)
            target_volume.write_times.append(state.now)

    def add_snapshot(self, volume: str, snapshot_id: str) -> None:
        with self._lock_state() as state:
            self._get_writable_volume(volume).snapshots += (Snapshot(state.now, snapshot_id),)

    def _get_writable_volume(self, name: str) -> EmulatedVolume:
        volume = self._state.get_volume(name)
        pair = self._state.pairs.get(name)
        if pair and pair.is_read_only(volume):
            raise ApiError(StatusCode.FAILED_PRECONDITION, f"'{name}' is a mirrored destination, so it is read-only")
        return volume

    def contents(self, volume: str) -> list[str]:
        with self._lock_state() as state:
            return [write.data for write in state.get_volume(volume).writes]

    def backups(self) -> dict[str, list[str]]:
        """Return the contents of each READY backup, by its full name."""
        with self._lock_state() as state:
            backups = (backup for vault in state.vaults.values() for backup in vault.backups.values())
            ready_backups = (backup for backup in backups if backup.state == "READY")
            return {backup.name: [write.data for write in backup.writes] for backup in ready_backups}

    def mirror(self, volume: str) -> Mirror:
        """Return the actual state of the pair, which the API may report only after a delay."""
        with self._lock_state() as state:
            return state.get_pair(volume).mirror

    def transfer(self, volume: str) -> None:
        """Start a transfer and complete it immediately."""
        with self._lock_state() as state:
            if state.get_pair(volume).is_disconnected:
                raise build_invalid_argument_error("Cannot transfer while the location of either volume is down.")
            self.begin_transfer(volume, 0)

    def begin_transfer(self, volume: str, seconds: float) -> None:
        with self._lock_state() as state:
            pair = state.get_pair(volume)
            if pair.mirror.state == "STOPPED":
                raise build_invalid_argument_error("Cannot transfer while the mirror is stopped.")
            pair.start_unscheduled_transfer(state.now, seconds)

    # Out-of-band changes and faults.

    def outside(self, verb: ReplicationVerb, volume: str, force: bool = False) -> str:
        """Run `verb` as another API client would, and return the name of its operation. The call log omits it.

        Raise `ApiError`, and start no operation, if it would fail.
        """
        require_choice(verb, ReplicationVerb)
        with self._lock_state() as state:
            pair = state.get_pair(volume)
            target_volume = state.get_volume(volume)
            if state.is_volume_down(target_volume):
                raise ApiError(StatusCode.UNAVAILABLE, f"{target_volume.path.location} is down")
            if error := check_preconditions(state, verb, pair, force=force) or get_outage_error(state, verb, pair):
                raise error
            return start_replication_operation(state, verb, target_volume, force=force, seconds=0).name

    def disable_key(self, volume: str) -> None:
        """Disable the volume's customer-managed key, which makes a resume or a reverse of its replication fail."""
        with self._lock_state() as state:
            target_volume = state.get_volume(volume)
            target_volume.settings = replace(target_volume.settings, is_key_disabled=True)

    def enable_key(self, volume: str) -> None:
        with self._lock_state() as state:
            target_volume = state.get_volume(volume)
            target_volume.settings = replace(target_volume.settings, is_key_disabled=False)

    def forget_operations(self) -> None:
        with self._lock_state() as state:
            state.operations.clear()
            state.operations_by_project.clear()

    def take_down(self, location: str, mode: OutageMode = "fail") -> None:
        """Make calls to `location` fail or hang. A region includes its zones."""
        require_choice(mode, OutageMode)
        self._set_outage(location, mode)

    def bring_back(self, location: str) -> None:
        self._set_outage(location, None)

    def _set_outage(self, location: str, mode: OutageMode | None) -> None:
        with self._lock_state() as state:
            previous_outage = state.fault_injector.outages.pop(location, None)
            if mode:
                state.fault_injector.outages[location] = Outage(mode, state.now)
            for pair in state.pairs.values():
                state.update_connectivity(pair)
            if previous_outage:
                state.fault_injector.past_outages.append((location, previous_outage.started_at, state.now))
                previous_outage.end_future.set_result(None)

    def allow(self, project: str) -> None:
        """Undo `deny` and `disable_api`. An unknown project is created, with no volumes."""
        self._set_denial(project, None)

    def deny(self, project: str, reason: DenialReason = "IAM_PERMISSION_DENIED") -> None:
        """Reject every call in `project` with PERMISSION_DENIED, and `reason` in its ErrorInfo."""
        require_choice(reason, DenialReason)
        self._set_denial(project, reason)

    def grant(self, project: str, permissions: list[str]) -> None:
        """Give the caller exactly `permissions` in `project`. By default it has every permission."""
        with self._lock_state() as state:
            state.fault_injector.permissions_by_project[project] = permissions

    def disable_api(self, project: str) -> None:
        self._set_denial(project, "SERVICE_DISABLED")

    def _set_denial(self, project: str, reason: DenialReason | None) -> None:
        with self._lock_state() as state:
            state.fault_injector.add_project(project)
            state.fault_injector.denials_by_project[project] = reason

    def inject(
        self,
        method: RpcMethod,
        kind: FaultKind,
        *,
        code: int = StatusCode.INTERNAL,
        times: int = 1,
        target: str = "",
        seconds: float = 0,
    ) -> None:
        """Apply the fault `kind` to the next `times` calls of `method` whose resource name contains `target`.

        A call that a denial, an outage or the quota rejects does not count. docs/emulator.md describes each kind.
        """
        require_choice(method, RpcMethod)
        require_choice(kind, FaultKind)
        with self._lock_state() as state:
            state.fault_injector.faults.append(InjectedFault(method, kind, StatusCode(code), times, target, seconds))

    def clear_faults(self) -> None:
        with self._lock_state() as state:
            state.fault_injector.faults.clear()

    # Inspection.

    @property
    def calls(self) -> list[CallLogEntry]:
        with self._lock_state() as state:
            return state.calls

    @property
    def projects(self) -> list[str]:
        with self._lock_state() as state:
            return list(state.fault_injector.denials_by_project)

    def get_replication_name(self, volume: str) -> str:
        """Return the full name of the replication under `volume`."""
        with self._lock_state() as state:
            return state.get_pair(volume).get_replication_name(state.get_volume(volume), self.behaviour)

    def status(self) -> dict[str, object]:
        with self._lock_state() as state:
            regions = {
                get_region(location)
                for volumes_by_location in state.volumes_by_project.values()
                for location in volumes_by_location
            }
            outage_modes = {location: outage.mode for location, outage in state.fault_injector.outages.items()}
            return {"locations": sorted(regions), "down": outage_modes}
