"""The audit log. Database triggers reject any update or deletion of an entry."""

from collections.abc import Iterable
from datetime import timedelta
from functools import lru_cache
from itertools import chain
from typing import Self

from django.db import models
from django.db.models import Q

from replication.audit.domain.events import EVENT_PREFIXES_BY_KIND
from replication.audit.domain.hash_chain import GENESIS_HASH, compute_json_digest, format_audit_timestamp
from replication.audit.domain.signatures import ChainHead
from replication.common.formatting import format_timestamp


class AuditEntry(models.Model):
    """One event. It has no foreign keys, so that it outlives the rows that it describes."""

    seq = models.BigIntegerField(primary_key=True)
    at = models.DateTimeField()
    actor = models.TextField()
    event = models.TextField()
    summary = models.TextField()
    reason = models.TextField()
    pair_key = models.TextField()
    # The pair's one or two project ids, sorted and separated by a space.
    projects = models.TextField()
    request_id = models.BigIntegerField(null=True)
    # The action name of the request.
    action = models.TextField()
    # The name of a Google operation.
    operation = models.TextField()
    # Depends on the event. It must contain no floats, whose formatting the database does not preserve.
    details = models.JSONField()
    hash = models.CharField(max_length=64)
    # The id of a `Facet`.
    facet = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=[name, "seq"]) for name in ("pair_key", "request_id", "facet", "at")]

    def __str__(self) -> str:
        return f"Entry {self.seq}, {format_timestamp(self.at)}: {self.summary}"

    def get_hashed_content(self) -> dict[str, object]:
        """Return the fields that `hash` covers. Stored logs depend on these keys, so add new data to `details`."""
        return {
            "seq": self.seq,
            # `at` is None if a tampered SQLite row contains an invalid timestamp.
            "at": self.at and format_audit_timestamp(self.at),
            "actor": self.actor,
            "event": self.event,
            "summary": self.summary,
            "reason": self.reason,
            "pair": self.pair_key,
            "projects": self.projects,
            "request": self.request_id,
            "action": self.action,
            "operation": self.operation,
            "details": self.details,
        }

    def get_exported_content(self) -> dict[str, object]:
        return self.get_hashed_content() | {"hash": self.hash}


class FacetQuerySet(models.QuerySet["Facet"]):
    def of_kind(self, kind: str) -> Self:
        """Return the facets whose event belongs to `kind`, which is one of `EVENT_KINDS`."""
        if kind in EVENT_PREFIXES_BY_KIND:
            return self.filter(_build_prefix_filter(EVENT_PREFIXES_BY_KIND[kind]))
        return self.exclude(_build_prefix_filter(chain.from_iterable(EVENT_PREFIXES_BY_KIND.values())))


def _build_prefix_filter(prefixes: Iterable[str]) -> Q:
    return Q(*(Q(event=prefix) | Q(event__startswith=f"{prefix}.") for prefix in prefixes), _connector=Q.OR)


class Facet(models.Model):
    """A distinct combination of four columns of `AuditEntry`.

    There are few combinations, so one index on `AuditEntry.facet` serves any mix of filters on those columns.
    """

    id = models.BigIntegerField(primary_key=True)
    actor = models.TextField()
    event = models.TextField()
    action = models.TextField()
    projects = models.TextField()
    # Used only to choose a query plan.
    entry_count = models.BigIntegerField()

    objects = FacetQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["event"])]

    @classmethod
    def from_entry(cls, entry: AuditEntry, entry_count: int = 1) -> Facet:
        return cls(compute_facet_id(entry), entry.actor, entry.event, entry.action, entry.projects, entry_count)


def compute_facet_id(row: AuditEntry | Facet) -> int:
    return _hash_facet_values(row.actor, row.event, row.action, row.projects)


@lru_cache(maxsize=4096)
def _hash_facet_values(*values: str) -> int:
    # 15 hexadecimal digits fit in a signed 64-bit column.
    return int(compute_json_digest(values)[:15], 16)


class AuditHead(models.Model):
    """A single row that identifies the newest entry. Every writer locks it first, which serializes all changes."""

    epoch = models.PositiveIntegerField(default=0)
    seq = models.BigIntegerField(default=0)
    hash = models.CharField(max_length=64, default=GENESIS_HASH)
    # The signature of `chain_head`. Empty while the log is broken.
    # The column keeps its original name, because the data directory check reads it before migrations run.
    signature = models.TextField(default="", db_column="stamp")
    # The maximum `at` of all entries, and the furthest that any entry's `at` was behind the maximum before it.
    latest_entry_at = models.DateTimeField(null=True)
    max_clock_regression = models.DurationField(default=timedelta)
    # HMACs of the mismatches with the data directory that still exist, but are already recorded.
    handled_mismatches = models.JSONField(default=list)
    # The time of the latest restore, until a user signs off a period that contains it.
    restored_at = models.DateTimeField(null=True)
    # When the daily checkpoint was last enqueued, even if no channel subscribes to it.
    checkpoint_sent_at = models.DateTimeField(null=True)

    @property
    def chain_head(self) -> ChainHead:
        return ChainHead(self.epoch, self.seq, self.hash)


class StoredCheckpoint(models.Model):
    """A periodic copy of a checkpoint, which is indexed by `seq` and included in every database backup."""

    seq = models.BigIntegerField(primary_key=True)
    line = models.TextField()
