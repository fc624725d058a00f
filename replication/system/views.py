"""The status bar of every page, and the health probes."""

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.runtime.names import JOBS_QUEUE, POLLS_QUEUE
from replication.common.runtime.selectors import get_unresponsive_queues
from replication.plans.domain.checks.findings import CheckStatus
from replication.polling.services.scheduler import request_poll
from replication.system.selectors.heartbeats import get_queues_with_future_heartbeat
from replication.system.services.diagnostics import check_broker


@role_required(Role.VIEWER)
def show_status_bar(request: AuthenticatedHttpRequest) -> HttpResponse:
    return render(request, "system/status.html", {"is_oob_swap": True})


@require_POST
@role_required(Role.VIEWER)
def refresh_inventory(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    request_poll()
    return show_status_bar(request) if request.htmx else redirect("topology")


@login_not_required
def check_liveness(request: HttpRequest) -> HttpResponse:
    """Answer a load balancer or a container health check."""
    return HttpResponse("ok\n", content_type="text/plain")


@login_not_required
def check_readiness(request: HttpRequest) -> HttpResponse:
    """Report whether each component works. This needs no sign-in, so it gives no detail."""
    queues = (POLLS_QUEUE, JOBS_QUEUE)
    try:
        now = timezone.now()
        unresponsive_queues = get_unresponsive_queues(now).keys() | get_queues_with_future_heartbeat(now)
        component_health = {"database": True} | {queue: queue not in unresponsive_queues for queue in queues}
    except DatabaseError:
        component_health = dict.fromkeys(["database", *queues], False)
    component_health["broker"] = check_broker().status is not CheckStatus.BLOCK
    return JsonResponse(component_health, status=200 if all(component_health.values()) else 503)
