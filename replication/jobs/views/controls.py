"""The operations on a job's page. Each service checks the role itself, so that a refusal is audited."""

from collections.abc import Callable
from functools import wraps

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.authentication.reauthentication import is_recently_authenticated, redirect_to_reauthentication
from replication.common.errors import DomainError
from replication.common.http.forms import CommentForm, validate_form
from replication.failover.services.follow_ups import create_remaining_pairs_draft, create_reprotect_draft, retry_job
from replication.jobs.domain.prompts import PromptClosedError, PromptResponse, get_prompt_options
from replication.jobs.domain.state_machine import is_followed_after_cancel
from replication.jobs.extensions import get_job_extension
from replication.jobs.forms import NextStageForm, PromptResponseForm, RemainingPairsForm
from replication.jobs.models import Job
from replication.jobs.selectors.jobs import get_jobs, get_prompted_steps, get_steps
from replication.jobs.selectors.outcomes import get_unfinished_keys
from replication.jobs.services.controls import cancel_job, respond_to_prompt, start_next_stage
from replication.plans.domain.actions import ACTIONS


def job_operation(
    view: Callable[[AuthenticatedHttpRequest, Job], HttpResponse],
) -> Callable[[AuthenticatedHttpRequest, int], HttpResponseBase]:
    """Make `view` a POST view of the job `id`. A `DomainError` is displayed on the job's page."""

    @require_POST
    @role_required(Role.VIEWER)
    @wraps(view)
    def handle_request(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
        job = get_object_or_404(Job, pk=id)
        try:
            return view(request, job)
        except DomainError as error:
            messages.error(request, str(error))
            return redirect(job)

    return handle_request


@job_operation
def submit_next_stage(request: AuthenticatedHttpRequest, job: Job) -> HttpResponse:
    form = NextStageForm(request.POST)
    validate_form(form)
    start_next_stage(job, user=request.user, **form.cleaned_data)
    return redirect(job)


@job_operation
def submit_prompt_response(request: AuthenticatedHttpRequest, job: Job) -> HttpResponse:
    form = PromptResponseForm(request.POST)
    validate_form(form)
    prompt = form.cleaned_data["prompt"]
    response = form.cleaned_data["response"]
    if response == PromptResponse.STOP_WAITING and not form.cleaned_data["is_confirmed"]:
        return _render_stop_waiting_page(request, job, form)
    is_approval = any(
        option.response == response and option.role is Role.APPROVER for option in get_prompt_options(prompt)
    )
    if is_approval and request.user.has_role[Role.APPROVER] and not is_recently_authenticated(request):
        return redirect_to_reauthentication(request, job.get_absolute_url())
    respond_to_prompt(
        job,
        user=request.user,
        prompt=prompt,
        response=response,
        comment=form.cleaned_data["comment"],
        pair_keys=form.cleaned_data["pair_keys"],
        step_ids=form.cleaned_data["step_ids"],
        displayed_checks_at=form.cleaned_data["checked_at"],
    )
    return redirect(job)


def _render_stop_waiting_page(request: AuthenticatedHttpRequest, job: Job, form: PromptResponseForm) -> HttpResponse:
    """Render the confirmation page for the submitted steps that are still overdue."""
    prompt = form.cleaned_data["prompt"]
    steps = list(get_prompted_steps(job, prompt, form.cleaned_data["pair_keys"], form.cleaned_data["step_ids"]))
    if not (steps and steps[0].is_overdue):
        raise PromptClosedError
    context = {
        "job": job,
        "prompt": prompt,
        "comment": form.cleaned_data["comment"],
        "pair_plans": [job.request.plan.pairs_by_key[step.pair_key] for step in steps if step.pair_key],
        "steps_without_pair": [step for step in steps if step.pair_key is None],
        "has_sent_call": any(step.first_sent_at and step.step_type.changes_mirror for step in steps),
    }
    return render(request, "jobs/stop_waiting.html", context)


@role_required(Role.OPERATOR)
def show_cancellation(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    job = get_object_or_404(get_jobs(), pk=id)
    if job.ended_at or job.is_cancelled:
        return redirect(job)
    steps = list(get_steps(job).current().with_pair())
    sent_count = sum(is_followed_after_cancel(step.step_type, step.state) for step in steps)
    context = {
        "job": job,
        "done_count": len(job.request.plan.pairs) - len(get_unfinished_keys(job)),
        "sent_count": sent_count,
        "unsent_count": len(steps) - sent_count,
        "has_overdue_step": any(step.is_overdue for step in steps),
        "tested_count": len(get_job_extension(job).get_keys_under_test(job)),
    }
    return render(request, "jobs/cancel.html", context)


@job_operation
def submit_cancellation(request: AuthenticatedHttpRequest, job: Job) -> HttpResponse:
    form = CommentForm(request.POST)
    validate_form(form)
    cancel_job(job, user=request.user, comment=form.cleaned_data["comment"])
    return redirect(job)


@job_operation
def submit_retry(request: AuthenticatedHttpRequest, job: Job) -> HttpResponse:
    draft = retry_job(job, user=request.user)
    return redirect(draft or job)


@job_operation
def plan_remaining_pairs(request: AuthenticatedHttpRequest, job: Job) -> HttpResponse:
    form = RemainingPairsForm(request.POST)
    validate_form(form)
    return redirect(create_remaining_pairs_draft(job, user=request.user, action=ACTIONS[form.cleaned_data["action"]]))


@job_operation
def plan_reprotection(request: AuthenticatedHttpRequest, job: Job) -> HttpResponse:
    return redirect(create_reprotect_draft(job, user=request.user))
