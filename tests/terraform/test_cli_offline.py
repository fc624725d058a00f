"""`mirrordeck tfcheck` without a server."""

import json
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from replication.terraform.cli import main
from tests.support.harness import DESTINATION, SOURCE
from tests.terraform.plan_builders import (
    REPLICATION_ADDRESS,
    build_plan,
    build_replication_change,
    build_resume_change,
    build_volume_change,
)

PLAN_DIRECTORY = Path(__file__).parent / "plans"
UNSAFE_PLAN_PATH = PLAN_DIRECTORY / "resumes-after-promote.json"
LARGER_CAPACITY = {"capacity_gib": 2048}


@pytest.mark.parametrize(
    ("plan_name", "expected_kinds"),
    [
        ("resumes-after-promote", ["resumes-mirror"]),
        ("stops-after-reverse", ["stops-mirror"]),
        ("replaces-after-editing-location", ["replaces-replication"]),
        ("safe-handover", []),
        ("safe-pinned-while-stopped", []),
        ("safe-abandoned-volume", []),
        ("safe-own-export-policy", []),
        ("safe-unsynced-setting", []),
    ],
)
def test_real_plan_has_expected_findings(run_tfcheck, plan_name, expected_kinds):
    report = run_tfcheck(PLAN_DIRECTORY / f"{plan_name}.json")
    assert (report["exit_code"], report["kinds"]) == (len(expected_kinds), expected_kinds)
    assert all(finding["volume"] == DESTINATION and finding["remedy"] for finding in report["findings"])


def test_allow_option_accepts_only_the_named_instance(run_tfcheck):
    eu_address = f'module.dr[0].{REPLICATION_ADDRESS}["eu"]'
    us_address = f'module.dr[0].{REPLICATION_ADDRESS}["us"]'
    plan = build_plan(build_resume_change(address=eu_address), build_resume_change(address=us_address))
    report = run_tfcheck(plan, "--allow", eu_address.replace('"', ""), "--allow", f"module.dr[0].{REPLICATION_ADDRESS}")
    assert (report["exit_code"], report["findings"][0]["address"], report["allowed"][0]["address"]) == (
        1,
        us_address,
        eu_address,
    )
    assert report["notes"] == [f"--allow module.dr[0].{REPLICATION_ADDRESS} matches no finding."]
    assert run_tfcheck(plan, "--allow", eu_address, "--allow", us_address)["exit_code"] == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_plan_with_powershell_encoding_gives_same_report(run_tfcheck, encoding):
    text = json.dumps(json.loads(UNSAFE_PLAN_PATH.read_text()), indent=4).replace("\n", "\r\n") + "\r\n"
    assert run_tfcheck(text.encode(encoding)) == run_tfcheck(UNSAFE_PLAN_PATH)


LOG_LINE = '{"@level":"info","@message":"Terraform 1.15.5","type":"version"}\n'
INVALID_INPUTS = {
    "empty": (b" \r\n", "empty"),
    "binary": (b"PK\x03\x04\x14\x00\x08\xff", "binary plan"),
    "log": ((LOG_LINE * 3).encode("utf-16"), "plan -json"),
    "one line of log": (LOG_LINE.encode(), "plan -json"),
    "state file": ({"version": 4, "lineage": "x", "resources": []}, "a state"),
    "shown state": ({"format_version": "1.0", "values": {}}, "a state"),
    "empty state": ({"format_version": "1.0"}, "a state"),
    "text": (b"No changes. Your infrastructure matches the configuration.", "line 1, column 1"),
    "truncated": (UNSAFE_PLAN_PATH.read_bytes()[:-200], "whole JSON"),
    "two plans": ((PLAN_DIRECTORY / "safe-handover.json").read_bytes() + UNSAFE_PLAN_PATH.read_bytes(), "whole JSON"),
    "other JSON": ([build_plan()], "not a plan"),
    "not text": (b'{"a": "\xff"}', "UTF-8"),
    "deeply nested": (b"[" * 200_000, "depth"),
    "no changes listed": (build_plan(planned_values={"root_module": {"resources": [{}]}}), "taken out"),
    "no before": (build_plan({**build_resume_change(), "change": {"actions": ["update"]}}), REPLICATION_ADDRESS),
    "replication_enabled as a string": (
        build_plan(build_replication_change("update", after={"replication_enabled": "no"})),
        "replication_enabled",
    ),
}


@pytest.mark.parametrize(("content", "expected_cause"), INVALID_INPUTS.values(), ids=INVALID_INPUTS)
def test_invalid_input_reports_cause_and_export_command(run_tfcheck, content, expected_cause):
    report = run_tfcheck(content)
    assert (report["exit_code"], report["verdict"]) == (2, "unreadable")
    assert expected_cause in report["errors"][0]
    assert "terraform show -json" in report["errors"][0]


