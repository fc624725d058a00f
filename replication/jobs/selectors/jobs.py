"""Jobs, their steps, and the pairs that they lock."""

from collections.abc import Collection, Iterable

from django.db.models import BooleanField, Count, ExpressionWrapper, F, Q, QuerySet

from replication.common.bulk import build_in_subquery
from replication.jobs.domain.stages import NextStageStatus, StepCount, compute_next_stage
from replication.jobs.domain.step import StepPhase
from replication.jobs.domain.step_type import STEP_TYPES
from replication.jobs.models import Job, JobPair, Step, StepQuerySet
from replication.plans.domain.actions import PROMOTE


def get_jobs() -> QuerySet[Job]:
    """Return all jobs, newest first, with their requests. The plans, which can be large, are not loaded."""
    return Job.objects.select_related("request").defer("request__plan_json").order_by("-pk")


def get_steps(job: Job) -> StepQuerySet:
    return job.steps.select_related("job_pair")


def get_prompted_steps(job: Job, prompt: str, pair_keys: Collection[str], step_ids: Collection[int]) -> StepQuerySet:
    """Return the steps that have `prompt`, and either a pair in `pair_keys` or no pair and an id in `step_ids`."""
    return get_steps(job).filter(Q(job_pair__pair__in=pair_keys) | Q(job_pair=None, id__in=step_ids), prompt=prompt)


def get_active_job_pairs(pair_keys: Iterable[str]) -> dict[str, JobPair]:
    """Return the lock on each of `pair_keys` that a job is working on."""
    job_pairs = JobPair.objects.filter(is_active=True, pair__in=build_in_subquery(pair_keys))
    job_pairs = job_pairs.select_related("job__request").defer("job__request__plan_json")
    return {job_pair.pair_id: job_pair for job_pair in job_pairs}


def describe_active_job(job_pair: JobPair | None) -> str:
    return f"Job {job_pair.job_id} ({job_pair.job.request.action_name})" if job_pair else ""


def get_promoting_job_ids(pair_keys: Iterable[str]) -> dict[str, int]:
    """Return the job that is promoting each of `pair_keys` now. A pair that waits for a later wave is omitted."""
    steps = Step.objects.open().filter(job__request__action_name=PROMOTE.name, stage__lte=F("job__stage"))
    return dict(steps.filter(job_pair__pair__in=build_in_subquery(pair_keys)).values_list("job_pair__pair", "job"))


def count_steps(job: Job) -> list[StepCount]:
    completion_condition = Q()
    for step_type in STEP_TYPES.values():
        for lookups in step_type.stage_completion_lookups:
            completion_condition |= Q(type_name=step_type.name, **lookups)
    steps = job.steps.order_by().annotate(is_complete=ExpressionWrapper(completion_condition, BooleanField()))
    rows = steps.values_list("stage", "phase", "is_complete", "prompt").annotate(Count("id"))
    return [
        StepCount(stage, StepPhase(phase), is_complete, step_count, prompt)
        for stage, phase, is_complete, prompt, step_count in rows
    ]


def get_next_stage(job: Job, step_counts: list[StepCount]) -> NextStageStatus | None:
    return compute_next_stage(job.request.plan.stages, job.stage, job.accepted_failure_count, step_counts)
