"""Committing transitions of steps, with their audit entries and their effects on pairs and later steps."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef

from replication.audit.domain.events import SYSTEM_ACTOR, AuditEvent
from replication.audit.domain.snapshots import build_pair_snapshot
from replication.audit.writer import AuditTransaction
from replication.common.bulk import bulk_upsert
from replication.common.serialization import to_column_values
from replication.inventory.domain.pair_state import PairState
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services.pairs import save_pairs
from replication.jobs.domain.state_machine import abandon_step
from replication.jobs.domain.step import StepPhase, StepState, Transition
from replication.jobs.domain.step_type import STEP_TYPES
from replication.jobs.extensions import get_job_extension
from replication.jobs.models import Job, JobPair, Step
from replication.jobs.selectors.contexts import load_steps
from replication.jobs.selectors.jobs import get_jobs, get_steps
from replication.jobs.services.status import update_job_status

SKIPPED_MESSAGE = "Not sent."


@dataclass(frozen=True, slots=True)
class StepUpdate:
    row: Step
    previous_pair: PairState | None
    transition: Transition[PairState | None]


def commit_transitions(
    transaction: AuditTransaction, job: Job, updates: Sequence[StepUpdate], *, actor: str = SYSTEM_ACTOR
) -> None:
    """Store and audit `updates`. This ends any lease on their steps, so that its worker's reads are discarded."""
    if not updates:
        return
    prompt_changes = [update for update in updates if update.transition.step.prompt != update.row.prompt]
    phase_changes = [update for update in updates if update.transition.step.phase != update.row.phase]
    for update in prompt_changes:
        if (step := update.transition.step).is_overdue:
            summary = f"The {step.type_name} step is overdue. {step.status_message}"
            _audit_update(transaction, job, update, AuditEvent.STEP_OVERDUE, summary, actor)
    for update in phase_changes:
        step = update.transition.step
        update.row.changed_at = transaction.now
        _audit_update(transaction, job, update, AuditEvent(f"step.{step.phase}"), step.status_message, actor)
    _save_updates(updates, transaction.now)
    ended_pair_steps = [
        (update.row, update.transition.pair)
        for update in phase_changes
        if update.transition.step.phase.is_terminal and update.transition.pair
    ]
    if ended_pair_steps:
        _update_later_steps(job, [row for row, _ in ended_pair_steps], transaction.now)
        get_job_extension(job).record_ended_steps(transaction, job, ended_pair_steps)
    if any(update.transition.step.phase is StepPhase.SENDING for update in updates):
        job.started_at = job.started_at or transaction.now
    if phase_changes or prompt_changes:
        update_job_status(transaction, job)


def transition_steps(
    transaction: AuditTransaction,
    job: Job,
    rows: Iterable[Step],
    decide: Callable[[StepState, Any, datetime], Transition[Any] | None],
    *,
    actor: str = SYSTEM_ACTOR,
) -> None:
    """Commit `decide(step, pair, now)` for each of `rows`, unless it returns None. Nothing is read or sent."""
    updates = [
        StepUpdate(step.row, step.pair, transition)
        for step in load_steps(rows)
        if (transition := decide(step.state, step.pair, transaction.now))
    ]
    commit_transitions(transaction, job, updates, actor=actor)


def abandon_steps(transaction: AuditTransaction, job: Job, rows: Iterable[Step], reason: str) -> None:
    """Cancel `rows`, even if their requests are in flight."""
    transition_steps(
        transaction,
        job,
        rows,
        lambda step, pair, now: abandon_step(STEP_TYPES[step.type_name], step, pair, reason, now),
    )


def abandon_job_pairs(transaction: AuditTransaction, job_pairs: Iterable[JobPair], reason: str) -> None:
    """Cancel the current step of each of `job_pairs`, which releases its pair."""
    job_pairs = list(job_pairs)
    for job in get_jobs().filter(pk__in={job_pair.job_id for job_pair in job_pairs}):
        abandon_steps(transaction, job, get_steps(job).current().filter(job_pair__in=job_pairs), reason)


def abandon_open_jobs(transaction: AuditTransaction, reason: str) -> None:
    """Cancel every open step of every job."""
    for job in get_jobs().filter(pk__in=Step.objects.open().values("job")):
        abandon_steps(transaction, job, get_steps(job).current(), reason)


def _save_updates(updates: Sequence[StepUpdate], now: datetime) -> None:
    for update in updates:
        row = update.row
        transition = update.transition
        row.due_at = None if transition.delay is None else now + transition.delay
        row.lease = None
        for column, value in to_column_values(transition.step, "confirmed_risks").items():
            setattr(row, column, value)
    bulk_upsert(Step, [update.row for update in updates])
    if pairs := [update.transition.pair for update in updates if update.transition.pair]:
        save_pairs(pairs, get_project_locations(), now)


def _audit_update(
    transaction: AuditTransaction, job: Job, update: StepUpdate, event: AuditEvent, summary: str, actor: str
) -> None:
    step = update.transition.step
    previous_pair = update.previous_pair
    pair = update.transition.pair
    details: dict[str, object] = {"call": step.type_name, "target": step.target, "evidence": list(step.prompt_details)}
    if previous_pair and pair:
        # A step's last entry compares the result with the approved plan.
        baseline = job.request.plan.pairs_by_key[pair.key] if step.phase.is_terminal else previous_pair
        details["before"] = build_pair_snapshot(baseline)
        details["after"] = build_pair_snapshot(pair)
    transaction.record_event(
        event,
        summary,
        actor=actor,
        request=job.request,
        pair_key=update.row.pair_key or "",
        operation=step.operation_name,
        details=details,
    )


def _update_later_steps(job: Job, ended_rows: list[Step], now: datetime) -> None:
    """Skip the rest of each pair whose step did not succeed, pass on flags, and release each finished pair."""
    open_steps = Step.objects.filter(job=job).open()
    if failed_pair_ids := [row.job_pair_id for row in ended_rows if row.phase != StepPhase.DONE]:
        open_steps.filter(job_pair__in=failed_pair_ids).update(
            phase=StepPhase.SKIPPED, status_message=SKIPPED_MESSAGE, changed_at=now
        )
    job_pair_ids_by_flag = defaultdict(list)
    for row in ended_rows:
        for flag in row.step_type.inherited_flags:
            if getattr(row, flag):
                job_pair_ids_by_flag[row.type_name, flag].append(row.job_pair_id)
    for (type_name, flag), job_pair_ids in job_pair_ids_by_flag.items():
        open_steps.filter(job_pair__in=job_pair_ids, type_name=type_name).update(**{flag: True})
    job_pairs = JobPair.objects.filter(id__in=[row.job_pair_id for row in ended_rows if row.job_pair_id])
    job_pairs.filter(~Exists(open_steps.filter(job_pair=OuterRef("pk")))).update(is_active=False)
