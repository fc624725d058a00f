"""Reading open and ended drills."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Max, QuerySet

from replication.common.bulk import build_in_subquery
from replication.drills.domain import DrillResult
from replication.drills.models import Drill
from replication.integrations.netapp.timing import STATE_PROPAGATION_DELAY
from replication.integrations.netapp.types import STOPPED
from replication.inventory.domain.timing import ACTIVE_VOLUME_TIMEOUT
from replication.inventory.models.pairs import Pair
from replication.jobs.domain.step import Prompt
from replication.jobs.models import Job, Step
from replication.jobs.selectors.jobs import get_steps
from replication.plans.domain.checks.drill import TEST_WRITES_CHECK_ID
from replication.plans.domain.plan import format_volumes_label
from replication.plans.models import FailoverRequest

MEASUREMENT_FIELDS = ("achieved_rpo", "time_to_writable", "test_duration", "unprotected_duration")


@dataclass(frozen=True)
class OpenDrill:
    """The pairs of a job that are under test. Each `*_volumes` field is a formatted list of names."""

    # The oldest recovery point, or None if any is unknown.
    oldest_recovery_point: datetime | None
    active_volumes: str
    drill_volumes: str
    # The drill volumes that may now be in production use.
    uncertain_volumes: str
    # False while a wave has still to be stopped.
    can_end: bool


@dataclass(frozen=True)
class DrillSummary:
    # By name in `MEASUREMENT_FIELDS`.
    max_durations: dict[str, timedelta | None]
    # One item for each set of pairs whose result was recorded together, failures first.
    result_groups: Sequence[Mapping[str, object]]
    failed_pair_keys: list[str]


def get_steps_awaiting_tester(job: Job) -> QuerySet[Step]:
    """Return the resume steps that wait for the end of the drill."""
    return get_steps(job).filter(prompt=Prompt.TESTING)


def find_undisclosed_drill_volumes(request: FailoverRequest) -> str:
    """Return a formatted list of the volumes that `request` keeps, and whose test writes its plan does not mention.

    That happens if a drill starts after the plan was made.
    """
    plan = request.plan
    pairs = Pair.objects.filter(key__in=build_in_subquery(plan.pairs_by_key)).exclude(drill_volume=None)
    volumes = []
    for key, drill_volume in pairs.values_list("key", "drill_volume"):
        pair_plan = plan.pairs_by_key[key]
        if drill_volume == pair_plan.kept_volume and TEST_WRITES_CHECK_ID not in plan.get_risk_statements(pair_plan):
            volumes.append(pair_plan.kept_volume)
    return format_volumes_label(volumes) if volumes else ""


def get_keys_under_test(job: Job) -> set[str]:
    """Return the pairs that the drill has stopped and that wait for a tester."""
    keys_without_result = job.drills.filter(ended_at=None, result="").values_list("pair", flat=True)
    return {*keys_without_result, *get_steps_awaiting_tester(job).values_list("job_pair__pair", flat=True)}


def get_open_drill(job: Job, now: datetime) -> OpenDrill | None:
    keys = get_keys_under_test(job)
    if not keys:
        return None
    pair_plans = [job.request.plan.pairs_by_key[key] for key in keys]
    pairs = Pair.objects.filter(key__in=build_in_subquery(keys))
    observed_pairs = pairs.filter(mirror_state=STOPPED, last_observed_at__gt=now - ACTIVE_VOLUME_TIMEOUT)
    active_volumes = dict(observed_pairs.values_list("key", "declared_active_volume"))
    uncertain_volumes = [
        pair_plan.peer_volume for pair_plan in pair_plans if active_volumes.get(pair_plan.key) != pair_plan.kept_volume
    ]
    recovery_points = list(pairs.values_list("recovery_point", flat=True))
    return OpenDrill(
        oldest_recovery_point=None if None in recovery_points else min(filter(None, recovery_points)),
        active_volumes=format_volumes_label([pair_plan.kept_volume for pair_plan in pair_plans]),
        drill_volumes=format_volumes_label([pair_plan.peer_volume for pair_plan in pair_plans]),
        uncertain_volumes=format_volumes_label(uncertain_volumes) if uncertain_volumes else "",
        can_end=get_steps_awaiting_tester(job).exists(),
    )


def get_drill_summary(job: Job) -> DrillSummary | None:
    """Return None until a destination of `job` has become writable."""
    maxima = job.drills.aggregate(*(Max(name) for name in MEASUREMENT_FIELDS))
    max_durations = {name: maxima[f"{name}__max"] for name in MEASUREMENT_FIELDS}
    if max_durations["time_to_writable"] is None:
        return None
    result_groups = (
        job.drills.exclude(result="")
        .values("result", "result_recorded_at", "tester", "notes")
        .annotate(pair_count=Count("id"))
        .order_by("result", "result_recorded_at")
    )
    return DrillSummary(
        max_durations=max_durations,
        result_groups=list(result_groups),
        failed_pair_keys=list(job.drills.filter(result=DrillResult.FAILED).values_list("pair", flat=True)),
    )


def list_unresumed_pair_keys(job: Job) -> list[str]:
    """Return the pairs that an ended drill left stopped, and that nobody has promoted or resumed since."""
    if not job.ended_at:
        return []
    pairs = Pair.objects.filter(
        job_pairs__job=job,
        mirror_state=STOPPED,
        stopped_at__lte=job.ended_at + STATE_PROPAGATION_DELAY,
        promoted_volume=None,
        removed_at=None,
        drill_volume__isnull=False,
    )
    return list(pairs.exclude(job_pairs__is_active=True).values_list("key", flat=True))


def get_latest_drill(pair_key: str) -> Drill | None:
    return Drill.objects.filter(pair=pair_key).order_by("job").last()
