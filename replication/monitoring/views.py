"""The pages for problems, recent changes and failover readiness."""

from datetime import timedelta

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.audit.selectors import get_audit_entries
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.database import read_snapshot
from replication.common.errors import DomainError
from replication.common.http.downloads import is_csv_requested
from replication.common.http.forms import add_domain_error, format_form_errors, validate_form
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from replication.inventory.selectors.pairs import get_pair_states
from replication.inventory.selectors.volumes import filter_volumes
from replication.jobs.selectors.jobs import get_jobs
from replication.monitoring.exports import build_changes_csv, build_problems_csv, build_readiness_csv
from replication.monitoring.forms import (
    ACKNOWLEDGEMENT_HOUR_CHOICES,
    DEFAULT_ACKNOWLEDGEMENT_HOURS,
    DEFAULT_CHANGES_PERIOD,
    AcknowledgementForm,
    ChangesFilterForm,
    ProblemKeyForm,
)
from replication.monitoring.models import ProblemOccurrence
from replication.monitoring.selectors.problems import find_problem, list_example_pairs, list_problems
from replication.monitoring.selectors.readiness import list_readiness_reports
from replication.monitoring.services.acknowledgements import acknowledge_problem, end_acknowledgement

MAX_EXAMPLE_PAIRS = 5
CHANGES_PAGE_SIZE = 50
READINESS_PAGE_SIZE = 10
SINCE_PRESETS = {"1 h": "The last hour", "24 h": "24 hours", "3 d": "3 days", "7 d": "7 days", "30 d": "30 days"}


@role_required(Role.VIEWER)
@read_snapshot()
def show_problems(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    now = timezone.now()
    problems = list_problems(now)
    if is_csv_requested(request):
        return build_problems_csv(problems)
    rows = [(problem, list_example_pairs(problem, MAX_EXAMPLE_PAIRS, now)) for problem in problems]
    context = {
        "open_problems": [(problem, pairs) for problem, pairs in rows if not problem.is_acknowledged],
        "acknowledged_problems": [(problem, pairs) for problem, pairs in rows if problem.is_acknowledged],
        "has_polled_pairs": Poller.objects.get().finished_at is not None and Pair.objects.exists(),
        "unreplicated_volume_count": filter_volumes().count(),
        "acknowledgement_hour_choices": ACKNOWLEDGEMENT_HOUR_CHOICES,
        "selected_hours": DEFAULT_ACKNOWLEDGEMENT_HOURS,
        "invalid_form": None,
    }
    return render(request, "monitoring/problem_list.html", context)


@require_POST
@role_required(Role.OPERATOR)
def create_acknowledgement(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = AcknowledgementForm(request.POST)
    if not form.is_valid():
        return _render_invalid_acknowledgement(request, form)
    try:
        acknowledge_problem(
            form.cleaned_data["problem"],
            user=request.user,
            displayed_message=form.cleaned_data["displayed_message"],
            owner=form.cleaned_data["owner"],
            duration=timedelta(hours=form.cleaned_data["hours"] or 0),
            note=form.cleaned_data["note"],
        )
    except DomainError as error:
        if error.code == "acknowledgement_invalid":
            add_domain_error(form, error, {error.code: "hours" if form.cleaned_data["owner"] else "owner"})
            return _render_invalid_acknowledgement(request, form)
        # The problem has changed or ended, so no field is at fault, and the operator must read the list again.
        messages.error(request, str(error))
    return redirect("attention")


def _render_invalid_acknowledgement(request: AuthenticatedHttpRequest, form: AcknowledgementForm) -> HttpResponse:
    """Render the problem with the errors of `form`, on a separate page because the list's refresh would erase them."""
    now = timezone.now()
    problem = find_problem(form.cleaned_data.get("problem", ""), now)
    if problem is None or form.has_error("displayed_message"):
        messages.error(request, format_form_errors(form))
        return redirect("attention")
    context = {
        "problem": problem,
        "example_pairs": list_example_pairs(problem, MAX_EXAMPLE_PAIRS, now),
        "acknowledgement_hour_choices": ACKNOWLEDGEMENT_HOUR_CHOICES,
        "selected_hours": form.cleaned_data.get("hours") or DEFAULT_ACKNOWLEDGEMENT_HOURS,
        "invalid_form": form,
    }
    return render(request, "monitoring/acknowledgement_errors.html", context, status=400)


@require_POST
@role_required(Role.OPERATOR)
def delete_acknowledgement(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = ProblemKeyForm(request.POST)
    try:
        validate_form(form)
        end_acknowledgement(form.cleaned_data["problem"], user=request.user)
    except DomainError as error:
        messages.error(request, str(error))
    return redirect("attention")


@role_required(Role.VIEWER)
def show_changes(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    form = ChangesFilterForm(request.GET)
    context: dict[str, object] = {
        "since_text": request.GET.get("since", DEFAULT_CHANGES_PERIOD)[:60],
        "since_presets": SINCE_PRESETS,
    }
    if not form.is_valid():
        context |= {"since": None, "error": format_form_errors(form)}
        return render(request, "monitoring/change_list.html", context, status=400)

    since = form.cleaned_data["since"]
    out_of_band_entries = get_audit_entries(kind="outside", since=since, before=form.cleaned_data["before"])
    occurrences = ProblemOccurrence.objects.changed_since(since).defer("subjects")
    jobs = get_jobs().filter(Q(ended_at=None) | Q(ended_at__gte=since))
    if is_csv_requested(request):
        return build_changes_csv(occurrences, out_of_band_entries, jobs)

    entries = list(out_of_band_entries.defer("details")[: CHANGES_PAGE_SIZE + 1])
    has_older_entries = len(entries) > CHANGES_PAGE_SIZE
    entries = entries[:CHANGES_PAGE_SIZE]
    pairs = get_pair_states(entry.pair_key for entry in entries)
    context |= {
        "since": since,
        "error": None,
        "out_of_band_changes": [(entry, pairs.get(entry.pair_key)) for entry in entries],
        "next_cursor": entries[-1].seq if has_older_entries else None,
        "occurrences": Paginator(occurrences, CHANGES_PAGE_SIZE).get_page(1),
        "jobs": Paginator(jobs, CHANGES_PAGE_SIZE).get_page(1),
    }
    return render(request, "monitoring/change_list.html", context)


@role_required(Role.VIEWER)
def show_readiness(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    reports = list_readiness_reports()
    if is_csv_requested(request):
        return build_readiness_csv(reports)
    page = Paginator(reports, READINESS_PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "monitoring/readiness_list.html", {"page": page})
