"""The page that lists and records sign-offs of periods."""

from datetime import datetime, timedelta

from django.contrib import messages
from django.core.paginator import Paginator
from django.forms import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.audit.domain.events import AuditEvent
from replication.audit.forms import SignOffForm
from replication.audit.selectors import get_entries_by_event
from replication.audit.services.operations import sign_off_period
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError

_SIGN_OFFS_PER_PAGE = 25
_DEFAULT_PERIOD_LENGTH = timedelta(days=30)


@role_required(Role.AUDITOR)
def list_sign_offs(request: AuthenticatedHttpRequest) -> HttpResponse:
    entries = get_entries_by_event(AuditEvent.PERIOD_SIGNED_OFF)
    page = Paginator(entries, _SIGN_OFFS_PER_PAGE).get_page(request.GET.get("page"))
    sign_offs = [
        (entry, datetime.fromisoformat(entry.details["since"]), datetime.fromisoformat(entry.details["until"]))
        for entry in page
    ]
    if request.method == "POST":
        form = SignOffForm(request.POST)
        if form.is_valid():
            try:
                sign_off_period(form.period, user=request.user, note=form.cleaned_data["note"])
            except DomainError as error:
                form.add_error("since", ValidationError(str(error), code=error.code))
            else:
                messages.info(request, "The period is marked as reviewed.")
                return redirect("audit-periods")
    else:
        now = timezone.now()
        since = max((until for _, _, until in sign_offs), default=now - _DEFAULT_PERIOD_LENGTH)
        suggested_period = {"since": f"{since:%Y-%m-%d}", "until": f"{now:%Y-%m-%d}"}
        form = SignOffForm(initial=suggested_period | request.GET.dict())
    context = {"form": form, "page": page, "sign_offs": sign_offs}
    return render(request, "audit/sign_offs.html", context, status=400 if form.errors else 200)
