"""Downloading the evidence file of a job or a period."""

from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404

from replication.accounts.domain.roles import Role
from replication.audit.domain.evidence import EvidenceScope, JobScope
from replication.audit.forms import PeriodForm
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError
from replication.common.http.downloads import build_json_lines_response
from replication.common.http.errors import render_error_page
from replication.common.http.forms import format_form_errors
from replication.plans.models import FailoverRequest
from replication.reports.services import export_evidence


@role_required(Role.AUDITOR)
def download_job_evidence(request: AuthenticatedHttpRequest, id: int) -> HttpResponseBase:
    get_object_or_404(FailoverRequest, id=id)
    return _build_evidence_response(request, JobScope(id), f"job-{id}")


@role_required(Role.AUDITOR)
def download_period_evidence(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    form = PeriodForm(request.GET)
    if not form.is_valid():
        return render_error_page(request, 400, "No evidence file was made", format_form_errors(form))
    since = form.cleaned_data["since"]
    return _build_evidence_response(request, form.period, f"from-{since:%Y-%m-%d}" if since else "all")


def _build_evidence_response(
    request: AuthenticatedHttpRequest, scope: EvidenceScope, name_suffix: str
) -> HttpResponseBase:
    try:
        lines = export_evidence(scope, actor=request.user.username)
    except DomainError as error:
        return render_error_page(request, 409, "No evidence file was made", str(error))
    return build_json_lines_response(f"mirrordeck-evidence-{name_suffix}.jsonl", lines)
