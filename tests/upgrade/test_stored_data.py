"""The audit log, evidence and plans of release 0.1.0 are intact after `migrate`."""

import subprocess
import sys

import pytest
from django.db import DatabaseError, connection

from tests.upgrade.internals import AUDIT_TABLE, PLAN_QUERIES, fetch_rows

BACKUP_KEY_FILES = ("secret-key", "signing-key")


def verify_evidence_file(path, public_key):
    command = [sys.executable, "-m", "dashboard", "verify", path, "--key", public_key]
    return subprocess.run(command, capture_output=True, text=True, timeout=90)


def test_migrate_keeps_plans_byte_identical_and_audit_table_append_only(upgraded, migrated_fixture):
    plans = [fetch_rows(query) for query in PLAN_QUERIES]
    assert all(plans)
    assert plans == migrated_fixture.plans_before_migration

    table = AUDIT_TABLE
    statements = [f"UPDATE {table} SET actor = 'changed'", f"DELETE FROM {table}"]
    if connection.vendor == "sqlite":
        statements.append(f"INSERT OR REPLACE INTO {table} SELECT * FROM {table} LIMIT 1")
    else:
        statements.append(f"TRUNCATE {table}")
    for statement in statements:
        with pytest.raises(DatabaseError, match="append-only"), connection.cursor() as cursor:
            cursor.execute(statement)


def test_evidence_from_before_and_after_upgrade_verifies_with_original_key(upgraded, migrated_fixture, tmp_path):
    new_evidence_path = tmp_path / "whole-log.jsonl"
    new_evidence_path.write_text(upgraded.run_command("evidence"))
    evidence_directory = migrated_fixture.fixture_directory / "evidence"

    for path in (evidence_directory / "job.jsonl", evidence_directory / "period.jsonl", new_evidence_path):
        result = verify_evidence_file(path, upgraded.manifest["public_key"])
        assert result.returncode == 0, f"{path.name}: {result.stderr}"


def test_backup_of_release_is_recorded_as_restore_and_sends_no_call(upgraded, settings):
    # `mirrordeck backup` copies the database and the two keys, and nothing else.
    for path in settings.DATA_DIR.iterdir():
        if path.is_file() and path.name not in BACKUP_KEY_FILES:
            path.unlink()
    calls_before = upgraded.emulator.get_accepted_calls()

    upgraded.run_workers()

    assert fetch_rows(f"SELECT count(*) FROM {AUDIT_TABLE} WHERE event = 'database.restored'") == [(1,)]
    assert upgraded.emulator.get_accepted_calls() == calls_before
    assert upgraded.create_api_client().get("/api/v1/jobs").status_code == 401
    upgraded.run_command("verify")
