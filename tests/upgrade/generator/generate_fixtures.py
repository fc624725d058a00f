"""Write the fixtures in `tests/upgrade/release_0_1_0`, using the code of release 0.1.0.

The fixtures are frozen. Generate them again only to add a kind of row, never to make a failing upgrade test pass.
The modules in this directory import the release, not the current code, so they keep its names and Python 3.11 syntax.

From the root of the repository, with PostgreSQL's programs installed:

    repository=$PWD
    git worktree add ../mirrordeck-0.1.0 aca415f
    cd ../mirrordeck-0.1.0
    python3.11 -m venv .venv
    .venv/bin/pip install --constraint constraints.txt --editable '.[dev]'
    .venv/bin/python "$repository/tests/upgrade/generator/generate_fixtures.py" sqlite
    .venv/bin/python "$repository/tests/upgrade/generator/generate_fixtures.py" postgresql

Every key, password and token in the fixtures is generated here and protects nothing.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import django
import time_machine
from django.apps import apps
from django.core.management import call_command
from django.db import connection
from django.test import Client, override_settings

RELEASE_COMMIT = "aca415f"
OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "release_0_1_0"
START_TIME = datetime(2027, 3, 1, 6, tzinfo=UTC)
# `origin` is omitted because it holds an inode number. The tests write it.
DATA_FILES = ("secret-key", "signing-key", "checkpoints")
# Django and allauth create these tables, and the release never writes to them.
UNUSED_TABLES = {
    "account_emailaddress",  # email addresses are in accounts_user
    "account_emailconfirmation",
    "auth_group",  # roles are in accounts_user
    "auth_group_permissions",
    "socialaccount_socialapp",  # the OIDC provider is configured in the environment
    "socialaccount_socialtoken",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("vendor", choices=["sqlite", "postgresql"])
    vendor = parser.parse_args().vendor
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True)
    if not commit.startswith(RELEASE_COMMIT):
        parser.error(f"The working directory is at commit {commit[:7]}; expected {RELEASE_COMMIT}.")
    sys.path.insert(1, str(Path.cwd()))

    with ExitStack() as stack:
        data_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server, database_url = stack.enter_context(start_installation(vendor, data_directory))
        clock = stack.enter_context(freeze_clock())
        call_command("migrate", verbosity=0)

        from scenario import Scenario  # imports models, so it needs django.setup()

        scenario = Scenario(server, clock)
        files = scenario.run()
        assert_tables_have_rows()
        files["database.sql"] = dump_database(database_url)
        files |= {f"data/{name}": (data_directory / name).read_text() for name in DATA_FILES}
        write_files(OUTPUT_DIRECTORY / vendor, files)
        document = Client().get("/api/v1/openapi.json").json()
        (OUTPUT_DIRECTORY / "openapi.json").write_text(json.dumps(document, indent=1) + "\n")


@contextmanager
def start_installation(vendor, data_directory):
    """Start the emulator and the database, and set up Django. Yield the emulator's server and `DATABASE_URL`."""
    from replication.emulator import Cloud, Server
    from tests.support.installation import postgres

    with ExitStack() as stack:
        server = stack.enter_context(Server(Cloud()))
        database_url = stack.enter_context(postgres()).url if vendor == "postgresql" else ""
        for name in [name for name in os.environ if name.startswith("MIRRORDECK_")]:
            del os.environ[name]
        os.environ.update(
            DJANGO_SETTINGS_MODULE="dashboard.settings",
            DATABASE_URL=database_url,
            REDIS_URL="",
            MIRRORDECK_DATA_DIR=str(data_directory),
            MIRRORDECK_PROJECTS="shop",
            NETAPP_EMULATOR_HOST=server.grpc_address,
        )
        django.setup()
        stack.enter_context(override_settings(ALLOWED_HOSTS=["testserver"]))
        stack.enter_context(mock.patch("django.contrib.auth.hashers.PBKDF2PasswordHasher.iterations", 1000))
        stack.enter_context(mock.patch("dashboard.celery.app.send_task"))
        yield server, database_url


@contextmanager
def freeze_clock():
    """Yield a clock that starts at `START_TIME` and advances one microsecond per read. gRPC uses the real clock."""
    with time_machine.travel(START_TIME, tick=False) as clock:
        get_real_time = time_machine.escape_hatch.time.time
        get_frozen_time_ns = clock.time_ns
        offsets_ns = itertools.count(step=1000)
        clock.time_ns = lambda: get_frozen_time_ns() + next(offsets_ns)
        with mock.patch("grpc._channel._deadline", lambda timeout: timeout and get_real_time() + timeout):
            yield clock


def assert_tables_have_rows():
    models = apps.get_models(include_auto_created=True)
    empty_tables = {model._meta.db_table for model in models if not model._base_manager.exists()}
    assert empty_tables == UNUSED_TABLES, f"Tables that differ from UNUSED_TABLES: {empty_tables ^ UNUSED_TABLES}"


def dump_database(database_url):
    """Return the schema and rows as SQL, from PostgreSQL at `database_url` or from SQLite if that is empty."""
    from tests.support.installation import find_postgres

    if not database_url:
        return "\n".join(connection.connection.iterdump()) + "\n"
    return subprocess.check_output([find_postgres() / "pg_dump", "--no-owner", database_url], text=True)


def write_files(directory, contents_by_path):
    shutil.rmtree(directory, ignore_errors=True)
    for path, contents in contents_by_path.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(contents)


if __name__ == "__main__":
    main()
