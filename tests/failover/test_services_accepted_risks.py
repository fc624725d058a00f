"""Rule 4: an overwrite is sent only if every risk at the last read is one that the approver accepted."""

from datetime import UTC, datetime, timedelta

import pytest

from replication.drills.services.completion import run_resume_checks
from replication.failover.views.plan_summary import group_findings
from replication.groups.domain.waves import WaveRule
from replication.groups.services.locks import set_lock
from replication.integrations.netapp.types import WriteSample
from replication.inventory.domain.write_activity import SampleGap, find_last_gap
from replication.jobs.services.controls import cancel_job
from replication.plans.domain.plan import DataLoss, LossBoundary
from replication.polling.services import scheduler
from tests.support.harness import DESTINATION, PAIR_KEY, RESUME, REVERSE, SOURCE

START = datetime(2027, 3, 1, tzinfo=UTC)


def add_minutes(minutes):
    return None if minutes is None else START + timedelta(minutes=minutes)


def get_accepted_risks(plan):
    return {risk.check_id: risk.status for risk in plan.pairs_by_key[PAIR_KEY].accepted_risks}


def get_finding(plan, check_id):
    return next(finding for finding in plan.pairs_by_key[PAIR_KEY].findings if finding.check_id == check_id)


def run_outage(harness, volume, minutes):
    harness.cloud.take_down(volume.location)
    harness.run_for_duration(minutes=minutes)
    harness.cloud.bring_back(volume.location)
    harness.run_for_duration(minutes=1)


@pytest.mark.parametrize(
    ("sample_ends", "now", "expected"),
    [
        ([], 3, (2, None)),
        ([5], 6, (5, None)),
        ([5, 10], 11, None),
        ([5, 10], 26, (10, None)),
        ([15, 20], 21, (2, 10)),
        ([5, 10, 20, 30], 31, (20, 25)),
        ([5, 10.2, 15.4], 16, None),
    ],
)
def test_find_last_gap_returns_latest_uncovered_interval(sample_ends, now, expected):
    samples = [WriteSample(add_minutes(end - 5), add_minutes(end), False) for end in sample_ends]
    assert find_last_gap(samples, add_minutes(2), add_minutes(now)) == (
        expected and SampleGap(*map(add_minutes, expected))
    )


@pytest.mark.slow
def test_reverse_accepted_with_write_warning_is_not_sent_when_monitoring_returns_no_series(harness):
    harness.cloud.write(SOURCE, "before the stop")
    harness.promote_and_write()
    harness.run_for_duration(minutes=11)
    request = harness.submit_request("reverse-resume", DESTINATION)
    assert get_accepted_risks(request.plan) == {"writes": "warn"}
    harness.cloud.write(SOURCE, "after the request")
    harness.cloud.behaviour.monitoring_series = False
    job = harness.approve_request(request)
    harness.run_for_duration(minutes=8)
    assert (harness.get_job_status(job), harness.get_calls(REVERSE)) == ("failed", [])
    assert "after the request" in harness.cloud.contents(SOURCE)


@pytest.mark.slow
@pytest.mark.parametrize("stop_action", ["drill", "pause"])
def test_resume_that_overrides_writes_is_not_sent_after_later_source_outage(harness, stop_action):
    job = harness.run_job(stop_action, SOURCE)
    if stop_action == "drill":
        cancel_job(job, user=harness.operator)
    harness.run_for_duration(minutes=5)
    harness.cloud.write(DESTINATION, "test write")
    harness.run_for_duration(minutes=6)
    request = harness.submit_request("resume", SOURCE, "writes")
    harness.cloud.write(DESTINATION, "production write")
    run_outage(harness, SOURCE, minutes=9)
    job = harness.approve_request(request)
    harness.run_workers()
    assert (harness.get_job_status(job), harness.get_calls(RESUME)) == ("failed", [])
    assert "production write" in harness.cloud.contents(DESTINATION)


