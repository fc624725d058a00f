"""Celery's entry points. A message carries no state, so a lost, late or duplicate one is harmless.

The task names are stored in queued messages, so they must stay the same across an upgrade.
"""

from celery import shared_task, signals

from replication.audit.services.checkpoints import write_checkpoint
from replication.audit.transaction import record_activity
from replication.common.runtime.activity import record_heartbeat
from replication.common.runtime.names import JOBS_QUEUE, POLLS_QUEUE
from replication.common.runtime.process_lock import register_process
from replication.drills.services.reminders import send_drill_reminders
from replication.failover.services.approvals import expire_requests
from replication.failover.services.requirements import notify_changed_requirements
from replication.jobs.services.worker import enqueue_due_partitions, run_due_steps
from replication.polling.services.permissions import refresh_missing_permissions
from replication.polling.services.retirement import retire_unmonitored_pairs
from replication.polling.services.scheduler import run_poll_if_due


@signals.worker_init.connect
def _register_worker(**_: object) -> None:
    register_process()


@shared_task(name="poll")
def run_poll_task() -> None:
    record_activity()
    record_heartbeat(POLLS_QUEUE)
    run_poll_if_due()


@shared_task(name="wake")
def run_wake_task() -> None:
    record_activity()
    record_heartbeat(JOBS_QUEUE)
    enqueue_due_partitions()


@shared_task(name="advance")
def run_steps_task(job_id: int, partition_key: str) -> None:
    run_due_steps(job_id, partition_key)


@shared_task(name="seal")
def run_checkpoint_task() -> None:
    write_checkpoint()


@shared_task(name="remind")
def run_reminder_task() -> None:
    """Run the work that becomes due only because time has passed."""
    send_drill_reminders()
    expire_requests()
    notify_changed_requirements()
    retire_unmonitored_pairs()


@shared_task(name="permissions")
def run_permissions_task() -> None:
    refresh_missing_permissions()
