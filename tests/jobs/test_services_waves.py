"""Jobs with many pairs: waves, failures, cancellation and retries."""

import pytest

from replication.failover.services.drafts import accept_checks, accept_review, create_draft, run_draft_checks
from replication.failover.services.follow_ups import retry_job
from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group
from replication.groups.services.groups import save_group
from replication.inventory.models.poller import Poller
from replication.jobs.selectors.progress import get_pair_phases, list_pair_progress
from replication.jobs.services.controls import cancel_job, start_next_stage
from replication.plans.domain.plan import MAX_PLAN_PAIRS, PlanOptions
from tests.jobs.waiting import run_workers_after, run_workers_every
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, PAIR_KEY, REVERSE, SOURCE, STOP


@pytest.fixture
def start_group_job(harness):
    """Return a function that starts a job with two waves: two databases by label, then the default pair by key."""
    databases = harness.add_pairs("db1", "db2", labels={"tier": "db"})

    def start_job(action="promote", *, requires_manual_start=False):
        group = Group.objects.first() or Group()
        waves = [
            WaveRule("Databases", ("tier=db",)),
            WaveRule("Apps", pair_keys=(PAIR_KEY, databases[0][0]), requires_manual_start=requires_manual_start),
        ]
        save_group(group, user=harness.operator, name="Shop", notes="Mind the order", waves=waves)
        return harness.start_job(
            action, {PAIR_KEY: DESTINATION} | {key: destination for key, _, destination in databases}, group=group
        )

    return start_job


def get_stopped_volume_ids(harness):
    return [call.name.split("/")[5] for call in harness.get_calls(STOP) if call.accepted]


@pytest.mark.slow
def test_next_wave_starts_when_operations_end_before_state_shows_them(harness, start_group_job):
    harness.cloud.behaviour.operation_seconds = 30
    harness.cloud.behaviour.stale_seconds = 280
    job = start_group_job()
    harness.run_workers(seconds=25)
    assert sorted(get_stopped_volume_ids(harness)) == ["orders-db1", "orders-db2"]
    harness.run_workers(seconds=10)
    assert get_stopped_volume_ids(harness)[2:] == ["orders"]
    assert "done" not in get_pair_phases(job).values()
    run_workers_after(harness, minutes=6)
    assert harness.get_job_status(job) == "done"


@pytest.mark.slow
def test_operations_are_polled_with_one_listing_per_location(harness):
    pairs = harness.add_pairs(*range(5))
    harness.cloud.behaviour.operation_seconds = 30
    harness.start_job("promote", {key: destination for key, _, destination in pairs})
    harness.run_workers(seconds=2)
    call_count = len(harness.cloud.calls)
    harness.run_workers(seconds=10)
    methods = [call.method for call in harness.cloud.calls[call_count:]]
    assert set(methods) == {"ListOperations"}
    assert len(methods) <= 11


@pytest.mark.slow
def test_wave_with_manual_start_waits_for_operator(harness, start_group_job):
    job = start_group_job(requires_manual_start=True)
    harness.run_for_duration(minutes=2)
    assert harness.get_job_status(job) == "stuck"
    assert len(get_stopped_volume_ids(harness)) == 2
    assert "Mind the order" in harness.create_client("viewer").get(job.get_absolute_url()).text
    with raises_domain_error("job_changed"):
        start_next_stage(job, user=harness.operator, stage=5, failure_count=0)
    harness.start_next_stage(job)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


@pytest.mark.slow
def test_failure_does_not_affect_its_wave_and_blocks_next_until_operator_continues(harness, start_group_job):
    harness.cloud.inject(STOP, "reject", code=7, target="orders-db1")
    job = start_group_job()
    harness.run_for_duration(minutes=2)
    assert harness.get_job_status(job) == "stuck"
    assert get_stopped_volume_ids(harness) == ["orders-db2"]
    harness.start_next_stage(job)
    harness.run_workers()
    assert harness.get_job_status(job) == "failed"
    assert get_stopped_volume_ids(harness) == ["orders-db2", "orders"]


