"""RPO targets, stored lag history, and the charts of it."""

import csv
import re
from dataclasses import replace
from datetime import timedelta
from io import StringIO

import pytest
from django.utils import timezone

from replication.audit.transaction import audited_transaction
from replication.demo.services import create_demo_history
from replication.emulator.fleets import DEMO_PROJECTS, build_demo_fleet
from replication.groups.domain.waves import WaveRule
from replication.integrations.netapp.types import ReplicationEndpoint
from replication.inventory.charts.lag_chart import CHART_WIDTH
from replication.inventory.domain.lag_history import SECONDS_PER_DAY
from replication.inventory.domain.objectives import ObjectiveSettings
from replication.inventory.models.lag_history import DailyLagSamples, DailyLagSummary
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.lag_history import get_compliance_by_pair, list_lag_intervals
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services import lag_history
from replication.inventory.services.pairs import save_pairs
from replication.inventory.views.lag_history import build_lag_history
from replication.monitoring.selectors.problems import list_problems
from replication.monitoring.selectors.readiness import get_compliance_by_group_id
from replication.monitoring.services.objectives import set_objectives
from replication.templatetags.monitoring import format_percentage
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE

HOUR = 3600


def get_compliance(key=PAIR_KEY):
    return get_compliance_by_pair([key], 30, timezone.now())[key]


def parse_csv(response):
    return list(csv.DictReader(StringIO(response.getvalue().decode("utf-8-sig"))))


@pytest.mark.slow
def test_polls_record_each_transfer_and_leave_a_gap_for_downtime(harness):
    ((key, _, _),) = harness.add_pairs("often", schedule="EVERY_10_MINUTES")
    harness.run_for_duration(minutes=25)
    transfers = [
        interval.transfer
        for interval in list_lag_intervals(harness.get_pair_row(key), 1, timezone.now())
        if interval.transfer
    ]
    assert len(transfers) == 2
    assert all(transfer.duration_seconds is not None and transfer.transferred_kib for transfer in transfers)
    assert not DailyLagSamples.objects.filter(key=PAIR_KEY).exists()  # an unchanged pair writes no history
    harness.simulate_downtime(hours=1)
    harness.run_for_duration(minutes=2)
    chart = build_lag_history(harness.get_pair_row(key), "day", timezone.now()).chart
    assert chart.line_path.count("M") == 2
    assert len(chart.gaps) == 1
    assert round(get_compliance(key).compliant_seconds / 60) == 26
    assert get_compliance(key).noncompliant_seconds == 0
    assert round(get_compliance(key).unobserved_seconds / 60) == 61


@pytest.mark.slow
def test_history_storage_failure_does_not_prevent_a_promote_or_a_poll(harness, caplog):
    DailyLagSamples.objects.create(day=timezone.now().date(), key=PAIR_KEY, encoded_intervals=b"damaged")
    harness.simulate_downtime(minutes=1)
    harness.cloud.transfer(SOURCE)
    harness.promote_and_write()
    harness.poll()
    assert {record.name for record in caplog.records if record.levelname == "ERROR"} == {lag_history.__name__}


def test_transferred_bytes_are_kept_when_a_job_observes_a_transfer_before_a_poll(harness):
    def save_read(**statistics):
        harness.simulate_downtime(minutes=1)
        now = timezone.now()
        endpoints = (
            {PAIR_KEY: ReplicationEndpoint(DESTINATION, SOURCE, DESTINATION, "MIRRORED", **statistics)}
            if statistics
            else None
        )
        with audited_transaction():
            save_pairs(
                [replace(harness.pair_state, read_at=now, recovery_point=now)],
                get_project_locations(),
                now,
                endpoints=endpoints,
            )

    Pair.objects.update(transferred_bytes_baseline=0)
    save_read()
    save_read(transferred_bytes=8 * 1024)
    assert DailyLagSummary.objects.get().transferred_kib == 8


def test_pages_show_the_start_of_the_compliance_period(harness):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    first_seen_at = harness.pair_state.first_seen_at
    harness.run_for_duration(minutes=2)
    for path in f"/pairs/{PAIR_KEY}/", group.get_absolute_url(), "/groups/":
        page = harness.create_client("viewer").get(path).text
        assert re.search(f"(observed time|within 2 d) since {first_seen_at:%H:%M}", page), path


