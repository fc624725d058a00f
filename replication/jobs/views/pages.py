"""The list of jobs, a job's page, the page of one of its pairs, and its mount paths."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from django.core.paginator import Paginator
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.http.downloads import build_csv_response
from replication.common.http.forms import get_pinned_row_keys
from replication.drills.selectors import get_drill_summary, get_open_drill, list_unresumed_pair_keys
from replication.integrations.netapp.timing import MAX_CLOCK_SKEW
from replication.inventory.selectors.resources import get_volumes_by_name
from replication.jobs.domain.step import StepPhase
from replication.jobs.models import Job
from replication.jobs.selectors.jobs import count_steps, get_jobs, get_next_stage, get_steps
from replication.jobs.selectors.outcomes import (
    can_retry_in_place,
    get_active_pairs,
    get_current_pairs,
    get_mount_notes,
    get_remaining_keys,
)
from replication.jobs.selectors.progress import get_pair_phases, get_trial_sync_result, list_pair_progress
from replication.jobs.views.prompts import build_prompt_cards
from replication.plans.domain.plan import format_volumes_label

JOBS_PER_PAGE = 25
PAIRS_PER_PAGE = 50


@dataclass(frozen=True)
class StageProgress:
    name: str
    done_count: int
    step_count: int
    has_started: bool


@dataclass(frozen=True)
class JobOutcome:
    """The current state of the pairs that a job finished. It is empty until the job ends."""

    # Labels for the kept volumes that are still active, and for those that are not.
    active_volumes: str = ""
    superseded_volumes: str = ""
    unfinished_count: int = 0
    # The remaining fields describe the pairs whose kept volume is active.
    stopped_count: int = 0
    is_catching_up: bool = False
    is_failed_over: bool = False


@role_required(Role.VIEWER)
def list_jobs(request: AuthenticatedHttpRequest) -> HttpResponse:
    page = Paginator(get_jobs(), JOBS_PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "jobs/list.html", {"page": page})


@role_required(Role.VIEWER)
def show_job(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    job = get_object_or_404(get_jobs(), pk=id)
    plan = job.request.plan
    pair_phases = get_pair_phases(job)
    context = {
        "job": job,
        "plan": plan,
        "now": timezone.now(),
        "has_multiple_pairs": len(pair_phases) > 1,
        "refresh_seconds": _get_refresh_seconds(job, len(pair_phases)),
        "phase_counts": Counter(pair_phases.values()).items(),
        "outcome": _build_outcome(job, pair_phases) if job.ended_at else JobOutcome(),
        "prompt_cards": build_prompt_cards(job),
        "steps_without_pair": get_steps(job).without_pair() if None in plan.steps_by_pair else [],
        **_build_pair_table_context(request, job, pair_phases),
        **_build_retry_context(job, pair_phases),
        **_build_stage_context(job),
        **_build_drill_context(job),
    }
    return render(request, "jobs/detail.html", context)


@role_required(Role.VIEWER)
def show_job_pair(request: AuthenticatedHttpRequest, id: int, key: str) -> HttpResponse:
    job = get_object_or_404(get_jobs(), pk=id)
    if key not in job.request.plan.pairs_by_key:
        raise Http404
    (progress,) = list_pair_progress(job, [key])
    context = {"job": job, "plan": job.request.plan, "now": timezone.now(), "progress": progress}
    return render(request, "jobs/pair.html", context)


@role_required(Role.VIEWER)
def download_mount_paths(request: AuthenticatedHttpRequest, id: int) -> StreamingHttpResponse:
    job = get_object_or_404(get_jobs(), pk=id)
    plan = job.request.plan
    pair_phases = get_pair_phases(job)
    keys_by_volume = {plan.get_mounted_volume(pair_plan): pair_plan.key for pair_plan in plan.pairs}
    mount_notes = get_mount_notes(job, get_current_pairs(plan.pairs_by_key, timezone.now()))
    volumes = get_volumes_by_name(name for name, key in keys_by_volume.items() if not mount_notes[key])

    def iterate_rows() -> Iterator[list[str]]:
        for name, key in keys_by_volume.items():
            mounts = volumes[name].mounts if name in volumes else []
            for protocol, path in [(mount["protocol"], mount["path"]) for mount in mounts] or [("", "")]:
                yield [name.project, name.location, name.id, protocol, path, pair_phases[key], mount_notes[key]]

    header = ["project", "location", "volume", "protocol", "mount_path", "status", "mount_note"]
    return build_csv_response(f"job-{job.pk}-mounts.csv", header, iterate_rows())


def _get_refresh_seconds(job: Job, pair_count: int) -> int:
    """A large job refreshes less often, because its page costs more and has more viewers."""
    if job.ended_at:
        return 10
    return 1 if pair_count == 1 else 2 + pair_count // 500


def _build_pair_table_context(
    request: AuthenticatedHttpRequest, job: Job, pair_phases: dict[str, StepPhase]
) -> dict[str, object]:
    """A live refresh keeps the displayed rows in their order."""
    page = Paginator(list(pair_phases), PAIRS_PER_PAGE).get_page(request.GET.get("page"))
    displayed_keys = get_pinned_row_keys(request.GET, allowed_keys=pair_phases) or list(page)
    return {
        "page": page,
        "progress_rows": list_pair_progress(job, displayed_keys),
        "pinned_row_keys": ",".join(displayed_keys),
        "is_order_outdated": displayed_keys != list(page),
    }


def _build_retry_context(job: Job, pair_phases: dict[str, StepPhase]) -> dict[str, object]:
    now = timezone.now()
    failed_keys = [key for key, phase in pair_phases.items() if phase is StepPhase.FAILED]
    remaining_keys = get_remaining_keys(job, now)
    is_retried_in_place = bool(failed_keys) and can_retry_in_place(job, failed_keys, now)
    return {
        "failed_count": len(failed_keys),
        "is_retried_in_place": is_retried_in_place,
        # For an ended job, a new plan is offered for all the remaining pairs instead.
        "can_retry": (bool(remaining_keys) and is_retried_in_place) if job.ended_at else bool(failed_keys),
        "remaining_pair_counts": [(action, len(keys)) for action, keys in remaining_keys.items()],
    }


def _build_outcome(job: Job, pair_phases: dict[str, StepPhase]) -> JobOutcome:
    pair_plans = job.request.plan.pairs_by_key
    finished_keys = [key for key, phase in pair_phases.items() if phase is StepPhase.DONE]
    active_pairs = get_active_pairs(job, finished_keys, timezone.now())
    active_volumes = [pair_plans[key].kept_volume for key in active_pairs]
    superseded_volumes = [pair_plans[key].kept_volume for key in finished_keys if key not in active_pairs]
    return JobOutcome(
        active_volumes=format_volumes_label(active_volumes) if active_volumes else "",
        superseded_volumes=format_volumes_label(superseded_volumes) if superseded_volumes else "",
        unfinished_count=len(pair_phases) - len(finished_keys),
        stopped_count=sum(pair.is_stopped and not pair.removed_at for pair in active_pairs.values()),
        is_catching_up=any(pair.is_catching_up for pair in active_pairs.values()),
        is_failed_over=any(pair.is_failed_over for pair in active_pairs.values()),
    )


def _build_stage_context(job: Job) -> dict[str, object]:
    stages = job.request.plan.stages
    step_counts = count_steps(job)
    next_stage = get_next_stage(job, step_counts)
    phase_counts_by_stage = defaultdict[int, Counter[StepPhase]](Counter)
    for row in step_counts:
        phase_counts_by_stage[row.stage][row.phase] += row.count
    stage_progress = [
        StageProgress(stages[index].name, counts[StepPhase.DONE], counts.total(), has_started=index <= job.stage)
        for index, counts in sorted(phase_counts_by_stage.items())
    ]
    return {
        "stages": stage_progress if len(stages) > 1 else [],
        "current_stage": stages[job.stage],
        "next_stage": None if job.is_cancelled else next_stage,
        "trial_sync": get_trial_sync_result(job) if next_stage and next_stage.requires_attestation else None,
        "max_clock_skew": MAX_CLOCK_SKEW,
    }


def _build_drill_context(job: Job) -> dict[str, object]:
    if not job.request.plan.action.opens_test_copy:
        return {"open_drill": None, "drill_summary": None, "unresumed_pair_keys": []}
    return {
        "open_drill": get_open_drill(job, timezone.now()),
        "drill_summary": get_drill_summary(job),
        "unresumed_pair_keys": list_unresumed_pair_keys(job),
    }
