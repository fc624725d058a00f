"""Acknowledgements, the history of problems, objectives and alert states."""

from datetime import datetime
from typing import Self

from django.db import models

from replication.groups.models import Group
from replication.inventory.domain.objectives import ObjectiveSettings
from replication.inventory.models.pairs import Pair


class Acknowledgement(models.Model):
    """An operator's assignment of a problem to an owner, which silences its alert until `expires_at`."""

    problem_key = models.TextField(primary_key=True)
    owner = models.TextField()
    note = models.TextField()
    created_by = models.TextField()
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    # The result of `get_problem_fingerprints`. The acknowledgement applies only while the problem has no others.
    fingerprints = models.JSONField()


class ProblemOccurrenceQuerySet(models.QuerySet["ProblemOccurrence"]):
    def ongoing(self) -> Self:
        return self.filter(ended_at=None)

    def changed_since(self, since: datetime) -> Self:
        """Select those that started, grew or ended at or after `since`, the latest first."""
        return self.filter(changed_at__gte=since).order_by("-changed_at", "id")


class ProblemOccurrence(models.Model):
    """One problem, from the first poll that detected it to the first poll that did not."""

    problem_key = models.TextField()
    title = models.TextField()
    # These three hold the values from when the problem was worst.
    severity = models.TextField()
    message = models.TextField()
    pair_count = models.PositiveIntegerField()
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, db_index=True)
    # When it started, last grew, became unverified or ended.
    changed_at = models.DateTimeField(db_index=True)
    # While it is ongoing: the pair keys, project location names or project ids that it affects.
    subjects = models.JSONField(default=list)
    # It is no longer detected, but one of `subjects` is unreadable.
    is_unverified = models.BooleanField(default=False)

    objects = ProblemOccurrenceQuerySet.as_manager()


class Objective(models.Model):
    """The RPO target and drill interval that were set for one pair or group. Null means the inherited value."""

    # `pair:KEY` or `group:ID`.
    scope = models.TextField(primary_key=True)
    rpo_target_seconds = models.PositiveIntegerField(null=True)
    drill_interval_days = models.PositiveIntegerField(null=True)

    @classmethod
    def get_for_subject(cls, subject: Pair | Group) -> Objective:
        """Return the row of `subject`, or an unsaved empty one if it has none."""
        scope = f"pair:{subject.key}" if isinstance(subject, Pair) else subject.scope
        return cls.objects.filter(scope=scope).first() or cls(scope=scope)

    @property
    def settings(self) -> ObjectiveSettings:
        return ObjectiveSettings(self.rpo_target_seconds, self.drill_interval_days)


class Alert(models.Model):
    """The serialized `AlertState` of the problem with this key."""

    key = models.TextField(primary_key=True)
    state = models.JSONField()
