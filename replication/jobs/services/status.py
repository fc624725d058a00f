"""Deriving a job's stage and status from its steps, and notifying its requester."""

from replication.audit.writer import AuditTransaction
from replication.common.task_queue import enqueue_step_partitions
from replication.jobs.domain.notifications import describe_job_result, describe_prompts, format_job_title
from replication.jobs.domain.step import Prompt, StepPhase
from replication.jobs.extensions import get_job_extension
from replication.jobs.models import Job, Step
from replication.jobs.selectors.jobs import count_steps, get_next_stage, get_steps
from replication.jobs.selectors.outcomes import get_unfinished_keys
from replication.notifications.domain import JOB_PATH_TEMPLATE, Topic
from replication.notifications.services.outbox import enqueue_notification


def update_job_status(transaction: AuditTransaction, job: Job) -> None:
    """Start the next stage if it may start, make the steps that may run due, and save the job with its status."""
    step_counts = count_steps(job)
    next_stage = get_next_stage(job, step_counts)
    # A cancelled job cannot be continued, and its later steps must become due in order to end.
    if next_stage and (job.is_cancelled or not (next_stage.unfinished_count or next_stage.requires_operator)):
        job.stage = next_stage.stage
        next_stage = get_next_stage(job, step_counts)
    _schedule_ready_steps(transaction, job)

    prompts = {row.prompt for row in step_counts if row.prompt}
    if next_stage and next_stage.requires_operator:
        prompts.add(f"stage {next_stage.stage}")
    new_prompts = prompts - set(job.notified_prompts)
    previous_status = job.status
    job.status = _compute_status({row.phase for row in step_counts}, has_prompts=bool(prompts))
    job.ended_at = None if job.status in (Job.Status.RUNNING, Job.Status.STUCK) else transaction.now
    job.notified_prompts = sorted(prompts)
    job.save()

    if job.ended_at and job.status != previous_status:
        _notify_job_ended(transaction, job)
    elif new_prompts:
        _notify_prompts(transaction, job, new_prompts)


def _compute_status(phases: set[StepPhase], *, has_prompts: bool) -> Job.Status:
    if not all(phase.is_terminal for phase in phases):
        return Job.Status.STUCK if has_prompts else Job.Status.RUNNING
    if phases == {StepPhase.DONE}:
        return Job.Status.DONE
    return Job.Status.FAILED if StepPhase.FAILED in phases else Job.Status.CANCELLED


def _schedule_ready_steps(transaction: AuditTransaction, job: Job) -> None:
    ready_steps = get_steps(job).current().filter(phase=StepPhase.WAITING, due_at=None, stage__lte=job.stage)
    if partition_keys_by_id := dict(ready_steps.values_list("id", "partition_key")):
        Step.objects.filter(id__in=partition_keys_by_id).update(due_at=transaction.now)
        enqueue_step_partitions({(job.pk, partition_key) for partition_key in partition_keys_by_id.values()})


def _notify_job_ended(transaction: AuditTransaction, job: Job) -> None:
    pair_count = len(job.request.plan.pairs)
    done_count = pair_count - len(get_unfinished_keys(job))
    body = describe_job_result(done_count, pair_count, get_job_extension(job).describe_result(job))
    _notify_requester(transaction, job, Topic.JOB_ENDED, body)


def _notify_prompts(transaction: AuditTransaction, job: Job, prompts: set[str]) -> None:
    messages = job.steps.filter(prompt__in=prompts - {Prompt.TESTING}).values_list("status_message", flat=True)
    _notify_requester(transaction, job, Topic.ACTION_REQUIRED, describe_prompts(prompts, list(messages[:1])))


def _notify_requester(transaction: AuditTransaction, job: Job, topic: Topic, body: str) -> None:
    title = format_job_title(job.pk, Job.Status(job.status).label.lower(), job.request.title)
    path = JOB_PATH_TEMPLATE.format(job_id=job.pk)
    enqueue_notification(transaction, topic, title, body, path, user_ids=(job.request.requester_id,))
