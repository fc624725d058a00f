"""Queries on the changes that wait for a second admin."""

from datetime import datetime

from django.db.models import QuerySet

from replication.pending_changes.domain import Difference
from replication.pending_changes.handlers import HANDLERS_BY_KIND
from replication.pending_changes.models import PendingChange


def get_pending_changes(now: datetime) -> QuerySet[PendingChange]:
    """Return the changes that have not expired at `now`, oldest first."""
    return PendingChange.objects.filter(expires_at__gt=now).select_related("proposer").order_by("id")


def list_differences(change: PendingChange) -> list[Difference]:
    """Compare what is stored now with what `change` would store. The list is empty if its subject was deleted."""
    handler = HANDLERS_BY_KIND.get(change.kind)
    if handler is None:
        return []
    return [difference for difference in handler.compare_stored(change) if difference.old != difference.new]
