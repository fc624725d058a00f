"""Creating a job, with the steps that its approved plan lists."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from replication.audit.domain.events import AuditEvent
from replication.audit.writer import AuditTransaction
from replication.common.bulk import bulk_insert
from replication.common.serialization import to_column_values
from replication.jobs.domain.step import StepPhase, StepState
from replication.jobs.models import Job, JobPair, Step
from replication.jobs.services.status import update_job_status
from replication.jobs.services.transitions import SKIPPED_MESSAGE
from replication.plans.models import FailoverRequest


def create_job(
    transaction: AuditTransaction,
    request: FailoverRequest,
    drift_by_pair: Mapping[str, Sequence[str]],
    achieved_keys: Collection[str],
    expires_at: datetime,
) -> Job:
    """Create the job of `request`, and make its first steps due.

    The pairs in `drift_by_pair` do not run. Those in `achieved_keys` end as done, and the others as cancelled.
    """
    plan = request.plan
    # The job starts at stage 0 even if that is empty, so that every later manual start applies.
    job = Job.objects.create(request=request, approved_at=transaction.now, expires_at=expires_at)
    job_pairs = (JobPair(job_id=job.pk, pair_id=key, is_active=key not in drift_by_pair) for key in plan.pairs_by_key)
    bulk_insert(JobPair, job_pairs)
    job_pair_ids = dict(job.job_pairs.values_list("pair", "id"))

    rows = []
    for key, pair_plan in plan.pairs_by_key.items():
        planned_steps = plan.steps_by_pair[key]
        states = [StepState(planned_step.type_name) for _, planned_step in planned_steps]
        if key in drift_by_pair:
            phase = StepPhase.DONE if key in achieved_keys else StepPhase.CANCELLED
            message = " ".join(["Left out at approval.", *drift_by_pair[key]])
            transaction.record_event(AuditEvent(f"step.{phase}"), message, request=request, pair_key=key)
            skipped_states = [state.finish(StepPhase.SKIPPED, SKIPPED_MESSAGE) for state in states[1:]]
            states = [states[0].finish(phase, message), *skipped_states]
        partition_key = pair_plan.destination.project_location
        for position, (stage_index, _) in enumerate(planned_steps):
            rows.append(_build_row(job, states[position], stage_index, position, partition_key, job_pair_ids[key]))
    for position, (stage_index, planned_step) in enumerate(plan.steps_by_pair.get(None, [])):
        state = StepState(planned_step.type_name)
        rows.append(_build_row(job, state, stage_index, position, partition_key=state.type_name, job_pair_id=None))
    bulk_insert(Step, rows)
    update_job_status(transaction, job)
    return job


def _build_row(
    job: Job, state: StepState, stage_index: int, position: int, partition_key: str, job_pair_id: int | None
) -> Step:
    return Step(
        **to_column_values(state, "confirmed_risks"),
        job_id=job.pk,
        job_pair_id=job_pair_id,
        position=position,
        stage=stage_index,
        partition_key=partition_key,
        changed_at=job.approved_at,
    )
