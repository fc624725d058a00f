"""A crash or an I/O error in the data directory is neither a restore nor tampering, and never prevents a promote."""

import errno
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from replication.audit import checkpoint_store, writer
from replication.audit.checkpoint_store import (
    append_checkpoint,
    get_checkpoint_path,
    get_origin_path,
    read_latest_checkpoint,
)
from replication.audit.domain.signatures import parse_checkpoints
from replication.audit.key_store import get_signing_key_path
from replication.audit.services.checkpoints import rotate_signing_key, write_checkpoint
from replication.audit.services.verification import verify_audit_log
from replication.audit.writer import AuditTransaction
from replication.notifications.domain import Topic
from replication.notifications.models import Notification
from tests.support.harness import DESTINATION
from tests.support.tampering import append_entries, edit_and_rebuild


class SimulatedCrash(BaseException):
    pass


@contextmanager
def expect_crash_in(owner, name):
    with patch.object(owner, name, side_effect=SimulatedCrash), pytest.raises(SimulatedCrash):
        yield


def verify_and_list_gap_events():
    result = verify_audit_log()
    assert result.error is None
    return [gap.event for gap in result.gaps]


@pytest.fixture
def inject_file_error(monkeypatch):
    """Return a function that makes `Path.open` fail in the data directory, for modes that start with one of `modes`."""

    def inject_error(modes, error_number, pattern="*"):
        original_open = Path.open

        def open_or_fail(path, mode="r", *arguments, **options):
            if path.parent == get_signing_key_path().parent and path.match(pattern) and mode[0] in modes:
                raise OSError(error_number, os.strerror(error_number))
            return original_open(path, mode, *arguments, **options)

        monkeypatch.setattr(Path, "open", open_or_fail)

    return inject_error


@pytest.mark.slow
@pytest.mark.parametrize(("modes", "error_number"), [("awx", errno.ENOSPC), ("rawx", errno.EIO)])
def test_unwritable_or_unreadable_checkpoint_file_does_not_prevent_promote(
    harness, inject_file_error, monkeypatch, caplog, modes, error_number
):
    job = harness.start_job("promote", DESTINATION)
    inject_file_error(modes, error_number, "checkpoints")
    write_checkpoint()
    harness.run_workers()
    assert harness.get_job_status(job) == "done"
    assert os.strerror(error_number) in caplog.text
    assert list(parse_checkpoints(Notification.objects.get(topic=Topic.CHECKPOINT).body))
    assert harness.create_client("viewer").get("/audit/integrity/").status_code == 200
    error = verify_audit_log().error
    assert (error and error.code) == ("data_directory_unreadable" if "r" in modes else None)
    monkeypatch.undo()
    assert verify_and_list_gap_events() == []


def test_restore_onto_full_disk_is_recorded_once_and_promote_succeeds(harness, inject_file_error):
    get_checkpoint_path().unlink()
    inject_file_error("awx", errno.ENOSPC)
    harness.promote_and_write()
    assert harness.pair_state.active_volume == DESTINATION
    assert harness.get_audit_events("database.") == ["database.restored"]


def test_unreadable_signing_key_does_not_prevent_promote(harness, inject_file_error):
    inject_file_error("r", errno.EACCES, "signing-key")
    harness.promote_and_write()
    assert harness.pair_state.active_volume == DESTINATION
    assert harness.get_audit_events("log.") == ["log.broken"]


@pytest.mark.parametrize("tail", [b"", b"mirrordeck-head/1/0/9/ab", bytes(50_000)], ids=["lost", "partial", "zeros"])
def test_checkpoints_lost_in_power_failure_are_not_a_restore(db, tail):
    append_entries(2)
    synced_content = get_checkpoint_path().read_bytes()
    append_entries(2)
    get_checkpoint_path().write_bytes(synced_content + tail)
    assert verify_and_list_gap_events() == []
    append_entries()
    assert verify_and_list_gap_events() == []


def test_old_checkpoint_appended_by_stalled_process_is_ignored(db):
    append_entries()
    original = read_latest_checkpoint()
    rotate_signing_key(actor="admin", reason="Yearly")
    append_checkpoint(original)
    append_entries()
    assert verify_and_list_gap_events() == ["log.rekeyed"]


@pytest.mark.parametrize(
    ("owner", "name", "expected_events"),
    [(AuditTransaction, "flush_entries", []), (writer, "append_checkpoint", ["log.rekeyed"])],
)
def test_crash_during_key_rotation_leaves_old_or_new_key(db, owner, name, expected_events):
    append_entries()
    original = get_signing_key_path().read_text()
    with expect_crash_in(owner, name):
        rotate_signing_key(actor="admin", reason="Yearly")
    write_checkpoint()
    assert verify_and_list_gap_events() == expected_events
    assert (get_signing_key_path().read_text() == original) == (not expected_events)


@pytest.mark.parametrize(("owner", "name"), [(AuditTransaction, "flush_entries"), (writer, "append_checkpoint")])
def test_crash_while_recording_restore_leaves_one_restore_entry(db, owner, name):
    append_entries(2)
    get_checkpoint_path().unlink()
    with expect_crash_in(owner, name):
        append_entries()
    append_entries()
    assert verify_and_list_gap_events() == ["database.restored"]


def test_renamed_directory_with_new_permissions_is_not_a_copy(db, settings, tmp_path_factory):
    append_entries()
    write_checkpoint()
    for file in settings.DATA_DIR.iterdir():
        os.utime(file, (0, 0))
        file.chmod(0o640)
    settings.DATA_DIR = settings.DATA_DIR.rename(tmp_path_factory.mktemp("renamed"))
    append_entries()
    assert verify_and_list_gap_events() == []


def test_directory_with_unstable_inode_numbers_is_not_a_copy(db, monkeypatch):
    inode_numbers = iter(range(1000))
    monkeypatch.setattr(checkpoint_store, "get_file_identity", lambda file: f"{next(inode_numbers)}/")
    append_entries(3)
    assert verify_and_list_gap_events() == []


def test_copied_directory_without_origin_file_is_not_a_restore(db, settings, tmp_path_factory):
    append_entries(2)
    settings.DATA_DIR = shutil.copytree(settings.DATA_DIR, tmp_path_factory.mktemp("disk") / "data")
    get_origin_path().unlink()
    append_entries()
    assert verify_and_list_gap_events() == []


@pytest.mark.slow
def test_compacted_checkpoints_still_locate_rebuilt_entry(db, monkeypatch):
    monkeypatch.setattr(checkpoint_store, "_MAX_CHECKPOINT_FILE_BYTES", 5000)
    for _ in range(6):
        append_entries(10)
        write_checkpoint()
        assert get_checkpoint_path().stat().st_size <= 5000
    assert verify_and_list_gap_events() == []
    edit_and_rebuild(57)
    error = verify_audit_log().error
    assert error.code == "checkpoint_mismatch"
    assert error.seq == 57
