"""Probes that seed a deployment with history."""

import math
import random
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from django.db import connection, transaction
from django.utils import timezone

from replication.accounts.models import User
from replication.audit.domain.events import SYSTEM_ACTOR, AuditEvent
from replication.audit.domain.snapshots import build_pair_snapshot
from replication.audit.models import AuditHead
from replication.audit.transaction import audited_transaction
from replication.common.serialization import to_column_values
from replication.demo.domain import generate_lag_history
from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group
from replication.groups.services.groups import save_group
from replication.integrations.notifications.types import ChannelService
from replication.inventory.domain.lag_history import (
    SAMPLE_RETENTION_DAYS,
    SUMMARY_RETENTION_DAYS,
    encode_lag_intervals,
    get_utc_date,
    sum_lag_intervals,
)
from replication.inventory.domain.timing import SCHEDULE_INTERVALS
from replication.inventory.models.lag_history import DailyLagSamples, DailyLagSummary
from replication.inventory.models.pairs import Pair
from replication.notifications.domain import Topic
from replication.notifications.models import Channel, Delivery, Notification
from replication.plans.domain.actions import ACTIONS
from replication.plans.models import FailoverRequest

_YEAR = timedelta(days=365)
_JOB_EVENTS = ("request.submitted", "request.approved", "step.sending", "step.running", "step.confirming", "step.done")
_PAIRS_PER_JOB = 50


def seed_audit_log(entry_count: int) -> None:
    """Fill the log up to `entry_count` with a year of jobs, whose request ids are above any real one."""
    pairs = [row.state for row in Pair.objects.all()]
    rng = random.Random(1)
    job_count = math.ceil((entry_count - AuditHead.objects.get().seq) / (len(_JOB_EVENTS) * _PAIRS_PER_JOB))
    start = timezone.now() - _YEAR
    for index in range(job_count):
        request = FailoverRequest(
            id=10**9 + index, action_name=rng.choice(list(ACTIONS)), reason="The quarterly exercise"
        )
        with audited_transaction() as audit_transaction:
            audit_transaction.now = start + _YEAR * index / job_count
            for pair in rng.choices(pairs, k=_PAIRS_PER_JOB):
                snapshot = build_pair_snapshot(pair)
                summary = f"The mirror is stopped. {pair.destination.short_name} is writable."
                operation = f"{pair.destination.project_location}/operations/operation-{rng.getrandbits(96):x}"
                for event in _JOB_EVENTS:
                    audit_transaction.record_event(
                        AuditEvent(event),
                        summary,
                        actor=SYSTEM_ACTOR if event.startswith("step.") else f"operator-{index % 20}",
                        request=request,
                        pair_key=pair.key,
                        operation=operation,
                        details={"call": "stop", "before": snapshot, "after": snapshot},
                    )


def seed_lag_history(schedules: Iterable[str] = tuple(SCHEDULE_INTERVALS)) -> None:
    """Insert 30 days of samples and 13 months of summaries for every pair, in the order that polling would."""
    today = datetime.now(UTC).date()
    # A month of lag intervals, and the RPO target in seconds.
    histories_by_schedule = {}
    for schedule in schedules:
        interval = SCHEDULE_INTERVALS[schedule]
        if example := Pair.objects.filter(schedule=schedule, health="ok").first():
            histories_by_schedule[schedule] = generate_lag_history(example.state)[1], 2 * int(interval.total_seconds())
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(
            f"CREATE TEMPORARY TABLE pair_schedules AS SELECT key, schedule FROM {Pair._meta.db_table} ORDER BY key"
        )
        for age_days in range(SUMMARY_RETENTION_DAYS, 0, -1):
            day = today - timedelta(days=age_days)
            template_day = today - timedelta(days=age_days % 29 + 1)
            for schedule, (intervals, rpo_target_seconds) in histories_by_schedule.items():
                day_intervals = [
                    lag_interval for lag_interval in intervals if get_utc_date(lag_interval.start) == template_day
                ]
                _insert_row_per_pair(
                    DailyLagSummary,
                    schedule,
                    day=day,
                    **to_column_values(sum_lag_intervals(day_intervals, rpo_target_seconds)),
                )
                if age_days <= SAMPLE_RETENTION_DAYS:
                    _insert_row_per_pair(
                        DailyLagSamples, schedule, day=day, encoded_intervals=encode_lag_intervals(day_intervals)
                    )
        cursor.execute("DROP TABLE pair_schedules")


def _insert_row_per_pair(model: type[DailyLagSamples | DailyLagSummary], schedule: str, **row: object) -> None:
    columns = ", ".join(map(connection.ops.quote_name, row))
    values = ", ".join(["%s"] * len(row))
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {model._meta.db_table} (key, {columns}) "
            f"SELECT key, {values} FROM pair_schedules WHERE schedule = %s",
            [*row.values(), schedule],  # type: ignore[list-item]
        )


def extend_observation() -> None:
    """Keep every active volume known for two hours without polling."""
    Pair.objects.update(last_observed_at=timezone.now() + timedelta(hours=2))


def seed_channel(notification_count: int) -> None:
    """Create a channel with a month of alerts, of which every tenth failed. No delivery is due."""
    now = timezone.now()
    title = "3 pairs are more than two intervals behind the schedule"
    row = Channel.objects.create(name="On call", service=ChannelService.WEBHOOK, topics=list(Topic), last_sent_at=now)
    times = (
        now - timedelta(days=30) * remaining_count / notification_count
        for remaining_count in range(notification_count, 0, -1)
    )
    notifications = Notification.objects.bulk_create(
        Notification(created_at=created_at, topic=Topic.ALERT, title=title, body=title) for created_at in times
    )
    Delivery.objects.bulk_create(
        Delivery(
            notification=notification,
            channel=row,
            sent_at=notification.created_at if index % 10 else None,
            failure_count=0 if index % 10 else 9,
        )
        for index, notification in enumerate(notifications)
    )


def create_label_group(label: str) -> int:
    """Create a group of the pairs with `label`, with one wave per tier, and return its id."""
    group = Group()
    waves = [WaveRule(f"Tier {tier}", (label, f"tier={tier}")) for tier in "123"]
    save_group(group, user=User.objects.get(username="operator"), name=label, notes="", waves=waves)
    return group.id
