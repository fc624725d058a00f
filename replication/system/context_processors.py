"""The template context of the layout that every page shares."""

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from replication.accounts.domain.roles import Role
from replication.common.runtime.selectors import get_unresponsive_queues
from replication.demo.services import DEMO_PASSWORD
from replication.groups.models import Lock
from replication.inventory.domain.timing import MAX_READ_AGE
from replication.inventory.models.poller import Poller
from replication.jobs.models import Job
from replication.monitoring.domain.clock_skew import CLOCK_SKEW_REMEDY, CLOCK_SKEW_TITLE, describe_clock_skew
from replication.pending_changes.selectors import get_pending_changes
from replication.plans.models import FailoverRequest


def get_layout_context(request: HttpRequest) -> dict[str, object]:
    return {
        "status": SimpleLazyObject(_get_system_status),
        # A live refresh uses only the page's #live element. The status bar has its own timer.
        "is_live_refresh": request.headers.get("HX-Trigger") == "live",
        # True only in the status bar's own response, which also updates the approval count in the navigation.
        "is_oob_swap": False,
        "is_emulated": bool(settings.EMULATOR_HOST),
        "demo": {"roles": list(Role), "password": DEMO_PASSWORD} if settings.DEMO else None,
    }


def _get_system_status() -> dict[str, object]:
    now = timezone.now()
    poller = Poller.objects.get()
    return {
        "poller": poller,
        "is_polling": poller.due_at <= now or bool(poller.leased_until and poller.leased_until > now),
        "is_poll_overdue": poller.finished_at and abs(now - poller.finished_at) > MAX_READ_AGE,
        "unresponsive_queues": get_unresponsive_queues(now),
        "clock_skew": _get_clock_skew_banner(poller),
        "global_pause": Lock.objects.filter(is_global=True).first(),
        "pending_request_count": FailoverRequest.objects.pending().count(),
        "break_glass_requests": list(FailoverRequest.objects.with_unreviewed_break_glass()[:3]),
        "pending_changes": get_pending_changes(now),
        "awaiting_input_job_ids": list(Job.objects.filter(status=Job.Status.STUCK).values_list("pk", flat=True)[:5]),
    }


def _get_clock_skew_banner(poller: Poller) -> dict[str, str] | None:
    description = describe_clock_skew(poller.clock_offset)
    return {"title": CLOCK_SKEW_TITLE, "text": f"{description} {CLOCK_SKEW_REMEDY}"} if description else None
