"""Describing a difference between the host's clock and Google's."""

from datetime import timedelta

from replication.common.formatting import format_duration
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW

CLOCK_SKEW_TITLE = "Mirrordeck's clock differs from Google's"
CLOCK_SKEW_REMEDY = "Correct the clock of Mirrordeck's host, for example with NTP."


def describe_clock_skew(offset: timedelta | None) -> str:
    """Describe `offset`, which is Google's clock minus the host's. Return "" for None or within `MAX_CLOCK_SKEW`."""
    if offset is None or abs(offset) <= MAX_CLOCK_SKEW:
        return ""
    direction = "behind" if offset > timedelta(0) else "ahead of"
    return (
        f"It is {format_duration(abs(offset))} {direction} Google's. "
        f"While the difference exceeds {format_duration(MAX_CLOCK_SKEW)}, "
        "overwrites are blocked and lag figures are inaccurate. Failover (promote) still works."
    )