def test_targeted_plan_is_checked_and_gets_a_note(run_tfcheck):
    report = run_tfcheck(build_plan(build_replication_change(), complete=False))
    assert report["exit_code"] == 0
    assert "-target" in report["notes"][0]
    assert run_tfcheck(build_plan(build_resume_change(), complete=False))["exit_code"] == 1


def test_server_url_without_token_checks_offline(run_tfcheck, monkeypatch):
    monkeypatch.setenv("MIRRORDECK_URL", "https://localhost")
    report = run_tfcheck(PLAN_DIRECTORY / "safe-handover.json")
    assert (report["exit_code"], report["server"], report["errors"]) == (0, None, [])


@pytest.mark.parametrize("partial_fields", [{"errored": True}, {"deferred_changes": [{}]}, {"format_version": "2.0"}])
def test_partial_plan_is_never_safe(run_tfcheck, partial_fields):
    assert run_tfcheck(build_plan(build_replication_change(), **partial_fields))["exit_code"] == 2
    assert (
        run_tfcheck(build_plan(build_resume_change(), **partial_fields), "--allow", REPLICATION_ADDRESS)["exit_code"]
        == 2
    )


@pytest.mark.slow
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from([None, True, 0, "", "x", "\ud800", "projects/", [], {}, [[]], {"a": None}]))
def test_invalid_value_anywhere_in_plan_raises_no_exception(run_tfcheck, data, invalid_value):
    parent = document = build_plan(
        build_resume_change(),
        build_volume_change("update", DESTINATION, after=LARGER_CAPACITY),
        timestamp="2027-01-01T00:00:00Z",
    )
    while True:
        key = data.draw(st.sampled_from(sorted(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (parent[key] and isinstance(parent[key], dict | list)):
            break
        parent = parent[key]
    parent[key] = invalid_value
    assert run_tfcheck(document)["exit_code"] in ((0, 1, 2) if key == "type" else (1, 2))


def test_text_output_has_address_volume_and_remedy_without_control_sequences(tmp_path, capsys):
    path = tmp_path / "plan.json"
    path.write_text(
        json.dumps(build_plan(build_resume_change(address=f'{REPLICATION_ADDRESS}["\n::error::\x1b[2J##[error]"]')))
    )
    assert main([str(path)]) == 1
    output = capsys.readouterr().out
    assert all(
        part in output for part in (REPLICATION_ADDRESS, f"At stake: {DESTINATION}", "ignore_changes", "Do not apply")
    )
    assert "\x1b" not in output
    assert "\n::" not in output
    assert "##[" not in output
    assert main([str(tmp_path / "missing.json")]) == 2
    assert capsys.readouterr().out == ""


@pytest.mark.slow
def test_command_reads_standard_input_and_imports_no_framework(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "dashboard", "tfcheck", "-"]
    environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "PATH": os.defpath, "PYTHONIOENCODING": "ascii"}
    content = json.dumps(build_plan(build_resume_change(address=f'{REPLICATION_ADDRESS}["zürich"]'))).encode()
    result = subprocess.run(command, input=content, env=environment, cwd=tmp_path, capture_output=True)
    assert result.returncode == 1
    assert b"Dangerous" in result.stdout
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.decode().splitlines()}
    assert "msgspec" in imported_modules
    assert not imported_modules & {"django", "requests", "grpc", "celery"}
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_time_and_memory_are_linear_in_plan_size(run_tfcheck):
    def measure_cpu_seconds(pair_count):
        changes = []
        for index in range(pair_count):
            source = f"{DESTINATION}-{index}"
            destination = f"{SOURCE}-{index}"
            changes.append(build_replication_change(target_volume=destination, endpoints=(source, destination)))
            changes.append(build_volume_change("update", destination, after=LARGER_CAPACITY))
        content = json.dumps(build_plan(*changes)).encode()
        tracemalloc.start()
        start_time = time.thread_time()
        assert len(run_tfcheck(content)["findings"]) == pair_count
        cpu_seconds = time.thread_time() - start_time
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak_bytes < 15 * len(content)
        return cpu_seconds

    assert measure_cpu_seconds(2000) < 30 * measure_cpu_seconds(200)


def test_json_report_has_documented_keys(run_tfcheck):
    report = run_tfcheck(UNSAFE_PLAN_PATH)
    expected_keys = "verdict findings allowed errors notes replications volumes server open_tasks exit_code kinds"
    assert list(report) == expected_keys.split()
    assert list(report["findings"][0]) == ["kind", "address", "volume", "sentence", "remedy"]
