"""The page that ends a drill: fresh checks, the tester's result and the second typed confirmation."""

from django.contrib import messages
from django.forms import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError
from replication.common.http.forms import format_form_errors
from replication.drills.domain import filter_resumable_pairs, find_permanent_block, get_drill_attestation
from replication.drills.forms import EndDrillForm, ResumeChecksForm
from replication.drills.models import DrillResumePlan
from replication.drills.selectors import get_steps_awaiting_tester
from replication.drills.services.completion import StaleResumePlanError, end_drill, run_resume_checks
from replication.failover.views.plan_summary import group_findings, group_volumes_by_location
from replication.jobs.models import Job
from replication.jobs.selectors.jobs import get_jobs
from replication.plans.domain.confirmation import get_confirmation_text
from replication.plans.domain.loss_description import describe_data_loss

_FIELDS_BY_ERROR_CODE = {
    "notes_required": "notes",
    "risk_not_accepted": "is_attested",
    "confirmation_mismatch": "confirmation_text",
    "confirmation_needs_location": "confirmation_text",
    "confirmation_needs_project": "confirmation_text",
    "confirmation_other_volume": "confirmation_text",
}


@role_required(Role.OPERATOR)
def show_end_drill_form(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    job = get_object_or_404(get_jobs(), pk=id)
    if request.method != "POST":
        return _render_end_page(request, job, EndDrillForm())
    form = EndDrillForm(request.POST)
    if not form.is_valid():
        return _render_end_page(request, job, form, format_form_errors(form))
    try:
        _end_drill_or_recheck(request, job, form)
    except DomainError as error:
        form.add_error(_FIELDS_BY_ERROR_CODE.get(error.code), ValidationError(str(error), code=error.code))
        return _render_end_page(request, job, form, str(error))
    return redirect(job)


@role_required(Role.OPERATOR)
@require_POST
def check_drill(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    """Run the checks. If the request comes from the end page, display that again with what the tester has entered."""
    job = get_object_or_404(get_jobs(), pk=id)
    checks_form = ResumeChecksForm(request.POST)
    only_blocked = checks_form.is_valid() and checks_form.cleaned_data["only_blocked"]
    submitted_form = EndDrillForm(request.POST)
    form = EndDrillForm(initial={field.name: field.value() for field in submitted_form})
    try:
        run_resume_checks(job, user=request.user, only_blocked=only_blocked)
    except DomainError as error:
        return _render_end_page(request, job, form, str(error))
    if not submitted_form["digest"].value():  # the request comes from the job's page
        return redirect("end-drill", job.pk)
    return _render_end_page(request, job, form)


def _end_drill_or_recheck(request: AuthenticatedHttpRequest, job: Job, form: EndDrillForm) -> None:
    """End the drill. If its checks are stale, run them again and raise `DomainError`."""
    data = form.cleaned_data
    try:
        end_drill(
            job,
            user=request.user,
            digest=data["digest"],
            confirmation_text=data["confirmation_text"],
            result=data["result"],
            failed_pair_keys=set(data["failed"] or ()),
            notes=data["notes"],
            is_attested=data["is_attested"],
        )
    except StaleResumePlanError as error:
        run_resume_checks(job, user=request.user)
        raise DomainError(f"Nothing was resumed. {error} These checks are fresh.", code=error.code) from error


def _render_end_page(request: AuthenticatedHttpRequest, job: Job, form: EndDrillForm, error: str = "") -> HttpResponse:
    """Render the stored checks of `job`, or redirect to its page if there are none or no pair is open."""
    resume_plan = DrillResumePlan.objects.filter(job=job).first()
    if resume_plan is None or not get_steps_awaiting_tester(job).exists():
        if error:
            messages.error(request, error)
        return redirect(job)
    plan = resume_plan.plan
    resumable_plan = filter_resumable_pairs(plan)
    resumable_pairs = resumable_plan.pairs
    unresumable_pairs = [pair_plan for pair_plan in plan.pairs if find_permanent_block(pair_plan)]
    context = {
        "job": job,
        "form": form,
        "error": error,
        "digest": resume_plan.digest,
        "plan": plan,
        "has_many_pairs": len(plan.pairs) > 1,
        "has_many_projects": len({pair_plan.peer_volume.project for pair_plan in plan.pairs}) > 1,
        "checked_at": min(pair_plan.checked_at for pair_plan in plan.pairs),
        "finding_groups": group_findings(plan),
        "ending_pairs": [*resumable_pairs, *unresumable_pairs],
        "unresumable_count": len(unresumable_pairs),
        "remaining_count": len(plan.pairs) - len(resumable_pairs) - len(unresumable_pairs),
        "resumable_pairs": resumable_pairs,
        "has_many_resumable_pairs": len(resumable_pairs) > 1,
        "kept_locations": group_volumes_by_location(pair_plan.kept_volume for pair_plan in resumable_pairs),
        "overwritten_locations": group_volumes_by_location(pair_plan.peer_volume for pair_plan in resumable_pairs),
        "data_loss": describe_data_loss(resumable_plan) if resumable_pairs else "",
        "attestation": get_drill_attestation(resumable_plan),
        "confirmation_text": get_confirmation_text(resumable_plan) if resumable_pairs else "",
        "failed_pair_keys": set(form["failed"].value() or ()),
    }
    return render(request, "drills/end.html", context)
