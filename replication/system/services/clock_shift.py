"""Moving stored times back with the host's clock, so that every timeout and expiry keeps its remaining duration.

Google's timestamps, the audit log, plans and finished work are never changed.
"""

import copy
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from django.db.models import F, Model, Q, QuerySet

from replication.accounts.models import AuthenticationAttempt
from replication.common.bulk import read_dataclasses
from replication.common.runtime.models import Heartbeat
from replication.common.serialization import to_json_value
from replication.drills.models import Drill, DrillResumePlan
from replication.groups.models import ReadinessSnapshot
from replication.integrations.netapp.calls import InFlightCall
from replication.inventory.domain.pair_state import PairState
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from replication.inventory.models.resources import Project, ProjectLocation
from replication.inventory.selectors.resources import get_project_locations
from replication.inventory.services.pairs import save_pairs
from replication.jobs.models import OPEN_PHASES, Job, Step
from replication.monitoring.domain.alerts import shift_alert_state
from replication.monitoring.models import Acknowledgement, Alert
from replication.monitoring.selectors.alerts import get_alert_states
from replication.notifications.models import Channel, Delivery
from replication.pending_changes.models import PendingChange
from replication.plans.domain.actions import PROMOTE
from replication.plans.models import Draft, FailoverRequest, Review

# A test requires each time column of these models to be in one of the two tables.
SHIFTED_COLUMNS: dict[type[Model], tuple[str, ...]] = {
    Step: (
        "due_at",
        "changed_at",
        "first_sent_at",
        "deadline",
        "responded_at",
        "confirmed_until",
        "checked_at",
        "timer_started_at",
    ),
    Job: ("approved_at", "started_at", "expires_at"),
    Pair: (
        "first_seen_at",
        "read_at",
        "last_poll_attempt_at",
        "last_observed_at",
        "observation_gap_started_at",
        "active_volume_seen_at",
        "source_failed_at",
        "destination_failed_at",
        "stopped_at",
        "restarted_at",
        "last_call_applied_at",
        "stale_reads_until",
        "operations_pruned_until",
        "fresh_until",
        "unhealthy_since",
        "next_problem_at",
    ),
    ProjectLocation: ("read_at", "failing_since"),
    Poller: ("due_at", "leased_until", "finished_at", "stalled_at"),
}
FIXED_COLUMNS: dict[type[Model], tuple[str, ...]] = {
    Step: ("previous_recovery_point",),
    # The attestation is compared with Google's timestamps.
    Job: ("attested_at", "attested_at_google", "ended_at"),
    Pair: (
        # Google's timestamps.
        "recovery_point",
        "min_stopped_at",
        "source_written_at",
        "destination_written_at",
        "source_diverged_at",
        "idle_sample_at",
        # Records of events.
        "removed_at",
        "last_drill_passed_at",
        "overwritten_at",
        # Computed whenever the pair is saved.
        "diverging_since",
        "unprotected_since",
        "rpo_target_missed_at",
        "drill_due_at",
    ),
}


def shift_stored_times(setback: timedelta, now: datetime) -> None:
    """Subtract `setback` from the stored times that decisions depend on. The caller must hold the write lock.

    Work that cannot be shifted is discarded: reads in progress lose their leases, and unsubmitted checks run again.
    """
    _shift_jobs(setback, now)
    _shift_requests(setback)
    _shift_polling(setback, now)
    _shift_pairs(setback, now)
    _shift_notifications(setback)
    _shift_columns(Heartbeat.objects.all(), ["received_at"], setback)
    _shift_columns(AuthenticationAttempt.objects.all(), ["created_at"], setback)


def _shift_columns[M: Model](rows: QuerySet[M], columns: Iterable[str], setback: timedelta) -> None:
    rows.update(**{column: F(column) - setback for column in columns})


def _shift_jobs(setback: timedelta, now: datetime) -> None:
    _shift_columns(Step.objects.filter(phase__in=OPEN_PHASES), SHIFTED_COLUMNS[Step], setback)
    Step.objects.filter(phase__in=OPEN_PHASES, lease__isnull=False).update(lease=None, due_at=now)
    _shift_columns(Job.objects.filter(ended_at=None), SHIFTED_COLUMNS[Job], setback)
    # An ended job can be retried until its approval expires.
    _shift_columns(Job.objects.filter(ended_at__isnull=False, expires_at__gt=now), ["expires_at"], setback)
    _shift_columns(Drill.objects.filter(ended_at=None), ["stop_sent_at", "result_recorded_at", "reminded_at"], setback)
    DrillResumePlan.objects.all().delete()


def _shift_requests(setback: timedelta) -> None:
    has_open_job = Q(job__isnull=False, job__ended_at=None)
    open_requests = FailoverRequest.objects.filter(Q(status=FailoverRequest.Status.PENDING) | has_open_job)
    # A manual-start promote blocks a resume only if it was created after the stop, whose time may be Google's.
    _shift_columns(open_requests.exclude(action_name=PROMOTE.name), ["created_at"], setback)
    _shift_columns(Review.objects.filter(request__in=open_requests), ["created_at"], setback)
    _shift_columns(PendingChange.objects.all(), ["expires_at"], setback)
    Draft.objects.filter(request=None).update(stage=Draft.Stage.INTENT, checked_plan_json="", plan_json="")


def _shift_polling(setback: timedelta, now: datetime) -> None:
    _shift_columns(Poller.objects.all(), SHIFTED_COLUMNS[Poller], setback)
    # A running poll has not yet stored its quota use, so the next poll keeps its normal delay.
    Poller.objects.filter(lease_owner=None).update(due_at=now)
    Poller.objects.update(lease_owner=None, leased_until=None)
    _shift_columns(ProjectLocation.objects.all(), SHIFTED_COLUMNS[ProjectLocation], setback)
    _shift_columns(Project.objects.all(), ["pools_listed_at"], setback)
    projects = list(Project.objects.all())
    for project in projects:
        project.recent_calls = [
            [called_at - setback.total_seconds(), call_count] for called_at, call_count in project.recent_calls
        ]
    Project.objects.bulk_update(projects, ["recent_calls"])
    ReadinessSnapshot.objects.all().delete()


def _shift_pairs(setback: timedelta, now: datetime) -> None:
    _shift_columns(Pair.objects.all(), SHIFTED_COLUMNS[Pair], setback)
    # Only these pairs have times inside JSON, or a `diverging_since` that depends on `stopped_at`.
    rows = Pair.objects.filter(
        Q(in_flight_call__isnull=False) | Q(abandoned_call__isnull=False) | Q(stopped_at__isnull=False)
    )
    pairs = [
        replace(
            pair,
            in_flight_call=_shift_call(pair.in_flight_call, setback),
            abandoned_call=_shift_call(pair.abandoned_call, setback),
        )
        for pair in read_dataclasses(PairState, rows)
    ]
    save_pairs(pairs, get_project_locations(), now)


def _shift_call(call: InFlightCall | None, setback: timedelta) -> InFlightCall | None:
    return copy.replace(call, sent_at=call.sent_at - setback, deadline=call.deadline - setback) if call else None


def _shift_notifications(setback: timedelta) -> None:
    _shift_columns(Delivery.objects.filter(due_at__isnull=False), ["due_at"], setback)
    _shift_columns(Channel.objects.all(), ["next_send_at"], setback)
    _shift_columns(Acknowledgement.objects.all(), ["created_at", "expires_at"], setback)
    alerts = [Alert(key, to_json_value(shift_alert_state(state, setback))) for key, state in get_alert_states().items()]
    Alert.objects.bulk_update(alerts, ["state"])
