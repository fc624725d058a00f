"""The failback page: the progress of failed-over pairs, by the location of their original source."""

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.failover.forms import FailbackForm
from replication.failover.selectors.failback import get_failback_progress_by_origin, list_failback_pair_keys
from replication.failover.views.pair_selection import redirect_to_new_draft
from replication.inventory.selectors.overview import list_read_failures


@role_required(Role.VIEWER)
def show_failback(request: AuthenticatedHttpRequest) -> HttpResponse:
    unreadable_names = {failure.name for failure in list_read_failures()}
    origins = [
        # The name is `LOCATION` or `PROJECT/LOCATION`, and a read failure names either part.
        {"name": name, "is_unreadable": not unreadable_names.isdisjoint(name.split("/")), "progress": progress}
        for name, progress in get_failback_progress_by_origin(timezone.now()).items()
    ]
    return render(request, "failover/failback.html", {"origins": origins})


@require_POST
@role_required(Role.OPERATOR)
def start_failback(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = FailbackForm(request.POST)
    pair_keys = []
    if form.is_valid():
        origin = form.cleaned_data["origin"]
        pair_keys = list_failback_pair_keys(origin, form.cleaned_data["next_action"], timezone.now())
    return redirect_to_new_draft(request, pair_keys, error_url="failback")
