"""Recording that a process is running: the installation's activity time, and each worker's heartbeat."""

from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from replication.common.runtime.domain import ACTIVITY_INTERVAL, ActivityRecord, InterruptionCause, detect_interruption
from replication.common.runtime.models import Continuity, Heartbeat
from replication.common.runtime.process_lock import read_run_id, unregistered_directories

_HEARTBEAT_INTERVAL = timedelta(seconds=5)


def try_record_activity() -> bool:
    """Record that a process is running, without the write lock. After an interruption, only return False."""
    continuity = Continuity.objects.get()
    # The clock is read after the row, so a concurrent writer cannot make the row appear to be in the future.
    current = get_current_activity(timezone.now())
    if get_interruption_cause(continuity, current):
        return False
    update_activity(continuity, current)
    return True


def get_current_activity(now: datetime) -> ActivityRecord:
    return ActivityRecord(now, read_run_id(), _read_boot_id())


@cache
def _read_boot_id() -> str:
    """Return Linux's boot id, which the containers of one host share, or an empty string on other systems."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def get_interruption_cause(continuity: Continuity, current: ActivityRecord) -> InterruptionCause | None:
    cause = detect_interruption(continuity.activity, current)
    if cause is None and settings.DATA_DIR in unregistered_directories:
        return InterruptionCause.RESTART
    return cause


def update_activity(continuity: Continuity, current: ActivityRecord) -> None:
    """Store `current`, at most once per `ACTIVITY_INTERVAL`."""
    if continuity.active_at and current.recorded_at - continuity.active_at >= ACTIVITY_INTERVAL:
        # Conditional, so that a time read before an interruption cannot replace one recorded after it.
        Continuity.objects.filter(active_at=continuity.active_at).update(
            active_at=current.recorded_at, boot_id=current.boot_id
        )


def record_heartbeat(queue: str) -> None:
    """Update the heartbeat of `queue`, at most once per `_HEARTBEAT_INTERVAL`."""
    now = timezone.now()
    Heartbeat.objects.filter(queue=queue, received_at__lt=now - _HEARTBEAT_INTERVAL).update(received_at=now)
