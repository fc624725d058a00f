"""Exporting evidence files, and verifying them offline."""

import json
from dataclasses import replace
from datetime import timedelta

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.utils import timezone

from replication.audit.checkpoint_store import get_checkpoint_path, iterate_checkpoints, read_latest_checkpoint
from replication.audit.domain.evidence import JobScope, generate_evidence_lines
from replication.audit.domain.evidence_verifier import EvidenceVerifier
from replication.audit.domain.hash_chain import IntegrityCheckError
from replication.audit.domain.periods import Period, build_period
from replication.audit.domain.signatures import create_checkpoint, format_public_key
from replication.audit.key_store import load_signing_key
from replication.audit.services.checkpoints import write_checkpoint
from replication.audit.verify_cli import main
from replication.failover.services.approvals import withdraw_request
from replication.plans.models import FailoverRequest
from replication.reports.services import export_evidence
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, SOURCE
from tests.support.tampering import append_entries, edit_entry


@pytest.fixture
def run_verify(tmp_path, capsys):
    """Return a function that runs `mirrordeck verify FILE` on lines, and returns the exit status and the output."""

    def run_command(lines, *options):
        path = tmp_path / "evidence.jsonl"
        path.write_text("".join(lines), newline="")
        status = main([str(path), *(options or ["--key", format_public_key(load_signing_key().public_key())])])
        return status, "".join(capsys.readouterr())

    return run_command


def get_verification_error(lines):
    with pytest.raises(IntegrityCheckError) as raised:
        EvidenceVerifier(lines).verify_signature_and_chain(load_signing_key().public_key())
    return raised.value


def export_lines(scope):
    return list(export_evidence(scope, actor="auditor"))


@pytest.fixture
def lines(harness):
    """The evidence of a withdrawn request, with unrelated entries inside its range and after it."""
    request = harness.submit_request("promote", DESTINATION)
    append_entries(2)
    withdraw_request(request, user=harness.operator)
    append_entries(2)
    return export_lines(JobScope(request.id))


def sign_with_changes(lines, key=None, **changes):
    """Return `lines` with `changes` to the header and a valid signature, as a faulty exporter could produce."""
    header = msgspec.structs.replace(EvidenceVerifier(lines).header, **changes)
    return list(generate_evidence_lines(header, map(json.loads, lines[1:-1]), key or load_signing_key()))


def test_job_evidence_has_plan_and_contiguous_entries(run_verify, harness):
    job = harness.start_job("promote", DESTINATION)
    append_entries()
    harness.run_workers()
    append_entries(2)
    lines = export_lines(JobScope(job.pk))
    status, output = run_verify(lines)
    assert status == 0
    assert "complete for request and job" in output
    assert "and 1 plan" in output
    records = list(map(json.loads, lines))
    assert [record["plan"] for record in records if "plan" in record] == [FailoverRequest.objects.get().plan_json]
    events = [record["event"] for record in records if "event" in record]
    assert events[1] == "request.submitted"
    assert events[-1] == "step.done"
    assert "group.saved" in events
    assert harness.get_audit_events("audit.") == ["audit.exported"]


@pytest.mark.slow
def test_removed_repeated_moved_or_changed_line_fails_verification(lines, run_verify):
    for index, line in enumerate(lines):
        before = lines[:index]
        after = lines[index + 1 :]
        changed = line.replace("0", "1", 1) if "0" in line else line.replace("a", "b", 2)
        variants = [before, [*before, *after], [*before, line, line, *after], [*before, changed, *after]]
        if after:
            variants.append([*before, after[0], line, *after[1:]])
        for variant in variants:
            status, output = run_verify(variant)
            assert status == 1, (index, output)
            assert "NOT intact" in output, (index, output)


def test_verification_names_first_bad_entry(lines, run_verify):
    seq = json.loads(lines[-3])["seq"]
    error = get_verification_error(lines[:-3] + lines[-2:])
    assert error.code == "entry_missing"
    assert error.seq == seq
    lines[-3] = lines[-3].replace('"actor":"', '"actor":"not ')
    error = get_verification_error(lines)
    assert error.code == "entry_altered"
    assert error.seq == seq
    assert str(error) in run_verify(lines)[1]


@pytest.mark.slow
def test_file_signed_with_another_key_fails_verification(lines, run_verify, monkeypatch, tmp_path):
    other = Ed25519PrivateKey.generate()
    forged_lines = sign_with_changes(lines, other, key_suffix=format_public_key(other.public_key()))
    assert run_verify(forged_lines, "--key", format_public_key(other.public_key()))[0] == 0
    assert run_verify(forged_lines)[0] == 1
    assert get_verification_error(forged_lines).code == "key_mismatch"
    monkeypatch.setenv("MIRRORDECK_DATA_DIR", str(tmp_path / "none"))
    assert main([str(tmp_path / "evidence.jsonl")]) == 1
    assert not (tmp_path / "none").exists()


