"""Functions that run with a deployment's settings, to prepare and observe it. None does work that is timed."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta

import time_machine
from django.core.management import call_command
from django.db import connection
from django.db.models import F, Q
from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.authentication.tokens.domain import TokenScope
from replication.authentication.tokens.services import create_token
from replication.authentication.users.services import add_user
from replication.common.runtime.models import Heartbeat
from replication.common.runtime.names import JOBS_QUEUE, POLLS_QUEUE
from replication.inventory.domain.timing import POLL_INTERVAL
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from replication.inventory.models.resources import Project, ProjectLocation, Volume
from replication.jobs.models import Job
from replication.polling.services.scheduler import request_poll, run_poll

PASSWORD = "only for a benchmark"


def wait_until(
    condition: Callable[[], object], *, interval_seconds: float = 0.02, timeout_seconds: float = 600
) -> None:
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_seconds} s."
        time.sleep(interval_seconds)


def initialize_database() -> None:
    """Date the first audit entries over a year ago, so that the seeded year does not look like a clock regression."""
    call_command("migrate", verbosity=0)
    with time_machine.travel(timezone.now() - timedelta(days=366)):
        for name in "operator", "approver":
            add_user(name, [Role.ADMIN], PASSWORD, actor="bench")


def create_api_token() -> str:
    owner = User.objects.get(username="operator")
    return create_token(user=owner, name="bench", scopes=list(TokenScope), lifetime=timedelta(days=1))[1]


def reset_call_budget() -> None:
    """Clear the record of recent calls, as a minute's wait would."""
    Project.objects.update(recent_calls=[])


def poll_all_pairs() -> None:
    """Poll until every pair is read, ignoring the call budget. The emulator's quota must be disabled."""
    started_at = timezone.now()
    while run_poll() and (Pair.objects.filter(read_at__lt=started_at).exists() or _has_undiscovered_pairs()):
        reset_call_budget()
    reset_call_budget()
    analyze_database()


def _has_undiscovered_pairs() -> bool:
    return Volume.objects.filter(has_replication=True).count() > 2 * Pair.objects.count()


def analyze_database() -> None:
    """PostgreSQL does this by itself within a minute of a bulk load."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")


def extend_freshness() -> None:
    """Keep the pairs fresh without polling, which would take CPU from the timed work."""
    now = timezone.now()
    fresh_until_time = now + timedelta(hours=2)
    Pair.objects.filter(next_problem_at__gt=now, next_problem_at=F("fresh_until")).update(
        next_problem_at=fresh_until_time
    )
    Pair.objects.update(fresh_until=fresh_until_time)
    analyze_database()


def wait_for_workers() -> None:
    stale_time = timezone.now() - timedelta(hours=1)
    queues = Heartbeat.objects.filter(queue__in=[POLLS_QUEUE, JOBS_QUEUE])
    queues.update(received_at=stale_time)
    wait_until(lambda: not queues.filter(received_at=stale_time).exists(), interval_seconds=0.1)


def suspend_polling() -> None:
    Poller.objects.update(due_at=timezone.now() + timedelta(hours=1))


def resume_polling() -> None:
    Poller.objects.update(due_at=timezone.now() + POLL_INTERVAL)


def start_poll() -> datetime:
    """Request a poll, as the Refresh button does, and return the time of the request."""
    reset_call_budget()
    requested_at = timezone.now()
    request_poll()
    return requested_at


def wait_for_poll_start() -> None:
    wait_until(Poller.objects.exclude(leased_until=None).exists)


def wait_for_poll_end(requested_at: datetime) -> float:
    wait_until(Poller.objects.filter(finished_at__gt=requested_at, leased_until=None).exists, interval_seconds=0.05)
    suspend_polling()
    return ((Poller.objects.get().finished_at or requested_at) - requested_at).total_seconds()


def wait_for_data(requested_at: datetime, excluded_location: str) -> tuple[float, float]:
    """Return the seconds until all pairs, and until all volume listings, outside `excluded_location` are stored."""
    pairs = Pair.objects.exclude(Q(source_location=excluded_location) | Q(destination_location=excluded_location))
    rows_by_kind = {"pairs": pairs, "listings": ProjectLocation.objects.exclude(location=excluded_location)}
    seconds_by_kind = {}

    def is_all_stored() -> bool:
        for name, rows in rows_by_kind.items():
            if name not in seconds_by_kind and not rows.filter(read_at__lt=requested_at).exists():
                seconds_by_kind[name] = (timezone.now() - requested_at).total_seconds()
        return len(seconds_by_kind) == len(rows_by_kind)

    wait_until(is_all_stored)
    return seconds_by_kind["pairs"], seconds_by_kind["listings"]


def count_pairs_read_since(since: datetime) -> int:
    return Pair.objects.filter(read_at__gte=since).count()


def wait_for_job() -> datetime:
    """Wait for the newest job to succeed, and return its end time."""
    job = Job.objects.filter(pk=Job.objects.latest("pk").pk)
    wait_until(job.exclude(status=Job.Status.RUNNING).exists, interval_seconds=0.25)
    ended_job = job.get()
    assert ended_job.status == Job.Status.DONE, set(ended_job.steps.values_list("phase", "status_message")[:20])
    assert ended_job.ended_at
    return ended_job.ended_at
