"""Retiring the pairs whose projects have been removed from MIRRORDECK_PROJECTS."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction
from replication.inventory.domain.pair_state import RETIRED_MESSAGE
from replication.inventory.domain.reconciliation import retire_pair
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.pairs import get_pair_states
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services.pairs import save_pairs

# Time to notice a mistyped setting, while its pairs show as unknown.
_RETIREMENT_GRACE_PERIOD = timedelta(hours=24)


def retire_unmonitored_pairs() -> None:
    # There are usually none, so check before taking the write lock.
    if not _find_unmonitored_pair_keys(timezone.now()):
        return
    with audited_transaction() as transaction:
        pairs = get_pair_states(_find_unmonitored_pair_keys(transaction.now))
        for key in pairs:
            transaction.record_event(AuditEvent.PAIR_RETIRED, RETIRED_MESSAGE, pair_key=key)
        retired_pairs = [retire_pair(pair, transaction.now) for pair in pairs.values()]
        save_pairs(retired_pairs, get_project_locations(), transaction.now)


def _find_unmonitored_pair_keys(now: datetime) -> list[str]:
    """Only the setting decides: a configured project's pairs stay, however long its reads fail (rule 9)."""
    if not settings.PROJECTS:  # The process was started without its settings.
        return []
    has_configured_project = Q(source_project__in=settings.PROJECTS) | Q(destination_project__in=settings.PROJECTS)
    pairs = Pair.objects.monitored().filter(~has_configured_project, read_at__lt=now - _RETIREMENT_GRACE_PERIOD)
    return list(pairs.exclude(job_pairs__is_active=True).values_list("key", flat=True))
