"""The demo panel, which simulates outages, client writes and out-of-band operations in the emulator."""

from collections.abc import Callable
from functools import wraps

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError
from replication.common.http.errors import render_error_page
from replication.common.http.forms import validate_form
from replication.demo.forms import ClientWriteForm, LocationForm, OperationForm, OutageForm
from replication.demo.services import (
    end_outage,
    fetch_outage_modes,
    simulate_client_write,
    simulate_out_of_band_operation,
    start_outage,
)
from replication.inventory.models.pairs import Pair

_MAX_LISTED_PAIRS = 200

type _View = Callable[[AuthenticatedHttpRequest], HttpResponse]


def _demo_view(view: _View) -> _View:
    """Decorate a view that exists only in the demo. A `DomainError` is displayed on the panel."""

    @wraps(view)
    def wrapper(request: AuthenticatedHttpRequest) -> HttpResponse:
        if not settings.DEMO:
            raise Http404
        try:
            return view(request)
        except DomainError as error:
            return _render_panel(request, error_message=str(error))

    return wrapper


@require_safe
@role_required(Role.VIEWER)
@_demo_view
def show_demo_panel(request: AuthenticatedHttpRequest) -> HttpResponse:
    return _render_panel(request)


@require_POST
@role_required(Role.VIEWER)
@_demo_view
def start_location_outage(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = OutageForm(request.POST)
    validate_form(form)
    location = form.cleaned_data["location"]
    start_outage(location, form.cleaned_data["mode"])
    message = f"Demo: {location} is down. The topology shows it when the sweep that has just started finds out."
    return _redirect_to_topology(request, message)


@require_POST
@role_required(Role.VIEWER)
@_demo_view
def end_location_outage(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = LocationForm(request.POST)
    validate_form(form)
    location = form.cleaned_data["location"]
    end_outage(location)
    return _redirect_to_topology(request, f"Demo: {location} is back.")


@require_POST
@role_required(Role.VIEWER)
@_demo_view
def run_out_of_band_operation(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = OperationForm(request.POST)
    validate_form(form)
    verb = form.cleaned_data["verb"]
    simulate_out_of_band_operation(verb, form.cleaned_data["volume"])
    message = f"Demo: someone sent “{verb}” behind Mirrordeck's back. It shows in a few seconds."
    return _redirect_to_topology(request, message)


@require_POST
@role_required(Role.VIEWER)
@_demo_view
def write_to_volume(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = ClientWriteForm(request.POST)
    validate_form(form)
    volume = simulate_client_write(form.cleaned_data["volume"], form.cleaned_data["side"])
    message = f"Demo: a client wrote to {volume.short_name}. Cloud Monitoring shows it within ten seconds."
    return _redirect_to_topology(request, message)


def _render_panel(request: AuthenticatedHttpRequest, *, error_message: str = "") -> HttpResponse:
    try:
        outage_modes = fetch_outage_modes()
    except DomainError as error:
        return render_error_page(request, 503, "The emulator is not running", str(error))
    rows = Pair.objects.filter(removed_at=None, is_hybrid=False).order_by("source")[:_MAX_LISTED_PAIRS]
    context = {"outage_modes": outage_modes, "pairs": [row.state for row in rows], "error": error_message}
    return render(request, "demo/panel.html", context)


def _redirect_to_topology(request: AuthenticatedHttpRequest, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("topology")
