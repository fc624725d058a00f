"""Which data directories a process may start with. tests/e2e/test_wrong_data_directory.py starts real ones."""

import shutil
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.backends.signals import connection_created

from replication.audit.checkpoint_store import get_checkpoint_path
from replication.audit.key_store import generate_signing_key, get_next_signing_key_path, get_signing_key_path
from replication.audit.models import AuditEntry, AuditHead
from replication.audit.services.checkpoints import rotate_signing_key, write_checkpoint
from replication.audit.services.verification import verify_audit_log
from replication.system.selectors.data_directory import DataDirectoryMismatch, find_data_directory_mismatch
from replication.system.services import startup_guard
from replication.system.services.startup_guard import WrongDataDirectoryError
from tests.support.tampering import EXPECTED_VERIFY_MESSAGES, append_entries, edit_and_rebuild, truncate_and_rebuild


@pytest.fixture
def other_directory(db, settings, tmp_path, tmp_path_factory):
    """Return the data directory of another installation, whose database no longer exists."""
    settings.DATA_DIR = directory = tmp_path_factory.mktemp("other")
    savepoint = transaction.savepoint_create()
    append_entries(3)
    transaction.savepoint_rollback(savepoint)
    settings.DATA_DIR = tmp_path
    return directory


@pytest.fixture(autouse=True)
def _append_eight_entries(other_directory):
    append_entries(5)
    write_checkpoint()
    append_entries(3)


def simulate_new_process(monkeypatch):
    monkeypatch.setattr(startup_guard, "_is_check_pending", True)


def test_directory_with_current_key_matches():
    assert find_data_directory_mismatch() is None


@pytest.mark.parametrize("is_log_broken", [False, True])
def test_empty_and_foreign_directories_do_not_match(settings, tmp_path, other_directory, is_log_broken):
    if is_log_broken:
        edit_and_rebuild(4)
        append_entries()
    settings.DATA_DIR = tmp_path / "empty"
    assert find_data_directory_mismatch() is DataDirectoryMismatch.MISSING_KEY
    settings.DATA_DIR = other_directory
    assert find_data_directory_mismatch() is DataDirectoryMismatch.FOREIGN_KEY


def test_any_directory_matches_empty_log(settings, other_directory):
    truncate_and_rebuild(1)
    settings.DATA_DIR = other_directory
    assert find_data_directory_mismatch() is None


@pytest.mark.parametrize("seq", [1, 4])
@pytest.mark.parametrize("tamper", EXPECTED_VERIFY_MESSAGES, ids=lambda tamper: tamper.__name__)
def test_own_directory_matches_tampered_database_before_and_after_detection(tamper, seq):
    tamper(seq)
    assert find_data_directory_mismatch() is None
    append_entries()
    assert find_data_directory_mismatch() is None


@pytest.mark.parametrize(("seq", "signature"), [(1, ""), (4, "00" * 64)])
def test_own_directory_matches_rebuilt_log_with_altered_head_signature(seq, signature):
    edit_and_rebuild(seq)
    AuditHead.objects.update(signature=signature)
    assert find_data_directory_mismatch() is None


def test_directory_restored_from_backup_matches_even_with_altered_head_signature():
    get_checkpoint_path().unlink()
    assert find_data_directory_mismatch() is None
    AuditHead.objects.update(signature="00" * 64)
    assert find_data_directory_mismatch() is None


def test_own_directory_matches_database_restored_to_before_key_replacement():
    savepoint = transaction.savepoint_create()
    rotate_signing_key(actor="admin", reason="Yearly")
    transaction.savepoint_rollback(savepoint)
    assert find_data_directory_mismatch() is None


def test_directory_matches_at_each_stage_of_key_replacement():
    old_key = get_signing_key_path().read_text()
    generate_signing_key(get_next_signing_key_path())
    assert find_data_directory_mismatch() is None
    rotate_signing_key(actor="admin", reason="Yearly")
    get_signing_key_path().rename(get_next_signing_key_path())
    assert find_data_directory_mismatch() is None
    get_signing_key_path().write_text(old_key)
    assert find_data_directory_mismatch() is None


def test_replaced_key_matches_log_rebuilt_from_first_entry():
    rotate_signing_key(actor="admin", reason="Yearly")
    edit_and_rebuild(1)
    get_checkpoint_path().unlink()
    assert find_data_directory_mismatch() is None


def test_copy_from_before_key_replacement_does_not_match_until_key_is_replaced(settings, tmp_path, tmp_path_factory):
    old_copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("old") / "data")
    rotate_signing_key(actor="admin", reason="Yearly")
    settings.DATA_DIR = old_copy
    assert find_data_directory_mismatch() is DataDirectoryMismatch.SUPERSEDED_KEY
    call_command("key", replace="Lost", stdout=StringIO(), stderr=StringIO())
    assert (find_data_directory_mismatch(), verify_audit_log().error) == (None, None)


def test_missing_key_is_accepted_only_after_running_process_recorded_the_break():
    get_signing_key_path().unlink()
    assert find_data_directory_mismatch() is DataDirectoryMismatch.MISSING_KEY
    append_entries()
    assert find_data_directory_mismatch() is None


def test_process_started_on_empty_log_cannot_write_after_other_key_signed_it(settings, other_directory, monkeypatch):
    simulate_new_process(monkeypatch)
    settings.DATA_DIR = other_directory
    with pytest.raises(WrongDataDirectoryError, match=str(other_directory)):
        append_entries()
    assert AuditEntry.objects.count() == 8


def test_process_started_during_database_outage_closes_its_first_connection(settings, other_directory, monkeypatch):
    simulate_new_process(monkeypatch)
    settings.DATA_DIR = other_directory
    close_calls = []
    monkeypatch.setattr(connection, "close", lambda: close_calls.append(True))
    with pytest.raises(WrongDataDirectoryError):
        connection_created.send(type(connection), connection=connection)
    assert close_calls


def test_key_replacement_refuses_to_overwrite_foreign_key(settings, other_directory):
    settings.DATA_DIR = other_directory
    foreign_key = get_signing_key_path().read_text()
    with pytest.raises(CommandError, match="that has no signing-key"):
        call_command("key", replace="Lost")
    assert (get_signing_key_path().read_text(), AuditEntry.objects.count()) == (foreign_key, 8)


def test_verify_names_wrong_directory_and_does_not_report_tampering(settings, other_directory):
    settings.DATA_DIR = other_directory
    with pytest.raises(CommandError, match=f"could not be verified.*{other_directory}"):
        call_command("verify")
