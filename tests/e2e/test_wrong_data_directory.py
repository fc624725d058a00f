"""Every entry point refuses to start with a data directory that does not belong to its database."""

import sqlite3
import subprocess
import sys
from contextlib import closing

from replication.common.runtime.names import PROCESS_NAMES
from tests.support.installation import HOST


def dump_database(path):
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


def test_entry_points_refuse_wrong_directory_until_key_is_replaced(installation, tmp_path):
    # With a pending migration, `key --replace` must not depend on `migrate`, which refuses too.
    installation.create_users(extra_script='call_command("migrate", "socialaccount", "zero", verbosity=0)')
    database_path = tmp_path / "data/mirrordeck.sqlite3"
    wrong_directory = tmp_path / "wrong"
    wrong_directory.mkdir()
    (wrong_directory / database_path.name).symlink_to(database_path)
    installation.env["MIRRORDECK_DATA_DIR"] = str(wrong_directory)
    expected_dump = dump_database(database_path)

    port = str(installation.port)
    commands = [
        ["serve", "--port", port],
        *(["serve", "--port", port, "--only", name] for name in PROCESS_NAMES),
        ["flush", "--no-input"],
    ]
    for command in commands:
        result = installation.run_command(*command)
        assert result.returncode != 0, command
        (message,) = result.stderr.splitlines()
        assert str(wrong_directory) in message
        assert "mirrordeck key --replace" in message

    # Without --preload, gunicorn restarts a worker that exits unless the status means a boot failure.
    gunicorn = [sys.executable, "-m", "gunicorn", "dashboard.wsgi", "--bind", f"{HOST}:{port}", "--no-control-socket"]
    result = subprocess.run(gunicorn, env=installation.env, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert "mirrordeck key --replace" in result.stderr

    doctor = installation.run_command("doctor")
    assert "This installation" in doctor.stdout
    assert str(wrong_directory) in doctor.stderr
    assert "could not be verified" in installation.run_command("verify").stderr
    assert dump_database(database_path) == expected_dump

    assert installation.run_command("key", "--replace", "The disk was lost").returncode == 0
    assert "is intact" in installation.run_python(
        "from django.core.management import call_command; call_command('verify')"
    )
