"""/metrics and the sample alert rules, which promtool validates."""

import re
import shutil
import subprocess

import pytest
import yaml
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from replication.accounts.domain.roles import Role
from replication.authentication.tokens.domain import TokenScope
from replication.common.runtime.models import Heartbeat
from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from tests.support.api import create_api_client
from tests.support.harness import DESTINATION, PAIR_KEY
from tests.support.installation import ROOT, find_program

RULES_PATH = ROOT / "docs/examples/alerts.yml"
METRICS_DOCUMENTATION = (ROOT / "docs/metrics.md").read_text()
# By alert: the series, values on which it fires, and values on which it does not. Both cover 70 minutes.
ALERT_CASES = {
    "Down": ('up{job="mirrordeck"}', "0x70", "1x70"),
    "PollerDead": ("mirrordeck_last_sweep_timestamp_seconds", "0+60x60 3600x10", "0+60x70"),
    "WorkerSilent": ('mirrordeck_worker_heartbeat_timestamp_seconds{queue="jobs"}', "0x70", "0+60x70"),
    "ClockSkew": ("mirrordeck_clock_offset_seconds", "-90x70", "55x70"),
    "ChannelFailing": ("mirrordeck_failing_channels", "1x70", "0x65 1x5"),
    "TokenExpiring": ("mirrordeck_token_expiry_timestamp_seconds", "1000000x70", "2000000x70"),
    "Problem": ('mirrordeck_problem_pairs{severity="critical",acknowledged="false"}', "0x70", "1x60 stale"),
    "FailoverBlocked": ('mirrordeck_failover_blocked_pairs{kind="group",name="Shop"}', "2x70", "0x70"),
    "JobNeedsAPerson": ('mirrordeck_jobs{status="stuck"}', "1x70", "0x70"),
}


@pytest.fixture
def scrape_metrics(harness):
    client = create_api_client(harness, "viewer", "metrics")
    return lambda query="": client.get(f"/metrics{query}").text


def get_sample_values(text, name, /, **labels):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return [
        sample.value
        for sample in samples
        if sample.name == f"mirrordeck_{name}" and labels.items() <= sample.labels.items()
    ]


def run_promtool(*arguments, **options):
    result = subprocess.run([find_program("promtool"), *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_only_token_with_metrics_scope_can_scrape(harness):
    status_codes = {
        scope: create_api_client(harness, "admin", scope).get("/metrics").status_code for scope in TokenScope
    }
    assert {scope for scope, status_code in status_codes.items() if status_code != 403} == {"metrics"}
    assert {client.get("/metrics").status_code for client in (Client(), *map(harness.create_client, Role))} == {401}


@pytest.mark.slow
def test_metrics_reflect_pair_states_and_become_unknown_when_poller_stops(harness, scrape_metrics):
    harness.add_pairs("logs", "media")
    harness.promote_and_write()
    harness.poll()
    text = scrape_metrics()
    last_poll_timestamp = Poller.objects.get().finished_at.timestamp()
    assert [get_sample_values(text, "pairs", health=health) for health in ("ok", "stopped", "late")] == [[2], [1], [0]]
    assert get_sample_values(text, "unhealthy_pairs", project="shop") == [1]
    recovery_points = Pair.objects.exclude(key=PAIR_KEY).values_list("recovery_point", flat=True)
    assert get_sample_values(text, "oldest_recovery_point_timestamp_seconds") == [min(recovery_points).timestamp()]
    assert get_sample_values(text, "problem_pairs", cause="stopped", acknowledged="false") == [1]
    assert get_sample_values(text, "failover_ready_pairs", name="us-east4") == [2]
    assert get_sample_values(text, "jobs", status="done") == [1]
    pair_values = get_sample_values(
        scrape_metrics("?pairs=true"), "pair_recovery_point_timestamp_seconds", destination=DESTINATION.short_name
    )
    assert pair_values == [harness.pair_state.recovery_point.timestamp()]

    harness.simulate_downtime(minutes=4)
    text = scrape_metrics()
    assert [get_sample_values(text, "pairs", health=health) for health in ("ok", "unknown")] == [[0], [3]]
    assert get_sample_values(text, "unhealthy_pairs", project="shop") == [3]
    assert get_sample_values(text, "failover_ready_pairs") == []
    assert get_sample_values(text, "last_sweep_timestamp_seconds") == [last_poll_timestamp]
    Poller.objects.update(finished_at=None)
    assert get_sample_values(scrape_metrics(), "last_sweep_timestamp_seconds") == [0]


def test_clock_offset_is_signed_and_absent_until_it_is_measured(harness, scrape_metrics):
    harness.cloud.set_clock_offset(-90)
    harness.poll()
    assert get_sample_values(scrape_metrics(), "clock_offset_seconds") == [pytest.approx(-90, abs=2)]
    Poller.objects.update(clock_offset=None)
    assert get_sample_values(scrape_metrics(), "clock_offset_seconds") == []


@pytest.mark.slow
def test_scrape_size_and_query_count_are_independent_of_pair_count(harness, scrape_metrics):
    def count_lines_and_queries():
        with CaptureQueriesContext(connection) as queries:
            return len(scrape_metrics().splitlines()), len(queries)

    scrape_metrics()
    single_pair_counts = count_lines_and_queries()
    harness.add_pairs(*map(str, range(5)))
    assert count_lines_and_queries() == single_pair_counts


@pytest.mark.slow
def test_scrape_passes_promtool_and_matches_documented_metrics(harness, scrape_metrics):
    harness.add_pairs("logs")
    Group.objects.filter(id=harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,))).id).update(name='Sh"op\\\né')
    harness.pause_and_write()
    harness.poll()
    Heartbeat.objects.update_or_create(queue="jobs", defaults={"received_at": timezone.now()})
    text = scrape_metrics("?pairs=true")
    run_promtool("check", "metrics", input=text)
    assert get_sample_values(text, "failover_ready_pairs", name='Sh"op\\\né')
    metric_names = set(re.findall(r"^mirrordeck_(\w+)", text, re.M))
    assert metric_names >= set(re.findall(r"mirrordeck_(\w+)", RULES_PATH.read_text()))
    first_cells = " ".join(re.findall(r"^\| (`[a-z].*?) \|", METRICS_DOCUMENTATION, re.M))
    assert metric_names == set(re.findall(r"\w+", first_cells))


@pytest.mark.slow
def test_sample_configuration_is_valid_and_each_rule_fires_only_on_its_condition(tmp_path):
    shutil.copy(RULES_PATH, tmp_path)
    (tmp_path / "mirrordeck-token").touch()
    (tmp_path / "prometheus.yml").write_text(re.search(r"```yaml\n(.*?)```", METRICS_DOCUMENTATION, re.S)[1])
    run_promtool("check", "config", tmp_path / "prometheus.yml")
    run_promtool("check", "rules", RULES_PATH)

    assert set(ALERT_CASES) == set(re.findall(r"alert: Mirrordeck(\w+)", RULES_PATH.read_text()))
    tests = [
        {
            "name": f"{name} on {samples}",
            "interval": "1m",
            "input_series": [{"series": series, "values": samples}],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="Mirrordeck{name}", alertstate="firing"}}) or vector(0)',
                    "eval_time": "70m",
                    "exp_samples": [{"labels": "{}", "value": expected_alert_count}],
                }
            ],
        }
        for name, (series, firing_values, inactive_values) in ALERT_CASES.items()
        for samples, expected_alert_count in ((firing_values, 1), (inactive_values, 0))
    ]
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": ["alerts.yml"], "tests": tests}))
    run_promtool("test", "rules", tmp_path / "cases.yml")
