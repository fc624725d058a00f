"""Scheduling and running polls within Google's API quota."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.utils import timezone

from replication.common.bulk import read_dataclasses
from replication.common.task_queue import enqueue_poll
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.poll_types import PollScope
from replication.integrations.netapp.poller import PollCycle
from replication.integrations.netapp.types import ApiFailure
from replication.inventory.domain.pair_state import PairState
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from replication.inventory.models.resources import Project, ProjectLocation, Volume
from replication.inventory.selectors.resources import get_project_ids_by_number
from replication.inventory.services.client import get_netapp_client
from replication.jobs.models import Step
from replication.monitoring.services.assessments import run_assessment
from replication.polling.services.lease import LeaseLostError, PollerLease
from replication.polling.services.recorder import PollRecorder

# Half of Google's quota. The rest is for jobs, and for the project's other clients.
POLL_CALLS_PER_MINUTE = 600
# A project with more active steps than the other half serves in a minute is polled at a lower rate.
_BUSY_PROJECT_STEP_COUNT = 100
_BUSY_PROJECT_CALLS_PER_MINUTE = 200
_ACTIVE_STEP_WINDOW = timedelta(minutes=5)
# A poll that exhausts its budget is followed by a `_QUOTA_WINDOW` delay, so such polls start this far apart.
_THROTTLED_POLL_INTERVAL_SECONDS = 70
_QUOTA_WINDOW = timedelta(minutes=1)
_POOL_LISTING_INTERVAL = timedelta(minutes=15)
_LEASE_RETRY_SECONDS = 0.5

_logger = logging.getLogger(__name__)


def request_poll(*, delay: timedelta = timedelta(0)) -> None:
    Poller.objects.update(due_at=timezone.now() + delay)
    enqueue_poll()


def run_poll_if_due() -> None:
    if Poller.objects.filter(due_at__lte=timezone.now()).exists():
        run_poll()


def run_poll() -> list[VolumeName] | None:
    """Poll once, then assess readiness and problems.

    Return the volumes deferred for lack of quota, or None if another poll holds or takes the lease.
    """
    deferred_volumes = _poll_with_lease()
    if deferred_volumes is not None:
        run_assessment()
    return deferred_volumes


def poll_all_pairs(*, on_quota_wait: Callable[[int], None]) -> None:
    """Poll until every pair has been read once, waiting for the lease and for quota. Runs no assessment.

    `on_quota_wait` receives the number of remaining reads before each wait for quota.
    """
    unread_volumes: set[VolumeName] | None = None
    while True:
        deferred_volumes = _poll_with_lease()
        if deferred_volumes is None:
            time.sleep(_LEASE_RETRY_SECONDS)
            continue
        unread_volumes = set(deferred_volumes) if unread_volumes is None else unread_volumes & set(deferred_volumes)
        if not unread_volumes:
            return
        on_quota_wait(len(unread_volumes))
        time.sleep(_QUOTA_WINDOW.total_seconds())


def _poll_with_lease() -> list[VolumeName] | None:
    lease = PollerLease.acquire()
    if lease is None:
        return None
    try:
        return _poll_projects(lease)
    except LeaseLostError:
        _logger.warning("A poll lost the poller's lease. Its remaining results are discarded.")
        return None
    finally:
        lease.release()


def _poll_projects(lease: PollerLease) -> list[VolumeName]:
    with lease.open_transaction():
        Project.objects.bulk_create([Project(id=project_id) for project_id in settings.PROJECTS], ignore_conflicts=True)
        # The last status of a project that is no longer configured must not count as a current read.
        ProjectLocation.objects.exclude(project__in=settings.PROJECTS).delete()
    projects = list(Project.objects.filter(id__in=settings.PROJECTS))
    pairs = read_dataclasses(PairState, Pair.objects.monitored().order_by("last_poll_attempt_at", "key"))
    cycle = PollCycle(get_netapp_client(), _build_poll_scope(projects, pairs, lease.acquired_at), lease.acquired_at)
    try:
        recorder = PollRecorder(pairs, lease, partial(_get_poll_delay_seconds, cycle))
        for batch in cycle.iterate_batches():
            recorder.record_batch(batch)
            lease.renew_if_due()
        recorder.finish_poll()
    finally:
        with lease.open_transaction():
            _save_project_results(projects, cycle)
    cycle_counts = [cycle.count_required_cycles(project.id, POLL_CALLS_PER_MINUTE) for project in projects]
    with lease.open_transaction() as transaction:
        Poller.objects.update(
            finished_at=transaction.now,
            stalled_at=Poller.objects.get().get_stall_time(transaction.now),
            deferred_read_count=len(cycle.deferred_volumes),
            polls_per_full_refresh=max(cycle_counts, default=1),
        )
        if clock := cycle.clock:
            Poller.objects.update(clock_offset=clock.offset)
    return cycle.deferred_volumes


def _get_poll_delay_seconds(cycle: PollCycle, project_id: str) -> int:
    return (cycle.count_required_cycles(project_id, POLL_CALLS_PER_MINUTE) - 1) * _THROTTLED_POLL_INTERVAL_SECONDS


def _get_call_budgets(projects: list[Project], now: datetime) -> dict[str, int]:
    """Return the number of API calls that this poll may make, by project id."""
    active_steps = Step.objects.filter(due_at__isnull=False, prompt=None, changed_at__gt=now - _ACTIVE_STEP_WINDOW)
    # A partition key starts with `projects/PROJECT/`.
    step_counts = Counter(key.split("/")[1] for key in active_steps.values_list("partition_key", flat=True))
    budgets = {}
    for project in projects:
        is_busy = step_counts[project.id] > _BUSY_PROJECT_STEP_COUNT
        call_limit = _BUSY_PROJECT_CALLS_PER_MINUTE if is_busy else POLL_CALLS_PER_MINUTE
        budgets[project.id] = call_limit - sum(call_count for _, call_count in _get_recent_calls(project, now))
    return budgets


def _build_poll_scope(projects: list[Project], pairs: list[PairState], now: datetime) -> PollScope[PairState]:
    paired_volumes = {volume for pair in pairs for volume in pair.volumes}
    # By project id, then by location.
    volume_names = defaultdict[str, dict[str, set[str]]](dict)
    for project_id, location in ProjectLocation.objects.values_list("project", "location"):
        volume_names[project_id][location] = set()
    unpaired_volumes = []
    volume_rows = Volume.objects.values_list("name", "project", "location", "has_replication")
    for name, project_id, location, has_replication in volume_rows:
        volume_names[project_id].setdefault(location, set()).add(name)
        if has_replication and name not in paired_volumes:
            unpaired_volumes.append(VolumeName(name))
    pool_project_ids = {
        project.id
        for project in projects
        if not project.pools_listed_at or now - project.pools_listed_at >= _POOL_LISTING_INTERVAL
    }
    budgets = _get_call_budgets(projects, now)
    return PollScope(budgets, volume_names, pairs, unpaired_volumes, get_project_ids_by_number(), pool_project_ids)


def _get_recent_calls(project: Project, now: datetime) -> list[list[int]]:
    """Return the entries of `Project.recent_calls` that are within the quota window."""
    window_start = (now - _QUOTA_WINDOW).timestamp()
    return [[unix_time, call_count] for unix_time, call_count in project.recent_calls if unix_time > window_start]


def _save_project_results(projects: list[Project], cycle: PollCycle) -> None:
    """Store each project's call count, number and ONTAP pools. After a large poll, postpone the next."""
    now = timezone.now()
    call_counts = cycle.rate_limiter.call_counts
    numbers_by_project_id = {project_id: number for number, project_id in cycle.project_ids_by_number.items()}
    for project in projects:
        project.recent_calls = [*_get_recent_calls(project, now), [now.timestamp(), call_counts[project.id]]]
        project.number = numbers_by_project_id.get(project.id, "")
        if (pools := cycle.ontap_pools.get(project.id)) is not None:
            project.pools_listed_at = now
            if not isinstance(pools, ApiFailure):
                project.ontap_pools = pools
    Project.objects.bulk_update(projects, ["recent_calls", "number", "ontap_pools", "pools_listed_at"])
    if cycle.deferred_volumes or max(call_counts.values(), default=0) > POLL_CALLS_PER_MINUTE / 3:
        # Two polls of this size do not fit in one quota window.
        Poller.objects.update(due_at=now + _QUOTA_WINDOW)
