"""The data of the printable reports."""

from collections.abc import Sequence
from functools import lru_cache

from django.db.models import OuterRef, Q, QuerySet, Subquery

from replication.audit.domain.periods import Period
from replication.audit.models import AuditEntry
from replication.audit.selectors import get_audit_entries
from replication.common.bulk import build_in_subquery
from replication.plans.models import PLAN_CACHE_SIZE, FailoverRequest
from replication.reports.domain.request_report import RequestReport, build_request_report

_ENTRY_COLUMNS = ("seq", "at", "actor", "event", "summary", "reason", "pair_key", "operation", "details")


def get_request_reports(requests: Sequence[FailoverRequest]) -> list[RequestReport]:
    latest_hash = Subquery(AuditEntry.objects.filter(request_id=OuterRef("id")).order_by("-seq").values("hash")[:1])
    rows = FailoverRequest.objects.filter(id__in=[request.id for request in requests])
    latest_hashes = dict(rows.values_list("id", latest_hash))
    return [_get_cached_report(request, latest_hashes[request.id]) for request in requests]


@lru_cache(maxsize=PLAN_CACHE_SIZE)
def _get_cached_report(request: FailoverRequest, latest_hash: str | None) -> RequestReport:
    """`latest_hash` is only a cache key. It covers every earlier entry, so it changes whenever the report would."""
    entries = AuditEntry.objects.filter(request_id=request.id).order_by("seq")
    return build_request_report(request.plan, entries.values_list(*_ENTRY_COLUMNS, named=True))


def get_out_of_band_entries(request: FailoverRequest) -> QuerySet[AuditEntry]:
    """Return the out-of-band changes to the pairs of `request`, from its checks until it or its job ended."""
    checked_at = min(pair_plan.checked_at for pair_plan in request.plan.pairs)
    job = getattr(request, "job", None)
    ended_at = job.ended_at if job else request.closed_at
    entries = get_audit_entries(kind="outside", since=checked_at)
    if ended_at:
        entries = entries.filter(at__lte=ended_at)
    return entries.filter(pair_key__in=build_in_subquery(request.plan.pairs_by_key))


def get_requests_in_period(period: Period) -> QuerySet[FailoverRequest]:
    """Return the requests that were pending, or whose job was open, at any time in `period`."""
    was_pending = Q(closed_at=None) | Q(closed_at__gte=period.since)
    was_running = Q(job__isnull=False, job__ended_at=None) | Q(job__ended_at__gte=period.since)
    requests = FailoverRequest.objects.filter(was_pending | was_running, created_at__lt=period.until)
    return requests.select_related("job").order_by("id")