@pytest.fixture
def month_start(harness):
    """30 days of a daily pair with an RPO target of 26 hours, read every three minutes.

    The transfer of day 10 is missed, Mirrordeck is off for all of day 20, and the pair is promoted at the end.
    Reads that repeat the one before are simulated without a poll, by advancing the row's `read_at`.
    """
    set_objectives(harness.get_pair_row(), ObjectiveSettings(26 * HOUR), user=harness.operator)
    start = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    pair = harness.pair_state

    def save_read(read_at, *, is_continuous=True, **changes):
        nonlocal pair
        if is_continuous:
            Pair.objects.update(read_at=read_at - timedelta(minutes=3), fresh_until=read_at)
        pair = replace(pair, read_at=read_at, **changes)
        with audited_transaction():
            save_pairs([pair], get_project_locations(), read_at)

    for day in range(1, 31):
        midnight = start + timedelta(days=day)
        if day != 20:
            save_read(midnight, is_continuous=day != 21)
        if day == 19:
            save_read(midnight + timedelta(minutes=12), recovery_point=midnight + timedelta(minutes=10))
            save_read(midnight + timedelta(days=1))
        elif day == 20:
            pair = replace(pair, recovery_point=midnight + timedelta(minutes=10))
        elif day != 10:
            save_read(midnight + timedelta(minutes=12), recovery_point=midnight + timedelta(minutes=10))
    save_read(start + timedelta(days=30, hours=6))
    harness.clock.move_to(start + timedelta(days=30, hours=6))
    harness.promote_and_write()
    harness.poll()
    return start


