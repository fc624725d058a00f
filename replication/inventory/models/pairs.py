"""Pairs, their search index and their out-of-band overwrites."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

from django.db import models
from django.db.models import Case, F, Q, TextField, Value, When
from django.urls import reverse

from replication.common.serialization import decode_value, to_column_values
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.health import (
    Health,
    get_freshness_deadline,
    get_next_problem_time,
    get_overall_health,
    get_unhealthy_since,
)
from replication.inventory.domain.label_syntax import format_label_text
from replication.inventory.domain.objectives import (
    ObjectiveSettings,
    get_drill_due_time,
    get_rpo_deadline,
    get_rpo_target,
)
from replication.inventory.domain.pair_state import PairState
from replication.inventory.models.resources import ProjectLocation

ROUTE_COLUMNS = ("source_location", "destination_location", "health", "mirror_state")
# The conditions of two partial indexes. A query must use the same condition to use the index.
IS_REMOVED = Q(removed_at__isnull=False)
HAS_ORIGINAL_SOURCE = Q(original_source__isnull=False)


@dataclass(frozen=True, slots=True)
class MonitoringColumns:
    """The columns of `Pair` that monitoring maintains. They are not part of `PairState`."""

    # The start of the open lag interval, as a Unix time.
    lag_interval_start: int
    # The pair's own objectives, or else those of its groups.
    rpo_target_seconds: int | None = None
    drill_interval_days: int | None = None
    # When the latest unacknowledged `OutOfBandOverwrite` was detected.
    overwritten_at: datetime | None = None
    # Since when the pair has been lagging or failing.
    unhealthy_since: datetime | None = None
    # Google's byte counter at the last transfer.
    transferred_bytes_baseline: int | None = None
    # The extra time between two reads of the pair that its project's quota causes.
    poll_delay_seconds: int = 0
    # When the RPO target last changed, as a Unix time, and that day's durations under earlier targets.
    target_changed_at: int = 0
    prior_compliant_seconds: int = 0
    prior_noncompliant_seconds: int = 0


class PairQuerySet(models.QuerySet["Pair"]):
    def monitored(self) -> Self:
        """Exclude deleted and retired pairs."""
        return self.filter(removed_at=None)

    def with_effective_health(self, now: datetime) -> Self:
        """Annotate `effective_health`: the stored health, or unknown if the last read is stale."""
        stale_case = When(match_stale_pairs(now), then=Value(Health.UNKNOWN.value))
        return self.annotate(effective_health=Case(stale_case, default=F("health"), output_field=TextField()))

    def order_by_health(self, now: datetime) -> Self:
        """Sort by effective health, worst first."""
        ranks = {health: index for index, health in enumerate(Health)}
        # The best health is tested first, since most pairs have it.
        health_cases = [When(health=health, then=ranks[health]) for health in reversed(ranks)]
        rank = Case(When(match_stale_pairs(now), then=ranks[Health.UNKNOWN]), *health_cases)
        return self.order_by(rank, "source", "key")

    def outbound_from(self, location: str) -> Self:
        """Select the pairs that a failover out of `location` has to promote. A region includes its zones."""
        zone_prefix = f"{location}-"
        has_local_source = Q(source_location=location) | Q(source_location__startswith=zone_prefix)
        has_local_destination = Q(destination_location=location) | Q(destination_location__startswith=zone_prefix)
        pairs = self.monitored().filter(has_local_source, ~has_local_destination)
        return pairs.exclude(declared_active_volume=F("destination"))


class Pair(models.Model):
    """The fields of `PairState` and `MonitoringColumns`, which document them, and derived columns for queries."""

    # The columns that lists filter and sort by come first, because a database parses a row only up to those it needs.
    key = models.CharField(primary_key=True, max_length=20)
    removed_at = models.DateTimeField(null=True)
    health = models.TextField()
    fresh_until = models.DateTimeField()
    source_project = models.TextField()
    source_location = models.TextField()
    destination_project = models.TextField()
    destination_location = models.TextField()

    source = models.TextField(db_index=True)
    destination = models.TextField(db_index=True)
    mirror_state = models.TextField()
    first_seen_at = models.DateTimeField()
    read_at = models.DateTimeField()
    last_poll_attempt_at = models.DateTimeField()
    last_observed_at = models.DateTimeField()
    replication_names = models.JSONField()
    schedule = models.TextField()
    is_healthy = models.BooleanField(null=True)
    is_hybrid = models.BooleanField()
    transfer_error = models.TextField()
    replication_state = models.TextField(default="")
    volume_conditions = models.JSONField(default=list)
    labels = models.JSONField()
    read_error = models.TextField()
    recovery_point = models.DateTimeField(null=True)
    is_recovery_point_final = models.BooleanField()
    stopped_at = models.DateTimeField(null=True)
    min_stopped_at = models.DateTimeField(null=True)
    is_reversal_unsynced = models.BooleanField()
    declared_active_volume = models.TextField(null=True)
    promoted_volume = models.TextField(null=True)
    paused_source_volume = models.TextField(null=True)
    original_source = models.TextField(null=True)
    drill_volume = models.TextField(null=True)
    observation_gap_started_at = models.DateTimeField(null=True)
    active_volume_seen_at = models.DateTimeField(null=True)
    source_failed_at = models.DateTimeField(null=True)
    destination_failed_at = models.DateTimeField(null=True)
    source_written_at = models.DateTimeField(null=True)
    destination_written_at = models.DateTimeField(null=True)
    source_diverged_at = models.DateTimeField(null=True)
    idle_sample_at = models.DateTimeField(null=True)
    restarted_at = models.DateTimeField(null=True)
    last_drill_passed_at = models.DateTimeField(null=True)
    generation = models.PositiveIntegerField()
    known_operation_names = models.JSONField()
    running_operation_names = models.JSONField()
    operations_pruned_until = models.DateTimeField(null=True)
    in_flight_call = models.JSONField(null=True)
    abandoned_call = models.JSONField(null=True)
    last_call_applied_at = models.DateTimeField(null=True)
    stale_reads_until = models.DateTimeField(null=True)

    label_text = models.TextField()
    diverging_since = models.DateTimeField(null=True)
    unprotected_since = models.DateTimeField(null=True)
    # The health from the mirror's state and lag alone. `health` is never better.
    mirror_health = models.TextField(default="")
    has_unavailable_volume = models.BooleanField(default=False)
    # Null until a read occurs after the deadline, so that it changes together with `health`.
    rpo_target_missed_at = models.DateTimeField(null=True)
    drill_due_at = models.DateTimeField(null=True)
    next_problem_at = models.DateTimeField()

    # The fields of `MonitoringColumns`.
    rpo_target_seconds = models.PositiveIntegerField(null=True)
    drill_interval_days = models.PositiveIntegerField(null=True)
    overwritten_at = models.DateTimeField(null=True)
    unhealthy_since = models.DateTimeField(null=True)
    lag_interval_start = models.BigIntegerField()
    transferred_bytes_baseline = models.BigIntegerField(null=True)
    poll_delay_seconds = models.PositiveIntegerField()
    target_changed_at = models.BigIntegerField(default=0)
    prior_compliant_seconds = models.PositiveIntegerField(default=0)
    prior_noncompliant_seconds = models.PositiveIntegerField(default=0)

    # Not a column: set by `PairQuerySet.with_effective_health`.
    effective_health: str

    objects = PairQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["next_problem_at", "key", "mirror_state"]),
            # The topology and the metrics count every pair from this covering index, in its order.
            models.Index(fields=[*ROUTE_COLUMNS, "fresh_until", "recovery_point", "removed_at"]),
            models.Index(fields=["key"], condition=IS_REMOVED, name="gone_pairs"),
            models.Index(fields=["key"], condition=HAS_ORIGINAL_SOURCE, name="failed_over_pairs"),
        ]

    def get_absolute_url(self) -> str:
        return reverse("pair", args=[self.key])

    @classmethod
    def from_state(cls, state: PairState, mirror_health: Health, monitoring: MonitoringColumns) -> Self:
        """Return an unsaved row for `state`, with every derived column computed."""
        objectives = ObjectiveSettings(monitoring.rpo_target_seconds, monitoring.drill_interval_days)
        rpo_deadline = get_rpo_deadline(state, objectives)
        drill_due_at = get_drill_due_time(state, objectives)
        is_rpo_target_missed = rpo_deadline is not None and rpo_deadline < state.last_poll_attempt_at
        health = get_overall_health(
            state,
            mirror_health,
            is_rpo_target_missed=is_rpo_target_missed,
            is_overwritten=monitoring.overwritten_at is not None,
        )
        fresh_until = get_freshness_deadline(state, monitoring.poll_delay_seconds, rpo_deadline)
        unhealthy_since = get_unhealthy_since(state, mirror_health, monitoring.unhealthy_since)
        return cls(
            **to_column_values(state, "in_flight_call", "abandoned_call", "volume_conditions"),
            **to_column_values(replace(monitoring, unhealthy_since=unhealthy_since)),
            mirror_health=mirror_health,
            has_unavailable_volume=state.has_unavailable_volume,
            diverging_since=state.diverging_since if state.is_stopped else None,
            unprotected_since=state.unprotected_since if state.is_stopped else None,
            rpo_target_missed_at=rpo_deadline if is_rpo_target_missed else None,
            drill_due_at=drill_due_at,
            next_problem_at=get_next_problem_time(state, health, fresh_until, drill_due_at, monitoring.overwritten_at),
            key=state.key,
            health=health,
            fresh_until=fresh_until,
            source_project=state.source.project,
            source_location=state.source.location,
            destination_project=state.destination.project,
            destination_location=state.destination.location,
            label_text=format_label_text(state.labels),
        )

    @cached_property
    def state(self) -> PairState:
        return decode_value(PairState, self)

    @property
    def rpo_target(self) -> timedelta | None:
        return get_rpo_target(self.schedule, self.rpo_target_seconds)


class OutOfBandOverwrite(models.Model):
    """A volume overwritten from outside Mirrordeck. `OutOfBandDataLoss` documents the columns."""

    pair = models.ForeignKey(Pair, models.CASCADE, related_name="overwrites")
    volume = models.TextField()
    recovery_point = models.DateTimeField(null=True)
    last_write_at = models.DateTimeField(null=True)
    detected_at = models.DateTimeField()
    acknowledged_at = models.DateTimeField(null=True, db_index=True)
    acknowledged_by = models.TextField(default="")

    @property
    def volume_name(self) -> VolumeName:
        return VolumeName(self.volume)


class PairSearchIndex(models.Model):
    """A pair's names and all its labels. Scanning these narrow rows is several times faster than scanning `Pair`."""

    pair = models.OneToOneField(Pair, models.CASCADE, primary_key=True)
    # The labels of both volumes and of the replication, in the format of `format_label_text`.
    labels = models.TextField()
    names = models.TextField()


def match_stale_pairs(now: datetime) -> Q:
    """Return a condition for the pairs whose last read is too old. Their health is unknown (rule 9)."""
    return Q(fresh_until__lt=now)


def match_project_locations(project_locations: Iterable[ProjectLocation]) -> Q:
    """Return a condition for the pairs that have a volume in any of `project_locations`."""
    projects_by_location = defaultdict(list)
    for project_location in project_locations:
        projects_by_location[project_location.location].append(project_location.project)
    condition = Q(key="")  # matches no pair
    for location, projects in projects_by_location.items():
        condition |= Q(source_location=location, source_project__in=projects)
        condition |= Q(destination_location=location, destination_project__in=projects)
    return condition
