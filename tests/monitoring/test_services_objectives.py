"""RPO targets: which target a compliance figure refers to, and which role may set a target."""

import re

import pytest
from django.utils.html import strip_tags

from replication.audit.models import AuditEntry
from replication.groups.domain.waves import WaveRule
from replication.inventory.domain.objectives import ObjectiveSettings
from replication.monitoring.services.objectives import set_objectives
from tests.monitoring.helpers import fetch_csv_rows
from tests.support.assertions import raises_domain_error
from tests.support.harness import PAIR_KEY

HOUR_SECONDS = 3600


def get_page_text(harness, path):
    return " ".join(strip_tags(harness.create_client("viewer").get(path).text).split())


def test_compliance_covers_only_time_under_current_target(harness, open_browser):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    harness.run_for_duration(minutes=12)
    assert re.search(r"100% .{,70}RPO target of 2 d", get_page_text(harness, group.get_absolute_url()))
    set_objectives(group, ObjectiveSettings(600), user=harness.operator)
    assert "100%" not in get_page_text(harness, "/groups/")
    harness.run_for_duration(minutes=3)

    compliance_text = "0% of the observed time since 06:12:00 UTC was within the RPO target of 10 min"
    for period in "day", "week", "month", "year":
        assert f" {compliance_text}" in get_page_text(harness, f"/pairs/{PAIR_KEY}/?range={period}"), period
    assert "100% was within earlier targets" in get_page_text(harness, f"/pairs/{PAIR_KEY}/?range=month")
    assert f" {compliance_text}" in get_page_text(harness, group.get_absolute_url())
    assert " 0%within 10 min since 06:12:00" in get_page_text(harness, "/groups/")
    for path, target_column in ("/pairs/?format=csv", "objective_seconds"), ("/groups.csv", "max_objective_seconds"):
        (row,) = fetch_csv_rows(harness.create_client("viewer"), path)
        columns = target_column, "seconds_within_30_days", "seconds_beyond_30_days", "measured_since"
        assert [row[column] for column in columns] == ["600", "0", "180", "2027-03-01T06:12:00+00:00"]
    assert [
        row["objective_seconds"]
        for row in fetch_csv_rows(harness.create_client("viewer"), f"/pairs/{PAIR_KEY}/history.csv")
    ] == [""]

    browser = open_browser("operator", f"/pairs/{PAIR_KEY}/?range=month")
    browser.audit_page("target-pair")
    browser.page.set_viewport_size({"width": 375, "height": 740})
    for name, path in ("target-group", group.get_absolute_url()), ("target-groups", "/groups/"):
        browser.open_path(path)
        browser.audit_page(name)


@pytest.mark.slow
def test_period_tabs_change_the_compliance_figure(harness):
    set_objectives(harness.get_pair_row(), ObjectiveSettings(600), user=harness.operator)
    harness.run_for_duration(minutes=4)
    harness.simulate_downtime(days=2)
    harness.run_for_duration(minutes=5)
    for period, percentage in ("day", "0%"), ("week", "50%"):
        assert f" {percentage} of the observed time" in get_page_text(harness, f"/pairs/{PAIR_KEY}/?range={period}")
    assert [
        row["objective_seconds"]
        for row in fetch_csv_rows(harness.create_client("viewer"), f"/pairs/{PAIR_KEY}/history.csv")
    ] == [
        "600",
        "600",
    ]


@pytest.mark.parametrize(("target_text", "expects_warning"), [("10 min", True), ("1 d", True), ("25 h", False)])
def test_unattainable_target_is_saved_with_warning(harness, target_text, expects_warning):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    response = harness.create_client("operator").post(
        f"/groups/{group.id}/objective/", {"objective": target_text}, follow=True
    )
    assert ("cannot meet" in response.text) is expects_warning
    harness.run_for_duration(minutes=1)
    for path in group.get_absolute_url(), f"/pairs/{PAIR_KEY}/":
        assert ("cannot meet" in get_page_text(harness, path)) is expects_warning, path


def test_relaxing_pair_target_beyond_group_target_requires_admin(harness):
    set_objectives(
        harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,))),
        ObjectiveSettings(4 * HOUR_SECONDS),
        user=harness.operator,
    )
    for hours in 2, 4:
        set_objectives(harness.get_pair_row(), ObjectiveSettings(hours * HOUR_SECONDS), user=harness.operator)
    with raises_domain_error("rpo_target_exceeds_group"):
        set_objectives(harness.get_pair_row(), ObjectiveSettings(5 * HOUR_SECONDS), user=harness.operator)
    assert harness.get_pair_row().rpo_target_seconds == 4 * HOUR_SECONDS
    set_objectives(harness.get_pair_row(), ObjectiveSettings(8 * HOUR_SECONDS), user=harness.admin)
    for new_settings in (
        ObjectiveSettings(8 * HOUR_SECONDS, drill_interval_days=30),
        ObjectiveSettings(6 * HOUR_SECONDS),
    ):
        set_objectives(harness.get_pair_row(), new_settings, user=harness.operator)
    with raises_domain_error("rpo_target_exceeds_group"):
        set_objectives(harness.get_pair_row(), ObjectiveSettings(7 * HOUR_SECONDS), user=harness.operator)


def test_audit_entry_has_old_and_new_settings(harness):
    set_objectives(harness.get_pair_row(), ObjectiveSettings(HOUR_SECONDS, 30), user=harness.operator)
    details = AuditEntry.objects.get(event="objective.set").details
    assert details["before"] == {"objective_seconds": None, "drill_days": None}
    assert details["after"] == {"objective_seconds": HOUR_SECONDS, "drill_days": 30}
