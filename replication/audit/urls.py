from django.urls import path

from replication.audit.views.integrity import show_integrity, submit_restore_declaration
from replication.audit.views.log import export_audit_csv, export_audit_json_lines, list_audit_entries
from replication.audit.views.sign_offs import list_sign_offs

urlpatterns = [
    path("audit/", list_audit_entries, name="audit"),
    path("audit/log.csv", export_audit_csv, name="audit-csv"),
    path("audit/log.jsonl", export_audit_json_lines, name="audit-jsonl"),
    path("audit/periods/", list_sign_offs, name="audit-periods"),
    path("audit/integrity/", show_integrity, name="audit-integrity"),
    path("audit/integrity/declare-restore/", submit_restore_declaration, name="declare-restore"),
]
