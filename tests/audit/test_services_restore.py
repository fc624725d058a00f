"""After a restore no earlier authorization sends a call, and the log records the loss. A savepoint is the backup."""

import errno
import os
import re
import shutil
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from replication.audit.checkpoint_store import get_checkpoint_path, get_origin_path, read_latest_checkpoint
from replication.audit.domain.evidence_verifier import EvidenceVerifier
from replication.audit.domain.periods import build_period
from replication.audit.domain.signatures import UNSIGNED
from replication.audit.key_store import get_signing_key_path, load_signing_key
from replication.audit.models import AuditEntry, AuditHead
from replication.audit.services import checkpoints
from replication.audit.services.checkpoints import write_checkpoint
from replication.audit.services.operations import declare_restore
from replication.audit.services.verification import verify_audit_log
from replication.authentication.tokens.domain import TokenScope
from replication.authentication.tokens.services import InvalidTokenError, authenticate_token, create_token, revoke_token
from replication.common.errors import DomainError
from replication.failover.services.approvals import commit_request
from replication.failover.services.follow_ups import retry_job
from replication.notifications.domain import Topic
from replication.pending_changes.models import PendingChange
from replication.plans.domain.plan import MaintenanceWindow
from replication.reports.services import export_evidence
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, RESUME, SOURCE, STOP
from tests.support.tampering import EXPECTED_VERIFY_MESSAGES, append_entries, edit_and_rebuild

for_each_directory_restore = pytest.mark.parametrize(
    "directory_restore", ["unchanged", "backup_command", "new_copy", "overwriting_copy"]
)


@pytest.fixture
def directory_restore():
    """How the data directory is restored together with the database."""
    return "unchanged"


@pytest.fixture
def back_up_and_restore(directory_restore, tmp_path, tmp_path_factory):
    """Return a context manager that takes a backup on entry, and restores it on exit."""

    @contextmanager
    def discard_changes():
        write_checkpoint()
        # Keep the inode allocated, because not every file system has generation numbers to tell a reused one apart.
        open_files.enter_context(get_origin_path().open())
        savepoint = transaction.savepoint_create()
        backup_directory = tmp_path_factory.mktemp("copy")
        shutil.copytree(tmp_path, backup_directory, dirs_exist_ok=True)
        for file in backup_directory.iterdir():
            os.utime(file, (0, 0))  # simulate an old backup
        append_entries()
        yield
        write_checkpoint()
        transaction.savepoint_rollback(savepoint)
        if directory_restore in ("backup_command", "new_copy"):
            shutil.rmtree(tmp_path)
        if directory_restore != "unchanged":
            omitted_names = ["checkpoints", "origin"] if directory_restore == "backup_command" else []
            shutil.copytree(
                backup_directory, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*omitted_names)
            )

    with ExitStack() as open_files:
        yield discard_changes


@pytest.mark.slow
@for_each_directory_restore
def test_restore_is_detected_once_and_reported_by_verify(harness, back_up_and_restore, directory_restore):
    harness.pause_and_write()
    with back_up_and_restore():
        harness.promote_and_write()
    if directory_restore == "unchanged":
        assert verify_audit_log().error.code == "log_truncated"
    elif directory_restore == "backup_command":
        assert verify_audit_log().error.code == "checkpoints_missing"

    write_checkpoint()
    write_checkpoint()

    result = verify_audit_log()
    assert result.error is None
    assert [gap.event for gap in result.gaps] == ["database.restored"]
    assert read_latest_checkpoint().head.seq >= result.gaps[0].seq
    assert harness.pair_state.active_volume is None
    assert harness.get_notifications(Topic.SAFEGUARDS)[-1].body.startswith(
        AuditEntry.objects.get(event="database.restored").summary
    )


@pytest.mark.slow
@pytest.mark.parametrize("has_window", [False, True])
def test_restore_voids_approved_request_with_manual_start(harness, back_up_and_restore, has_window):
    harness.pause_and_write()
    now = timezone.now()
    draft = harness.create_reviewed_draft("resume", SOURCE)
    request = harness.submit_draft(
        draft,
        requires_manual_start=True,
        window=MaintenanceWindow(now, now + timedelta(hours=5)) if has_window else None,
    )
    harness.approve_request(request)
    with back_up_and_restore():
        pass
    with raises_domain_error("request_closed"):
        commit_request(request, user=harness.operator, digest=request.digest)
    harness.run_workers()
    assert harness.get_calls(RESUME) == []
    assert harness.get_audit_events("database.") == ["database.restored"]  # the refusal did not roll it back