@pytest.mark.slow
def test_accepted_outage_allows_overwrite_but_does_not_cover_second_outage(harness):
    harness.promote_and_write()
    run_outage(harness, DESTINATION, minutes=5)
    request = harness.submit_request("reverse-resume", DESTINATION)
    assert get_accepted_risks(request.plan)["out-of-sight"] == "warn"
    run_outage(harness, DESTINATION, minutes=5)
    job = harness.approve_request(request)
    harness.run_workers()
    assert (harness.get_job_status(job), harness.get_calls(REVERSE)) == ("failed", [])
    assert harness.run_job("reverse-resume", DESTINATION).status == "done"


@pytest.mark.slow
def test_outage_of_old_source_is_no_risk_to_reverse(harness):
    harness.pause_and_write()
    harness.cloud.take_down(SOURCE.location)
    harness.run_for_duration(minutes=7)
    harness.promote_and_write()
    harness.run_for_duration(minutes=7)
    harness.cloud.bring_back(SOURCE.location)
    harness.run_for_duration(minutes=1)
    assert "out-of-sight" not in get_accepted_risks(harness.create_checked_draft("reverse-resume", DESTINATION).plan)


@pytest.mark.slow
def test_monitoring_gap_after_outage_is_unknown_and_does_not_cover_later_blackout(harness):
    harness.cloud.take_down(SOURCE.location)
    harness.promote_and_write()
    harness.run_for_duration(minutes=11)
    harness.cloud.bring_back(SOURCE.location)
    harness.cloud.write(SOURCE, "in the gap")
    harness.run_for_duration(minutes=11)
    request = harness.submit_request("reverse-resume", DESTINATION)
    finding = get_finding(request.plan, "writes")
    assert (finding.status, finding.latest_event_at) == ("unknown", datetime(2027, 3, 1, 6, 15, tzinfo=UTC))
    harness.cloud.behaviour.monitoring_series = False
    job = harness.approve_request(request)
    harness.run_for_duration(minutes=8)
    assert (harness.get_job_status(job), harness.get_calls(REVERSE)) == ("failed", [])


@pytest.mark.slow
def test_write_recorded_by_polling_blocks_after_monitoring_stops_returning_it(harness):
    harness.promote_and_write()
    request = harness.submit_request("reverse-resume", DESTINATION)
    assert get_accepted_risks(request.plan) == {"writes": "unknown"}
    harness.run_for_duration(minutes=6)
    harness.cloud.write(SOURCE, "a client came back")
    harness.run_for_duration(minutes=6)
    harness.cloud.behaviour.monitoring_series = False
    job = harness.approve_request(request)
    harness.run_workers()
    assert (harness.get_job_status(job), harness.get_calls(REVERSE)) == ("failed", [])


def test_monitoring_error_is_shown_in_finding(harness):
    harness.promote_and_write()
    harness.cloud.inject("ListTimeSeries", "reject", code=7, times=100)
    finding = get_finding(harness.create_checked_draft("reverse-resume", DESTINATION).plan, "writes")
    assert finding.status == "unknown"
    assert "could not be queried" in finding.message


@pytest.mark.parametrize(
    ("setup_method", "action", "kept_volume", "boundary"),
    [
        ("promote_and_write", "reverse-resume", DESTINATION, LossBoundary.RECOVERY_POINT),
        ("pause_and_write", "resume", SOURCE, LossBoundary.STOP),
        (None, "drill", SOURCE, LossBoundary.STOP),
        (None, "switchover", DESTINATION, LossBoundary.ATTESTATION),
    ],
)
def test_stored_plan_has_data_loss_as_volume_and_start_time(harness, setup_method, action, kept_volume, boundary):
    if setup_method:
        getattr(harness, setup_method)()
    pair_plan = harness.submit_request(action, kept_volume).plan.pairs_by_key[PAIR_KEY]
    start = None if boundary is LossBoundary.ATTESTATION else harness.cloud.mirror(SOURCE).recovery_point
    assert pair_plan.data_loss == DataLoss(DESTINATION if kept_volume == SOURCE else SOURCE, boundary, start)


