"""Whether a job's result still holds, and which pairs it did not finish."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime

from django.db.models import Max

from replication.common.bulk import build_in_subquery
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.pair_state import PairState
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.selectors.pairs import get_pair_states
from replication.jobs.domain.outcomes import get_finishing_action, get_mount_note, is_kept_volume_active
from replication.jobs.domain.step import StepPhase
from replication.jobs.domain.step_type import STEP_TYPES, has_destructive_step
from replication.jobs.extensions import get_job_extension
from replication.jobs.models import OPEN_PHASES, Job, Step
from replication.jobs.selectors.jobs import get_active_job_pairs, get_jobs, get_steps
from replication.plans.domain.actions import SYNC, Action, Goal
from replication.plans.domain.plan import Wave
from replication.plans.domain.stages import get_remaining_waves
from replication.plans.models import FailoverRequest


def find_superseded_volumes(request: FailoverRequest) -> list[VolumeName]:
    """Return the kept volume of each pair that is no longer as the request's job left it, if that job succeeded."""
    if not Job.objects.filter(request=request, status=Job.Status.DONE).exists():
        return []
    plan = request.plan
    was_left_stopped = plan.action.goal is Goal.MAKE_WRITABLE
    active_volumes = {
        key: pair.active_volume
        for key, pair in get_pair_states(plan.pairs_by_key).items()
        if pair.is_stopped == was_left_stopped and not pair.removed_at
    }
    return [pair.kept_volume for pair in plan.pairs if active_volumes.get(pair.key) != pair.kept_volume]


def get_current_pairs(pair_keys: Collection[str], now: datetime) -> dict[str, PairState]:
    """Return the effective state of each of `pair_keys` at `now`."""
    if not pair_keys:
        return {}
    return {key: get_effective_state(pair, now) for key, pair in get_pair_states(pair_keys).items()}


def get_mount_notes(job: Job, pairs: Mapping[str, PairState]) -> dict[str, str]:
    """Return why `job` gives no mount path for each of `pairs`. The note is empty where it gives one."""
    plan = job.request.plan
    keys_under_test = get_job_extension(job).get_keys_under_test(job)
    return {
        key: get_mount_note(plan.action, plan.pairs_by_key[key], pair, is_under_test=key in keys_under_test)
        for key, pair in pairs.items()
    }


def get_unfinished_keys(job: Job) -> set[str]:
    """Return the pairs that have a step which is not done."""
    steps = get_steps(job).with_pair().exclude(phase=StepPhase.DONE)
    return set(steps.order_by().values_list("job_pair__pair", flat=True))


def get_active_pairs(job: Job, finished_keys: Collection[str], now: datetime) -> dict[str, PairState]:
    """Return those of `finished_keys` whose kept volume is still the active one."""
    pair_plans = job.request.plan.pairs_by_key
    pairs = get_current_pairs(finished_keys, now)
    return {key: pair for key, pair in pairs.items() if is_kept_volume_active(pair_plans[key], pair)}


def get_remaining_keys(job: Job, now: datetime) -> dict[Action, list[str]]:
    """Return the pairs that an ended job did not finish and no later job has taken on, by the action that they need.

    The job's own action comes first.
    """
    if not job.ended_at or job.status == Job.Status.DONE:
        return {}
    plan = job.request.plan
    pair_keys = get_unfinished_keys(job) - get_job_extension(job).get_tested_keys(job)
    pair_keys -= _get_keys_of_later_jobs(job, pair_keys)
    keys_by_action = defaultdict(list)
    for key, pair in get_current_pairs(pair_keys, now).items():
        if action := get_finishing_action(plan.action, plan.pairs_by_key[key], pair):
            keys_by_action[action].append(key)
    actions = sorted(keys_by_action, key=lambda action: (action is not plan.action, action.name))
    return {action: keys_by_action[action] for action in actions}


def _get_keys_of_later_jobs(job: Job, pair_keys: Collection[str]) -> set[str]:
    """Return those of `pair_keys` for which a later job has an open or successful step that supersedes `job`."""
    steps = Step.objects.filter(
        job_pair__pair__in=build_in_subquery(pair_keys),
        job__approved_at__gt=job.approved_at,
        phase__in=[*OPEN_PHASES, StepPhase.DONE],
    )
    if job.request.plan.action.changes_mirror:
        steps = steps.filter(type_name__in=[name for name, step_type in STEP_TYPES.items() if step_type.changes_mirror])
    return set(steps.order_by().values_list("job_pair__pair", flat=True))


def get_waves_to_continue(job: Job) -> tuple[Wave, ...]:
    """Return the waves for a plan that continues `job`."""
    last_started_stage = job.steps.exclude(first_sent_at=None).aggregate(stage=Max("stage", default=-1))["stage"]
    return get_remaining_waves(job.request.plan, last_started_stage)


def find_latest_job(pair_keys: Collection[str]) -> Job | None:
    """Return the newest job, other than a sync, for any of `pair_keys`."""
    jobs = get_jobs().filter(job_pairs__pair__in=build_in_subquery(pair_keys))
    return jobs.exclude(request__action_name=SYNC.name).first()


def can_retry_in_place(job: Job, failed_keys: Collection[str], now: datetime) -> bool:
    """Return whether the failed steps may be sent again under the job's own approval."""
    if has_destructive_step(job.request.plan) or job.is_cancelled or now >= job.expires_at:
        return False
    return not get_active_job_pairs(failed_keys)
