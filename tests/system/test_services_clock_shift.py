"""The host's clock is set back or forwards while Google's clock runs on."""

from datetime import timedelta
from unittest import mock

import pytest
from django.core.management import CommandError, call_command
from django.db import models
from django.test import Client
from django.utils import timezone

from replication.accounts.models import AuthenticationAttempt
from replication.audit.transaction import audited_transaction, record_activity
from replication.common.runtime.models import Heartbeat
from replication.common.runtime.selectors import get_last_interruption_time
from replication.drills.models import DrillResumePlan
from replication.drills.services.completion import run_resume_checks
from replication.failover.selectors.approvals import get_approval_status
from replication.inventory.domain.timing import APPROVAL_TTL, CHECKS_TTL
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from replication.inventory.models.resources import Project, ProjectLocation
from replication.inventory.services.pairs import save_observations
from replication.jobs.models import Job, Step
from replication.jobs.services.worker import commit_decisions
from replication.plans.selectors import get_pending_promotes
from replication.polling.services.recorder import PollRecorder
from replication.polling.services.scheduler import POLL_CALLS_PER_MINUTE
from replication.system.services.clock_shift import FIXED_COLUMNS, SHIFTED_COLUMNS
from replication.tasks import run_poll_task, run_wake_task
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, RESUME, SOURCE, STOP, get_accepted_calls

HOUR = timedelta(hours=1)
# The shift may exceed the setback by the interval at which activity is recorded.
MARGIN = timedelta(seconds=6)


@pytest.fixture(params=[HOUR, timedelta(days=1)], ids=["hour", "day"])
def setback(request):
    return request.param


def start_resume(harness):
    harness.pause_and_write()
    harness.run_for_duration(minutes=12)
    return harness.start_job("resume", SOURCE, *harness.get_blocking_check_ids("resume", SOURCE))


@pytest.mark.slow
def test_approved_promote_runs_immediately_after_a_setback(harness, setback):
    job = harness.start_job("promote", DESTINATION)
    harness.shift_host_clock(-setback)
    with mock.patch("replication.jobs.services.worker.enqueue_step_partitions") as enqueue_step_partitions:
        run_wake_task()
    enqueue_step_partitions.assert_called_once_with({(job.pk, DESTINATION.project_location)})
    harness.run_workers()
    assert (harness.get_job_status(job), harness.pair_state.active_volume) == ("done", DESTINATION)


def test_approved_promote_runs_after_a_jump_forwards_within_its_approval(harness):
    job = harness.start_job("promote", DESTINATION)
    harness.shift_host_clock(timedelta(minutes=30))
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


@pytest.mark.slow
def test_step_read_before_a_setback_is_read_again(harness):
    job = harness.start_job("promote", DESTINATION)
    lease, observations = harness.lease_and_read(job)
    harness.shift_host_clock(-HOUR)
    assert commit_decisions(job.pk, lease, observations) == []
    harness.run_workers(seconds=5)
    assert harness.get_job_status(job) == "done"


@pytest.mark.slow
def test_promote_whose_stop_is_in_flight_during_a_setback_finishes(harness):
    job = harness.start_job("promote", DESTINATION)
    sending = harness.commit_sending(job)
    harness.shift_host_clock(-HOUR)
    harness.send_and_record(job, sending)
    harness.run_workers(seconds=40)
    assert harness.get_job_status(job) == "done"
    assert harness.pair_state.promoted_volume == DESTINATION
    assert len(get_accepted_calls(harness.cloud, STOP)) == 1


