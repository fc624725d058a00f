"""Update the authentication backend's path in stored sessions, since Django signs out a session with an unknown one."""

from django.apps.registry import Apps
from django.contrib.auth import BACKEND_SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

OLD_BACKEND_PATH = "dashboard.accounts.backend.Backend"
NEW_BACKEND_PATH = "replication.authentication.backend.UserBackend"


def update_backend_path(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    store = SessionStore()
    sessions = apps.get_model("sessions", "Session").objects.using(schema_editor.connection.alias)
    for session in sessions.all():
        data = store.decode(session.session_data)
        if data.get(BACKEND_SESSION_KEY) == OLD_BACKEND_PATH:
            session.session_data = store.encode(data | {BACKEND_SESSION_KEY: NEW_BACKEND_PATH})
            session.save(update_fields=["session_data"])


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_standard_names"), ("sessions", "0001_initial")]

    operations = [migrations.RunPython(update_backend_path)]
