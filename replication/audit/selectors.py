"""Reading the audit log.

The queries must stay fast with a million entries (docs/performance.md). Where they use `seq + 0` or a `CASE`
expression, that is to stop the query planner from choosing an index that makes it scan the whole log.
"""

from collections.abc import Collection, Iterator
from datetime import datetime

from django.db.models import Case, F, Max, Min, Q, QuerySet, When

from replication.audit.models import AuditEntry, AuditHead, Facet

_BATCH_SIZE = 500
_MAX_SORTED_ENTRIES = 10_000


def get_audit_entries(
    *,
    kind: str = "",
    pair_key: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
    before: int | None = None,
) -> QuerySet[AuditEntry]:
    """Return entries newest first. `pair_key` matches only an entry's own pair; `AuditSearch` also its request's."""
    entries = filter_by_facets(Facet.objects.of_kind(kind)) if kind else AuditEntry.objects.order_by("-seq")
    if pair_key:
        entries = entries.filter(pair_key=pair_key)
    return filter_by_range(entries, since, until, before)


def get_entries_by_event(*events: str) -> QuerySet[AuditEntry]:
    """Return the entries of `events`, newest first. The database sorts them all, so `events` should be rare.

    The data directory check calls this before migrations, so it must read only columns of the first migration.
    """
    return _sort_entries_of_facets(list(Facet.objects.filter(event__in=events).values_list("id", flat=True)))


def filter_by_facets(facets: QuerySet[Facet]) -> QuerySet[AuditEntry]:
    """Return the entries of `facets`, newest first."""
    entry_counts = dict(facets.values_list("id", "entry_count"))
    if sum(entry_counts.values()) < _MAX_SORTED_ENTRIES:
        return _sort_entries_of_facets(list(entry_counts))
    return AuditEntry.objects.filter(facet__in=facets.values("id")).order_by("-seq")


def _sort_entries_of_facets(facet_ids: Collection[int]) -> QuerySet[AuditEntry]:
    # Ordered by the bare column, PostgreSQL scans the log backwards, which is slow when matches are rare.
    return AuditEntry.objects.filter(facet__in=facet_ids).order_by((F("seq") + 0).desc())


def filter_by_range(
    entries: QuerySet[AuditEntry], since: datetime | None, until: datetime | None, before: int | None
) -> QuerySet[AuditEntry]:
    """Return the `entries` with `since <= at < until` and `seq < before`. None means no limit."""
    if not (since or until):
        return entries.filter(seq__lt=before) if before else entries
    first_seq, last_seq = get_seq_range(since, until)
    if before:
        last_seq = min(last_seq, before - 1)
    is_outside_period = Q()
    if since:
        is_outside_period |= Q(at__lt=since)
    if until:
        is_outside_period |= Q(at__gte=until)
    # With a plain condition on `at`, the planner uses that index and then sorts the whole period by `seq`.
    is_inside_period = Case(When(is_outside_period, then=False), default=True)
    return entries.filter(is_inside_period, seq__range=(first_seq, last_seq))


def get_seq_range(since: datetime | None, until: datetime | None) -> tuple[int, int]:
    """Return the lowest and highest `seq` with `since <= at < until`, or `(0, 0)` if there is none.

    Timestamps increase with `seq`, except by up to `AuditHead.max_clock_regression`. Only the entries within that
    margin of each end of the period are read.
    """
    timestamps = AuditEntry.objects.values_list("at", flat=True).order_by("at")
    earliest = (timestamps.filter(at__gte=since) if since else timestamps).first()
    latest = (timestamps.filter(at__lt=until) if until else timestamps).last()
    if not (earliest and latest and earliest <= latest):
        return 0, 0
    margin = AuditHead.objects.get().max_clock_regression
    earliest_entries = timestamps.filter(at__range=(earliest, min(earliest + margin, latest)))
    latest_entries = timestamps.filter(at__range=(max(latest - margin, earliest), latest))
    # For an aggregate of the bare column, the planner scans the primary key until it finds a match.
    first_seq = earliest_entries.aggregate(seq=Min(F("seq") + 0))["seq"]
    last_seq = latest_entries.aggregate(seq=Max(F("seq") + 0))["seq"]
    return first_seq, last_seq


def stream_entries(entries: QuerySet[AuditEntry], *, after: int = 0) -> Iterator[AuditEntry]:
    """Yield the `entries` with `seq > after`, oldest first.

    This uses keyset pagination, because a cursor would keep a transaction open for the duration of a download.
    """
    # The new bound comes first: SQLite seeks by the first of two bounds on one column.
    while batch := list((AuditEntry.objects.filter(seq__gt=after) & entries).order_by("seq")[:_BATCH_SIZE]):
        yield from batch
        after = batch[-1].seq


def get_latest_seq() -> int:
    return AuditHead.objects.get().seq


def list_audit_actors() -> list[str]:
    return sorted(Facet.objects.values_list("actor", flat=True).distinct(), key=str.lower)


def list_audit_projects() -> list[str]:
    project_lists = Facet.objects.values_list("projects", flat=True).distinct()
    return sorted({project for project_list in project_lists for project in project_list.split()})
