"""The filters of the audit page, its exports and the API.

A request-level entry has a request but no pair: an approval or a break-glass of several pairs, or an action on a whole
job. A filter by pair, volume or project matches it through the pairs of its request. The two kinds of entry are read by
separate queries and merged, because one query with OR cannot read either index in order.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Lower
from django.db.models.lookups import In

from replication.audit.domain.events import AuditEvent
from replication.audit.models import AuditEntry, Facet
from replication.audit.selectors import filter_by_facets, filter_by_range, stream_entries
from replication.inventory.domain.name_matching import to_resource_name_fragment
from replication.inventory.models.pairs import Pair
from replication.plans.models import FailoverRequest
from replication.reports.domain.tickets import contains_ticket

_MAX_LISTED_PAIRS = 50
_MAX_LISTED_LINKS = 2_000
_RequestPair = FailoverRequest.pairs.through
_get_seq = attrgetter("seq")


@dataclass(frozen=True, kw_only=True)
class AuditSearch:
    """A set of filters, all of which must match. An empty value means no filter."""

    kind: str = ""
    event: str = ""
    actor: str = ""
    action: str = ""
    outcome: str = ""
    project: str = ""
    pair_key: str = ""
    volume: str = ""
    ticket: str = ""
    request_id: int | None = None
    since: datetime | None = None
    # `until` is a time and `before` a sequence number. Both are exclusive.
    until: datetime | None = None
    before: int | None = None

    def list_newest(self, limit: int, *, excluded_events: tuple[str, ...] = ()) -> list[AuditEntry]:
        """Return up to `limit` matches, newest first."""
        page: list[AuditEntry] = []
        for query in self._build_queries(excluded_events):
            candidates = query.filter(seq__gt=page[-1].seq) if len(page) == limit else query
            page = heapq.nlargest(limit, [*page, *candidates[:limit]], key=_get_seq)
        return page

    def list_oldest(self, limit: int, *, after: int) -> list[AuditEntry]:
        """Return up to `limit` matches with `seq > after`, oldest first."""
        page: list[AuditEntry] = []
        for query in self._build_queries():
            # SQLite seeks by the first of two bounds on one column, so these go before the query's own.
            bounds = Q(seq__range=(after + 1, page[-1].seq)) if len(page) == limit else Q(seq__gt=after)
            candidates = (AuditEntry.objects.filter(bounds) & query).reverse()
            page = heapq.nsmallest(limit, [*page, *candidates[:limit]], key=_get_seq)
        return page

    def stream_matches(self) -> Iterator[AuditEntry]:
        """Yield every match, oldest first."""
        return heapq.merge(*map(stream_entries, self._build_queries()), key=_get_seq)

    def _build_queries(self, excluded_events: tuple[str, ...] = ()) -> list[QuerySet[AuditEntry]]:
        """Return disjoint queries, each ordered newest first."""
        facets = self._filter_facets()
        pairs = self._filter_pairs()
        queries = [self._query_own_pair(facets, pairs).exclude(event__in=excluded_events)]
        if self.project or self.pair_key or self.volume:
            queries.append(self._query_request_level(facets.exclude(event__in=excluded_events), pairs))
        if self.actor and self.outcome == "approved":
            # A requester never approves, but is the actor of a start without approval and of 0.1.0's held requests.
            own_request_ids = FailoverRequest.objects.filter(requester_name__iexact=self.actor).values("id")
            queries = [query.exclude(request_id__in=own_request_ids) for query in queries]
        if self.request_id:
            queries = [query.filter(request_id=self.request_id) for query in queries]
        if self.ticket:
            request_ids = _list_request_ids(self.ticket)
            queries = [query.filter(request_id__in=request_ids) for query in queries]
        return [filter_by_range(query, self.since, self.until, self.before) for query in queries]

    def _filter_facets(self) -> QuerySet[Facet]:
        facets = Facet.objects.all()
        if self.kind:
            facets = facets.of_kind(self.kind)
        if self.event:
            facets = facets.filter(event=self.event)
        if self.actor:
            facets = facets.filter(actor__iexact=self.actor)
        if self.action:
            facets = facets.filter(action=self.action)
        if self.outcome:
            events = [self.outcome]
            if self.outcome == "approved":
                events.append(AuditEvent.REQUEST_REVIEWED)
            facets = facets.filter(Q(event__in=events) | Q(event__endswith=f".{self.outcome}"))
        return facets

    def _filter_pairs(self) -> QuerySet[Pair]:
        pairs = Pair.objects.all()
        if self.pair_key:
            pairs = pairs.filter(key=self.pair_key)
        if self.volume:
            name = to_resource_name_fragment(self.volume)
            pairs = pairs.filter(Q(source__contains=name) | Q(destination__contains=name) | Q(key=self.volume))
        return pairs

    def _query_own_pair(self, facets: QuerySet[Facet], pairs: QuerySet[Pair]) -> QuerySet[AuditEntry]:
        if self.project:
            is_one_of_two_projects = Q(projects__startswith=f"{self.project} ") | Q(
                projects__endswith=f" {self.project}"
            )
            facets = facets.filter(Q(projects=self.project) | is_one_of_two_projects)
        query = filter_by_facets(facets) if facets.query.has_filters() else AuditEntry.objects.order_by("-seq")
        if self.pair_key:
            query = query.filter(pair_key=self.pair_key)
        if self.volume:
            # The planner can estimate the selectivity of a few pairs only if the query lists their keys.
            logged_pairs = pairs.filter(Exists(AuditEntry.objects.filter(pair_key=OuterRef("key"))[:1]))
            keys = list(logged_pairs.values_list("key", flat=True)[:_MAX_LISTED_PAIRS])
            query = query.filter(pair_key__in=keys if len(keys) < _MAX_LISTED_PAIRS else pairs.values("key"))
        return query

    def _query_request_level(self, facets: QuerySet[Facet], pairs: QuerySet[Pair]) -> QuerySet[AuditEntry]:
        if self.project:
            pairs = pairs.filter(Q(source_project=self.project) | Q(destination_project=self.project))
        query = filter_by_facets(facets.filter(projects="").exclude(action=""))
        links = _RequestPair.objects.filter(pair__in=pairs.values("key"))
        request_ids = list(links.values_list("failoverrequest_id", flat=True)[:_MAX_LISTED_LINKS])
        if not request_ids:
            return query.none()
        # The expressions keep the planner off the request_id index, which also holds every step of each request.
        if len(request_ids) < _MAX_LISTED_LINKS:
            return query.filter(In(F("request_id") + 0, set(request_ids)))
        # With a bare pair_id, SQLite probes every matching pair for each entry instead of reading the request's pairs.
        # Keys are lower-case, so Lower changes no value.
        is_match = In(Lower("pair_id"), pairs.values("key").query)
        return query.filter(
            Exists(_RequestPair.objects.filter(is_match, failoverrequest_id=OuterRef("request_id") + 0))
        )


def _list_request_ids(ticket: str) -> list[int]:
    candidates = FailoverRequest.objects.filter(ticket__icontains=ticket).values_list("id", "ticket")
    return [request_id for request_id, reference in candidates if contains_ticket(reference, ticket)]