@pytest.mark.slow
def test_retry_of_stop_resends_only_failed_pair_under_same_approval(harness, start_group_job):
    harness.cloud.inject(STOP, "reject", code=7, target="orders-db1")
    job = start_group_job()
    harness.run_workers()
    assert retry_job(job, user=harness.operator) is None
    harness.run_workers()
    assert harness.get_job_status(job) == "done"
    assert get_stopped_volume_ids(harness) == ["orders-db2", "orders-db1", "orders"]


def test_retry_after_approval_expired_creates_draft(harness):
    harness.cloud.inject(STOP, "reject", code=7)
    job = harness.run_job("promote", DESTINATION)
    harness.simulate_downtime(hours=2)
    assert retry_job(job, user=harness.operator).action_name == "promote"
    harness.run_workers()
    assert len(harness.get_calls(STOP)) == 1


@pytest.mark.slow
def test_retry_of_overwrite_creates_draft_for_failed_pairs_only(harness, start_group_job):
    start_group_job()
    harness.run_workers()
    harness.cloud.inject(REVERSE, "reject", code=7, target="volumes/orders/")
    job = start_group_job("reverse-resume")
    harness.run_workers()
    draft = retry_job(job, user=harness.operator)
    harness.run_workers()
    assert [pair.key for pair in draft.pairs.all()] == [PAIR_KEY]
    assert len(harness.get_calls(REVERSE)) == 3


@pytest.mark.slow
def test_cancel_follows_calls_in_flight_and_sends_nothing_more(harness, start_group_job):
    harness.cloud.behaviour.operation_seconds = 30
    harness.cloud.inject(STOP, "fail_before_effect", target="orders-db1")
    job = start_group_job()
    harness.run_workers()
    cancel_job(job, user=harness.operator)
    harness.run_for_duration(minutes=2)
    assert harness.get_job_status(job) == "cancelled"
    assert len(harness.get_calls(STOP)) == 2
    results = {
        progress.pair_plan.kept_volume.id: (progress.current_step.phase, progress.pair.is_stopped)
        for progress in list_pair_progress(job, list(get_pair_phases(job)))
    }
    assert results == {"orders": ("cancelled", False), "orders-db1": ("cancelled", False), "orders-db2": ("done", True)}
    assert harness.get_current_step(job).first_sent_at is None
    assert harness.get_current_step(job).status_message.endswith("No stop call was sent.")


@pytest.mark.slow
def test_job_backs_off_when_concurrent_operations_are_limited(harness):
    pairs = harness.add_pairs(*range(5), stopped_for=3600)
    harness.cloud.behaviour.concurrent_operations = 2
    harness.cloud.behaviour.operation_seconds = 5
    job = harness.start_job("reverse-resume", {key: destination for key, _, destination in pairs}, "declare-live-side")
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "done"
    assert len(harness.get_calls(REVERSE)) > 5
    assert sum(call.accepted for call in harness.get_calls(REVERSE)) == 5


def test_blocked_pair_is_excluded_only_by_key_or_check_id(harness):
    ((key, _, destination),) = harness.add_pairs("new", baseline=True)
    kept_volumes = {PAIR_KEY: DESTINATION, key: destination}
    (finding,) = harness.create_checked_draft("promote", kept_volumes).plan.get_blocking_findings(key)
    assert (finding.check_id, finding.status) == ("copy", "block")
    with raises_domain_error("plan_blocked") as raised:
        harness.create_reviewed_draft("promote", kept_volumes)
    assert finding.message in str(raised.value)
    for exclusion in (key, "copy"):
        plan = harness.create_reviewed_draft("promote", kept_volumes, exclusions={exclusion, PAIR_KEY}).plan
        assert list(plan.pairs_by_key) == [PAIR_KEY]
        assert [excluded.volume for excluded in plan.excluded_pairs] == [destination]


@pytest.mark.slow
def test_pairs_of_plan_are_fixed_at_submission(harness, start_group_job):
    harness.cloud.behaviour.operation_seconds = 30
    job = start_group_job()
    harness.add_pairs("db3", labels={"tier": "db"})
    run_workers_every(harness, seconds=40, total_minutes=2)
    assert harness.get_job_status(job) == "done"
    assert len(get_stopped_volume_ids(harness)) == 3


