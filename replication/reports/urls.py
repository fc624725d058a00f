from django.urls import path

from replication.reports.views.evidence import download_job_evidence, download_period_evidence
from replication.reports.views.reports import show_job_report, show_period_report
from replication.reports.views.runbook import download_runbook

urlpatterns = [
    path("audit/report/", show_period_report, name="audit-report"),
    path("audit/evidence.jsonl", download_period_evidence, name="audit-evidence"),
    path("jobs/<int:id>/report/", show_job_report, name="job-report"),
    path("jobs/<int:id>/evidence.jsonl", download_job_evidence, name="job-evidence"),
    path("runbook.html", download_runbook, name="runbook"),
]
