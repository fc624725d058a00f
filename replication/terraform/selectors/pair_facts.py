"""Matching the volumes of a plan to pairs, and the server's facts about those pairs."""

from collections.abc import Iterable, Mapping

from django.db.models import Max, Q
from django.utils import timezone

from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.resources import get_project_ids_by_number
from replication.jobs.models import Step
from replication.jobs.selectors.jobs import describe_active_job, get_active_job_pairs
from replication.terraform.domain.plan_summary import PairFacts
from replication.terraform.selectors.mirror_transitions import IS_TRANSITION_STEP


def get_pairs_by_volume(volumes: Iterable[str]) -> dict[str, Pair]:
    """Return the pair of each monitored volume, keyed by the name as given, which may have a project number."""
    project_ids_by_number = get_project_ids_by_number()
    canonical_names = {
        volume: name.with_project(project_ids_by_number.get(name.project, name.project))
        for volume in volumes
        if (name := VolumeName.from_resource_name(volume))
    }
    names = canonical_names.values()
    pairs = Pair.objects.monitored().filter(Q(source__in=names) | Q(destination__in=names))
    pairs_by_name = {name: pair for pair in pairs for name in (pair.source, pair.destination)}
    return {volume: pairs_by_name[name] for volume, name in canonical_names.items() if name in pairs_by_name}


def get_pair_facts(pairs_by_volume: Mapping[str, Pair]) -> dict[str, PairFacts]:
    """Return the facts for each volume in `pairs_by_volume`."""
    now = timezone.now()
    pair_keys = {pair.key for pair in pairs_by_volume.values()}
    active_job_pairs = get_active_job_pairs(pair_keys)
    steps = Step.objects.filter(IS_TRANSITION_STEP, job_pair__pair__in=pair_keys).order_by()
    last_transition_times = dict(steps.values_list("job_pair__pair").annotate(latest=Max("changed_at")))
    return {
        volume: PairFacts(
            volume=volume,
            source=pair.source,
            destination=pair.destination,
            is_stopped=pair.state.is_stopped,
            active_volume=get_effective_state(pair.state, now).active_volume,
            active_job_description=describe_active_job(active_job_pairs.get(pair.key)),
            last_transition_at=last_transition_times.get(pair.key),
        )
        for volume, pair in pairs_by_volume.items()
    }
