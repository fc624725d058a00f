"""The durations that the safety rules depend on. Those that Google determines are in `integrations.netapp.timing`."""

from datetime import UTC, datetime, timedelta

# How long an event with no lasting state, such as a deletion, stays a problem.
EVENT_RETENTION = timedelta(days=7)
# After this long without an observation, applications may have moved to the other volume.
ACTIVE_VOLUME_TIMEOUT = timedelta(minutes=15)
# An approved job must start, and send any overwriting call, within this time.
APPROVAL_TTL = timedelta(hours=1)
# A draft's checks are run again when they are older than this.
CHECKS_TTL = timedelta(minutes=15)
POLL_INTERVAL = timedelta(seconds=60)
# A pair that has not been read for this long has unknown health.
MAX_READ_AGE = 3 * POLL_INTERVAL

SCHEDULE_INTERVALS = {
    "EVERY_10_MINUTES": timedelta(minutes=10),
    "HOURLY": timedelta(hours=1),
    "DAILY": timedelta(days=1),
}
_SCHEDULE_OFFSETS = {"HOURLY": timedelta(minutes=5), "DAILY": timedelta(minutes=10)}


def get_next_transfer_time(schedule: str, after: datetime) -> datetime | None:
    """Return the first scheduled transfer later than `after`, or None if `schedule` is unknown.

    Google's schedules run every ten minutes from :00, hourly at :05, and daily at 00:10 UTC.
    """
    if schedule not in SCHEDULE_INTERVALS:
        return None
    interval = SCHEDULE_INTERVALS[schedule]
    reference_time = datetime(2000, 1, 1, tzinfo=UTC) + _SCHEDULE_OFFSETS.get(schedule, timedelta(0))
    return after + interval - (after - reference_time) % interval
