"""Rule 12: every wait has a timeout, after which the job reads the state, prompts an operator and notifies."""

import io
from types import SimpleNamespace

import pytest

from replication.groups.services.locks import set_lock
from replication.jobs.domain.state_machine import decide_transition
from replication.jobs.services import worker
from replication.jobs.services.controls import cancel_job
from replication.management.commands import advance
from replication.management.commands.advance import Command
from tests.jobs.waiting import run_until_five_minute_limit, run_workers_after, run_workers_every
from tests.support.harness import BACKUP, DESTINATION, REVERSE, SOURCE, STOP, SYNC, get_accepted_calls

pytestmark = pytest.mark.slow


def assert_prompt(harness, job, expected_status, expected_prompt):
    assert harness.get_job_status(job) == expected_status
    assert harness.get_current_step(job).prompt == expected_prompt


def start_never_ending_stop(harness, action="promote", kept_volume=DESTINATION):
    harness.cloud.inject(STOP, "never_finish")
    job = harness.start_job(action, kept_volume)
    run_until_five_minute_limit(harness)
    return job


@pytest.mark.parametrize(("action", "kept_volume"), [("promote", DESTINATION), ("pause", SOURCE)])
def test_stop_that_never_ends_prompts_within_five_minutes_and_can_be_sent_again(harness, action, kept_volume):
    job = start_never_ending_stop(harness, action, kept_volume)
    assert_prompt(harness, job, "stuck", "stop-overdue")
    assert len(harness.get_notifications("person-needed")) == 1
    assert harness.get_audit_events("step.overdue") == ["step.overdue"]
    assert 'value="send-again"' in harness.create_client("operator").get(job.get_absolute_url()).text
    harness.answer_prompt(job, "send-again")
    harness.run_workers()
    assert harness.get_job_status(job) == "done"
    assert harness.pair_state.active_volume == kept_volume


def test_stop_of_stopped_pair_that_never_ends_is_resolved_by_state_within_five_minutes(harness):
    harness.pause_and_write()
    job = start_never_ending_stop(harness)
    assert harness.get_job_status(job) == "done"
    assert harness.pair_state.active_volume == DESTINATION


def test_stop_that_took_effect_ends_by_state_although_operation_never_ends(harness):
    harness.cloud.inject(STOP, "never_finish_after_effect")
    job = harness.start_job("promote", DESTINATION)
    run_until_five_minute_limit(harness)
    assert harness.get_job_status(job) == "done"
    assert harness.pair_state.active_volume == DESTINATION
    assert harness.get_notifications("person-needed") == []


def test_slow_stop_ends_without_operator_response(harness):
    harness.cloud.behaviour.operation_seconds = 400
    job = harness.start_job("promote", DESTINATION)
    run_workers_after(harness, minutes=5)
    assert harness.get_job_status(job) == "stuck"
    run_workers_after(harness, minutes=3)
    assert harness.get_job_status(job) == "done"
    assert len(harness.get_calls(STOP)) == 1


def test_keep_waiting_prompts_again_after_another_timeout(harness):
    job = start_never_ending_stop(harness)
    harness.answer_prompt(job, "keep-waiting")
    run_workers_after(harness, minutes=3)
    assert_prompt(harness, job, "running", None)
    run_workers_after(harness, minutes=2)
    assert harness.get_job_status(job) == "stuck"
    assert len(harness.get_notifications("person-needed")) == 2


@pytest.mark.parametrize("is_cancelled_early", [True, False])
def test_cancel_ends_job_whose_stop_never_ends(harness, is_cancelled_early):
    harness.cloud.inject(STOP, "never_finish")
    job = harness.run_job("promote", DESTINATION)
    if is_cancelled_early:
        cancel_job(job, user=harness.operator)
    run_workers_after(harness, minutes=5)
    if not is_cancelled_early:
        cancel_job(job, user=harness.operator)
    assert harness.get_job_status(job) == "cancelled"
    assert harness.pair_state.in_flight_call is None
    assert harness.run_job("promote", DESTINATION).status == "done"


