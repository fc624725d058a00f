"""A pair's health and readiness are never better than its worst fact, in the pages, API, CSV and metrics."""

import csv
import re
from pathlib import Path

import pytest
from django.utils import timezone

from replication.common.runtime.models import Heartbeat
from replication.integrations.netapp.names import ONTAP_VOLUME, VolumeName, compute_pair_key
from replication.inventory.domain.objectives import ObjectiveSettings
from replication.monitoring.selectors.alerts import list_alert_conditions
from replication.monitoring.selectors.problem_rules import get_problem_pairs
from replication.monitoring.selectors.problems import list_problems
from replication.monitoring.selectors.readiness import get_location_readiness
from replication.monitoring.services.objectives import set_objectives
from replication.reports.domain.runbook import RunbookEntry
from tests.support.api import create_api_client
from tests.support.cases import load_case
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE

CASES = Path(__file__).with_name("cases")
HYBRID = VolumeName(f"{DESTINATION}-hybrid")
HYBRID_KEY = compute_pair_key(ONTAP_VOLUME, HYBRID)


def get_problems():
    return {problem.key: problem for problem in list_problems(timezone.now())}


def get_report(location="us-east4"):
    return get_location_readiness(location)


def get_page(harness, path=f"/pairs/{PAIR_KEY}/"):
    return harness.create_client("viewer").get(path).text


def override_replication(harness, **fields):
    harness.cloud.override(harness.cloud.get_replication_name(DESTINATION), **fields)
    harness.poll()


def assert_health_everywhere(harness, expected):
    """Assert the health of the harness's only pair in the CSV, API, metrics and page."""
    api_client = create_api_client(harness, "viewer", "read", "metrics")
    (row,) = csv.DictReader(
        harness.create_client("viewer").get("/pairs/?format=csv").getvalue().decode("utf-8-sig").splitlines()
    )
    metrics = api_client.get("/metrics").text
    assert row["health"] == expected
    assert api_client.get(f"/api/v1/pairs/{PAIR_KEY}").json()["health"] == expected
    assert f'mirrordeck_pairs{{destination="us-central1",health="{expected}",source="us-east4"}} 1' in metrics
    assert f'mirrordeck_unhealthy_pairs{{project="shop"}} {int(expected != "ok")}' in metrics
    assert f"{expected}</span></h1>" in get_page(harness).lower()


@pytest.mark.parametrize(
    ("case", "expected_problems"),
    [
        ("replication-error-ok", {"replication_failed"}),
        ("offline-destination-ok", {"volume_unavailable"}),
        ("ontap-inbound-silent", {"late", "transfer_error"}),
    ],
)
def test_reported_case_is_critical_and_alerts_after_the_first_poll(harness, settings, case, expected_problems):
    settings.PROJECTS = ["shop", "mill"]
    load_case(CASES / f"{case}.json", harness.cloud)
    harness.poll()
    Heartbeat.objects.update(received_at=timezone.now())
    problems = get_problems()
    assert set(problems) == expected_problems == {condition.key for condition in list_alert_conditions(timezone.now())}
    assert next(iter(problems.values())).severity == "critical"
    for problem in problems.values():
        assert [row.health for row in get_problem_pairs(problem.rule, timezone.now())] == ["critical"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("resource", "state", "health", "problem", "ready_count"),
    [
        ("replication", "ERROR", "critical", "replication_failed", 0),
        ("replication", "DELETING", "critical", "replication_failed", 0),
        ("replication", "CREATING", "preparing", "preparing", 0),
        ("replication", 99, "unknown", "unknown", 0),
        (DESTINATION, "ERROR", "critical", "volume_unavailable", 0),
        (DESTINATION, "DISABLED", "critical", "volume_unavailable", 0),
        (DESTINATION, "DELETING", "critical", "volume_unavailable", 0),
        (DESTINATION, "RESTORING", "unknown", "unknown", 0),
        (DESTINATION, 99, "unknown", "unknown", 0),
        (SOURCE, "DISABLED", "critical", "volume_unavailable", 1),
    ],
)
def test_abnormal_state_shows_everywhere_until_it_clears(harness, resource, state, health, problem, ready_count):
    name = harness.cloud.get_replication_name(DESTINATION) if resource == "replication" else resource
    harness.cloud.override(name, state=state, stateDetails="Google's details.")
    harness.poll()
    assert_health_everywhere(harness, health)
    assert next(iter(get_problems())) == problem
    assert get_report().ready_count == ready_count
    assert get_report().warning_count == ready_count
    assert f"state {'UNRECOGNISED' if state == 99 else state}" in get_page(harness)

    harness.cloud.clear_overrides(name)
    harness.poll()
    assert harness.get_pair_row().health == "ok"
    assert get_problems() == {}
    assert get_report().ready_count == 1
    assert get_report().warning_count == 0


@pytest.mark.parametrize("state", ["READ_ONLY", "UPDATING"])
def test_normal_destination_state_is_ok(harness, state):
    harness.cloud.override(DESTINATION, state=state)
    override_replication(harness, state="UPDATING")
    assert_health_everywhere(harness, "ok")


