"""The pages for Terraform tasks and addresses, and the download of the configuration changes."""

from collections.abc import Sequence

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError
from replication.common.formatting import format_count
from replication.common.http.downloads import build_download_response
from replication.common.http.forms import add_domain_error
from replication.inventory.models.pairs import Pair
from replication.jobs.selectors.jobs import get_jobs
from replication.terraform.domain.state_migration import list_configuration_changes, render_change_file
from replication.terraform.domain.task_status import TerraformTaskStatus
from replication.terraform.forms import CloseTasksForm, TerraformAddressForm
from replication.terraform.models import TerraformResource
from replication.terraform.selectors.tasks import (
    get_change_contexts,
    get_managed_pairs,
    get_pairs_with_open_task,
    list_job_task_statuses,
    list_task_statuses,
)
from replication.terraform.services.tasks import clear_terraform_address, close_terraform_tasks, set_terraform_address

TASK_PAGE_SIZE = 50


@role_required(Role.VIEWER)
def list_terraform_tasks(request: AuthenticatedHttpRequest) -> HttpResponse:
    pair_keys = list(get_pairs_with_open_task().order_by("source").values_list("pk", flat=True))
    page = Paginator(pair_keys, TASK_PAGE_SIZE).get_page(request.GET.get("page"))
    statuses = list_task_statuses(list(page))
    change_contexts = get_change_contexts(statuses)
    context = {
        "page": page,
        "tasks": [(status, change_contexts[status.pair_key]) for status in statuses],
        "managed_pair_count": get_managed_pairs().count(),
    }
    return render(request, "terraform/task_list.html", context)


@role_required(Role.VIEWER)
def show_pair_terraform(request: AuthenticatedHttpRequest, key: str) -> HttpResponse:
    pair = _get_pair_or_404(key)
    return _render_pair_page(request, pair, TerraformAddressForm(pair.state))


def _get_pair_or_404(key: str) -> Pair:
    return get_object_or_404(Pair.objects.monitored(), key=key, is_hybrid=False)


def _render_pair_page(request: AuthenticatedHttpRequest, pair: Pair, form: TerraformAddressForm) -> HttpResponse:
    statuses = list_task_statuses([pair.key])
    status = statuses[0]
    form.set_initial_values(get_change_contexts(statuses)[pair.key], status.target_volume)
    context = {
        "pair": pair,
        "resource": TerraformResource.objects.filter(pair=pair).first(),
        "task_status": status,
        "task_statuses": statuses,
        "form": form,
    }
    return render(request, "terraform/pair_detail.html", context, status=400 if form.errors else 200)


@require_POST
@role_required(Role.OPERATOR)
def update_address(request: AuthenticatedHttpRequest, key: str) -> HttpResponse:
    pair = _get_pair_or_404(key)
    form = TerraformAddressForm(pair.state, request.POST)
    if not form.is_valid():
        return _render_pair_page(request, pair, form)
    set_terraform_address(
        pair,
        user=request.user,
        address=form.cleaned_data["address"],
        target_volume=form.cleaned_data["target_volume"],
        volume_addresses=form.get_volume_addresses(),
        description=form.cleaned_data["description"],
        labels=form.cleaned_data["labels"],
    )
    messages.success(request, "Saved.")
    return redirect("pair-terraform", key)


@require_POST
@role_required(Role.OPERATOR)
def clear_address(request: AuthenticatedHttpRequest, key: str) -> HttpResponse:
    clear_terraform_address(_get_pair_or_404(key), user=request.user)
    return redirect("pair-terraform", key)


@role_required(Role.VIEWER)
def download_pair_changes(request: AuthenticatedHttpRequest, key: str) -> StreamingHttpResponse:
    pair = _get_pair_or_404(key)
    return _build_change_download(list_task_statuses([pair.key]), pair.state.source.id)


@role_required(Role.VIEWER)
def download_job_changes(request: AuthenticatedHttpRequest, id: int) -> StreamingHttpResponse:
    job = get_object_or_404(get_jobs(), pk=id)
    return _build_change_download(list_job_task_statuses(job), f"job-{job.pk}")


def _build_change_download(statuses: Sequence[TerraformTaskStatus], file_prefix: str) -> StreamingHttpResponse:
    change_contexts = get_change_contexts(status for status in statuses if status.requires_instructions)
    if not change_contexts:
        raise Http404
    extension, text = render_change_file(list_configuration_changes(list(change_contexts.values())))
    return build_download_response(f"{file_prefix}-terraform.{extension}", "text/plain; charset=utf-8", [text])


@require_POST
@role_required(Role.OPERATOR)
def close_pair_task(request: AuthenticatedHttpRequest, key: str) -> HttpResponse:
    return _close_tasks(
        request,
        list_task_statuses([_get_pair_or_404(key).key]),
        return_url=reverse("pair-terraform", args=[key]),
        download_url=reverse("pair-terraform-file", args=[key]),
    )


@require_POST
@role_required(Role.OPERATOR)
def close_job_tasks(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    job = get_object_or_404(get_jobs(), pk=id)
    return _close_tasks(
        request,
        list_job_task_statuses(job),
        return_url=job.get_absolute_url(),
        download_url=reverse("job-terraform-file", args=[job.pk]),
    )


def _close_tasks(
    request: AuthenticatedHttpRequest, statuses: Sequence[TerraformTaskStatus], *, return_url: str, download_url: str
) -> HttpResponse:
    """Process the submitted `CloseTasksForm`, and redirect to `return_url` if it succeeds.

    Errors have a separate page, because the refresh of a job's page would erase them.
    """
    form = CloseTasksForm(request.POST)
    if form.is_valid():
        try:
            closed_count = close_terraform_tasks(
                [status.pair_key for status in statuses],
                user=request.user,
                displayed_fingerprint=form.cleaned_data["displayed_fingerprint"],
                is_applied=form.cleaned_data["is_applied"],
                comment=form.cleaned_data["comment"],
            )
        except DomainError as error:
            add_domain_error(form, error, {"comment_required": "comment"})
        else:
            messages.success(request, f"Closed {format_count(closed_count, 'Terraform task')}.")
            return redirect(return_url)
    context = {"task_statuses": statuses, "close_form": form, "return_url": return_url, "download_url": download_url}
    return render(request, "terraform/close_errors.html", context, status=400)
