import time
from concurrent.futures import Future, ThreadPoolExecutor

from django.db import connection

from replication.audit.transaction import record_activity
from replication.common.runtime.activity import record_heartbeat
from replication.common.runtime.names import JOBS_QUEUE
from replication.common.runtime.process_lock import register_process
from replication.jobs.domain.step import is_timeout_prompt
from replication.jobs.models import Job, Step
from replication.jobs.services.worker import get_due_partitions, run_due_steps
from replication.management.base import DatabaseCommand

_THREAD_COUNT = 48
_POLL_INTERVAL_SECONDS = 0.2


class Command(DatabaseCommand):
    help = (
        "Run the job worker in this process, until every job has ended or awaits an operator. "
        "It needs no broker, and is safe beside running workers."
    )

    def handle(self, **options: object) -> None:
        self.prepare_database()
        register_process()
        record_activity()
        advanced_job_ids = self._advance_jobs()
        jobs = Job.objects.filter(pk__in=advanced_job_ids) | Job.objects.filter(ended_at=None)
        lines = [f"Job {job.pk}, {job.request.title}: {job.get_status_display().lower()}." for job in jobs]
        self.stdout.write("\n".join(lines) or "No job has anything to do.")

    def _advance_jobs(self) -> set[int]:
        """Run due steps until none can finish without an operator, and return the ids of their jobs."""
        futures: dict[tuple[int, str], Future[None]] = {}
        reported_job_ids: set[int] = set()
        with ThreadPoolExecutor(_THREAD_COUNT) as pool:
            while True:
                prompts = set(Step.objects.filter(due_at__isnull=False).values_list("job", "prompt", "phase"))
                overdue_job_ids = {job_id for job_id, prompt, phase in prompts if is_timeout_prompt(prompt, phase)}
                # A step with any other prompt may still be polled, but cannot end without an operator.
                if not overdue_job_ids and all(prompt for _, prompt, _ in prompts):
                    break
                for job_id in overdue_job_ids - reported_job_ids:
                    self.stdout.write(f"Job {job_id} is overdue: see its page. This command keeps following it.")
                reported_job_ids |= overdue_job_ids
                record_activity()
                record_heartbeat(JOBS_QUEUE)
                for partition_key in get_due_partitions():
                    if future := futures.get(partition_key):
                        if not future.done():
                            continue
                        future.result()  # raises the exception of the previous run, if any
                    futures[partition_key] = pool.submit(_advance_partition, *partition_key)
                time.sleep(_POLL_INTERVAL_SECONDS)
        return {job_id for job_id, _ in futures}


def _advance_partition(job_id: int, project_location: str) -> None:
    try:
        run_due_steps(job_id, project_location)
    finally:
        connection.close()
