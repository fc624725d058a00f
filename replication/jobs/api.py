"""The read-only API for jobs. Only a signed-in user can respond to a prompt."""

from collections import Counter
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from django.shortcuts import get_object_or_404
from ninja import Field, Path, Query, Router, Schema

from replication.authentication.tokens.api import Bearer, TokenHttpRequest
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.schemas import (
    CaseInsensitive,
    Page,
    PaginationQuery,
    PositiveId,
    build_public_url,
    paginate_rows,
)
from replication.inventory.api import Mount, PairPaging
from replication.jobs.domain.prompts import get_all_prompts
from replication.jobs.domain.step import StepPhase
from replication.jobs.models import Job, Step
from replication.jobs.selectors.jobs import get_jobs
from replication.jobs.selectors.progress import PairProgress, get_pair_phases, list_pair_progress

router = Router(tags=["Jobs"], auth=Bearer(TokenScope.READ))

# `StepPhase`, and the prompts of all registered step types, under their names in the OpenAPI document.
Phase = StrEnum("Phase", {phase.name: phase.value for phase in StepPhase})  # type: ignore[misc]
Question = StrEnum("Question", {prompt: prompt for prompt in map(str, get_all_prompts())})  # type: ignore[misc]
# In the OpenAPI document, `Job.Status` would have the same name as `FailoverRequest.Status`.
_JobStatus = Literal["running", "stuck", "done", "failed", "cancelled"]


class JobOut(Schema):
    id: int = Field(description="The same as its request's.")
    url: str
    status: _JobStatus = Field(description="Stuck means that it waits for a person. Done means every pair succeeded.")
    action: str
    title: str
    approved_at: datetime
    started_at: datetime | None = Field(description="When its first call was sent.")
    ended_at: datetime | None


class JobProgress(JobOut):
    pairs: dict[str, int] = Field(description="How many pairs are in each phase.")


class StepOut(Schema):
    call: str
    phase: Phase
    question: Question | None = Field(description="What it asks a person. An overdue step keeps its phase.")
    note: str
    operation: str = Field(description="Google's name for it.")
    changed_at: datetime


class JobPairOut(Schema):
    key: str
    keep: str
    overwrite: str | None
    phase: Phase = Field(description="Of the step that it has got to, or asking if that is overdue.")
    note: str
    mounts: list[Mount] = Field(
        description="Of the kept volume while it is active, or of a drill's copy while it is open for testing."
    )
    mount_note: str = Field(description="Why `mounts` is withheld. Empty if it is not.")
    steps: list[StepOut]


class JobQuery(PaginationQuery):
    status: Annotated[_JobStatus, CaseInsensitive] | None = None
    before: PositiveId | None = Field(None, description="Only lower ids.")


def _serialize_job(request: TokenHttpRequest, job: Job) -> dict[str, object]:
    return {
        "id": job.pk,
        "status": job.status,
        "approved_at": job.approved_at,
        "started_at": job.started_at,
        "ended_at": job.ended_at,
        "url": build_public_url(request, job.get_absolute_url()),
        "action": job.request.action_name,
        "title": job.request.title,
    }


@router.get("/jobs", response=Page[JobOut])
def list_jobs(request: TokenHttpRequest, query: Query[JobQuery]) -> object:
    """Newest first."""
    jobs = get_jobs()
    if query.status:
        jobs = jobs.filter(status=query.status)
    if query.before:
        jobs = jobs.filter(pk__lt=query.before)
    return paginate_rows(
        request, jobs, query.limit, "before", lambda rows: [_serialize_job(request, row) for row in rows]
    )


@router.get("/jobs/{id}", response=JobProgress, operation_id="get_a_job", summary="Get A Job")
def get_job(request: TokenHttpRequest, id: Path[PositiveId]) -> object:
    job = get_object_or_404(get_jobs(), pk=id)
    return _serialize_job(request, job) | {"pairs": Counter(get_pair_phases(job).values())}


@router.get("/jobs/{id}/pairs", response=Page[JobPairOut])
def list_job_pairs(request: TokenHttpRequest, id: Path[PositiveId], query: Query[PairPaging]) -> object:
    """Each pair's steps and mount paths."""
    job = get_object_or_404(get_jobs(), pk=id)
    pairs = job.request.pairs.filter(key__gt=query.after).only("key").order_by("key")
    return paginate_rows(
        request,
        pairs,
        query.limit,
        "after",
        lambda rows: [_serialize_pair_progress(row) for row in list_pair_progress(job, [pair.key for pair in rows])],
    )


def _serialize_pair_progress(progress: PairProgress) -> dict[str, object]:
    return {
        "key": progress.pair_plan.key,
        "keep": progress.pair_plan.kept_volume,
        "overwrite": progress.pair_plan.overwritten_volume,
        "phase": progress.phase,
        "note": progress.current_step.status_message,
        "mounts": progress.mountable_volume.mounts if progress.mountable_volume else [],
        "mount_note": progress.mount_note,
        "steps": [_serialize_step(step) for step in progress.steps],
    }


def _serialize_step(step: Step) -> dict[str, object]:
    return {
        "call": step.type_name,
        "phase": step.phase,
        "question": step.prompt,
        "note": step.status_message,
        "operation": step.operation_name,
        "changed_at": step.changed_at,
    }
