"""The wizard. Its state is a stored draft, and a request for a later stage redirects to the first incomplete one."""

from collections.abc import Callable
from functools import wraps
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError
from replication.common.http.forms import format_form_errors, validate_form
from replication.failover.forms import ConfirmationForm, DisplayedPlanForm, IntentForm, PlanOptionsForm, RerunChecksForm
from replication.failover.selectors.approvals import get_initial_approval_status
from replication.failover.selectors.requests import list_draft_pairs
from replication.failover.services.drafts import (
    StaleChecksError,
    accept_checks,
    accept_review,
    choose_draft_action,
    run_draft_checks,
    submit_draft,
)
from replication.failover.views.action_choices import get_action_choices
from replication.failover.views.check_options import build_options_context, list_suggested_action_names
from replication.failover.views.plan_summary import build_plan_context
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import get_effective_state
from replication.jobs.models import Job
from replication.jobs.selectors.outcomes import find_latest_job, get_remaining_keys
from replication.plans.domain.plan import PlanOptions
from replication.plans.models import Draft, FailoverRequest

# Holds the confirmation form's input while the user passes the checks again.
_SAVED_CONFIRMATION_KEY = "saved_confirmation"

type _DraftView = Callable[[AuthenticatedHttpRequest, Draft], HttpResponse]


def _with_own_draft(*deferred_fields: str) -> Callable[[_DraftView], Callable[..., HttpResponse]]:
    """Pass the user's draft to the view, or redirect to its request if it has been submitted.

    `deferred_fields` are the plans that the page does not display. Each can be megabytes.
    """

    def decorate(view: _DraftView) -> Callable[..., HttpResponse]:
        @wraps(view)
        def load_draft(request: AuthenticatedHttpRequest, id: UUID) -> HttpResponse:
            drafts = Draft.objects.defer(*deferred_fields) if request.method == "GET" else Draft.objects.all()
            draft = get_object_or_404(drafts, id=id, owner=request.user)
            if failover_request := FailoverRequest.objects.filter(draft=draft).first():
                return redirect(failover_request)
            return view(request, draft)

        return load_draft

    return decorate


@role_required(Role.OPERATOR)
@_with_own_draft("checked_plan_json", "plan_json")
def choose_action(request: AuthenticatedHttpRequest, draft: Draft) -> HttpResponse:
    pairs = _list_effective_pairs(draft)
    error_message = ""
    if request.method == "POST":
        try:
            _save_action(request, draft, pairs)
            return redirect(draft)
        except DomainError as error:
            draft.refresh_from_db()
            error_message = str(error)
    context = {
        "pairs": pairs,
        "pair_names": ", ".join(pair.display_name for pair in pairs),
        "choices": get_action_choices(pairs).values(),
        **_build_related_job_context(draft, pairs),
    }
    return _render_stage(request, draft, Draft.Stage.INTENT, context, error_message)


def _save_action(request: AuthenticatedHttpRequest, draft: Draft, pairs: list[PairState]) -> None:
    form = IntentForm(request.POST)
    validate_form(form)
    for choice in get_action_choices(pairs).values():
        if choice.value == form.cleaned_data["intent"]:
            choose_draft_action(draft, user=request.user, goal=choice.action.goal, kept_volumes=choice.kept_volumes)
            return
    message = "Choose what you want to happen. If you did, a mirror's direction has changed since."
    raise DomainError(message, code="action_required")


def _build_related_job_context(draft: Draft, pairs: list[PairState]) -> dict[str, object]:
    """Describe the job that the draft continues, or else the one that left the draft's group partly done."""
    held_count = 0
    unfinished_job = None
    unfinished_count = 0
    if draft.previous_job:
        held_count = draft.previous_job.job_pairs.filter(is_active=True).count()
    elif draft.group and (unfinished_job := find_latest_job([pair.key for pair in pairs])):
        unfinished_count = sum(len(keys) for keys in get_remaining_keys(unfinished_job, timezone.now()).values())
    return {"held_count": held_count, "unfinished_job": unfinished_job, "unfinished_count": unfinished_count}


@role_required(Role.OPERATOR)
@_with_own_draft()
def choose_options(request: AuthenticatedHttpRequest, draft: Draft) -> HttpResponse:
    options = PlanOptions()
    error_message = ""
    if request.method == "POST":
        form = PlanOptionsForm(request.POST)
        try:
            validate_form(form)
            options = form.get_options()
            accept_checks(draft, user=request.user, digest=form.cleaned_data["digest"], options=options)
            return redirect(draft)
        except DomainError as error:
            draft.refresh_from_db()
            error_message = str(error)
    if draft.stage < Draft.Stage.CHECKS:
        return _redirect_to_current_stage(request, draft, error_message)
    suggested_names = list_suggested_action_names(draft.checked_plan)
    choices = get_action_choices(_list_effective_pairs(draft)) if suggested_names else {}
    context = build_options_context(draft, options) | {"suggested_choices": [choices[name] for name in suggested_names]}
    return _render_stage(request, draft, Draft.Stage.CHECKS, context, error_message)


