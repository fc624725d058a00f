"""`mirrordeck request` against a live server. The tests assert on numeric exit codes, which are public."""

import io
import json
import time
from contextlib import ExitStack
from unittest.mock import patch

import pytest
import requests

from replication.api_client import cli
from replication.api_client.cli import main
from replication.failover.services.approvals import reject_request
from replication.jobs.models import Job
from replication.jobs.services.controls import cancel_job
from replication.plans.models import FailoverRequest
from tests.support.api import build_plan_input, create_token_secret, serve_application
from tests.support.harness import DESTINATION, DISCARD_PROMOTED_DATA, SOURCE

PROMOTE_ARGUMENTS = ["promote", "--keep", DESTINATION.short_name, "--reason", "Outage"]


class FakeTime:
    """Replaces the module `time` in the command. Each sleep returns at once, after calling the next callback."""

    strftime = staticmethod(time.strftime)
    gmtime = staticmethod(time.gmtime)

    def __init__(self, callbacks):
        self._callbacks = list(callbacks)
        self._elapsed_seconds = 0

    def monotonic(self):
        return self._elapsed_seconds

    def sleep(self, seconds):
        self._elapsed_seconds += seconds
        if self._callbacks:
            self._callbacks.pop(0)()


@pytest.fixture
def approve_request(harness):
    """`approve_request()` approves the only request, and returns its job."""
    return lambda: harness.approve_request(FailoverRequest.objects.get())


@pytest.fixture
def run_command(harness, settings, monkeypatch, capsys):
    """`run_command(*arguments, on_sleep=callbacks)` returns the exit code and the standard output."""

    def run_command(*arguments, on_sleep=()):
        monkeypatch.setattr(cli, "time", FakeTime(on_sleep))
        exit_code = main(["--timeout", "30s", *arguments])
        return exit_code, capsys.readouterr().out

    with serve_application(settings) as url:
        monkeypatch.setenv("MIRRORDECK_URL", f"{url}/")
        monkeypatch.setenv("MIRRORDECK_TOKEN", create_token_secret(harness, "operator", "request") + "\n")
        yield run_command


@pytest.mark.slow
def test_command_prints_approval_link_and_waits_until_job_is_done(harness, run_command, approve_request):
    exit_code, output = run_command(
        *PROMOTE_ARGUMENTS,
        on_sleep=[lambda: None, approve_request, harness.run_workers],
    )
    lines = [line.split(" ", 1)[1] for line in output.splitlines()]
    assert (exit_code, harness.pair_state.active_volume) == (0, DESTINATION)
    assert lines[2].startswith("For approvers: http://127.0.0.1:")
    assert lines[2].endswith(FailoverRequest.objects.get().get_absolute_url())
    assert lines[3] == "Waiting for approval: 0 of 1. Who can give it: admin, approver."
    assert [line.split(" ", 2)[2].split(":")[0] for line in lines[4:]] == ["running (pairs", "done (pairs"]


@pytest.mark.slow
def test_outage_after_submission_is_retried_beyond_submission_timeout(
    harness, run_command, approve_request, monkeypatch
):
    monkeypatch.setattr(cli, "SUBMISSION_TIMEOUT_SECONDS", 1)
    outage = ExitStack()
    connection_error_patch = patch("requests.Session.send", side_effect=requests.ConnectionError)
    callbacks = [
        lambda: outage.enter_context(connection_error_patch),
        approve_request,
        harness.run_workers,
    ]
    with outage:
        exit_code, output = run_command(*PROMOTE_ARGUMENTS, on_sleep=[*callbacks, outage.close])
    assert (exit_code, "Trying again" in output, "mdk_" in output) == (0, True, False)
    with connection_error_patch:
        assert run_command(*PROMOTE_ARGUMENTS)[0] == 6


@pytest.mark.slow
def test_rejection_exits_4_and_its_comment_is_sanitized(harness, run_command):
    def reject_with_control_characters():
        reject_request(
            FailoverRequest.objects.get(), user=harness.approver, comment="No\n::stop-commands::x\x1b[2J ##[error]"
        )

    exit_code, output = run_command(*PROMOTE_ARGUMENTS, on_sleep=[reject_with_control_characters])
    assert exit_code == 4
    assert output.endswith("is rejected, and no job ran. No ::stop-commands::x [2J # #[error]\n")


def test_cancelled_job_exits_1_and_names_its_pair(harness, run_command, approve_request):
    def approve_and_cancel():
        cancel_job(approve_request(), user=harness.operator, comment="Too soon")

    exit_code, output = run_command(*PROMOTE_ARGUMENTS, on_sleep=[approve_and_cancel])
    assert exit_code == 1
    assert f"{DESTINATION.short_name} cancelled" in output


@pytest.mark.slow
def test_same_idempotency_key_resumes_waiting_after_timeout(harness, run_command, approve_request):
    assert run_command(*PROMOTE_ARGUMENTS, "--idempotency-key", "run-1")[0] == 5
    assert run_command(*PROMOTE_ARGUMENTS, "--idempotency-key", "run-1", "--no-wait")[0] == 0
    approve_request()
    harness.run_workers()
    exit_code, output = run_command(*PROMOTE_ARGUMENTS, "--idempotency-key", "run-1", "--json")
    json_output = json.loads(output)
    assert (exit_code, json_output["outcome"], json_output["job"]["id"]) == (0, "ok", Job.objects.get().pk)
    assert run_command(*PROMOTE_ARGUMENTS, "--idempotency-key", "run-1", "--ticket", "INC-2")[0] == 2


