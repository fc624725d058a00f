"""Building a draft's plan from observations and from the stored locks, jobs and groups."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from django.conf import settings

from replication.groups.selectors.locks import get_global_pause, get_pair_locks
from replication.groups.selectors.members import get_group_members
from replication.integrations.netapp.types import PairObservation
from replication.inventory.domain.pair_state import PairState
from replication.jobs.selectors.jobs import describe_active_job, get_active_job_pairs
from replication.jobs.selectors.outcomes import get_waves_to_continue
from replication.plans.domain.actions import ACTIONS
from replication.plans.domain.checks.findings import CheckContext
from replication.plans.domain.plan import PairPlan, Plan, Wave
from replication.plans.domain.plan_builder import build_pair_plan
from replication.plans.models import Draft
from replication.plans.selectors import get_pending_promotes


def build_pair_plans(
    draft: Draft, pairs: Mapping[str, PairState], observations: Mapping[str, PairObservation]
) -> dict[str, PairPlan]:
    """Run the checks of the draft's action on `pairs`. The arguments and the result are by pair key."""
    action = ACTIONS[draft.action_name]
    active_job_pairs = get_active_job_pairs(pairs)
    lock_reasons = get_pair_locks()
    global_pause_reason = get_global_pause()
    pending_promote_ids = get_pending_promotes() if action.is_destructive else {}
    pair_plans = {}
    for key, pair in pairs.items():
        context = CheckContext(
            action=action,
            kept_volume=draft.get_kept_volume(key),
            pair=pair,
            observation=observations[key],
            active_job_label=describe_active_job(active_job_pairs.get(key)),
            lock_reason=lock_reasons.get(key, ""),
            global_pause_reason=global_pause_reason,
            configured_projects=settings.PROJECTS,
            pending_promote_id=pending_promote_ids.get(pair.destination),
        )
        pair_plans[key] = build_pair_plan(context)
    return pair_plans


def build_plan(draft: Draft, pair_plans: Mapping[str, PairPlan]) -> Plan:
    """Arrange `pair_plans` in the waves of the job that `draft` continues, or else in those of its group."""
    if job := draft.previous_job:
        previous_plan = job.request.plan
        wave_indexes = {key: previous_plan.pairs_by_key[key].wave_index for key in pair_plans}
        return Plan(
            draft.action_name,
            _assign_waves(pair_plans.values(), wave_indexes),
            group_name=previous_plan.group_name,
            notes=previous_plan.notes,
            waves=get_waves_to_continue(job),
        )
    if group := draft.group:
        member_wave_indexes = get_group_members(group)
        # A pair that has left the group since the draft was created goes into the last wave.
        last_index = len(group.waves) - 1
        wave_indexes = {key: member_wave_indexes.get(key, last_index) for key in pair_plans}
        return Plan(
            draft.action_name,
            _assign_waves(pair_plans.values(), wave_indexes),
            group_name=group.name,
            notes=group.notes,
            waves=tuple(Wave(wave.name, wave.requires_manual_start) for wave in group.waves),
        )
    return Plan(draft.action_name, _sort_pair_plans(pair_plans.values()))


def _assign_waves(pair_plans: Iterable[PairPlan], wave_indexes: Mapping[str, int]) -> tuple[PairPlan, ...]:
    assigned_plans = _sort_pair_plans(replace(pair, wave_index=wave_indexes[pair.key]) for pair in pair_plans)
    return tuple(sorted(assigned_plans, key=lambda pair_plan: pair_plan.wave_index))


def _sort_pair_plans(pair_plans: Iterable[PairPlan]) -> tuple[PairPlan, ...]:
    return tuple(sorted(pair_plans, key=lambda pair_plan: pair_plan.kept_volume))
