"""Readiness reports, and their agreement with the checks of a real promote."""

from datetime import timedelta

import pytest
from django.utils import timezone

from replication.groups.domain.waves import WaveRule
from replication.integrations.netapp.permissions import READ_PERMISSIONS
from replication.inventory.models.pairs import Pair
from replication.monitoring.selectors.readiness import list_readiness_reports
from replication.monitoring.services.assessments import run_assessment
from replication.plans.domain.actions import PROMOTE
from replication.plans.domain.checks.findings import CheckStatus, Finding
from replication.plans.domain.checks.registry import _CHECKS_BY_ACTION
from replication.polling.services.permissions import refresh_missing_permissions
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE


def get_reports():
    return {report.name: report for report in list_readiness_reports()}


def get_ready_and_total_counts():
    return {report.name: (report.ready_count, report.pair_count) for report in list_readiness_reports()}


@pytest.mark.slow
def test_report_names_blocked_pair_and_real_promote_agrees(harness):
    ((new_key, _, _),) = harness.add_pairs("new", baseline=True)
    ((late_key, _, _),) = harness.add_pairs("late", schedule="HOURLY", lag=7 * 3600 + 30)
    harness.cloud.add_volume(f"{SOURCE}-bare")
    harness.poll()
    report = get_reports()["us-east4"]
    assert report.message == "If us-east4 went down now, 2 of 3 would promote, losing at most 7 h 1 min."
    assert [finding.pair_key for finding in report.blocking_findings] == [new_key]
    assert [finding.pair_key for finding in report.warnings] == [late_key]
    page = harness.create_client("viewer").get("/").text
    for text in "2 of 3 would promote", "its first transfer has not finished", "1 volume there has no", "Not checked":
        assert text in page

    harness.cloud.take_down("us-east4")
    kept_volumes = {key: harness.get_pair_row(key).state.destination for key in (PAIR_KEY, new_key, late_key)}
    (blocking_finding,) = harness.create_checked_draft("promote", kept_volumes).plan.get_blocking_findings(new_key)
    assert blocking_finding.message == report.blocking_findings[0].message
    assert harness.run_job("promote", kept_volumes, exclusions=[new_key]).status == "done"
    harness.poll()
    assert get_ready_and_total_counts() == {"us-east4": (0, 1), "us-central1": (0, 2)}


def test_new_promote_check_applies_to_readiness(harness, monkeypatch):
    def check_always_blocking(context):
        return Finding("new", CheckStatus.BLOCK, "A new rule.")

    monkeypatch.setitem(_CHECKS_BY_ACTION, PROMOTE, (*_CHECKS_BY_ACTION[PROMOTE], check_always_blocking))
    assert get_reports()["us-east4"].ready_count == 1
    harness.poll()
    assert [finding.check_id for finding in get_reports()["us-east4"].blocking_findings] == ["new"]


def test_outage_blocks_pair_only_at_destination(harness):
    harness.cloud.take_down("us-east4")
    harness.poll()
    assert get_reports()["us-east4"].ready_count == 1
    harness.cloud.bring_back("us-east4")
    harness.cloud.take_down("us-central1")
    harness.poll()
    assert [finding.check_id for finding in get_reports()["us-east4"].blocking_findings] == ["destination"]


def test_report_of_region_includes_its_zones(harness):
    harness.cloud.add_pair(SOURCE.replace("east4", "east4-a"), SOURCE.replace("east4", "east4-b"))
    harness.poll()
    assert get_ready_and_total_counts() == {
        "us-east4": (1, 2),
        "us-east4-a": (1, 1),
    }


@pytest.mark.slow
def test_deleted_member_blocks_group_and_deleted_group_has_no_report(harness):
    ((deleted_key, source, _),) = harness.add_pairs("gone")
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY, deleted_key)))
    assert "after the next sweep" in harness.create_client("viewer").get(group.get_absolute_url()).text
    harness.cloud.delete_pair(source)
    harness.poll()
    page = harness.create_client("viewer").get(group.get_absolute_url()).text
    assert "1 of 2 would promote" in page
    assert "The replication no longer exists" in page
    group.delete()
    assert list(get_reports()) == ["us-east4"]
    assert harness.create_client("viewer").get("/readiness/?format=csv").getvalue().count(b"\n") == 2


def test_stale_report_shows_its_age_and_is_not_green(harness):
    assert "Ready</span>" in harness.create_client("viewer").get("/").text
    harness.simulate_downtime(minutes=9)
    page = harness.create_client("viewer").get("/").text
    assert get_reports()["us-east4"].is_stale(timezone.now())
    assert "Out of date" in page
    assert "Ready</span>" not in page
    assert "9 min ago" in page


def test_active_job_is_a_warning(harness):
    harness.start_job("switchover", DESTINATION)
    harness.poll()
    assert [finding.check_id for finding in get_reports()["us-east4"].warnings] == ["takeover"]


@pytest.mark.slow
def test_missing_stop_permission_blocks_pair(harness):
    harness.cloud.grant("shop", list(READ_PERMISSIONS))
    refresh_missing_permissions()
    harness.poll()
    assert get_ready_and_total_counts() == {"us-east4": (0, 1)}
    assert "netapp.replications.stop in shop" in get_reports()["us-east4"].blocking_findings[0].message
    assert harness.run_job("promote", DESTINATION).status != "done"


@pytest.mark.slow
def test_promoted_pair_is_blocked_in_location_of_its_active_volume(harness):
    harness.cloud.add_pair(f"{DESTINATION}-logs", f"{SOURCE}-logs")
    harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    harness.promote_and_write()
    harness.poll()
    assert get_ready_and_total_counts() == {
        "us-central1": (1, 2),
        "Shop": (0, 1),
    }


def test_unpolled_pair_is_blocked_as_stale_and_not_as_unreachable(harness):
    Pair.objects.update(fresh_until=timezone.now() - timedelta(minutes=1))  # as when a job uses up the quota
    run_assessment()
    assert get_reports()["us-east4"].blocking_findings[0].check_id == "fresh"


def test_maximum_loss_is_rounded_up(harness):
    harness.add_pairs("behind", lag=24 * 3600 + 50 * 60)
    report = get_reports()["us-east4"]
    assert (report.max_loss_seconds, report.unknown_loss_count) == (25 * 3600, 0)
    assert report.outcome.endswith(" 1 d 1 h")


@pytest.mark.slow
def test_outage_problem_shows_readiness_only_while_fresh(harness):
    harness.add_pairs("new", baseline=True)
    harness.cloud.take_down("us-east4")
    harness.poll()
    assert "1 of 2 would promote" in harness.create_client("operator").get("/attention/").text
    harness.simulate_downtime(minutes=4)
    assert "would promote" not in harness.create_client("operator").get("/attention/").text


def test_report_shows_plan_count_if_pairs_exceed_one_plan(harness, monkeypatch):
    harness.add_pairs("one", "two")
    assert "That takes at least" not in harness.create_client("viewer").get("/").text
    monkeypatch.setattr("replication.monitoring.domain.readiness.MAX_PLAN_PAIRS", 2)
    assert "That takes at least 2 plans" in harness.create_client("viewer").get("/").text
