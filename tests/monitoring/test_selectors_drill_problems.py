"""The start time and the message of the problem that an open drill causes."""

import re

import pytest
from django.utils import timezone

from replication.common.formatting import format_timestamp
from replication.drills.selectors import get_open_drill
from replication.failover.selectors.failback import get_failback_progress
from tests.monitoring.helpers import get_problems
from tests.support.harness import PAIR_KEY, SOURCE

pytestmark = pytest.mark.slow


def test_drill_exposure_starts_at_the_recovery_point(harness):
    harness.simulate_downtime(hours=15)
    harness.poll()
    recovery_point = harness.pair_state.recovery_point.replace(microsecond=0)
    findings = harness.create_checked_draft("drill", SOURCE).plan.pairs_by_key[PAIR_KEY].findings
    (finding,) = [finding for finding in findings if finding.check_id == "drill"]
    assert format_timestamp(recovery_point) in finding.message
    assert "since the recovery point" in finding.risk_statement
    job = harness.run_job("drill", SOURCE)
    harness.poll()
    now = timezone.now()
    times = (
        get_open_drill(job, now).oldest_recovery_point,
        get_problems()["stopped"].started_at,
        get_failback_progress([harness.pair_state], now).unprotected_since,
    )
    assert {time.replace(microsecond=0) for time in times} == {recovery_point}
    page = harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").text
    assert f'unprotected since <time datetime="{recovery_point.isoformat()}"' in page


def test_promoted_volume_exposure_starts_at_the_stop(harness):
    harness.simulate_downtime(hours=15)
    harness.promote_and_write()
    assert get_problems()["stopped"].started_at == harness.pair_state.stopped_at


def test_unprotected_alert_names_the_open_drill(harness):
    job = harness.run_job("drill", SOURCE)
    problem = get_problems()["stopped"]
    assert problem.title == "Unprotected during a drill"
    assert (problem.pair_count, problem.drill_job_ids) == (1, (job.pk,))
    assert re.findall(r"\d+", problem.message)[-2:] == ["1", str(job.pk)]
    for path in "/", "/attention/":
        assert f'href="{job.get_absolute_url()}">Open job' in harness.create_client("viewer").get(path).text
    harness.add_pairs("other", stopped_for=600)
    problem = get_problems()["stopped"]
    assert problem.title == "Unprotected"
    assert problem.pair_count == 2
    assert f"job {job.pk}" in problem.message
