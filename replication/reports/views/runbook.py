"""Downloading the runbook, a self-contained file to store outside Mirrordeck."""

from django.http import HttpResponseBase
from django.template.loader import render_to_string
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.http.downloads import build_download_response
from replication.common.http.errors import render_error_page
from replication.reports.selectors.runbook import build_runbook


@role_required(Role.VIEWER)
def download_runbook(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    source = request.GET.get("source", "").strip().lower()
    runbook = build_runbook(timezone.now(), source)
    if source and not runbook.sections:
        return render_error_page(request, 404, "No such source", "No pair has its source in that location.")
    html = render_to_string("reports/runbook.html", {"runbook": runbook})
    file_stem = "-".join(filter(None, ["runbook", source, f"{runbook.created_at:%Y-%m-%d}"]))
    return build_download_response(f"{file_stem}.html", "text/html; charset=utf-8", [html])
