"""The poller's schedule, lease and last result."""

from datetime import datetime

from django.db import models

from replication.inventory.domain.timing import MAX_READ_AGE


class Poller(models.Model):
    """A singleton row, whose lease lets one poll run at a time."""

    due_at = models.DateTimeField()
    leased_until = models.DateTimeField(null=True)
    # A random id of the poll that took the lease.
    lease_owner = models.UUIDField(null=True)
    finished_at = models.DateTimeField(null=True)
    # `get_stall_time` as of the last poll's end.
    stalled_at = models.DateTimeField(null=True)
    # Google's clock minus the local clock, from the latest poll that could measure it.
    clock_offset = models.DurationField(null=True)
    # Reads deferred to the next poll, to stay within half of a project's quota.
    deferred_read_count = models.PositiveIntegerField(default=0)
    # How many polls it takes to read every pair of the largest project.
    polls_per_full_refresh = models.PositiveIntegerField(default=1)

    def get_stall_time(self, now: datetime) -> datetime | None:
        """Return when polling last became overdue."""
        if self.finished_at and now - self.finished_at > MAX_READ_AGE:
            return self.finished_at + MAX_READ_AGE
        return self.stalled_at