@pytest.mark.slow
def test_drill_ending_lists_copy_with_writes_apart_from_idle_copies(harness):
    pairs = harness.add_pairs("x", "y", "z")
    job = harness.run_job("drill", {PAIR_KEY: SOURCE} | {key: source for key, source, _ in pairs})
    harness.cloud.write(pairs[-1][2], "test write")
    harness.run_for_duration(minutes=11)
    groups = group_findings(run_resume_checks(job, user=harness.operator).plan)
    actual = [
        (len(group.pair_plans), "took writes" in group.finding.message)
        for group in groups
        if group.finding.check_id == "test-writes"
    ]
    assert actual == [(1, True), (3, False)]


@pytest.mark.slow
def test_drill_ending_reports_monitoring_gap(harness):
    job = harness.run_job("drill", SOURCE)
    harness.run_for_duration(minutes=6)
    run_outage(harness, DESTINATION, minutes=1)
    harness.run_for_duration(minutes=8)
    finding = get_finding(run_resume_checks(job, user=harness.operator).plan, "test-writes")
    assert "has no data on writes" in finding.message


@pytest.mark.slow
def test_label_first_seen_in_last_read_locks_pair(harness):
    group = harness.create_group(WaveRule("Held", labels=("hold=legal",)))
    set_lock(group.scope, user=harness.admin, reason="Legal hold")
    harness.pause_and_write()
    job = harness.start_job("resume", SOURCE)
    for volume in (SOURCE, DESTINATION):
        harness.cloud.override(harness.cloud.get_replication_name(volume), labels={"hold": "legal"})
    harness.run_workers()
    assert (harness.get_job_status(job), harness.get_calls(RESUME)) == ("failed", [])


@pytest.mark.slow
def test_outage_of_overwritten_volume_since_last_sample_is_unknown(harness):
    harness.promote_and_write()
    harness.run_for_duration(minutes=11)
    request = harness.submit_request("reverse-resume", DESTINATION)
    assert get_accepted_risks(request.plan) == {}
    harness.cloud.write(SOURCE, "after the request")
    run_outage(harness, SOURCE, minutes=6)
    job = harness.approve_request(request)
    harness.run_for_duration(minutes=8)
    assert (harness.get_job_status(job), harness.get_calls(REVERSE)) == ("failed", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "expected_status"), [("internal errors", "failed"), ("disabled key", "failed"), ("no polling", "stuck")]
)
def test_resume_is_not_sent_after_other_kinds_of_source_outage(harness, failure, expected_status):
    harness.pause_and_write()
    request = harness.submit_request("resume", SOURCE)
    if failure == "no polling":
        harness.advance_clock(minutes=5)
    elif failure == "disabled key":
        harness.cloud.disable_key(SOURCE)
        harness.run_for_duration(minutes=7)
        harness.cloud.enable_key(SOURCE)
    else:
        for target in (SOURCE.location, "locations/-"):
            harness.cloud.inject("ListVolumes", "reject", code=13, times=1000, target=target)
        harness.run_for_duration(minutes=5)
        harness.cloud.clear_faults()
    harness.run_for_duration(minutes=1)
    job = harness.approve_request(request)
    harness.run_workers()
    assert (harness.get_job_status(job), harness.get_calls(RESUME)) == (expected_status, [])


@pytest.mark.slow
def test_poll_delay_from_quota_is_not_an_outage(harness, monkeypatch):
    kept_volumes = {PAIR_KEY: SOURCE} | {key: source for key, source, _ in harness.add_pairs("x", "y", "z")}
    cancel_job(harness.run_job("drill", kept_volumes), user=harness.operator)
    monkeypatch.setattr(scheduler, "POLL_CALLS_PER_MINUTE", 42)  # one pair per poll
    request = harness.submit_request("resume", kept_volumes)
    for _ in range(6):
        harness.run_workers(seconds=70, min_poll_interval_seconds=35)
        harness.poll()
    job = harness.approve_request(request)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_risk_time_of_gap_is_stable_as_old_samples_expire():
    gaps = [(SampleGap(START, START + timedelta(days=days)), START + timedelta(days=days + 42)) for days in (7, 8)]
    assert [gap.get_risk_time(now) for gap, now in gaps] == [START, START]
