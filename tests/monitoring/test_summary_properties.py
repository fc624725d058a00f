"""For random fleets and faults: no summary is better than the emulator's state, and all outputs agree."""

import re
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
from django.db import transaction
from django.test import override_settings
from django.utils import timezone
from hypothesis import HealthCheck, Phase, example, given, settings
from prometheus_client.parser import text_string_to_metric_families

from replication.accounts.domain.roles import Role
from replication.authentication.users.services import add_user
from replication.emulator.cloud import Cloud
from replication.integrations.netapp.names import VolumeName, compute_pair_key
from replication.polling.services.recorder import PollRecorder
from tests.monitoring.fleet_scenarios import (
    HEALTH_ORDER,
    PAIR_FAULTS,
    PROJECTS,
    PairSpec,
    Scenario,
    build_fleet,
    get_expected_state,
    get_worst_health,
    inject_faults,
    scenarios,
)
from tests.monitoring.helpers import fetch_csv_rows
from tests.support.api import create_api_client
from tests.support.harness import AppHarness

HEALTH_BY_CSS_CLASS = dict(zip(["bad", "unsure", "paused", "warn", "info", "good"], HEALTH_ORDER, strict=True))
HANG_TIMEOUT_SECONDS = 0.5


class OutputReader:
    """The pages, the API, the CSV exports and the metrics, read as their users read them."""

    def __init__(self, harness):
        self.client = harness.create_client("viewer")
        self.api = create_api_client(harness, "viewer", "read", "metrics")

    def get_page(self, path):
        response = self.client.get(path)
        assert response.status_code == 200
        return response.text

    def get_items(self, path):
        return self.api.get(f"/api/v1/{path}").json()["items"]

    def get_csv_rows(self, path):
        return fetch_csv_rows(self.client, path)

    def get_samples(self):
        families = text_string_to_metric_families(self.api.get("/metrics").text)
        return {family.name.removeprefix("mirrordeck_"): family.samples for family in families}


def parse_arrows(page):
    arrows = re.findall(r'<a class="arrow (\w+)[^"]*" href="/pairs/\?source=([\w-]+)&amp;destination=([\w-]+)"', page)
    return {(source, destination): HEALTH_BY_CSS_CLASS[css_class] for css_class, source, destination in arrows}


def parse_unreachable_locations(page):
    return set(re.findall(r'<a class="node down" href="/pairs/\?location=([\w-]+)"', page))


def parse_totals(page):
    return {health: int(count) for health, count in re.findall(r'\?health=(\w+)"><strong>(\d+)', page)}


def get_route(pair):
    return VolumeName(pair["source"]).location, VolumeName(pair["destination"]).location


def assert_outage_is_consistent(outputs):
    """This invariant holds between any two transactions of a poll."""
    page = outputs.get_page("/")
    for location in parse_unreachable_locations(page):
        for pair in outputs.get_items(f"pairs?problem=unreachable:{location}"):
            assert pair["health"] != "ok"
            assert parse_arrows(page)[get_route(pair)] != "ok"
            assert f"{location} does not answer. 0 pairs" not in page


def assert_health_is_no_better_than_expected(scenario, expected_states, pairs):
    for key, expected_state in expected_states.items():
        health = pairs[key]["health"] if key in pairs else None
        if health is None:
            assert expected_state.spec.fault == "delete"
        elif scenario.poll_age_seconds or len(expected_state.unreadable_volumes) == 2:
            assert health in ("critical", "unknown")
        elif expected_state.unreadable_volumes:
            assert health in ("critical", "unknown") or health in expected_state.facts & {"stopped", "late"}
        else:
            assert get_worst_health([health, *expected_state.facts]) == health
            # Without this, reporting every pair as unknown would pass.
            if not (scenario.api_stale_seconds or scenario.is_hanging):
                assert health == get_worst_health(expected_state.facts)


def assert_health_agrees(outputs, pairs, page, samples):
    expected = {key: pair["health"] for key, pair in pairs.items()}
    rows = outputs.get_csv_rows("/pairs/?format=csv")
    assert {compute_pair_key(row["source"], row["destination"]): row["health"] for row in rows} == expected
    badges = re.findall(r'(?s)<tr>\s*<td><span class="badge (\w+).*?href="/pairs/(\w+)/"', outputs.get_page("/pairs/"))
    assert {key: HEALTH_BY_CSS_CLASS[css_class] for css_class, key in badges} == expected
    assert parse_totals(page) == Counter(expected.values())
    counts = Counter((*get_route(pair), pair["health"]) for pair in pairs.values())
    assert {
        (sample.labels["source"], sample.labels["destination"], sample.labels["health"]): sample.value
        for sample in samples["pairs"]
        if sample.value
    } == counts
    assert sum(sample.value for sample in samples["unhealthy_pairs"]) == sum(
        health != "ok" for health in expected.values()
    )
    assert parse_arrows(page) == {
        key[:2]: get_worst_health(other[2] for other in counts if other[:2] == key[:2]) for key in counts
    }


