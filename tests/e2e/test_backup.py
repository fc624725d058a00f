"""The procedure of docs/backup.md, with the real commands, on SQLite and on PostgreSQL.

Each kind of tampering is tried first, in the same process, since starting one is most of the cost.
"""

import os
import shutil
import subprocess

import pytest

from tests.support.harness import DESTINATION, RESUME, SOURCE
from tests.support.installation import find_postgres, run_postgres

_SETUP_SCRIPT = """
from time import sleep
from django.core.management import call_command
from replication.common import task_queue
from replication.jobs.models import Job, Step
from replication.jobs.services.worker import run_due_steps
task_queue.enqueue_on_commit = lambda *arguments: None
def run_jobs():
    while step := Step.objects.exclude(due_at=None).first():
        run_due_steps(step.job_id, step.partition_key)
        sleep(0.1)
"""
_TAMPER_SCRIPT = """
from django.db import transaction
from replication.audit.services.verification import verify_audit_log
from tests.support.tampering import EXPECTED_VERIFY_MESSAGES, append_entries, forge_last_entry
call_command("migrate", verbosity=0)
append_entries(8)
forgery = {lambda _: forge_last_entry(9): "Nothing vouches for entry 9"}
for tamper, expected_message in (EXPECTED_VERIFY_MESSAGES | forgery).items():
    with transaction.atomic():
        tamper(4)
        assert expected_message in str(verify_audit_log().error), expected_message
        transaction.set_rollback(True)
assert verify_audit_log().error is None
"""
_BACKUP_SCRIPT = """
from tests.support.harness import SOURCE, AppHarness, seed_database
seed_database()
harness = AppHarness(None, None)
harness.start_job("pause", SOURCE)
run_jobs()
harness.start_job("resume", SOURCE)
print(harness.pair_state.active_volume)
call_command("key")
call_command("backup", "{backup_directory}")
"""
_AFTER_RESTORE_SCRIPT = """
from replication.accounts.models import User
from replication.inventory.models.pairs import Pair
run_jobs()
has_same_password = User.objects.first().check_password("secret")
print(Pair.objects.get().state.active_volume, Job.objects.latest("pk").status, has_same_password)
call_command("verify")
call_command("evidence", job=1)
"""


@pytest.fixture
def postgres():
    with run_postgres() as postgres:
        yield postgres


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_tampering_is_detected_and_a_restored_backup_sends_nothing(installation, cloud, database, request, tmp_path):
    data_directory = tmp_path / "data"
    backup_directory = tmp_path / "backup"
    if database == "postgresql":
        url = request.getfixturevalue("postgres").url
        installation.env |= {"DATABASE_URL": url, "PATH": f"{find_postgres()}{os.pathsep}{os.environ['PATH']}"}
    script = _SETUP_SCRIPT + _TAMPER_SCRIPT + _BACKUP_SCRIPT.format(backup_directory=backup_directory)
    active_volume, public_key, _ = installation.run_python(script).splitlines()
    assert active_volume == SOURCE
    assert backup_directory.stat().st_mode & 0o077 == 0
    cloud.write(DESTINATION, "written after the backup")

    shutil.rmtree(data_directory)
    shutil.copytree(backup_directory, data_directory)
    if database == "postgresql":
        installation.env["DATABASE_URL"] = f"{url}-restored"
        subprocess.run(["psql", "-qc", 'CREATE DATABASE "postgres-restored"', url], env=installation.env, check=True)
        restore_command = [
            "pg_restore",
            "--no-owner",
            "--single-transaction",
            "--dbname",
            installation.env["DATABASE_URL"],
        ]
        subprocess.run([*restore_command, data_directory / "mirrordeck.dump"], env=installation.env, check=True)

    state, verification_line, gap_line, *evidence = installation.run_python(
        _SETUP_SCRIPT + _AFTER_RESTORE_SCRIPT
    ).splitlines()
    assert state == "None cancelled True"
    assert [call for call in cloud.calls if call.method == RESUME] == []
    assert cloud.contents(DESTINATION) == ["written after the backup"]
    assert ("is intact" in verification_line, "was restored from a backup" in gap_line) == (True, True)

    (tmp_path / "job.jsonl").write_text("\n".join(evidence))
    offline_environment = {"MIRRORDECK_DATA_DIR": str(tmp_path / "none"), "DATABASE_URL": "nonsense"}
    result = installation.run_command("verify", tmp_path / "job.jsonl", "--key", public_key, **offline_environment)
    assert (result.returncode, "is intact" in result.stdout) == (0, True), result.stderr
    assert not (tmp_path / "none").exists()
