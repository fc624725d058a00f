"""Reading when Mirrordeck was last interrupted, and whether its workers have run since."""

from datetime import datetime, timedelta

from replication.common.runtime.models import Continuity, Heartbeat

HEARTBEAT_TIMEOUT = timedelta(seconds=30)


def get_last_interruption_time() -> datetime | None:
    """Return when Mirrordeck last detected an interval in which no process ran, or a clock setback.

    The result is current inside any `audited_transaction()`, and is earlier than that transaction's `now`.

    After a clock setback, the times inside an older plan can be later than the result, because a plan is immutable.
    The `created_at` of an open request, except a promote, is shifted with the clock: compare the earlier of the two.
    """
    return Continuity.objects.values_list("interrupted_at", flat=True).get()


def get_unresponsive_queues(now: datetime) -> dict[str, datetime]:
    """Return the last heartbeat of each queue whose worker or scheduler has stopped."""
    return dict(Heartbeat.objects.filter(received_at__lt=now - HEARTBEAT_TIMEOUT).values_list("queue", "received_at"))
