"""Verification detects and locates each kind of tampering. tests/e2e/test_backup.py repeats this on PostgreSQL."""

import pytest
from django.db import transaction

from replication.accounts.models import User
from replication.audit.checkpoint_store import (
    append_checkpoint,
    get_checkpoint_path,
    iterate_checkpoints,
    read_latest_checkpoint,
)
from replication.audit.domain.evidence_verifier import EvidenceVerifier
from replication.audit.domain.hash_chain import IntegrityCheckError
from replication.audit.domain.periods import build_period
from replication.audit.domain.signatures import UNSIGNED, create_checkpoint, format_public_key, sign_text
from replication.audit.key_store import load_signing_key
from replication.audit.models import AuditEntry, AuditHead, Facet, StoredCheckpoint
from replication.audit.services.checkpoints import rotate_signing_key, write_checkpoint
from replication.audit.services.verification import VerificationResult, verify_audit_log
from replication.audit.verify_cli import main
from replication.notifications.domain import Topic
from replication.notifications.models import Notification
from replication.reports.services import export_evidence
from tests.support.assertions import raises_domain_error
from tests.support.tampering import (
    EXPECTED_VERIFY_MESSAGES,
    append_entries,
    edit_and_rebuild,
    edit_entry,
    forge_last_entry,
    truncate_and_rebuild,
    truncate_log,
)

for_each_tampering = pytest.mark.parametrize("tamper", EXPECTED_VERIFY_MESSAGES, ids=lambda tamper: tamper.__name__)


@pytest.fixture(autouse=True)
def _append_eight_entries(db):
    append_entries(5)
    write_checkpoint()
    append_entries(3)
    assert verify_audit_log() == VerificationResult(8, None, [])


def get_verification_failure():
    """Return the error code, and the number of the first untrusted entry."""
    error = verify_audit_log().error
    return error.code, error.seq


def list_signed_heads():
    return [checkpoint.head for checkpoint in iterate_checkpoints() if checkpoint.signature != UNSIGNED]


@for_each_tampering
def test_verify_command_fails_and_names_first_bad_entry(tamper, capsys):
    tamper(4)
    assert main([]) == 1
    assert EXPECTED_VERIFY_MESSAGES[tamper] in capsys.readouterr().err


@for_each_tampering
def test_later_writes_do_not_turn_tampering_into_restore(tamper):
    tamper(4)
    append_entries(10)
    write_checkpoint()
    result = verify_audit_log()
    assert result.error.seq == 4
    assert "database.restored" not in [gap.event for gap in result.gaps]


@pytest.mark.parametrize("tamper", [edit_and_rebuild, truncate_and_rebuild, lambda _: forge_last_entry(9)])
def test_chain_that_does_not_extend_latest_checkpoint_is_never_signed(tamper):
    tamper(4)
    before = list_signed_heads()
    write_checkpoint()
    append_entries(3)
    write_checkpoint()
    assert list_signed_heads() == before
    assert AuditHead.objects.get().signature == ""
    assert AuditEntry.objects.filter(event="log.broken").count() == 1
    assert "is broken" in Notification.objects.filter(topic=Topic.CHECKPOINT).latest("id").title
    with raises_domain_error("audit_log_broken"):
        export_evidence(build_period(None, None), actor="auditor")


@pytest.mark.parametrize(
    "column", ["actor", "event", "summary", "reason", "pair_key", "projects", "action", "operation", "details"]
)
def test_hash_covers_text_column(column):
    edit_entry(2, **{column: "edited"})
    assert get_verification_failure() == ("entry_altered", 2)


def test_hash_covers_timestamp_and_request_id():
    edit_entry(3, request_id=7)
    assert get_verification_failure() == ("entry_altered", 3)
    edit_entry(2, at=AuditEntry.objects.get(seq=8).at)
    assert get_verification_failure() == ("entry_altered", 2)


@pytest.mark.parametrize("change_facet", [lambda: edit_entry(1, facet=5), lambda: Facet.objects.update(actor="other")])
def test_changed_facet_is_detected(change_facet):
    change_facet()
    assert get_verification_failure() == ("facet_mismatch", 1)


def test_forged_entry_is_detected():
    forge_last_entry(9)
    assert get_verification_failure() == ("head_unsigned", 9)


def test_forged_restore_entry_does_not_hide_truncation():
    truncate_log(4)
    forge_last_entry(4, "database.restored")
    AuditHead.objects.update(epoch=1)
    assert verify_audit_log().error.seq == 4
    append_entries()
    assert verify_audit_log().error.seq == 4