@pytest.mark.slow
def test_promote_takes_one_pair_from_job_and_leaves_the_others(harness, start_group_job):
    start_group_job()
    harness.run_workers()
    job = start_group_job("reverse-resume", requires_manual_start=True)
    harness.run_workers()
    harness.promote_and_write()
    assert harness.get_job_status(job) == "cancelled"
    assert len(harness.get_calls(REVERSE)) == 2
    assert harness.cloud.mirror(SOURCE).source == SOURCE


def test_draft_with_too_many_pairs_is_rejected(harness):
    with raises_domain_error("too_many_pairs"):
        create_draft(user=harness.operator, pair_keys=[str(index) for index in range(MAX_PLAN_PAIRS + 1)])


@pytest.mark.slow
def test_pair_promoted_before_approval_does_not_block_later_waves(harness):
    (first_key, _, first_destination), (second_key, _, second_destination) = harness.add_pairs("db1", "db2")
    group = harness.create_group(
        WaveRule("Databases", pair_keys=(first_key, second_key)), WaveRule("Apps", pair_keys=(PAIR_KEY,))
    )
    request = harness.submit_request(
        "promote", {PAIR_KEY: DESTINATION, first_key: first_destination, second_key: second_destination}, group=group
    )
    harness.run_job("promote", {first_key: first_destination})
    job = harness.approve_request(request)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


@pytest.mark.slow
def test_stop_of_paused_pair_does_not_block_next_wave_during_verification(harness):
    ((key, source, destination),) = harness.add_pairs("db")
    harness.run_job("pause", {key: source})
    harness.cloud.take_down("us-east4")
    harness.poll()
    harness.run_job(
        "promote",
        {PAIR_KEY: DESTINATION, key: destination},
        group=harness.create_group(WaveRule("A", pair_keys=(key,)), WaveRule("B", pair_keys=(PAIR_KEY,))),
    )
    assert harness.pair_state.active_volume == DESTINATION


@pytest.mark.slow
def test_promote_of_one_pair_does_not_wait_for_manual_start_of_its_group(harness, start_group_job):
    single_pair_request = harness.submit_request("promote", DESTINATION)
    start_group_job(requires_manual_start=True)
    harness.run_workers()
    harness.approve_request(single_pair_request)
    harness.run_workers()
    assert harness.pair_state.active_volume == DESTINATION


def test_retry_of_promote_creates_draft_if_another_job_has_the_pair(harness):
    harness.cloud.inject(STOP, "reject", code=7)
    job = harness.run_job("promote", DESTINATION)
    harness.start_job("sync", SOURCE)
    assert retry_job(job, user=harness.operator).action_name == "promote"


@pytest.mark.slow
def test_retry_of_old_job_does_not_suggest_opposite_direction(harness):
    harness.cloud.inject(STOP, "reject", code=7)
    job = harness.run_job("promote", DESTINATION)
    harness.promote_and_write()
    harness.run_job("reverse-resume", DESTINATION)
    harness.simulate_downtime(hours=2)
    assert retry_job(job, user=harness.operator).action_name == ""


@pytest.mark.slow
def test_plan_above_quota_is_checked_in_parts_and_runs_within_quota(harness):
    pairs = harness.add_pairs(*range(40), stopped_for=3600)
    harness.simulate_downtime(seconds=61)
    harness.cloud.behaviour.quota_per_minute = 100
    Poller.objects.update(finished_at=None)  # this test does not poll, which must not count as a stall
    draft = harness.create_checked_draft("reverse-resume", {key: destination for key, _, destination in pairs})
    assert draft.checked_plan.unread_pair_keys
    for _ in range(3):
        harness.advance_clock(seconds=61)
        run_draft_checks(draft, user=harness.operator, only_unread=True)
    plan_options = PlanOptions({"declare-live-side"})
    accept_checks(draft, user=harness.operator, digest=draft.digest, options=plan_options)
    accept_review(draft, user=harness.operator, digest=draft.digest)
    job = harness.approve_request(harness.submit_draft(draft))
    harness.run_workers(seconds=900)
    assert harness.get_job_status(job) == "done"
    assert sum(call.accepted for call in harness.get_calls(REVERSE)) == 40
