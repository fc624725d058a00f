"""How long the result of a pair's checks may be acted on."""

from datetime import datetime

from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.inventory.domain.timing import CHECKS_TTL


def are_checks_fresh(checked_at: datetime | None, now: datetime) -> bool:
    """Return whether checks that were run at `checked_at` may still be submitted or confirmed."""
    return checked_at is not None and -MAX_CLOCK_SKEW <= now - checked_at <= CHECKS_TTL
