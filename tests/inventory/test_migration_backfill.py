"""The migration of overwrites and RPO targets that release 0.1.0 stored. Field names are those of that schema."""

from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest
from django.db import connections, models
from django.db.backends.sqlite3.base import DatabaseWrapper
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from replication.inventory.domain.lag_history import to_unix_time
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE

migration = import_module("replication.migrations.0004_backfill")

MODEL_NAMES = ["Pair", "AuditEntry", "Acknowledgement", "Overwrite", "Summary", "Assessment"]
PLACEHOLDERS = {
    models.DateTimeField: datetime(2027, 1, 1, tzinfo=UTC),
    models.JSONField: {},
    models.BooleanField: False,
    models.IntegerField: 0,
}


@pytest.fixture(scope="module")
def historical_apps():
    return MigrationLoader(None, replace_migrations=False).project_state(("replication", "0003_safety_and_status")).apps


@pytest.fixture
def create_row(db, clock, historical_apps):
    """Replace the database with empty historical tables. Yield a function that inserts a row by model name."""
    original_connection = connections["default"]
    connection = DatabaseWrapper(original_connection.settings_dict | {"NAME": ":memory:", "OPTIONS": {}})
    connections["default"] = connection

    def insert_row(model_name, **values):
        model = historical_apps.get_model("replication", model_name)
        placeholders = {
            field.name: value
            for field in model._meta.concrete_fields
            for field_class, value in PLACEHOLDERS.items()
            if isinstance(field, field_class) and not (field.null or field.has_default() or field.auto_created)
        }
        return model.objects.create(**placeholders | values)

    try:
        with connection.schema_editor() as schema_editor:
            for name in MODEL_NAMES:
                schema_editor.create_model(historical_apps.get_model("replication", name))
        yield insert_row
    finally:
        connections["default"] = original_connection
        connection.connection.close()


@pytest.mark.parametrize(
    ("age_days", "is_acknowledged", "is_open"), [(6, False, True), (6, True, False), (8, False, False)]
)
def test_overwrite_stays_open_only_if_recent_and_unacknowledged(
    historical_apps, create_row, age_days, is_acknowledged, is_open
):
    overwritten_at = timezone.now() - timedelta(days=age_days)
    pair = create_row("Pair", key=PAIR_KEY, source=SOURCE, destination=DESTINATION, overwritten_at=overwritten_at)
    details = {"after": {"destination": SOURCE}}
    create_row("AuditEntry", seq=1, at=overwritten_at, event="outside.state", pair_key=PAIR_KEY, details=details)
    if is_acknowledged:
        create_row("Acknowledgement", problem="overwritten_outside", marks=[f"{PAIR_KEY} {overwritten_at}"])
    migration.backfill_overwrites(historical_apps, None)
    pair.refresh_from_db()
    open_volumes = [overwrite.volume for overwrite in pair.overwrites.filter(acknowledged_at=None)]
    assert open_volumes == ([SOURCE] if is_open else [])
    assert pair.overwritten_at == (overwritten_at if is_open else None)


def test_time_under_an_earlier_target_is_excluded_from_compliance(historical_apps, create_row):
    changed_at = timezone.now()
    pair = create_row("Pair", key=PAIR_KEY, run_since=to_unix_time(changed_at))
    create_row("AuditEntry", seq=1, at=changed_at, event="objective.set", pair_key=PAIR_KEY)
    create_row("Summary", day=changed_at.date(), key=PAIR_KEY, within=720, beyond=60)
    migration.backfill_target_changes(historical_apps, None)
    pair.refresh_from_db()
    assert pair.target_changed_at == to_unix_time(changed_at)
    assert pair.prior_within == 720
    assert pair.prior_beyond == 60