def test_restore_voids_partly_approved_request_and_deletes_pending_change(harness, back_up_and_restore):
    harness.set_policy("promote", 2)
    request = harness.submit_request("promote", DESTINATION)
    harness.approve_request(request)
    harness.create_user("second-admin", "admin")
    harness.set_policy("promote", 0)
    assert PendingChange.objects.exists()
    with back_up_and_restore():
        pass
    with raises_domain_error("request_closed"):
        harness.approve_request(request, harness.admin)
    assert not PendingChange.objects.exists()


def test_restore_cancels_job_and_prevents_retry(harness, back_up_and_restore):
    job = harness.start_job("promote", DESTINATION)
    with back_up_and_restore():
        pass
    harness.run_workers()
    assert harness.get_job_status(job) == "cancelled"
    assert harness.get_calls(STOP) == []
    assert job.expires_at <= timezone.now()
    with pytest.raises(DomainError):
        retry_job(job, user=harness.operator)


def test_restore_entry_names_lost_entries(db):
    append_entries(3)
    savepoint = transaction.savepoint_create()
    append_entries(4)
    transaction.savepoint_rollback(savepoint)
    append_entries()
    entry = AuditEntry.objects.get(seq=4)
    assert entry.event == "database.restored"
    assert re.search(r"\b3\D+7\D+\d{4}-\d\d-\d\d", entry.summary)  # last kept seq, last lost seq, its date


@for_each_directory_restore
def test_log_verifies_after_repeated_restores_and_detects_later_tampering(db, back_up_and_restore):
    append_entries(3)
    with back_up_and_restore():
        with back_up_and_restore():
            append_entries(5)
        append_entries(5)
    append_entries(2)
    with back_up_and_restore():
        append_entries(2)
    last_seq = append_entries(2)
    result = verify_audit_log()
    assert result.error is None
    assert [gap.seq for gap in result.gaps] == [4, 7]
    edit_and_rebuild(last_seq)
    error = verify_audit_log().error
    assert error.code == "checkpoint_mismatch"
    assert error.seq == last_seq


@pytest.mark.slow
def test_missing_signing_key_voids_earlier_request_but_allows_promote(harness):
    pending_request = harness.submit_request("pause", SOURCE)
    get_signing_key_path().unlink()
    harness.promote_and_write()
    pending_request.refresh_from_db()
    assert pending_request.status == "void"
    assert harness.pair_state.active_volume == DESTINATION
    assert verify_audit_log().error.code == "key_missing"


@pytest.mark.slow
def test_restore_of_broken_log_is_detected(harness):
    harness.pause_and_write()
    savepoint = transaction.savepoint_create()
    edit_and_rebuild(2)
    harness.promote_and_write()
    transaction.savepoint_rollback(savepoint)
    append_entries()
    assert harness.pair_state.active_volume is None
    result = verify_audit_log()
    assert result.error is None
    assert result.gaps[0].details["lost_head"].endswith(f"/{UNSIGNED}")


def test_restore_does_not_revive_revoked_token(harness, back_up_and_restore):
    token, secret = create_token(user=harness.admin, name="ci", scopes=[TokenScope.AUDIT], lifetime=timedelta(days=1))
    with back_up_and_restore():
        revoke_token(token, user=harness.admin)
    write_checkpoint()
    with pytest.raises(InvalidTokenError, match="revoked"):
        authenticate_token(secret, TokenScope.AUDIT, "read")


def test_restore_warning_is_shown_until_its_day_is_signed_off(harness, back_up_and_restore):
    admin = harness.create_client("admin")
    warning = "Roles, passwords, policies and locks are as the backup had them"
    with back_up_and_restore():
        pass
    write_checkpoint()
    assert "approver (approver)" in harness.get_notifications(Topic.SAFEGUARDS)[-1].body
    for day, is_shown in [("2027-02-28", True), ("2027-03-01", False)]:
        page = admin.post("/audit/periods/", {"since": day, "until": day, "note": "Checked"}, follow=True)
        assert (warning in page.text) == is_shown


