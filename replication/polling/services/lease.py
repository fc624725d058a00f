"""The lease that lets one poll run at a time."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Self

from django.db.models import Q
from django.utils import timezone

from replication.audit.transaction import audited_transaction
from replication.audit.writer import AuditTransaction
from replication.inventory.domain.timing import POLL_INTERVAL
from replication.inventory.models.poller import Poller

# Renewed while a poll runs, so this is how long a killed poller delays the next poll.
LEASE_DURATION = timedelta(seconds=30)


class LeaseLostError(Exception):
    """Another poller has taken the lease, or a clock setback has revoked it."""


class PollerLease:
    def __init__(self, owner: uuid.UUID, acquired_at: datetime) -> None:
        self.acquired_at = acquired_at
        self._owner = owner
        self._renewed_at = acquired_at

    @classmethod
    def acquire(cls) -> Self | None:
        """Take the lease and schedule the next poll. Return None if another poller holds the lease."""
        owner = uuid.uuid4()
        with audited_transaction() as transaction:
            now = transaction.now
            available = Poller.objects.filter(Q(leased_until=None) | Q(leased_until__lte=now))
            updated_count = available.update(
                lease_owner=owner, leased_until=now + LEASE_DURATION, due_at=now + POLL_INTERVAL
            )
        return cls(owner, now) if updated_count else None

    @contextmanager
    def open_transaction(self) -> Iterator[AuditTransaction]:
        """Open an audited transaction and renew the lease in it. Raise `LeaseLostError` if the lease is lost."""
        with audited_transaction() as transaction:
            owned_row = Poller.objects.filter(lease_owner=self._owner)
            if not owned_row.update(leased_until=transaction.now + LEASE_DURATION):
                raise LeaseLostError
            self._renewed_at = transaction.now
            yield transaction

    def renew_if_due(self) -> None:
        if timezone.now() - self._renewed_at > LEASE_DURATION / 3:
            with self.open_transaction():
                pass

    def release(self) -> None:
        Poller.objects.filter(lease_owner=self._owner).update(lease_owner=None, leased_until=None)