def test_signed_file_with_omission_fails_verification(lines):
    without_plan = sign_with_changes([line for line in lines if not line.startswith('{"plan"')])
    assert get_verification_error(without_plan).code == "plan_missing"
    omitted_entry = json.loads(lines[2])
    truncated_lines = sign_with_changes(
        [lines[0], *lines[4:]], after_seq=omitted_entry["seq"], after_hash=omitted_entry["hash"]
    )
    assert get_verification_error(truncated_lines).code == "starts_inside_scope"


def test_period_evidence_extends_past_both_ends(db, clock, run_verify):
    times = []
    for _ in range(3):
        append_entries(3)
        clock.shift(timedelta(hours=1))
        times.append(timezone.now() - timedelta(minutes=1))
    lines = export_lines(Period(*times[:2]))
    assert "3 entries and 0 plans for that, in an unbroken run from entry 3 to entry 7" in run_verify(lines)[1]
    assert get_verification_error(sign_with_changes([*lines[:-2], lines[-1]], last_seq=6)).code == "ends_inside_scope"
    truncated_lines = sign_with_changes([lines[0], *lines[2:]], after_seq=3, after_hash=json.loads(lines[1])["hash"])
    assert get_verification_error(truncated_lines).code == "starts_inside_scope"
    assert "0 entries" in run_verify(export_lines(Period(times[0] - timedelta(minutes=5), times[0])))[1]
    assert "from entry 1 to entry 12" in run_verify(export_lines(build_period(None, None)))[1]
    with raises_domain_error("period_in_future"):
        export_lines(build_period(timezone.now() + timedelta(days=1), None))


@pytest.mark.slow
def test_export_verifies_only_up_to_next_checkpoint(harness, run_verify):
    job = harness.start_job("pause", SOURCE)
    write_checkpoint()
    edit_entry(append_entries(2))
    assert run_verify(export_lines(JobScope(job.pk)))[0] == 0


@pytest.mark.slow
def test_altered_stored_plan_is_not_signed(harness, run_verify):
    job = harness.start_job("pause", SOURCE)
    FailoverRequest.objects.update(plan_json={"action_name": "sync"})
    assert "is not the one that was submitted" in run_verify(export_lines(JobScope(job.pk)))[1]


@pytest.mark.slow
def test_evidence_mentions_later_restore(lines, run_verify):
    get_checkpoint_path().unlink()
    status, output = run_verify(export_lines(JobScope(FailoverRequest.objects.get().id)))
    assert status == 0
    assert "restored from a backup" in output


def test_verify_command_compares_trusted_checkpoints_and_reads_key_file(lines, run_verify, tmp_path):
    (tmp_path / "key.txt").write_text(f"\ufeff{format_public_key(load_signing_key().public_key()).upper()}\r\n")
    covered_checkpoint = next(
        checkpoint for checkpoint in iterate_checkpoints() if checkpoint.head.seq == json.loads(lines[-2])["seq"]
    )
    status, output = run_verify(
        lines, "--key", str(tmp_path / "key.txt"), "--head", f"{covered_checkpoint} {read_latest_checkpoint()}"
    )
    assert status == 0
    assert "matches." in output
    assert "was not compared" in output


@pytest.mark.slow
def test_every_trusted_checkpoint_with_same_seq_is_compared(lines, run_verify):
    real_checkpoint = next(
        checkpoint for checkpoint in iterate_checkpoints() if checkpoint.head.seq == json.loads(lines[-2])["seq"]
    )
    other = create_checkpoint(
        replace(real_checkpoint.head, hash="f" * 64), real_checkpoint.created_at, load_signing_key()
    )
    status, output = run_verify(
        lines, "--key", format_public_key(load_signing_key().public_key()), "--head", f"{other} {real_checkpoint}"
    )
    assert status == 1
    assert "not the one in the head that you kept" in output


def test_duplicate_json_key_fails_verification(lines):
    lines[2] = lines[2].replace("{", '{"actor":"someone",', 1)
    assert get_verification_error(lines).code == "duplicate_key"


def test_reformatted_file_passes_verification(lines, run_verify):
    lines = [json.dumps(dict(reversed(json.loads(line).items()))) + "\n" for line in lines]
    assert run_verify(["\ufeff", *(line.replace("\n", "\r\n") for line in lines), "\r\n"])[0] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not an evidence file"),
        ('{"seq": 1}', "plain export"),
        ("seq,at\n", "Line 1 is not a JSON object"),
        ('{"a":' * 100_000, "Line 1 is not a JSON object"),
        ('{"format": "mirrordeck-evidence", "version": 2}', "version 2"),
        ('{"format": "mirrordeck-evidence", "version": 1}', "first line is damaged"),
    ],
    ids=range(6),
)
def test_other_file_is_rejected_with_specific_error(run_verify, text, message):
    status, output = run_verify([text], "--key", "00" * 32)
    assert status == 1
    assert message in output


def test_header_has_keys_of_format_1(lines):
    header = json.loads(lines[0])
    assert list(header) == [
        "format",
        "version",
        "job",
        "period",
        "made_at",
        "made_by",
        "after",
        "after_hash",
        "last",
        "gaps",
        "key_ends_in",
    ]
    assert header["job"] == {"job": FailoverRequest.objects.get().id}