@pytest.mark.slow
def test_replayed_key_is_reported_and_exits_2_once_its_result_is_superseded(harness, run_command, approve_request):
    arguments = [*PROMOTE_ARGUMENTS, "--idempotency-key", "promote-orders"]
    exit_code, output = run_command(*arguments, on_sleep=[approve_request, harness.run_workers])
    assert (exit_code, "nothing new" in output) == (0, False)
    exit_code, output = run_command(*arguments)
    assert (exit_code, "nothing new" in output) == (0, True)
    harness.run_for_duration(7)
    assert harness.run_job("resume", SOURCE, DISCARD_PROMOTED_DATA).status == "done"
    exit_code, output = run_command(*arguments)
    assert (exit_code, f"{DESTINATION.short_name} is no longer" in output, "done (pairs" in output) == (2, True, False)


def test_refusal_is_printed_on_console_with_legacy_encoding(run_command, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr("sys.stdout", console)
    assert run_command("promote", "--keep", SOURCE.short_name, "--reason", "Outage", "--json")[0] == 3
    assert run_command("promote", "--keep", SOURCE.short_name, "--reason", "Outage")[0] == 3
    assert b"keeps the destination" in console.buffer.getvalue()


@pytest.mark.slow
def test_request_id_reused_after_restore_exits_4(harness, run_command, approve_request):
    def simulate_restore():
        approve_request()
        harness.run_workers()
        FailoverRequest.objects.update(digest="another plan's")

    assert run_command(*PROMOTE_ARGUMENTS, on_sleep=[simulate_restore])[0] == 4


def test_request_lost_in_restore_exits_4_and_is_not_reported_as_open(run_command, monkeypatch):
    def simulate_restore():
        monkeypatch.setattr("replication.failover.api.requests._get_request_queryset", FailoverRequest.objects.none)

    exit_code, output = run_command(*PROMOTE_ARGUMENTS, on_sleep=[simulate_restore])
    assert (exit_code, "goes on" in output) == (4, False)


@pytest.mark.slow
def test_manual_start_request_names_user_who_must_commit(harness, run_command, approve_request):
    exit_code, output = run_command(*PROMOTE_ARGUMENTS, "--hold", on_sleep=[approve_request])
    assert exit_code == 5
    assert "held until operator commits it" in output


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_blocked_plan_names_its_override_in_preview_and_refusal(harness, run_command, tmp_path, encoding):
    harness.promote_and_write()
    request_file = tmp_path / "request.json"
    request_file.write_text(
        json.dumps(build_plan_input("resume", SOURCE, DESTINATION, reason="Back", hold=True), indent=1),
        encoding,
        newline="\r\n",
    )
    for extra_arguments in (["--preview"], []):
        exit_code, output = run_command("--file", str(request_file), *extra_arguments)
        assert exit_code == 3
        assert f"(The override is {DISCARD_PROMOTED_DATA}.)" in output
    error = json.loads(run_command("--file", str(request_file), "--json")[1])["error"]
    assert error["code"] == "blocked"
    assert (error["details"][0]["where"], error["details"][0]["check"]) == (SOURCE, DISCARD_PROMOTED_DATA)
    exit_code, output = run_command(
        "--file", str(request_file), "--preview", "--override", DISCARD_PROMOTED_DATA, "--override", "typo"
    )
    assert (exit_code, output.count("matches no check"), "override typo matches no" in output) == (0, 1, True)
    assert f"Keep {SOURCE}, overwrite {DESTINATION}" in output
    assert "It needs 1 approver." in output
    assert FailoverRequest.objects.count() == 1


def test_invalid_token_is_not_retried(run_command, monkeypatch):
    monkeypatch.setenv("MIRRORDECK_TOKEN", "mdk_wrong")
    exit_code, output = run_command(*PROMOTE_ARGUMENTS, on_sleep=[pytest.fail])
    assert exit_code == 2
    assert "not a token of this installation" in output


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "give an ACTION and --keep"),
        (PROMOTE_ARGUMENTS[:3], "say why"),
        ([*PROMOTE_ARGUMENTS, "--keep", "b/c", "--overwrite", "a/c"], "one --overwrite for each"),
        ([*PROMOTE_ARGUMENTS, "--timeout", "30"], "with its unit"),
        ([*PROMOTE_ARGUMENTS, "--timeout", "500ms"], "with its unit"),
        ([*PROMOTE_ARGUMENTS, "--idempotency-key", ""], "printable"),
        ([*PROMOTE_ARGUMENTS, "--token", "mdk_secret"], "belongs in MIRRORDECK_TOKEN"),
        (["--file", "missing.json"], "cannot read"),
        (["--file", __file__], "not a JSON object"),
    ],
)
def test_invalid_arguments_exit_2_with_message_and_without_token(arguments, expected_message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    error = capsys.readouterr().err
    assert expected_message in error
    assert "mdk_secret" not in error


@pytest.mark.slow
def test_overdue_step_is_reported_with_its_volume_and_cause(harness, run_command, approve_request):
    harness.cloud.inject("StopReplication", "never_finish")
    callbacks = [approve_request, lambda: harness.run_workers(seconds=299, min_poll_interval_seconds=60)]
    exit_code, output = run_command(*PROMOTE_ARGUMENTS, on_sleep=callbacks)
    assert (exit_code, "needs a person (pairs: 1 asking)" in output) == (5, True)
    assert output.count(f"{DESTINATION.short_name} asking (stop-overdue): ") == 1
