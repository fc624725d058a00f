"""The list of requests, and the page of one request."""

from dataclasses import dataclass
from datetime import datetime

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django_htmx.http import HttpResponseClientRedirect

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.authentication.reauthentication import is_recently_authenticated
from replication.failover.selectors.approvals import can_review_break_glass, get_approval_status
from replication.failover.selectors.requests import find_current_plan_drift, get_expired_request_ids
from replication.failover.views.plan_summary import build_plan_context
from replication.groups.selectors.locks import get_pair_locks
from replication.jobs.models import Job
from replication.jobs.selectors.jobs import get_active_job_pairs
from replication.plans.domain.approval import ApprovalStatus, PendingRequirement, get_expiry_reason
from replication.plans.domain.plan import PairPlan
from replication.plans.models import FailoverRequest

_REQUESTS_PER_PAGE = 25


@dataclass(frozen=True)
class PendingState:
    """What the page shows only while the request is pending."""

    approval_status: ApprovalStatus
    expiry_reason: str
    is_before_window: bool
    # Each pair that has drifted from the plan, with the description of its drift.
    drifted_pairs: list[tuple[PairPlan, str]]
    # Every pair has drifted, so the request cannot run.
    is_void: bool
    active_job_ids: list[int]
    lock_reasons: list[str]

    @property
    def can_commit(self) -> bool:
        if self.is_before_window or self.expiry_reason or self.is_void:
            return False
        return self.approval_status.next_requirement is PendingRequirement.COMMIT


@role_required(Role.VIEWER)
def list_approvals(request: AuthenticatedHttpRequest) -> HttpResponse:
    pending_requests = list(FailoverRequest.objects.pending())
    context = {
        "pending_requests": pending_requests,
        "expired_ids": get_expired_request_ids(pending_requests, timezone.now()),
        "page": Paginator(FailoverRequest.objects.closed(), _REQUESTS_PER_PAGE).get_page(request.GET.get("page")),
    }
    return render(request, "failover/request_list.html", context)


@role_required(Role.VIEWER)
def show_request(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    failover_request = get_object_or_404(FailoverRequest, id=id)
    job = Job.objects.filter(request=failover_request).first()
    if job and request.htmx:  # a live refresh, of a page that was opened while the request was pending
        return HttpResponseClientRedirect(job.get_absolute_url())
    is_pending = failover_request.status == FailoverRequest.Status.PENDING
    needs_review = failover_request.break_glass_reason and not failover_request.break_glass_reviewed_at
    context = build_plan_context(failover_request.plan, request.GET.get("page")) | {
        "failover_request": failover_request,
        "job": job,
        "pending": _build_pending_state(failover_request, timezone.now()) if is_pending else None,
        "is_requester": failover_request.requester_id == request.user.pk,
        "needs_reauthentication": not is_recently_authenticated(request),
        "can_review_break_glass": needs_review and can_review_break_glass(failover_request, request.user),
    }
    return render(request, "failover/request_detail.html", context)


def _build_pending_state(failover_request: FailoverRequest, now: datetime) -> PendingState:
    plan = failover_request.plan
    drift_by_pair = find_current_plan_drift(plan, now)
    approval_status = get_approval_status(failover_request, now)
    active_job_pairs = get_active_job_pairs(plan.pairs_by_key)
    locks = get_pair_locks() if plan.action.is_destructive else {}
    return PendingState(
        approval_status=approval_status,
        expiry_reason=get_expiry_reason(plan, failover_request.created_at, approval_status, now),
        is_before_window=plan.window is not None and now < plan.window.start,
        drifted_pairs=[(plan.pairs_by_key[key], " ".join(messages)) for key, messages in drift_by_pair.items()],
        is_void=len(drift_by_pair) == len(plan.pairs),
        active_job_ids=sorted({row.job_id for key, row in active_job_pairs.items() if key not in drift_by_pair}),
        lock_reasons=sorted({locks[key] for key in locks.keys() & plan.pairs_by_key.keys()}),
    )