def assert_problems_agree(outputs, expected_states, pairs, page, samples):
    rows = outputs.get_csv_rows("/attention/?format=csv")
    keys = [row["problem"] for row in rows]
    assert re.findall(r'<li data-key="([^"]+)"', page) == keys
    assert {
        ":".join(filter(None, [sample.labels["cause"], sample.labels["location"]])): (
            sample.labels["severity"],
            sample.value,
        )
        for sample in samples["problem_pairs"]
    } == {row["problem"]: (row["severity"], int(row["pairs"])) for row in rows}
    severities = {key: set() for key in expected_states}
    for row in rows:
        members = outputs.get_items(f"pairs?problem={row['problem']}")
        assert len(members) == int(row["pairs"])
        for member in members:
            severities[member["key"]].add(row["severity"])
    for key in expected_states:
        health = pairs[key]["health"] if key in pairs else "deleted"
        assert bool(severities[key]) == (health != "ok")
        assert "critical" in severities[key] or health != "critical"


def assert_readiness_is_no_better_than_expected(outputs, scenario, expected_states, pairs, samples):
    reports = {report["name"]: report for report in outputs.get_items("readiness")}
    rows = outputs.get_csv_rows("/readiness/?format=csv")
    assert {row["name"]: int(row["ready"]) for row in rows} == {
        name: report["ready"] for name, report in reports.items()
    }
    current = {name: report for name, report in reports.items() if not report["stale"]}
    assert current == ({} if scenario.poll_age_seconds else reports)
    assert {sample.labels["name"]: sample.value for sample in samples["failover_ready_pairs"]} == {
        name: report["ready"] for name, report in current.items()
    }
    pattern = r'(?s)<li class="pair-readiness">\s*<span class="badge (\w+).*?<strong>(.*?)</strong>'
    css_classes = {name: css_class for css_class, name in re.findall(pattern, outputs.get_page("/readiness/"))}
    assert {name for name, css_class in css_classes.items() if css_class != "unsure"} == current.keys()
    for name, report in current.items():
        if report["kind"] == "group":
            members = [expected_state for expected_state in expected_states.values() if expected_state.spec.is_in_group]
        else:
            members = [expected_states[key] for key, pair in pairs.items() if get_route(pair)[0] == name]
        assert report["total"] == len(members)
        assert report["ready"] <= sum(expected_state.is_promotable for expected_state in members)
        assert (css_classes[name] == "bad") == (report["ready"] < report["total"])
        if members and report["ready"] == len(members) and not report["unknown_loss"]:
            assert report["loss_seconds"] >= int(max(expected_state.lag_seconds for expected_state in members))
        if css_classes[name] == "good":
            assert not any(expected_state.facts & {"stopped", "late"} for expected_state in members)


def run_scenario(harness, scenario):
    build_fleet(harness, scenario)
    outputs = OutputReader(harness)
    harness.cloud.behaviour.stale_seconds = scenario.api_stale_seconds
    inject_faults(harness.cloud, scenario)
    harness.advance_clock(seconds=scenario.fault_age_seconds)
    save_observations = PollRecorder._save_observations

    def check_and_save_observations(recorder, observations):
        if scenario.outage and observations:
            assert_outage_is_consistent(outputs)
        save_observations(recorder, observations)

    with (
        override_settings(**({"GOOGLE_TIMEOUT": HANG_TIMEOUT_SECONDS} if scenario.is_hanging else {})),
        mock.patch.object(PollRecorder, "_save_observations", check_and_save_observations),
    ):
        harness.poll()
    harness.advance_clock(seconds=scenario.poll_age_seconds)

    expected_state_list = [get_expected_state(harness.cloud, scenario, index) for index in range(len(scenario.pairs))]
    expected_states = {
        compute_pair_key(expected_state.source, expected_state.destination): expected_state
        for expected_state in expected_state_list
    }
    pairs = {pair["key"]: pair for pair in outputs.get_items("pairs")}
    page = outputs.get_page("/")
    samples = outputs.get_samples()
    assert_health_is_no_better_than_expected(scenario, expected_states, pairs)
    assert_health_agrees(outputs, pairs, page, samples)
    assert_problems_agree(outputs, expected_states, pairs, page, samples)
    assert_readiness_is_no_better_than_expected(outputs, scenario, expected_states, pairs, samples)
    denied_names = scenario.denial or ()
    failed_locations = {
        volume.location
        for expected_state in expected_state_list
        for volume in expected_state.unreadable_volumes
        if volume.project not in denied_names
    }
    if pairs:
        assert failed_locations <= parse_unreachable_locations(page)
    if not scenario.is_hanging:
        assert parse_unreachable_locations(page) <= set(scenario.outage or ())


@pytest.mark.slow
# Shrinking would run hundreds of scenarios, and exceed the test timeout.
@settings(
    max_examples=15,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(scenario=scenarios)
@example(scenario=Scenario([PairSpec(), PairSpec(("us-west2", "us-east4"))], outage=("us-east4", "hang")))
@example(scenario=Scenario([PairSpec(fault=fault) for fault in (None, *PAIR_FAULTS)]))
@example(scenario=Scenario([PairSpec()], denial=("deny", "shop")))
def test_summaries_are_no_better_than_emulator_state_and_all_outputs_agree(
    db, settings, emulator_server, clock, scenario
):
    start_time = timezone.now().replace(microsecond=0)
    with tempfile.TemporaryDirectory() as data_directory, transaction.atomic():
        settings.DATA_DIR = Path(data_directory)
        settings.PROJECTS = PROJECTS
        emulator_server.cloud = Cloud()
        for role in Role:
            add_user(role, [role], "secret", actor="test")
        try:
            run_scenario(AppHarness(emulator_server.cloud, clock), scenario)
        finally:
            transaction.set_rollback(True)
            clock.shift(start_time - timezone.now())