@pytest.mark.slow
def test_promote_with_failed_replication_and_disabled_destination_warns_and_runs(harness):
    harness.cloud.override(DESTINATION, state="DISABLED", stateDetails="Its key cannot be used.")
    override_replication(harness, state="ERROR")
    plan = harness.create_checked_draft("promote", DESTINATION).plan
    statement = plan.get_risk_statements(plan.pairs[0])["resource-state"]
    assert re.findall(r"[A-Z]{2,}|\S+/\S+", statement) == ["ERROR", DESTINATION.short_name, "DISABLED"]
    assert statement.endswith("Its key cannot be used.")
    assert "health" not in {finding.check_id for finding in plan.pairs[0].findings}
    assert "state DISABLED" in RunbookEntry(harness.pair_state, ()).warning
    assert harness.run_job("promote", DESTINATION).status == "done"
    assert harness.get_pair_row().health == "critical"


def test_lagging_pair_stays_in_the_late_problem_as_a_warning_when_its_volume_fails(harness):
    ((_, _, destination),) = harness.add_pairs("late", schedule="HOURLY", lag=2.5 * 3600)
    harness.cloud.override(destination, state="ERROR")
    harness.poll()
    assert get_problems()["late"].pair_count == 1
    assert get_problems()["late"].severity == "warning"


@pytest.mark.parametrize(
    ("options", "fields", "health", "problems"),
    [
        ({}, {}, "external", []),
        ({"outbound": True}, {}, "external", []),
        ({"lag": 2.5 * 3600}, {"healthy": True, "transferStats": {"lastTransferError": None}}, "late", ["late"]),
        ({}, {"healthy": False}, "late", ["transfer_error"]),
        ({}, {"mirrorState": "STOPPED"}, "stopped", ["hybrid_stopped"]),
        ({}, {"mirrorState": "PENDING_PEERING", "state": "PENDING_SVM_PEERING"}, "preparing", ["preparing"]),
        ({}, {"state": "ERROR"}, "critical", ["replication_failed"]),
        ({}, {"transferStats": None}, "unknown", ["unknown"]),
    ],
)
def test_hybrid_replication_is_monitored_if_inbound(harness, options, fields, health, problems):
    harness.cloud.add_hybrid_replication(HYBRID, **options)
    harness.cloud.override(harness.cloud.get_replication_name(HYBRID), **fields)
    harness.poll()
    assert harness.get_pair_row(HYBRID_KEY).health == health
    assert list(get_problems()) == problems


@pytest.mark.slow
def test_missed_rpo_target_is_late_and_a_readiness_warning_but_not_behind_schedule(harness):
    set_objectives(harness.get_pair_row(), ObjectiveSettings(600), user=harness.operator)
    assert_health_everywhere(harness, "ok")
    harness.advance_clock(minutes=11)
    harness.poll()
    assert_health_everywhere(harness, "late")
    assert list(get_problems()) == ["objective_missed"]
    assert [warning.check_id for warning in get_report().warnings] == ["rpo-target"]
    assert "<dd>Succeeded" in get_page(harness)
    assert "Ready</span>" not in get_page(harness, "/readiness/")
    api_client = create_api_client(harness, "viewer", "read", "metrics")
    assert api_client.get("/api/v1/readiness").json()["items"][0]["warned"] == 1
    assert 'mirrordeck_failover_warned_pairs{kind="location",name="us-east4"} 1' in api_client.get("/metrics").text


def test_missed_rpo_target_does_not_show_before_health_does(harness):
    set_objectives(harness.get_pair_row(), ObjectiveSettings(600), user=harness.operator)
    harness.advance_clock(seconds=590 - (timezone.now() - harness.pair_state.recovery_point).total_seconds())
    harness.poll()
    harness.advance_clock(seconds=30)
    assert ("Objective missed" in get_page(harness, "/pairs/")) == (harness.get_pair_row().effective_health != "ok")


@pytest.mark.slow
def test_stopped_pair_misses_its_rpo_target(harness):
    set_objectives(harness.get_pair_row(), ObjectiveSettings(600), user=harness.operator)
    harness.pause_and_write()
    harness.advance_clock(minutes=11)
    harness.poll()
    assert get_problems()["objective_missed"].pair_count == 1
    assert_health_everywhere(harness, "stopped")


def test_aborted_mirror_is_a_readiness_warning(harness):
    override_replication(harness, mirrorState="ABORTED")
    assert harness.get_pair_row().health == "critical"
    assert [warning.check_id for warning in get_report().warnings] == ["health"]


def test_failed_transfer_is_not_ok(harness):
    override_replication(harness, healthy=False)
    assert_health_everywhere(harness, "late")
    assert list(get_problems()) == ["transfer_error"]


def test_lagging_pair_that_google_reports_healthy_has_an_overdue_transfer(harness):
    ((key, _, destination),) = harness.add_pairs("late", schedule="HOURLY", lag=2.5 * 3600)
    harness.cloud.override(harness.cloud.get_replication_name(destination), healthy=True)
    harness.poll()
    assert "<dd>Succeeded" in get_page(harness)
    page = get_page(harness, f"/pairs/{key}/")
    assert "<dd>Succeeded" not in page
    assert "<dd>Overdue" in page


def test_tightened_rpo_target_is_not_shown_as_ready_before_next_poll(harness):
    harness.advance_clock(minutes=11)
    harness.poll()
    assert "Ready</span>" in get_page(harness, "/readiness/")
    set_objectives(harness.get_pair_row(), ObjectiveSettings(600), user=harness.operator)
    assert "Ready</span>" not in get_page(harness, "/readiness/")
