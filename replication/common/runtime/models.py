"""The liveness of the installation and of its workers."""

from django.db import models

from replication.common.runtime.domain import ActivityRecord


class Continuity(models.Model):
    """One row. `active_at`, `run_id` and `boot_id` are the latest `ActivityRecord`."""

    # Null until a process first runs on this database.
    active_at = models.DateTimeField(null=True)
    run_id = models.TextField(default="")
    boot_id = models.TextField(default="")
    # When the latest interruption was detected.
    interrupted_at = models.DateTimeField(null=True)

    @property
    def activity(self) -> ActivityRecord | None:
        return ActivityRecord(self.active_at, self.run_id, self.boot_id) if self.active_at else None


class Heartbeat(models.Model):
    """When a worker last received a scheduled message from its queue."""

    queue = models.TextField(primary_key=True)
    received_at = models.DateTimeField()