def test_stop_that_is_retried_prompts_once_within_five_minutes(harness):
    job = harness.start_job("promote", DESTINATION)
    harness.cloud.take_down(DESTINATION.location)
    harness.run_workers(seconds=299, min_poll_interval_seconds=15)
    assert_prompt(harness, job, "stuck", "stop-overdue")
    run_workers_every(harness, seconds=120, total_minutes=4)
    harness.cloud.bring_back(DESTINATION.location)
    harness.run_for_duration(minutes=1)
    assert harness.get_job_status(job) == "done"
    assert len(harness.get_notifications("person-needed")) == 1


def test_normal_state_delay_opens_no_prompt(harness):
    harness.cloud.behaviour.stale_seconds = 300
    harness.cloud.behaviour.operation_seconds = 200
    job = harness.start_job("promote", DESTINATION)
    run_workers_every(harness, seconds=60, total_minutes=9)
    assert harness.get_job_status(job) == "done"
    assert harness.get_notifications("person-needed") == []


def test_unreadable_state_after_finished_operation_prompts(harness):
    harness.cloud.behaviour.stale_seconds = 60
    job = harness.run_job("promote", DESTINATION)
    harness.cloud.take_down(DESTINATION.location)
    run_workers_after(harness, minutes=7)
    assert_prompt(harness, job, "running", None)
    run_workers_after(harness, minutes=2)
    assert_prompt(harness, job, "stuck", "stop-overdue")


def test_reverse_that_never_ends_prompts_is_not_resent_and_blocks_overwrites_once_abandoned(harness):
    harness.promote_and_write()
    harness.cloud.inject(REVERSE, "never_finish")
    job = harness.start_job("reverse-resume", DESTINATION)
    for _ in range(2):  # with polls, so that the active volume stays known
        run_workers_after(harness, minutes=8)
        harness.poll()
    assert_prompt(harness, job, "stuck", "overdue")
    harness.answer_prompt(job, "stop-waiting")
    run_workers_after(harness, minutes=8)
    harness.poll()
    assert harness.get_job_status(job) == "cancelled"
    assert len(harness.get_calls(REVERSE)) == 1
    assert "settled" in harness.get_blocking_check_ids("reverse-resume", DESTINATION)


def test_sync_that_never_ends_prompts(harness):
    harness.cloud.inject(SYNC, "never_finish")
    job = harness.start_job("sync", SOURCE)
    run_workers_after(harness, minutes=19)
    assert_prompt(harness, job, "running", None)
    run_workers_after(harness, minutes=2)
    assert_prompt(harness, job, "stuck", "overdue")


def test_backup_that_never_ends_prompts(harness):
    harness.cloud.add_vault(f"{SOURCE.project_location}/backupVaults/main")
    harness.promote_and_write()
    harness.cloud.inject(BACKUP, "never_finish")
    job = harness.start_job("reverse-resume", DESTINATION)
    run_workers_after(harness, minutes=59)
    assert_prompt(harness, job, "running", None)
    run_workers_after(harness, minutes=2)
    assert_prompt(harness, job, "stuck", "backup-overdue")
    assert harness.get_calls(REVERSE) == []


def test_overwrite_held_by_global_pause_prompts(harness):
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    set_lock("everything", user=harness.admin, reason="Incident")
    run_workers_after(harness, minutes=16)
    assert_prompt(harness, job, "stuck", "overdue")


def test_exception_for_one_pair_does_not_affect_its_batch_and_prompts(harness, monkeypatch, caplog):
    ((key, _, destination),) = harness.add_pairs("z")

    def decide_or_raise(step_type, context, *arguments):
        if context.pair.key == key:
            raise RuntimeError("Injected")
        return decide_transition(step_type, context, *arguments)

    monkeypatch.setattr(worker, "decide_transition", decide_or_raise)
    job = harness.start_job("promote", {harness.pair_state.key: DESTINATION, key: destination})
    run_until_five_minute_limit(harness)
    assert harness.get_current_step(job).phase == "done"
    assert harness.get_current_step(job, key).prompt == "stop-overdue"
    assert any(key in record.getMessage() for record in caplog.records if record.exc_info)