@pytest.mark.slow
def test_overwrite_lost_during_a_setback_is_not_resent_and_cannot_be_settled_early(harness):
    job = start_resume(harness)
    harness.commit_sending(job)
    harness.shift_host_clock(-HOUR)
    harness.run_workers(seconds=30)
    assert harness.get_current_step(job).prompt == "unknown-outcome"
    deadline_difference = harness.pair_state.in_flight_call.deadline - harness.get_current_step(job).deadline
    assert abs(deadline_difference) < timedelta(seconds=1)
    harness.run_for_duration(minutes=5)
    with raises_domain_error("too_early_to_settle"):
        harness.answer_prompt(job, "not-sent")
    harness.run_for_duration(minutes=1)
    harness.answer_prompt(job, "not-sent")
    assert harness.get_calls(RESUME) == []


@pytest.mark.parametrize("change", [-HOUR, -24 * HOUR, HOUR], ids=["hour back", "day back", "hour forwards"])
def test_out_of_band_stop_is_seen_at_the_next_poll_after_a_clock_change(harness, change):
    harness.cloud.outside("stop", DESTINATION)
    harness.advance_clock(seconds=5)
    harness.shift_host_clock(change)
    run_poll_task()
    assert harness.get_pair_row().effective_health == "stopped"


def test_read_that_began_before_a_setback_does_not_block_later_reads(harness):
    observations = []

    def save_and_capture(transaction, batch):
        observations.append(batch)
        return save_observations(transaction, batch)

    with mock.patch("replication.failover.services.drafts.save_observations", save_and_capture):
        harness.create_checked_draft("promote", DESTINATION)
    harness.shift_host_clock(-HOUR)
    with audited_transaction() as transaction:
        save_observations(transaction, observations[0])
    harness.cloud.outside("stop", DESTINATION)
    harness.advance_clock(seconds=5)
    harness.poll()
    assert harness.get_pair_row().effective_health == "stopped"


def test_poll_that_began_before_a_setback_stores_nothing(harness):
    record_batch = PollRecorder.record_batch

    def set_clock_back_and_record(recorder, batch):
        harness.shift_host_clock(-HOUR)
        record_batch(recorder, batch)

    with mock.patch.object(PollRecorder, "record_batch", set_clock_back_and_record):
        assert harness.poll() is None
    assert max(harness.pair_state.read_at, *ProjectLocation.objects.values_list("read_at", flat=True)) <= timezone.now()
    assert harness.poll() == []


def test_unread_pair_becomes_unknown_on_time_after_a_setback(harness, setback):
    harness.shift_host_clock(-setback)
    harness.advance_clock(seconds=150)
    assert harness.get_pair_row().effective_health == "ok"
    harness.advance_clock(seconds=40)
    assert harness.get_pair_row().effective_health == "unknown"


@pytest.mark.slow
def test_unobserved_active_volume_expires_on_time_after_a_setback(harness):
    harness.promote_and_write()
    harness.shift_host_clock(-HOUR)
    harness.advance_clock(minutes=16)
    harness.poll()
    assert harness.pair_state.active_volume is None


def test_quota_use_expires_on_time_after_a_setback(harness):
    Project.objects.update(recent_calls=[[timezone.now().timestamp(), POLL_CALLS_PER_MINUTE]])
    harness.shift_host_clock(-HOUR)
    assert harness.poll() != []
    harness.advance_clock(seconds=61)
    assert harness.poll() == []


def test_googles_times_and_the_attestation_are_not_shifted(harness):
    job = harness.start_job("promote", DESTINATION)
    attested_at = timezone.now()
    recovery_point = harness.pair_state.recovery_point
    Job.objects.update(attested_at=attested_at)
    harness.shift_host_clock(-HOUR)
    record_activity()
    job.refresh_from_db()
    assert (job.attested_at, harness.pair_state.recovery_point) == (attested_at, recovery_point)