def test_checkpoint_signature_is_not_accepted_as_head_signature():
    third_checkpoint = next(checkpoint for checkpoint in iterate_checkpoints() if checkpoint.head.seq == 3)
    truncate_and_rebuild(4)
    AuditHead.objects.update(signature=third_checkpoint.signature)
    append_entries()
    assert [gap.event for gap in verify_audit_log().gaps] == ["log.broken"]


def test_emptied_log_is_not_a_restore():
    User.objects.create(username="operator")  # a database without users counts as new
    truncate_and_rebuild(1)
    append_entries()
    assert verify_audit_log().error.seq == 1


@pytest.mark.parametrize("tamper", [edit_entry, edit_and_rebuild])
def test_tampered_backup_fails_verification_after_restore(tamper):
    savepoint = transaction.savepoint_create()
    append_entries(2)
    transaction.savepoint_rollback(savepoint)
    tamper(4)
    append_entries()
    assert verify_audit_log().error.seq == 4


def test_rebuilt_chain_is_detected_without_checkpoints():
    edit_and_rebuild(4)
    get_checkpoint_path().unlink()
    assert verify_audit_log().error.code == "head_unsigned"
    append_entries()
    assert verify_audit_log().error.code == "head_unsigned"


def test_trusted_checkpoint_detects_chain_rebuilt_with_signing_key(capsys):
    notification_body = Notification.objects.get(topic=Topic.CHECKPOINT).body
    assert main(["--head", notification_body]) == 0
    assert "extends your head: entry 5" in capsys.readouterr().out

    edit_and_rebuild(4)
    head = AuditHead.objects.get()
    key = load_signing_key()
    AuditHead.objects.update(signature=sign_text(key, head.chain_head.signed_text))
    get_checkpoint_path().unlink()
    append_checkpoint(create_checkpoint(head.chain_head, AuditEntry.objects.get(seq=8).at, key))
    assert main([]) == 0
    assert main(["--head", notification_body]) == 1
    assert "lacks entry 5" in capsys.readouterr().err


def test_trusted_checkpoint_lost_in_restore_is_reported(capsys, tmp_path):
    savepoint = transaction.savepoint_create()
    append_entries(2)
    line = str(read_latest_checkpoint())
    (tmp_path / "mail.txt").write_text(f"Keep this line.\r\n{line[:70]}\r\n{line[70:]}\r\n")
    transaction.savepoint_rollback(savepoint)
    append_entries(5)
    assert main(["--head", str(tmp_path / "mail.txt")]) == 1
    assert "lost in the restore at entry 9" in capsys.readouterr().err


def test_checkpoint_notification_is_sent_once_a_day(clock):
    notifications = Notification.objects.filter(topic=Topic.CHECKPOINT)
    write_checkpoint()
    before = notifications.count()
    for hours, expected_new_count in [(23, 0), (2, 1), (0, 1), (24, 2)]:
        clock.shift(hours * 3600)
        write_checkpoint()
        assert notifications.count() == before + expected_new_count


def test_write_checkpoint_covers_commit_whose_checkpoint_was_lost(django_assert_num_queries):
    lines = get_checkpoint_path().read_text()
    append_entries()
    get_checkpoint_path().write_text(lines + "mirrordeck-head/1/0/9/ab")
    write_checkpoint()
    assert read_latest_checkpoint().head.seq == 9
    assert StoredCheckpoint.objects.latest("seq").seq == 9
    assert verify_audit_log() == VerificationResult(9, None, [])
    with django_assert_num_queries(2):
        write_checkpoint()


def test_key_rotation_resumes_signing_and_keeps_break_in_log(capsys):
    old_public_key = format_public_key(load_signing_key().public_key())
    edit_and_rebuild(4)
    rotate_signing_key(actor="admin", reason="Incident")
    assert main([]) == 0
    assert "no signature vouches for the entries before" in capsys.readouterr().out
    assert main(["--key", old_public_key]) == 1
    edit_and_rebuild(append_entries())
    assert get_verification_failure() == ("checkpoint_mismatch", 11)


@for_each_tampering
def test_evidence_is_not_signed_after_tampering(tamper):
    lines = export_evidence(build_period(None, None), actor="auditor")
    tamper(4)
    with pytest.raises(IntegrityCheckError, check=lambda error: error.code == "export_failed"):
        EvidenceVerifier(lines).verify_signature_and_chain(load_signing_key().public_key())
