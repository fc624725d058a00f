"""The rows that always exist, and the triggers that make the audit log append-only.

SQLite drops a table's triggers when a migration rebuilds it, so any later change to the audit table must
create them again.
"""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.utils import timezone

_SQLITE = [
    f"CREATE TRIGGER audit_no_{name} BEFORE {event} BEGIN SELECT RAISE(ABORT, 'The audit log is append-only.'); END"
    for name, event in {
        "update": "UPDATE ON replication_auditentry",
        "delete": "DELETE ON replication_auditentry",
        # INSERT OR REPLACE deletes without firing the trigger above.
        "replace": "INSERT ON replication_auditentry WHEN NEW.seq <= (SELECT max(seq) FROM replication_auditentry)",
    }.items()
]
_POSTGRESQL = [
    "CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql "
    "AS $$ BEGIN RAISE EXCEPTION 'The audit log is append-only.'; END $$",
    "CREATE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON replication_auditentry "
    "FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()",
]


def add_guards(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for statement in _SQLITE if schema_editor.connection.vendor == "sqlite" else _POSTGRESQL:
        schema_editor.execute(statement)
    apps.get_model("replication", "AuditHead").objects.create()
    apps.get_model("replication", "Poller").objects.create(due_at=timezone.now())
    for queue in ("polls", "jobs"):
        apps.get_model("replication", "Heartbeat").objects.create(queue=queue, at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("replication", "0001_initial")]
    operations = [migrations.RunPython(add_guards)]
