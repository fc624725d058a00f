"""What follows a job: retrying its failures, running its remaining pairs, and reprotecting the pairs it stopped."""

from collections.abc import Iterable

from django.utils import timezone

from replication.accounts.models import User
from replication.common.errors import DomainError
from replication.failover.services.drafts import create_draft
from replication.groups.models import Group
from replication.jobs.domain.outcomes import PROTECTING_ACTIONS
from replication.jobs.domain.step import StepPhase
from replication.jobs.extensions import get_job_extension
from replication.jobs.models import Job
from replication.jobs.selectors.jobs import get_steps
from replication.jobs.selectors.outcomes import (
    can_retry_in_place,
    get_active_pairs,
    get_current_pairs,
    get_remaining_keys,
    get_unfinished_keys,
)
from replication.jobs.services.controls import lock_job, restart_failed_steps
from replication.plans.domain.actions import Action, find_continuation_action
from replication.plans.models import Draft


def retry_job(job: Job, *, user: User) -> Draft | None:
    """Run the failed steps again and return None, or return a draft if the job's approval cannot cover that.

    It cannot if the job overwrites, is cancelled or has expired, or if another job has one of the pairs. For an ended
    job, the draft also has the pairs that did not run. Raise `DomainError` if no step has failed.
    """
    action = job.request.plan.action
    with lock_job(job, user, "retry") as transaction:
        failed_steps = list(get_steps(job).filter(phase=StepPhase.FAILED))
        if not failed_steps:
            raise DomainError("No pair in this job has failed.", code="no_failures")
        pair_keys = [step.pair_key for step in failed_steps if step.pair_key]
        if can_retry_in_place(job, pair_keys, transaction.now):
            restart_failed_steps(transaction, job, failed_steps, user=user)
            return None
    pair_keys += get_remaining_keys(job, timezone.now()).get(action, [])
    # A switchover that has passed its stop is finished by an action that keeps the same volume.
    candidates = [action, *PROTECTING_ACTIONS] if action.is_destructive else [action]
    return _create_follow_up_draft(job, user, pair_keys, _suggest_action(job, pair_keys, candidates), previous_job=job)


def create_remaining_pairs_draft(job: Job, *, user: User, action: Action) -> Draft:
    """Create a draft, in the job's own waves, for the pairs that it did not finish and that need `action`."""
    with lock_job(job, user, "run the remaining pairs of") as transaction:
        pair_keys = get_remaining_keys(job, transaction.now).get(action)
        if not pair_keys:
            message = f"No pair of this job is left to {action.name}. Look at the job again."
            raise DomainError(message, code="no_remaining_pairs")
    return _create_follow_up_draft(job, user, pair_keys, action, previous_job=job)


def create_reprotect_draft(job: Job, *, user: User) -> Draft:
    """Create a draft for the pairs that the job stopped, and that are still as it left them."""
    plan = job.request.plan
    if plan.action.opens_test_copy:
        pair_keys = get_job_extension(job).list_unresumed_keys(job)
    else:
        finished_keys = plan.pairs_by_key.keys() - get_unfinished_keys(job)
        pairs = get_active_pairs(job, finished_keys, timezone.now())
        pair_keys = [key for key, pair in pairs.items() if pair.is_stopped and not pair.removed_at]
    return _create_follow_up_draft(job, user, pair_keys, _suggest_action(job, pair_keys, PROTECTING_ACTIONS))


def _suggest_action(job: Job, pair_keys: list[str], candidates: Iterable[Action]) -> Action | None:
    pair_plans = job.request.plan.pairs_by_key
    pairs = get_current_pairs(pair_keys, timezone.now())
    return find_continuation_action(candidates, [(pair_plans[key].kept_volume, pair) for key, pair in pairs.items()])


def _create_follow_up_draft(
    job: Job, user: User, pair_keys: list[str], suggested_action: Action | None, previous_job: Job | None = None
) -> Draft:
    # Applications may have moved to a test copy whose pair has no known active volume, so no direction is suggested.
    pairs = get_current_pairs(pair_keys, timezone.now())
    if any(pair.drill_volume and pair.active_volume is None for pair in pairs.values()):
        suggested_action = None
    group = Group.objects.filter(name=job.request.plan.group_name).first()
    return create_draft(
        user=user, pair_keys=set(pair_keys), suggested_action=suggested_action, group=group, previous_job=previous_job
    )
