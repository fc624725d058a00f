"""An interrupted `mirrordeck backup` leaves no copy of the keys or the database."""

import signal

import pytest

from replication.common.staging import create_staged_directory
from tests.support.installation import wait_until

_KILL_BEFORE_RENAME_SCRIPT = """
import os, pathlib, signal
from django.core.management import call_command
from tests.support.tampering import append_entries
call_command("migrate", verbosity=0)
append_entries()
pathlib.Path.rename = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
call_command("backup", {destination!r})
"""


def test_sigkill_of_backup_leaves_no_files(installation, tmp_path):
    backup_directory = tmp_path / "backups"
    backup_directory.mkdir()
    script = _KILL_BEFORE_RENAME_SCRIPT.format(destination=str(backup_directory / "monday"))
    assert installation.run_command("shell", "--no-imports", "--command", script).returncode == -signal.SIGKILL
    wait_until(lambda: not list(backup_directory.iterdir()), 5)


@pytest.mark.slow
def test_next_backup_removes_abandoned_staging_directory_but_not_one_in_use(tmp_path):
    (tmp_path / ".mirrordeck-staging-abandoned/contents").mkdir(parents=True)
    (tmp_path / ".unrelated/contents").mkdir(parents=True)
    with create_staged_directory(tmp_path / "monday") as staging_directory:
        with create_staged_directory(tmp_path / "tuesday"):
            pass
        (staging_directory / "file").touch()
    assert {path.name for path in tmp_path.iterdir()} == {".unrelated", "monday", "tuesday"}
