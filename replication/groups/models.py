"""Protection groups, readiness snapshots, locks, and label changes that are held back."""

from typing import Self

from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse

from replication.common.serialization import decode_document
from replication.groups.domain.label_changes import replace_label_keys
from replication.groups.domain.locks import GLOBAL_SCOPE, format_group_scope, format_pair_scope
from replication.groups.domain.safeguards import Label, LabelledPair
from replication.groups.domain.waves import WaveRule
from replication.inventory.models.pairs import Pair


class Group(models.Model):
    """A set of pairs that fail over together, in ordered waves."""

    name = models.TextField()
    notes = models.TextField(default="")
    waves_json = models.JSONField(default=list)

    class Meta:
        ordering = [Lower("name")]
        constraints = [models.UniqueConstraint(Lower("name"), name="one_group_per_name")]

    def get_absolute_url(self) -> str:
        return reverse("group", args=[self.id])

    @property
    def waves(self) -> list[WaveRule]:
        return decode_document(list[WaveRule], self.waves_json)

    @property
    def scope(self) -> str:
        return format_group_scope(self.id)


class ReadinessSnapshot(models.Model):
    """The readiness of a location or a group, computed after each poll so that pages only read it."""

    group = models.OneToOneField(Group, models.CASCADE, null=True, related_name="+")
    # The name of a region or zone. It is not a foreign key, because `ProjectLocation` has one row per project.
    location = models.TextField(null=True, unique=True)
    report_json = models.JSONField()
    # True if a location has failed since `report_json` was computed.
    is_invalidated = models.BooleanField(default=False)
    # A group's RPO compliance, which is computed less often than its readiness.
    compliance_json = models.JSONField(null=True)
    compliance_computed_at = models.DateTimeField(null=True)
    # A group's member count, and the waves that it was computed from.
    member_count = models.PositiveIntegerField(default=0)
    waves_json = models.JSONField(null=True)
    # The members at the time of the report, so that a deleted pair is reported even if its labels are deleted too.
    member_keys = models.JSONField(default=list)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(group=None, location__isnull=False) | models.Q(group__isnull=False, location=None),
                name="one_subject_per_readiness_snapshot",
            )
        ]


class LockQuerySet(models.QuerySet["Lock"]):
    def for_scope(self, scope: str) -> Self:
        """Filter by a value of `Lock.scope`."""
        match scope.partition(":"):
            case "pair", _, pair_key:
                return self.filter(pair=pair_key)
            case "group", _, group_id:
                return self.filter(group=int(group_id))
        return self.filter(is_global=True) if scope == GLOBAL_SCOPE else self.none()


class Lock(models.Model):
    """Blocks the overwriting actions on a pair or a group. The global lock pauses all of them instead."""

    pair = models.OneToOneField(Pair, models.PROTECT, null=True, related_name="+")
    group = models.OneToOneField(Group, models.PROTECT, null=True, related_name="+")
    is_global = models.BooleanField(default=False)
    reason = models.TextField()
    created_by = models.TextField()
    created_at = models.DateTimeField()

    objects = LockQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(is_global=True, pair=None, group=None)
                | models.Q(is_global=False, pair__isnull=False, group=None)
                | models.Q(is_global=False, pair=None, group__isnull=False),
                name="one_target_per_lock",
            ),
            models.UniqueConstraint(fields=["is_global"], condition=models.Q(is_global=True), name="one_global_lock"),
        ]

    @property
    def scope(self) -> str:
        """`pair:KEY`, `group:ID` or `GLOBAL_SCOPE`, as forms and pending changes identify the lock."""
        if self.pair_id:
            return format_pair_scope(self.pair_id)
        if self.group_id:
            return format_group_scope(self.group_id)
        return GLOBAL_SCOPE


class LabelHoldQuerySet(models.QuerySet["LabelHold"]):
    def pending(self) -> Self:
        """Return the holds that wait for an admin's confirmation."""
        return self.exclude(pending_since=None)


class LabelHold(models.Model):
    """Confirmed labels that differ from those in Google Cloud. Without a row, a pair's current labels are confirmed."""

    pair = models.OneToOneField(Pair, models.CASCADE, primary_key=True)
    # The label keys that are held. All other keys follow Google Cloud.
    label_keys = models.JSONField()
    # The confirmed labels with those keys, each as [resource, key, value].
    confirmed_labels = models.JSONField()
    # Null if nothing is loosened, and the row only records the labels of a volume that is missing from its listing.
    pending_since = models.DateTimeField(null=True)

    objects = LabelHoldQuerySet.as_manager()

    def apply_confirmed_labels(self, current: LabelledPair) -> LabelledPair:
        return replace_label_keys(current, self.label_keys, [Label(*label) for label in self.confirmed_labels])