@pytest.mark.slow
def test_job_approval_and_confirmation_gain_no_time_from_a_setback(harness, setback):
    job = start_resume(harness)
    harness.advance_clock(seconds=4)
    Heartbeat.objects.update(received_at=timezone.now())
    harness.simulate_downtime(seconds=4)  # later than the recorded activity
    Step.objects.filter(job=job).update(confirmed_until=timezone.now() + CHECKS_TTL)
    harness.shift_host_clock(-setback)
    record_activity()
    job.refresh_from_db()
    job.request.refresh_from_db()
    assert APPROVAL_TTL - 3 * MARGIN < job.expires_at - timezone.now() < APPROVAL_TTL
    confirmed_at = harness.get_current_step(job).confirmed_until - CHECKS_TTL
    assert max(confirmed_at, job.approved_at, job.request.created_at) < get_last_interruption_time()


def test_approval_of_a_manual_start_request_gains_no_time_from_a_setback(harness):
    request = harness.submit_draft(harness.create_reviewed_draft("pause", SOURCE), requires_manual_start=True)
    harness.approve_request(request)
    harness.shift_host_clock(-HOUR)
    harness.advance_clock(minutes=59)
    assert get_approval_status(request, timezone.now()).missing_approval_count == 0
    harness.advance_clock(minutes=2)
    assert get_approval_status(request, timezone.now()).missing_approval_count == 1


def test_draft_checked_before_a_setback_must_be_checked_again(harness):
    draft = harness.create_reviewed_draft("pause", SOURCE)
    harness.shift_host_clock(-HOUR)
    with raises_domain_error("stage_incomplete"):
        harness.submit_draft(draft)
    assert harness.create_client("operator").get(f"/drafts/{draft.id}/confirm/", follow=True).status_code == 200


@pytest.mark.slow
def test_drill_checks_from_before_a_setback_are_discarded(harness):
    job = harness.run_job("drill", SOURCE, *harness.get_blocking_check_ids("drill", SOURCE))
    run_resume_checks(job, user=harness.operator)
    harness.shift_host_clock(-HOUR)
    record_activity()
    assert not DrillResumePlan.objects.exists()


@pytest.mark.slow
def test_manual_start_promote_still_blocks_a_resume_after_a_setback(harness):
    harness.cloud.outside("stop", DESTINATION)
    harness.run_for_duration(minutes=7)
    request = harness.submit_draft(harness.create_reviewed_draft("promote", DESTINATION), requires_manual_start=True)
    harness.shift_host_clock(-24 * HOUR)
    record_activity()
    assert get_pending_promotes() == {DESTINATION: request.id}


def test_sign_in_throttle_is_not_extended_by_a_setback(harness):
    AuthenticationAttempt.objects.create(key="operator", created_at=timezone.now())
    harness.shift_host_clock(-HOUR)
    record_activity()
    assert timedelta(0) < timezone.now() - AuthenticationAttempt.objects.get().created_at < MARGIN


def test_probes_report_dead_workers_after_a_setback_and_live_ones_once_they_run(harness, setback):
    def get_readiness():
        component_health = Client().get("/readyz").json()
        return component_health["polls"], component_health["jobs"]

    Heartbeat.objects.update(received_at=timezone.now())
    harness.shift_host_clock(-setback)
    assert get_readiness() == (False, False)
    assert "The poller is not answering" in harness.create_client("viewer").get("/").text
    with pytest.raises(CommandError):
        call_command("alive", "jobs")
    run_wake_task()
    call_command("alive", "jobs")
    harness.advance_clock(seconds=50)
    run_wake_task()
    assert get_readiness() == (False, True)


def test_small_clock_difference_shifts_nothing(harness):
    job = harness.start_job("promote", DESTINATION)
    harness.shift_host_clock(timedelta(seconds=-8))
    record_activity()
    assert Job.objects.get().expires_at == job.expires_at


@pytest.mark.parametrize("model", [Step, Job, Pair, ProjectLocation, Poller])
def test_every_time_column_is_classified_as_shifted_or_fixed(model):
    columns = {field.name for field in model._meta.fields if isinstance(field, models.DateTimeField)}
    assert columns == {*SHIFTED_COLUMNS[model], *FIXED_COLUMNS.get(model, ())}