@require_POST
@role_required(Role.OPERATOR)
@_with_own_draft()
def rerun_checks(request: AuthenticatedHttpRequest, draft: Draft) -> HttpResponse:
    form = RerunChecksForm(request.POST)
    try:
        validate_form(form)
        run_draft_checks(draft, user=request.user, only_unread=form.cleaned_data["only_unread"])
    except DomainError as error:
        draft.refresh_from_db()
        return _redirect_to_current_stage(request, draft, str(error))
    return redirect(draft)


@role_required(Role.OPERATOR)
@_with_own_draft("checked_plan_json")
def review_plan(request: AuthenticatedHttpRequest, draft: Draft) -> HttpResponse:
    error_message = ""
    if request.method == "POST":
        form = DisplayedPlanForm(request.POST)
        try:
            validate_form(form)
            accept_review(draft, user=request.user, digest=form.cleaned_data["digest"])
            return redirect(draft)
        except DomainError as error:
            draft.refresh_from_db()
            error_message = str(error)
    if draft.stage < Draft.Stage.REVIEW:
        return _redirect_to_current_stage(request, draft, error_message)
    context = build_plan_context(draft.plan, request.GET.get("page"))
    return _render_stage(request, draft, Draft.Stage.REVIEW, context, error_message)


@role_required(Role.OPERATOR)
@_with_own_draft("checked_plan_json")
def confirm_plan(request: AuthenticatedHttpRequest, draft: Draft) -> HttpResponse:
    if request.method == "POST":
        form = ConfirmationForm(request.POST)
        if form.is_valid():
            try:
                return _submit_plan(request, draft, form)
            except DomainError as error:
                draft.refresh_from_db()
                form.add_domain_error(error)
    else:
        form = ConfirmationForm(initial=request.session.get(_SAVED_CONFIRMATION_KEY, {}).get(str(draft.id)))
    error_message = " ".join(map(str, [*form.non_field_errors(), *form["digest"].errors]))
    if draft.stage < Draft.Stage.CONFIRM:
        return _redirect_to_current_stage(request, draft, error_message or format_form_errors(form))
    context = build_plan_context(draft.plan, page_number=None) | {
        "form": form,
        "approval_status": get_initial_approval_status(draft.plan, request.user),
    }
    return _render_stage(request, draft, Draft.Stage.CONFIRM, context, error_message)


def _submit_plan(request: AuthenticatedHttpRequest, draft: Draft, form: ConfirmationForm) -> HttpResponse:
    """Redirect to the new job or request. If the checks are stale, run them again and redirect to them."""
    try:
        failover_request = submit_draft(
            draft,
            user=request.user,
            digest=form.cleaned_data["digest"],
            reason=form.cleaned_data["reason"],
            ticket=form.cleaned_data["ticket"],
            confirmation_text=form.cleaned_data["confirmation"],
            requires_manual_start=form.requires_manual_start,
            window=form.get_window(),
        )
    except StaleChecksError as error:
        request.session[_SAVED_CONFIRMATION_KEY] = {str(draft.id): {field.name: field.data for field in form}}
        run_draft_checks(draft, user=request.user)
        return _redirect_to_current_stage(request, draft, f"Nothing was submitted. {error} These checks are fresh.")
    return redirect(Job.objects.filter(request=failover_request).first() or failover_request)


@role_required(Role.OPERATOR)
def get_check_progress(request: AuthenticatedHttpRequest, id: UUID | None = None) -> HttpResponse:
    """Return the progress of a draft's checks.

    With no `id`, use the user's newest draft: failing over a location creates and checks one in a single HTTP request.
    """
    drafts = Draft.objects.filter(owner=request.user).only("read_pair_count", "total_pair_count")
    draft = get_object_or_404(drafts, id=id) if id else (drafts.order_by("created_at").last() or Draft())
    return JsonResponse({"read": draft.read_pair_count, "of": draft.total_pair_count})


def _list_effective_pairs(draft: Draft) -> list[PairState]:
    now = timezone.now()
    return [get_effective_state(pair, now) for pair in list_draft_pairs(draft)]


def _redirect_to_current_stage(request: AuthenticatedHttpRequest, draft: Draft, error_message: str) -> HttpResponse:
    if error_message:
        messages.error(request, error_message)
    return redirect(draft)


def _render_stage(
    request: AuthenticatedHttpRequest, draft: Draft, stage: Draft.Stage, context: dict[str, object], error_message: str
) -> HttpResponse:
    shared_context = {
        "draft": draft,
        "stage": stage,
        "stage_links": [(linked_stage, draft.get_stage_url(linked_stage)) for linked_stage in Draft.Stage],
        "error": error_message,
    }
    return render(request, f"failover/wizard/{stage.name.lower()}.html", context | shared_context)
