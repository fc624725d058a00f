"""An operator's actions on a job: start its next stage, respond to a prompt, cancel it, and retry its failed steps."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from replication.accounts.domain.roles import Role, validate_different_reviewer, validate_role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.common.errors import DomainError
from replication.common.formatting import format_count, format_duration
from replication.common.task_queue import enqueue_step_partitions
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.timing import CHECKS_TTL
from replication.jobs.domain.prompts import (
    PromptClosedError,
    PromptResponse,
    apply_prompt_response,
    get_prompt_option,
    restart_step,
)
from replication.jobs.domain.state_machine import cancel_step
from replication.jobs.domain.step import StepState, Transition
from replication.jobs.domain.step_type import STEP_TYPES, OperatorInput
from replication.jobs.models import Job, JobPair, Step
from replication.jobs.selectors.jobs import count_steps, get_next_stage, get_prompted_steps, get_steps
from replication.jobs.services.status import update_job_status
from replication.jobs.services.transitions import abandon_steps, transition_steps
from replication.plans.domain.freshness import are_checks_fresh


@contextmanager
def lock_job(job: Job, user: User, verb: str, *, role: Role = Role.OPERATOR) -> Iterator[AuditTransaction]:
    """Require `role`, take the write lock and reload `job`. A refusal is audited as an attempt to `verb` the job."""
    with (
        authorize_and_audit(user, role, f"{verb} job {job.pk}", request=job.request),
        audited_transaction() as transaction,
    ):
        job.refresh_from_db()
        yield transaction


def start_next_stage(
    job: Job, *, user: User, stage: int, failure_count: int, is_attested: bool = False, comment: str = ""
) -> None:
    """Start the next stage, even if the current one is incomplete.

    `stage` and `failure_count` are the values that the user saw. Raise `DomainError` if they have changed, so that an
    old page skips nothing, or if a required attestation is missing.
    """
    with lock_job(job, user, "continue") as transaction:
        next_stage = get_next_stage(job, count_steps(job))
        if next_stage is None or (next_stage.stage, next_stage.failure_count) != (stage, failure_count):
            raise DomainError("The job has moved on since that page was shown. Look at it again.", code="job_changed")
        if next_stage.requires_attestation and not is_attested:
            message = "Stop every writer first, then tick the statement that says so."
            raise DomainError(message, code="attestation_required")
        if job.request.plan.stages[job.stage].is_barrier:
            unfinished_steps = get_steps(job).current().filter(stage=job.stage)
            abandon_steps(transaction, job, unfinished_steps, f"{user.username} went on without this pair.")
            next_stage = get_next_stage(job, count_steps(job))
        if next_stage is None:
            return
        job.stage = next_stage.stage
        job.accepted_failure_count = next_stage.failure_count
        if next_stage.requires_attestation:
            job.attested_at = transaction.now
            event = AuditEvent.JOB_ATTESTED
            summary = "Attested that every writer has stopped."
        else:
            event = AuditEvent.JOB_CONTINUED
            summary = f"Continued with {next_stage.name or 'the next stage'}."
        if next_stage.failure_count:
            summary += f" {format_count(next_stage.failure_count, 'pair')} did not succeed before it."
        transaction.record_event(event, summary, actor=user.username, request=job.request, reason=comment)
        update_job_status(transaction, job)


def respond_to_prompt(
    job: Job,
    *,
    user: User,
    prompt: str,
    response: str,
    comment: str,
    pair_keys: Collection[str] = (),
    step_ids: Collection[int] = (),
    displayed_checks_at: datetime | None = None,
) -> None:
    """Apply `response` to the steps that the user saw, and to no others that have reached `prompt` since.

    `step_ids` identifies the steps that have no pair. `displayed_checks_at` is the time of the oldest checks that the
    user saw. Confirming checks that are no longer fresh runs them again, and then raises `DomainError`.
    """
    with lock_job(job, user, "answer", role=Role.VIEWER) as transaction:
        option = get_prompt_option(prompt, response)
        rows = list(get_prompted_steps(job, prompt, pair_keys, step_ids))
        if not rows:
            raise PromptClosedError
        validate_role(user.roles, option.role)
        if option.role is Role.APPROVER:
            validate_different_reviewer(job.request.requester_id, user.pk)
        check_times = [row.checked_at for row in rows]
        if displayed_checks_at:
            check_times.append(displayed_checks_at)
        are_checks_stale = not all(are_checks_fresh(checked_at, transaction.now) for checked_at in check_times)
        is_stale_confirmation = response == PromptResponse.CONFIRM and are_checks_stale
        if is_stale_confirmation:
            response = PromptResponse.CHECK_AGAIN
        else:
            summary = f"Answered “{option.label}” for {_format_step_count(rows)}."
            transaction.record_event(
                AuditEvent.JOB_PROMPT_ANSWERED, summary, actor=user.username, request=job.request, reason=comment
            )

        def decide(step: StepState, pair: PairState | None, now: datetime) -> Transition[PairState | None]:
            return apply_prompt_response(OperatorInput(STEP_TYPES[step.type_name], step, pair, comment, now), response)

        transition_steps(transaction, job, rows, decide, actor=user.username)
        enqueue_step_partitions({(job.pk, row.partition_key) for row in rows})
    if is_stale_confirmation:  # raised after the commit, so that the checks do run again
        with authorize_and_audit(user, Role.OPERATOR, f"confirm the checks of job {job.pk}", request=job.request):
            raise DomainError(
                f"Nothing was confirmed: those checks were more than {format_duration(CHECKS_TTL)} old. "
                "They are being run again; read the new ones, and confirm those.",
                code="checks_outdated",
            )


def cancel_job(job: Job, *, user: User, comment: str = "") -> None:
    """Send nothing more. A request in flight that changes a mirror is followed until it ends or is overdue."""
    with lock_job(job, user, "cancel") as transaction:
        if job.ended_at:
            raise DomainError("The job has already ended.", code="job_ended")
        job.is_cancelled = True
        job.save()
        transaction.record_event(
            AuditEvent.JOB_CANCELLED, "Cancelled the job.", actor=user.username, request=job.request, reason=comment
        )
        reason = f"{user.username} cancelled the job."
        transition_steps(
            transaction,
            job,
            get_steps(job).current(),
            lambda step, pair, now: cancel_step(STEP_TYPES[step.type_name], step, pair, reason, now),
            actor=user.username,
        )


def restart_failed_steps(transaction: AuditTransaction, job: Job, rows: Sequence[Step], *, user: User) -> None:
    """Run the failed `rows` again under the job's own approval. The caller must have checked `can_retry_in_place`."""
    JobPair.objects.filter(id__in=[row.job_pair_id for row in rows if row.job_pair_id]).update(is_active=True)
    job.accepted_failure_count = 0
    summary = f"Retried {_format_step_count(rows)} under the same approval."
    transaction.record_event(AuditEvent.JOB_RETRIED, summary, actor=user.username, request=job.request)
    # With no delay of their own, the steps become due in `update_job_status`, which also wakes the workers.
    transition_steps(
        transaction, job, rows, lambda step, pair, now: Transition(restart_step(step), pair, None), actor=user.username
    )


def _format_step_count(rows: Sequence[Step]) -> str:
    return format_count(len(rows), "pair" if all(row.job_pair_id for row in rows) else "step")
