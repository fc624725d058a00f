"""Record every change to the release's emulator, so that a later emulator can replay them."""

from django.utils import timezone


class EmulatorRecorder:
    def __init__(self, cloud):
        self.cloud = cloud
        self.events = []

    def call(self, method, *arguments, **options):
        """Call `method` of the emulator's `Cloud` and record it."""
        self._record_event(timezone.now(), type=method, arguments=arguments, options=options)
        getattr(self.cloud, method)(*arguments, **options)

    def set_behaviour(self, **options):
        self._record_event(timezone.now(), type="set_behaviour", options=options)
        for name, value in options.items():
            setattr(self.cloud.behaviour, name, value)

    def get_events(self):
        """Return the recorded events and the accepted RPCs, in chronological order."""
        requests = [self._to_rpc_event(call) for call in self.cloud.calls if call.accepted]
        return sorted(self.events + requests, key=lambda event: event["at"])

    def _record_event(self, at, **fields):
        self.events.append({"at": at.isoformat(timespec="microseconds"), **fields})

    def _to_rpc_event(self, call):
        if call.method == "CreateBackup":
            vault_name, backup_id = self.cloud._world.operations[call.operation].target.split("/backups/")
            backup = next(vault[backup_id] for vault in self.cloud._world.vaults.values() if backup_id in vault)
            fields = {"source_volume": backup.source_volume, "description": backup.description}
            request = {"parent": vault_name, "backup_id": backup_id, "backup": fields}
        else:
            request = {"name": call.name, "force": True} if call.force else {"name": call.name}
        at = call.at.isoformat(timespec="microseconds")
        return {"at": at, "type": "rpc", "method": call.method, "request": request, "operation": call.operation}
