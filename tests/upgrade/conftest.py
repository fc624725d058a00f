import json
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest
import time_machine
from django.conf import global_settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.cache import cache
from django.core.management import call_command
from django.test import override_settings

from tests.support.installation import run_postgres
from tests.upgrade.fixtures import (
    RELEASE_DIRECTORY,
    RELEASE_PLAN_QUERIES,
    PostgresDatabases,
    SqliteDatabases,
    copy_data_directory,
    replay_emulator_events,
    use_database,
)
from tests.upgrade.installation import UpgradedInstallation
from tests.upgrade.internals import Emulator, disable_broker, fetch_rows

# From the last write of release 0.1.0 to the start of the current code. After 15 minutes, active volumes are unknown.
DOWNTIME = timedelta(minutes=5)


@dataclass(frozen=True)
class MigratedFixture:
    fixture_directory: Path
    data_directory: Path
    databases: SqliteDatabases | PostgresDatabases
    manifest: dict
    start_time: datetime
    plans_before_migration: list


def use_data_directory(data_directory):
    """Return a context manager that applies the settings of the installation in `data_directory`."""
    return override_settings(
        DATA_DIR=data_directory,
        PROJECTS=["shop"],
        SECRET_KEY=(data_directory / "secret-key").read_text(),
        PASSWORD_HASHERS=global_settings.PASSWORD_HASHERS,
    )


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def migrated_fixture(request, tmp_path_factory, django_db_blocker):
    """Load the fixture for one database vendor and run `migrate`. Tests use copies of the result."""
    fixture_directory = RELEASE_DIRECTORY / request.param
    manifest = json.loads((fixture_directory / "manifest.json").read_text())
    start_time = datetime.fromisoformat(manifest["stopped_at"]) + DOWNTIME
    directory = tmp_path_factory.mktemp("upgrade")
    data_directory = directory / "data"
    copy_data_directory(fixture_directory / "data", data_directory)
    with ExitStack() as stack:
        if request.param == "sqlite":
            databases = SqliteDatabases(directory)
        else:
            databases = PostgresDatabases(stack.enter_context(run_postgres()).url)
        databases.load_dump("migrated", fixture_directory / "database.sql")
        with (
            django_db_blocker.unblock(),
            use_database(databases.get_settings("migrated")),
            use_data_directory(data_directory),
            time_machine.travel(start_time, tick=False),
        ):
            plans = [fetch_rows(query) for query in RELEASE_PLAN_QUERIES]
            call_command("migrate", verbosity=0)
        yield MigratedFixture(fixture_directory, data_directory, databases, manifest, start_time, plans)


@pytest.fixture
def upgraded(migrated_fixture, tmp_path, emulator_server, clock, django_db_blocker, monkeypatch):
    """Return a copy of the migrated installation, with the emulator in the state that release 0.1.0 left it in."""
    database_name = uuid4().hex
    migrated_fixture.databases.copy_database("migrated", database_name)
    data_directory = tmp_path / "data"
    copy_data_directory(migrated_fixture.data_directory, data_directory)
    emulator = Emulator(emulator_server)
    replay_emulator_events(emulator, migrated_fixture.fixture_directory / "emulator.jsonl")
    clock.move_to(migrated_fixture.start_time)
    cache.clear()  # allauth caches each used TOTP code, and both fixtures generate the same one
    # The stored hashes have 1000 iterations, so a sign-in rehashes the password, as it does after a Django upgrade.
    monkeypatch.setattr(PBKDF2PasswordHasher, "iterations", 2000)
    with (
        django_db_blocker.unblock(),
        use_database(migrated_fixture.databases.get_settings(database_name)),
        use_data_directory(data_directory),
        disable_broker(),
    ):
        yield UpgradedInstallation(migrated_fixture.manifest, emulator, clock)
