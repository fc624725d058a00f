"""Detecting heartbeats that a clock setback has left in the future."""

from datetime import datetime

from replication.common.runtime.models import Heartbeat
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW


def get_queues_with_future_heartbeat(now: datetime) -> set[str]:
    """Return the queues whose heartbeat predates a clock setback. A running worker would have shifted it."""
    return set(Heartbeat.objects.filter(received_at__gt=now + MAX_CLOCK_SKEW).values_list("queue", flat=True))