def test_restore_is_detected_if_origin_is_missing_and_checkpoints_are_unreadable(db):
    append_entries(2)
    get_origin_path().unlink()
    get_checkpoint_path().unlink()
    get_checkpoint_path().mkdir()
    append_entries(2)
    assert AuditEntry.objects.filter(event="database.restored").count() == 1


def test_backup_never_overwrites_directory_or_leaves_partial_output(db, tmp_path):
    append_entries()
    with pytest.raises(CommandError, match="already exists"):
        call_command("backup", tmp_path)
    with pytest.raises(CommandError, match=r"No backup was made.*secret-key"):
        call_command("backup", tmp_path / "backup")
    assert not list(tmp_path.glob("*backup*"))


def test_key_replacement_on_full_disk_fails_with_command_error(db, monkeypatch):
    def raise_disk_full(path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    append_entries()
    monkeypatch.setattr(checkpoints, "generate_signing_key", raise_disk_full)
    with pytest.raises(CommandError, match="No space left on device"):
        call_command("key", replace="Yearly")


@pytest.mark.slow
def test_declared_restore_cancels_approved_resume_and_keeps_log_verifiable(harness):
    harness.pause_and_write()
    job = harness.start_job("resume", SOURCE)
    token, _ = create_token(user=harness.admin, name="ci", scopes=[TokenScope.AUDIT], lifetime=timedelta(days=1))
    trusted_checkpoint = read_latest_checkpoint()

    declare_restore(user=harness.admin)
    harness.run_workers()
    write_checkpoint()

    token.refresh_from_db()
    assert harness.get_job_status(job) == "cancelled"
    assert harness.get_calls(RESUME) == []
    assert harness.pair_state.active_volume is None
    assert token.revoked_at
    assert harness.get_notifications(Topic.SAFEGUARDS)[-1].body.startswith(
        AuditEntry.objects.get(event="database.restored").summary
    )
    result = verify_audit_log(trusted_checkpoints=[trusted_checkpoint])
    assert result.error is None
    assert [(gap.event, gap.actor) for gap in result.gaps] == [("database.restored", "admin")]
    verifier = EvidenceVerifier(export_evidence(build_period(None, None), actor="auditor"))
    verifier.verify_signature_and_chain(load_signing_key().public_key())
    assert verifier.header.gaps == [str(result.gaps[0])]


def test_declared_restore_accounts_for_kept_checkpoint_lost_with_disk_snapshot(harness):
    savepoint = transaction.savepoint_create()
    snapshot = get_checkpoint_path().read_text()
    append_entries(2)
    lost_checkpoint = read_latest_checkpoint()
    transaction.savepoint_rollback(savepoint)
    get_checkpoint_path().write_text(snapshot)
    declare_restore(user=harness.admin)
    assert verify_audit_log().error is None
    assert verify_audit_log(trusted_checkpoints=[lost_checkpoint]).error.code == "trusted_checkpoint_lost_in_restore"


@pytest.mark.parametrize("tamper", EXPECTED_VERIFY_MESSAGES, ids=lambda tamper: tamper.__name__)
def test_declared_restore_does_not_hide_tampering(harness, tamper):
    seq = append_entries(3) - 1
    tamper(seq)
    declare_restore(user=harness.admin)
    assert verify_audit_log().error.seq == seq


def test_declaring_restore_requires_admin_role(harness):
    with raises_domain_error("role_required"):
        declare_restore(user=harness.operator)
    assert harness.get_audit_events("database.") == []


def test_mismatch_handled_by_release_0_1_0_is_not_recorded_again(db):
    append_entries()
    get_checkpoint_path().unlink()
    mismatch = salted_hmac("replication.actions.restore", "epoch 0 beside none", algorithm="sha256").hexdigest()
    AuditHead.objects.update(handled_mismatches=[mismatch])
    append_entries()
    assert verify_audit_log().gaps == []
