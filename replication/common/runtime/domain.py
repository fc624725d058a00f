"""Deciding whether Mirrordeck has run without interruption since its last recorded activity."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

# A running installation records its activity this often.
ACTIVITY_INTERVAL = timedelta(seconds=5)
MAX_ACTIVITY_GAP = timedelta(minutes=1)
# A smaller setback is ignored, and delays scheduled work by at most this duration.
CLOCK_TOLERANCE = timedelta(seconds=10)


class InterruptionCause(StrEnum):
    FIRST_START = "first_start"  # of a new installation, or after an upgrade from 0.1.0
    RESTART = "restart"
    ACTIVITY_GAP = "activity_gap"
    CLOCK_SETBACK = "clock_setback"


@dataclass(frozen=True, slots=True)
class ActivityRecord:
    """A time at which a process was running."""

    recorded_at: datetime
    # Changes whenever a process starts while no other is alive.
    run_id: str
    # Identifies the kernel, and therefore the clock, that `recorded_at` was read from.
    boot_id: str


def detect_interruption(previous: ActivityRecord | None, current: ActivityRecord) -> InterruptionCause | None:
    """Return the cause of the interruption between `previous` and `current`, or None if there was none."""
    if previous is None:
        return InterruptionCause.FIRST_START
    is_restart = current.run_id != previous.run_id
    # A live host whose clock is ahead of this one would otherwise look like a new setback at every comparison.
    is_comparable = is_restart or current.boot_id == previous.boot_id
    if is_comparable and previous.recorded_at - current.recorded_at > CLOCK_TOLERANCE:
        return InterruptionCause.CLOCK_SETBACK
    if is_restart:
        return InterruptionCause.RESTART
    if current.recorded_at - previous.recorded_at > MAX_ACTIVITY_GAP:
        return InterruptionCause.ACTIVITY_GAP
    return None


def get_max_setback(previous: ActivityRecord, current: ActivityRecord) -> timedelta:
    """Return the most that the clock can have gone back, so that no time shifted by it remains in the future.

    A time can be stored up to `ACTIVITY_INTERVAL` after `previous.recorded_at` without new activity being recorded.
    """
    return previous.recorded_at + ACTIVITY_INTERVAL - current.recorded_at
