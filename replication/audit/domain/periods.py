"""The time range of a sign-off, a report or an evidence file."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

import msgspec

from replication.common.errors import DomainError
from replication.common.formatting import format_timestamp
from replication.common.parsing import MAX_TIMESTAMP, MIN_TIMESTAMP

AwareDatetime = Annotated[datetime, msgspec.Meta(tz=True)]


@dataclass(frozen=True)
class Period:
    """From `since`, inclusive, to `until`, exclusive. The field names are keys of the evidence format."""

    since: AwareDatetime
    until: AwareDatetime

    def __str__(self) -> str:
        return f"the period from {format_timestamp(self.since)} to {format_timestamp(self.until)}"


def build_period(since: datetime | None, until: datetime | None) -> Period:
    """Return a period, which is unbounded where a limit is None. Raise `DomainError` if it is empty."""
    if since and until and until <= since:
        raise DomainError("The period ends before it starts. Swap the dates.", code="period_end_before_start")
    return Period(since or MIN_TIMESTAMP, until or MAX_TIMESTAMP)


def truncate_period(period: Period, now: datetime) -> Period:
    """Return `period`, ending no later than `now`. Raise `DomainError` if it has not started."""
    if period.since >= now:
        raise DomainError(f"That period has not begun: it is now {format_timestamp(now)}.", code="period_in_future")
    return replace(period, until=min(period.until, now))
