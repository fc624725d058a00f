"""The printable reports on a request and on a period."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.audit.domain.events import GAP_EVENTS, AuditEvent
from replication.audit.domain.periods import truncate_period
from replication.audit.forms import PeriodForm
from replication.audit.models import AuditEntry
from replication.audit.selectors import get_audit_entries, get_entries_by_event
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError
from replication.common.http.errors import render_error_page
from replication.common.http.forms import validate_form
from replication.failover.views.plan_summary import build_plan_context, merge_messages
from replication.jobs.models import Job
from replication.plans.domain.loss_description import describe_data_loss
from replication.plans.domain.plan import Plan
from replication.plans.models import PLAN_CACHE_SIZE, FailoverRequest, load_stored_plan
from replication.reports.domain.request_report import RequestReport
from replication.reports.selectors.audit_rows import build_audit_rows
from replication.reports.selectors.request_reports import (
    get_out_of_band_entries,
    get_request_reports,
    get_requests_in_period,
)

_MAX_LISTED_PAIRS = 50
_MAX_LISTED_ENTRIES = 30
# So that the plans and reports of one page fit in their caches.
_REQUESTS_PER_PAGE = PLAN_CACHE_SIZE
_TITLES_BY_EVENT_KIND = {
    "outside": "Outside changes",
    "settings": "Changes of settings",
    "refusals": "Refusals",
    "users": "People and sign-ins",
    "log": "Reviews, exports and backups",
}


@dataclass(frozen=True)
class ReportSection:
    """The part of a report that describes one request."""

    failover_request: FailoverRequest
    report: RequestReport
    plan: Plan
    # Whether the stored plan has the request's digest.
    has_matching_digest: bool

    @property
    def job(self) -> Job | None:
        return getattr(self.failover_request, "job", None)

    @property
    def matches_audit_log(self) -> bool:
        """Whether the plan, requester and approvers, which come from unsigned tables, are those in the log."""
        request = self.failover_request
        submissions = set()
        reviewer_names = set()
        approval_notes = set()
        for timeline_entry in self.report.timeline:
            entry = timeline_entry.entry
            if entry.event == AuditEvent.REQUEST_SUBMITTED:
                submissions.add((entry.actor, entry.details.get("digest")))
            elif entry.event in (AuditEvent.REQUEST_REVIEWED, AuditEvent.REQUEST_REJECTED):
                reviewer_names.add(entry.actor)
            elif entry.event == AuditEvent.REQUEST_APPROVED:
                approval_notes.add(entry.reason)
        return (
            self.has_matching_digest
            and approval_notes <= {request.close_reason}
            and submissions == {(request.requester_name, request.digest)}
            and reviewer_names == {review.reviewer_name for review in request.reviews.all()}
        )

    @property
    def data_loss(self) -> str:
        return describe_data_loss(self.plan)

    @property
    def accepted_risks(self) -> list[tuple[str, str, int]]:
        """The check id, risk statement and pair count of each overridden check."""
        risks = []
        for check_id, pair_plans in self.plan.overridden_pairs_by_check.items():
            statements = [(pair_plan, self.plan.get_risk_statements(pair_plan)[check_id]) for pair_plan in pair_plans]
            risks.append((check_id, merge_messages(statements), len(pair_plans)))
        return risks

    @property
    def drill_result_counts(self) -> list[tuple[str, int]]:
        counts = Counter(result.drill_result for result in self.report.results if result.drill_result)
        return sorted(counts.items())


@role_required(Role.VIEWER)
def show_job_report(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    """Report on the request `id`, and on its job if it has one."""
    requests = FailoverRequest.objects.select_related("job").prefetch_related("reviews")
    failover_request = get_object_or_404(requests, id=id)
    (section,) = _build_sections([failover_request])
    results = section.report.results
    context = {
        **build_plan_context(section.plan, request.GET.get("page")),
        "section": section,
        "failover_request": failover_request,
        "job": section.job,
        "now": timezone.now(),
        "results": results if "all" in request.GET else results[:_MAX_LISTED_PAIRS],
        "out_of_band_listing": _build_entry_listing(get_out_of_band_entries(failover_request)),
        "gaps": get_entries_by_event(*GAP_EVENTS).filter(at__gte=failover_request.created_at).reverse(),
    }
    return render(request, "reports/job_report.html", context)


@role_required(Role.AUDITOR)
def show_period_report(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = PeriodForm(request.GET)
    now = timezone.now()
    try:
        validate_form(form)
        elapsed_period = truncate_period(form.period, now)
    except DomainError as error:
        return render_error_page(request, 400, "No report was made", str(error))
    since = form.cleaned_data["since"]
    requests = get_requests_in_period(form.period)
    page = Paginator(requests.prefetch_related("reviews"), _REQUESTS_PER_PAGE).get_page(request.GET.get("page"))
    listings = []
    if page.number == 1:
        entries = get_audit_entries(since=since, until=form.cleaned_data["until"])
        for kind, title in _TITLES_BY_EVENT_KIND.items():
            listings.append((kind, title, _build_entry_listing(entries & get_audit_entries(kind=kind))))
    context = {
        "since": since,
        "until": elapsed_period.until,
        "now": now,
        "page": page,
        "sections": _build_sections(list(page)),
        "break_glass_request_ids": requests.exclude(break_glass_reason="").values_list("id", flat=True),
        "gaps": get_entries_by_event(*GAP_EVENTS).filter(at__gte=form.period.since).reverse(),
        "listings": listings,
    }
    return render(request, "reports/period_report.html", context)


def _build_sections(requests: Sequence[FailoverRequest]) -> list[ReportSection]:
    return [
        ReportSection(request, report, *load_stored_plan(request.id, request.digest))
        for request, report in zip(requests, get_request_reports(requests), strict=True)
    ]


def _build_entry_listing(entries: QuerySet[AuditEntry]) -> dict[str, object]:
    """Return the oldest `_MAX_LISTED_ENTRIES` of `entries`, which must be ordered newest first."""
    oldest_entries = list(entries.reverse()[: _MAX_LISTED_ENTRIES + 1])
    return {
        "rows": build_audit_rows(oldest_entries[:_MAX_LISTED_ENTRIES]),
        "is_truncated": len(oldest_entries) > _MAX_LISTED_ENTRIES,
    }
