"""Detection of the intervals in which no process ran."""

import os
from datetime import timedelta

import pytest
from django.utils import timezone

from replication.audit.models import AuditEntry
from replication.audit.transaction import audited_transaction, record_activity
from replication.common.errors import DomainError
from replication.common.runtime.models import Continuity
from replication.common.runtime.process_lock import register_process
from replication.common.runtime.selectors import get_last_interruption_time
from tests.support.harness import SOURCE


def is_interrupted_by(event):
    with audited_transaction():
        previous_time = get_last_interruption_time()
    event()
    with audited_transaction() as transaction:
        current_time = get_last_interruption_time()
    assert current_time == previous_time or timedelta(0) < transaction.now - current_time < timedelta(seconds=1)
    return current_time != previous_time


def test_start_with_no_live_process_is_an_interruption(harness):
    os.close(register_process())
    record_activity()
    assert is_interrupted_by(lambda: os.close(register_process()))


def test_start_beside_a_live_process_is_no_interruption(harness):
    lock_descriptor = register_process()
    assert not is_interrupted_by(lambda: os.close(register_process()))
    os.close(lock_descriptor)
    assert is_interrupted_by(harness.restart_processes)


def test_start_that_cannot_lock_the_data_directory_is_one_interruption(harness, settings):
    (settings.DATA_DIR / "processes.lock").mkdir()
    assert is_interrupted_by(register_process)
    assert not is_interrupted_by(record_activity)


@pytest.mark.parametrize(("seconds", "expected"), [(50, False), (65, True), (-5, False), (-15, True), (-3600, True)])
def test_clock_change_is_an_interruption_only_beyond_the_limits(harness, seconds, expected):
    assert is_interrupted_by(lambda: harness.simulate_downtime(seconds=seconds)) is expected


def test_clock_of_another_live_host_is_not_taken_for_a_setback(harness):
    future_time = timezone.now() + timedelta(minutes=2)
    assert not is_interrupted_by(lambda: Continuity.objects.update(active_at=future_time, boot_id="another host"))
    assert is_interrupted_by(harness.restart_processes)


def test_first_start_after_an_upgrade_is_an_interruption(harness):
    assert is_interrupted_by(lambda: Continuity.objects.update(active_at=None, interrupted_at=None))


def test_scheduled_activity_prevents_an_interruption(harness):
    def run_scheduler():
        for _ in range(100):
            harness.simulate_downtime(seconds=3)
            record_activity()

    assert not is_interrupted_by(run_scheduler)


def test_harness_time_counts_as_activity_and_does_not_hide_downtime(harness):
    def run_continuously():
        harness.run_workers(seconds=600)
        harness.run_for_duration(minutes=3)
        harness.advance_clock(hours=1)

    def run_after_downtime():
        harness.simulate_downtime(minutes=2)
        harness.run_workers(seconds=0)

    assert not is_interrupted_by(run_continuously)
    assert is_interrupted_by(run_after_downtime)


def test_domain_error_does_not_roll_back_an_interruption(harness):
    harness.simulate_downtime(minutes=2)
    returned_at = timezone.now()
    with pytest.raises(DomainError), audited_transaction():
        raise DomainError("Refused.", code="test")
    assert get_last_interruption_time() > returned_at


@pytest.mark.slow
def test_interruption_is_audited_only_if_an_overwrite_is_unsent(harness):
    harness.pause_and_write()
    harness.restart_processes()
    assert harness.get_audit_events("system.interrupted") == []
    harness.run_for_duration(minutes=12)
    harness.start_job("resume", SOURCE, *harness.get_blocking_check_ids("resume", SOURCE))
    harness.restart_processes()
    entry = AuditEntry.objects.get(event="system.interrupted")
    assert entry.details == {"cause": "restart", "unsent_overwrites": 1}


def test_idle_installation_records_activity_without_the_write_lock(harness, django_assert_num_queries):
    with django_assert_num_queries(1):
        record_activity()
    harness.simulate_downtime(seconds=6)
    with django_assert_num_queries(2):
        record_activity()