@pytest.mark.parametrize(
    ("method", "action", "kept_volume"), [(REVERSE, "reverse-resume", DESTINATION), (STOP, "promote", DESTINATION)]
)
def test_call_refused_as_busy_is_retried_and_accepted_once(harness, method, action, kept_volume):
    if method == REVERSE:
        harness.promote_and_write()
    harness.cloud.inject(method, "reject", code=10, times=2)
    assert harness.run_job(action, kept_volume).status == "done"
    assert len(get_accepted_calls(harness.cloud, method)) == 1
    assert harness.get_audit_events("step.unknown") == []


@pytest.mark.parametrize(("code", "expected_phase"), [(6, "failed"), (11, "failed"), (12, "failed"), (13, "unknown")])
def test_definite_rejection_fails_immediately_and_every_outcome_shows_error_message(harness, code, expected_phase):
    harness.promote_and_write()
    harness.cloud.inject(REVERSE, "reject", code=code)
    step = harness.get_current_step(harness.run_job("reverse-resume", DESTINATION))
    assert step.phase == expected_phase
    assert len(harness.get_calls(REVERSE)) == 1
    assert "injected" in step.status_message.lower()


def test_job_that_already_awaits_operator_notifies_of_new_kind_of_prompt(harness):
    ((key, _, destination),) = harness.add_pairs("z")
    kept_volumes = {harness.pair_state.key: DESTINATION, key: destination}
    harness.run_job("promote", kept_volumes)
    harness.cloud.inject(REVERSE, "reject", code=13, target="orders-z")
    harness.cloud.inject(REVERSE, "never_finish", target="orders/")
    job = harness.start_job("reverse-resume", kept_volumes)
    run_workers_after(harness, minutes=16)
    assert harness.get_current_step(job, key).prompt == "unknown-outcome"
    assert harness.get_current_step(job).prompt == "overdue"
    assert len(harness.get_notifications("person-needed")) == 2


def test_scheduled_sync_held_by_global_pause_prompts(harness):
    harness.cloud.behaviour.sync_works = False
    job = harness.start_job("switchover", DESTINATION)
    harness.run_workers(seconds=60)
    harness.answer_prompt(job, "wait-for-schedule")
    harness.run_workers()
    set_lock("everything", user=harness.admin, reason="Incident")
    harness.start_next_stage(job, is_attested=True)
    run_workers_after(harness, minutes=21)
    assert_prompt(harness, job, "stuck", "overdue")


def test_promote_of_paused_pair_with_destination_down_prompts_within_five_minutes(harness):
    harness.pause_and_write()
    job = harness.start_job("promote", DESTINATION)
    harness.cloud.take_down(DESTINATION.location)
    harness.run_workers(seconds=299, min_poll_interval_seconds=15)
    assert_prompt(harness, job, "stuck", "stop-overdue")


def test_advance_command_follows_overdue_step_to_its_end(harness, monkeypatch):
    harness.cloud.behaviour.operation_seconds = 400
    job = harness.start_job("promote", DESTINATION)
    run_until_five_minute_limit(harness)
    # The steps must run on this thread, which has the test's transaction.
    monkeypatch.setattr(advance, "get_due_partitions", set)
    monkeypatch.setattr(advance, "time", SimpleNamespace(sleep=lambda seconds: run_workers_after(harness, minutes=1)))
    monkeypatch.setattr(Command, "prepare_database", lambda self: None)
    output = io.StringIO()
    Command(stdout=output).handle()
    assert harness.get_job_status(job) == "done"
    assert output.getvalue().count("is overdue") == 1