@pytest.mark.slow
def test_month_of_history_has_expected_totals_and_chart_coordinates(harness, month_start):
    # Day 9's copy turns 26 hours old at 02:10 on day 10, and is replaced at 00:12 on day 11.
    assert get_compliance().noncompliant_seconds == 22 * HOUR + 120
    assert get_compliance().unobserved_seconds == SECONDS_PER_DAY
    assert get_compliance().total_seconds == pytest.approx(30 * SECONDS_PER_DAY, abs=60)
    history = build_lag_history(harness.get_pair_row(), "month", timezone.now())
    chart = history.chart

    def approximate_x(days):
        return pytest.approx(CHART_WIDTH * (days - 0.25) / 30, abs=1.5)

    assert chart.axis_labels == ["4 d", "2 d", "0"]
    assert chart.max_lag == timedelta(days=2, minutes=2)
    assert chart.target_y == pytest.approx(100 * (1 - 26 / 96), abs=0.1)
    assert [(left * CHART_WIDTH / 100, (left + width) * CHART_WIDTH / 100) for left, width in chart.gaps] == [
        (approximate_x(20), approximate_x(21))
    ]
    before, after = (
        [int(value) for value in re.findall(r"[MH](\d+)", part)] for part in re.findall("M[^M]+", chart.line_path)
    )
    assert before[0] == 0
    assert before[-1] == approximate_x(20)
    assert after[0] == approximate_x(21)
    assert after[-1] == CHART_WIDTH
    (excess,) = re.findall("M[^M]+", chart.excess_path)
    excess_xs = [int(value) for value in re.findall(r"[MH](\d+)", excess)]
    assert excess_xs[0] == approximate_x(10.09)
    assert excess_xs[-1] == approximate_x(11)
    assert min(map(int, re.findall(r"V(\d+)H", excess))) == 50
    assert [(marker.percent, marker.entries[-1][1].action) for marker in chart.markers][-1] == (100, "promote")
    assert history.transfer_count == 28

    page = harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/?range=month").text
    assert "<strong>96.8%</strong>" in page
    assert "Not observed: 3.3%" in page
    days = {
        row["day_utc"]: row for row in parse_csv(harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/history.csv"))
    }
    assert len(days) == 30
    assert "2027-03-21" not in days
    assert days["2027-03-11"]["seconds_within"] == "7800"
    year = build_lag_history(harness.get_pair_row(), "year", timezone.now()).chart
    assert year.max_lag == chart.max_lag
    assert len(year.gaps) == 1


@pytest.mark.slow
def test_samples_are_retained_for_30_days_and_summaries_for_13_months(harness, month_start):
    def poll_and_get_oldest_days(days):
        harness.clock.move_to(month_start + timedelta(days=days, hours=7))
        harness.poll()
        return [
            min(model.objects.values_list("day", flat=True)) - month_start.date()
            for model in (DailyLagSamples, DailyLagSummary)
        ]

    assert poll_and_get_oldest_days(35) == [timedelta(days=5), timedelta(0)]
    assert poll_and_get_oldest_days(40) == [timedelta(days=10), timedelta(0)]
    harness.run_for_duration(minutes=1)
    assert poll_and_get_oldest_days(70)[1] == timedelta(0)
    harness.clock.move_to(month_start + timedelta(days=400))
    harness.poll()
    assert DailyLagSamples.objects.count() == 0
    assert DailyLagSummary.objects.earliest("day").day == month_start.date() + timedelta(days=3)


@pytest.mark.slow
def test_rpo_target_precedence_is_pair_then_strictest_group_then_schedule(harness):
    def get_target_hours():
        return harness.get_pair_row().rpo_target / timedelta(hours=1)

    harness.simulate_downtime(hours=5)
    harness.poll()
    assert get_target_hours() == 48
    client = harness.create_client("operator")
    for name, text in ("Loose", "12 hours"), ("Strict", "4h"):
        group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
        group.name = name
        group.save()
        client.post(f"/groups/{group.id}/objective/", {"objective": text})
    assert get_target_hours() == 4
    (problem,) = list_problems(timezone.now())
    assert problem.key == "objective_missed"
    assert harness.get_pair_row().effective_health == "late"
    harness.create_client("admin").post(f"/pairs/{PAIR_KEY}/objective/", {"objective": "1 d 2 h", "drill_days": "0"})
    assert get_target_hours() == 26
    assert harness.get_pair_row().drill_due_at is None
    assert list_problems(timezone.now()) == []
    assert 'value="1 d 2 h"' in client.get(f"/pairs/{PAIR_KEY}/").text
    client.post(f"/pairs/{PAIR_KEY}/objective/", {})
    group.delete()
    harness.poll()
    assert get_target_hours() == 12
    assert len(harness.get_audit_events("objective.set")) == 4


def test_invalid_objectives_are_reported_at_their_fields_and_not_saved(harness):
    set_objectives(harness.get_pair_row(), ObjectiveSettings(12 * HOUR, 30), user=harness.operator)
    client = harness.create_client("operator")
    for field_name, value, expected_code in (
        ("objective", "5 min", "rpo_target_out_of_range"),
        ("objective", "0 h", "rpo_target_out_of_range"),
        ("objective", "999999 w", "rpo_target_out_of_range"),
        ("objective", "30", "invalid_duration"),
        ("drill_days", "1001", "max_value"),
    ):
        response = client.post(f"/pairs/{PAIR_KEY}/objective/", {field_name: value})
        assert response.status_code == 400
        assert response.context["form"].has_error(field_name, expected_code)
        assert f'id="id_{field_name}_error"' in response.text
        assert f'value="{value}"' in response.text
    row = harness.get_pair_row()
    assert (row.rpo_target_seconds, row.drill_interval_days) == (12 * HOUR, 30)


@pytest.mark.slow
def test_relaxing_the_target_does_not_change_past_compliance(harness):
    harness.simulate_downtime(hours=2)
    harness.poll()
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    set_objectives(group, ObjectiveSettings(HOUR), user=harness.operator)
    harness.run_for_duration(minutes=3)
    set_objectives(group, ObjectiveSettings(), user=harness.operator)
    harness.run_for_duration(minutes=1)
    assert get_compliance().earlier_observed_seconds - get_compliance().earlier_compliant_seconds == 180
    assert get_compliance().noncompliant_seconds == 0
    assert get_compliance().compliant_seconds == 60
    harness.simulate_downtime(minutes=16)
    harness.poll()
    assert get_compliance_by_group_id() == {group.id: get_compliance()}
    client = harness.create_client("viewer")
    assert "0% was within earlier targets" in client.get(group.get_absolute_url()).text
    for path in "/groups.csv", f"/groups/{group.id}/pairs.csv", "/pairs/?format=csv&q=orders":
        (row,) = parse_csv(client.get(path))
        compliance = get_compliance()
        assert int(row["seconds_within_30_days"]) == compliance.compliant_seconds
        assert int(row["seconds_beyond_30_days"]) == compliance.noncompliant_seconds
        assert int(row["seconds_unobserved_30_days"]) == compliance.unobserved_seconds
    assert row["destination"] == DESTINATION
    assert parse_csv(client.get("/pairs/?format=csv&health=late")) == []


def test_percentage_is_0_or_100_only_when_exact():
    assert [format_percentage(part, 100_000) for part in (0, 1, 99_999, 100_000)] == ["0%", "0.1%", "99.9%", "100%"]


def test_demo_has_a_month_of_history_and_its_pages_pass_axe(harness, emulator_server, settings, open_browser):
    emulator_server.cloud = build_demo_fleet()
    settings.PROJECTS = list(DEMO_PROJECTS)
    emulator_server.cloud.behaviour.latency = 0
    Pair.objects.all().delete()
    group = harness.create_group(WaveRule("All", ("team=data",)))
    harness.poll()
    create_demo_history()
    row = Pair.objects.get(source__endswith="/media-renders")
    assert (
        get_compliance(row.key).observed_seconds
        > 29 * SECONDS_PER_DAY
        > get_compliance(row.key).noncompliant_seconds
        > 0
    )
    assert get_compliance(row.key).unobserved_seconds > 8 * HOUR
    set_objectives(row, ObjectiveSettings(3 * HOUR), user=harness.operator)

    session = open_browser("operator", "/attention/")
    session.page.get_by_text("Acknowledge: Transfer error").click()
    session.page.locator("#transfer_error").get_by_label("Owner").fill("Storage team")
    session.page.locator("#transfer_error").get_by_role("button", name="Acknowledge").click()
    session.expect_text("Storage team has it until")
    session.page.get_by_text("Acknowledge: Late").click()
    session.audit_page("attention")
    month = f"{row.get_absolute_url()}?range=month"
    pages = {"topology": "/", "month": month, "group": group.get_absolute_url(), "changes": "/attention/changes/"}
    for name, path in (pages | {"readiness": "/readiness/", "volumes": "/volumes/"}).items():
        session.open_path(path)
        session.audit_page(name)
    session.page.set_viewport_size({"width": 375, "height": 740})
    for name, path in ("attention", "/attention/"), ("month", month):
        session.open_path(path)
        session.audit_page(f"{name}-phone")
