"""Reminding the requester of a drill that is still open."""

from django.db.models import Count, Max, Min
from django.utils import timezone

from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction
from replication.drills.domain import describe_open_drill, is_reminder_due
from replication.drills.models import Drill
from replication.jobs.selectors.jobs import get_jobs
from replication.notifications.domain import JOB_PATH_TEMPLATE, Topic
from replication.notifications.services.outbox import enqueue_notification


def send_drill_reminders() -> None:
    # Check without the write lock first, because usually nothing is due.
    if not _get_due_reminders():
        return
    with audited_transaction() as transaction:
        for job_id, summary in _get_due_reminders().items():
            job = get_jobs().get(pk=job_id)
            job.drills.update(reminded_at=transaction.now)
            transaction.record_event(AuditEvent.DRILL_REMINDER_SENT, summary, request=job.request)
            enqueue_notification(
                transaction,
                Topic.ACTION_REQUIRED,
                f"Job {job_id} is a drill that is still open: {job.request.title}",
                f"{summary} End the drill on the job's page.",
                JOB_PATH_TEMPLATE.format(job_id=job_id),
                user_ids=(job.request.requester_id,),
            )


def _get_due_reminders() -> dict[int, str]:
    """Return the summary of each due reminder, by job id."""
    now = timezone.now()
    rows = (
        Drill.objects.filter(ended_at=None)
        .values_list("job")
        .annotate(Count("id"), Min("stop_sent_at"), Max("reminded_at"), Min("pair__recovery_point"))
    )
    return {
        job_id: describe_open_drill(now - (recovery_point or opened_at), pair_count)
        for job_id, pair_count, opened_at, reminded_at, recovery_point in rows
        if is_reminder_due(opened_at, reminded_at, now)
    }
