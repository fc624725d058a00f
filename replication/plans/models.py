"""Approval policies, wizard drafts, submitted requests and their reviews."""

import threading
import uuid
from functools import lru_cache
from typing import NamedTuple, Self

import msgspec
from django.conf import settings
from django.db import models
from django.urls import reverse

from replication.audit.domain.hash_chain import compute_json_digest
from replication.integrations.netapp.names import VolumeName
from replication.inventory.models.pairs import Pair
from replication.plans.domain.actions import ACTIONS, Action
from replication.plans.domain.approval import PendingRequirement
from replication.plans.domain.plan import Plan
from replication.plans.domain.plan_format import decode_plan
from replication.plans.domain.policy import ApprovalRequirement

UNREVIEWED_BREAK_GLASS = models.Q(break_glass_reason__gt="", break_glass_reviewed_at__isnull=True)
# Decoded plans per process. It must hold one page of a report, or each plan would be evicted before its next use.
PLAN_CACHE_SIZE = 20
_PLAN_DECODE_LOCK = threading.Lock()
_POLICY_FIELDS_BY_SCOPE_KIND = {"group": "group_id", "project": "project_id", "label": "label_selector"}


class PolicyQuerySet(models.QuerySet["Policy"]):
    def for_scope(self, scope: str) -> Self:
        """Filter by a value of `Policy.scope`."""
        return self.filter(**_parse_scope(scope))


class Policy(models.Model):
    """The approval requirement of one action, for a group, a project, a label or, with none of those, every pair."""

    EVERYTHING = "everything"

    action_name = models.TextField()
    group = models.ForeignKey("replication.Group", models.PROTECT, null=True, related_name="policies")
    project_id = models.TextField(default="")
    # `KEY=VALUE`, or `KEY` for any value.
    label_selector = models.TextField(default="")
    approver_count = models.PositiveSmallIntegerField()
    requires_ticket = models.BooleanField()

    objects = PolicyQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(project_id="", label_selector="")
                | models.Q(group=None, project_id="")
                | models.Q(group=None, label_selector=""),
                name="one_scope_per_policy",
            ),
            # Two constraints, because null groups are distinct in a unique index.
            models.UniqueConstraint(fields=["action_name", "group"], name="one_policy_per_group"),
            models.UniqueConstraint(
                fields=["action_name", "project_id", "label_selector"],
                condition=models.Q(group=None),
                name="one_policy_per_scope",
            ),
        ]

    @property
    def scope(self) -> str:
        """`EVERYTHING`, `group:ID`, `project:ID` or `label:SELECTOR`, as audit entries and pending changes store it."""
        for kind, field_name in _POLICY_FIELDS_BY_SCOPE_KIND.items():
            if value := getattr(self, field_name):
                return f"{kind}:{value}"
        return self.EVERYTHING

    @scope.setter
    def scope(self, scope: str) -> None:
        for field_name, value in _parse_scope(scope).items():
            setattr(self, field_name, value)

    @property
    def requirement(self) -> ApprovalRequirement:
        return ApprovalRequirement(self.approver_count, self.requires_ticket)


def _parse_scope(scope: str) -> dict[str, int | str | None]:
    """Return the columns for `scope`. Raise `ValueError` if it is malformed, instead of matching every pair."""
    columns: dict[str, int | str | None] = {"group_id": None, "project_id": "", "label_selector": ""}
    if scope == Policy.EVERYTHING:
        return columns
    kind, _, value = scope.partition(":")
    if kind not in _POLICY_FIELDS_BY_SCOPE_KIND or not value:
        raise ValueError(f"Invalid policy scope: {scope!r}")
    return columns | {_POLICY_FIELDS_BY_SCOPE_KIND[kind]: int(value) if kind == "group" else value}


class Draft(models.Model):
    """The state of the wizard."""

    class Stage(models.IntegerChoices):
        INTENT = 1
        CHECKS = 2
        REVIEW = 3
        CONFIRM = 4

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    created_at = models.DateTimeField(auto_now_add=True)
    pairs = models.ManyToManyField(Pair)
    # The first incomplete stage.
    stage = models.PositiveSmallIntegerField(choices=Stage.choices, default=Stage.INTENT)
    action_name = models.TextField(default="")
    # Volume names by pair key.
    kept_volumes = models.JSONField(default=dict)
    group = models.ForeignKey("replication.Group", models.SET_NULL, null=True)
    # The job that left these pairs unfinished. The plan uses that job's waves, even if the group has changed.
    previous_job = models.ForeignKey("replication.Job", models.SET_NULL, null=True, related_name="+")
    # The plan before and after the user's `PlanOptions`. Both are text, which serves as the cache key:
    # fetching and hashing a large plan is much faster than decoding it.
    checked_plan_json = models.TextField(default="")
    plan_json = models.TextField(default="")
    # The progress of running checks.
    read_pair_count = models.PositiveIntegerField(default=0)
    total_pair_count = models.PositiveIntegerField(default=0)

    def get_absolute_url(self) -> str:
        return self.get_stage_url(self.Stage(self.stage))

    def get_stage_url(self, stage: Draft.Stage) -> str:
        return reverse(f"draft-{stage.name.lower()}", args=[self.id])

    @property
    def checked_plan(self) -> Plan:
        return decode_draft_plan(self.checked_plan_json).plan

    @property
    def plan(self) -> Plan:
        return decode_draft_plan(self.plan_json).plan

    @property
    def digest(self) -> str:
        return decode_draft_plan(self.plan_json).digest if self.plan_json else ""

    def get_kept_volume(self, pair_key: str) -> VolumeName:
        return VolumeName(self.kept_volumes[pair_key])


class DraftPlan(NamedTuple):
    plan: Plan
    digest: str


@lru_cache(maxsize=4)
def decode_draft_plan(json_text: str) -> DraftPlan:
    document = msgspec.json.decode(json_text)
    return DraftPlan(decode_plan(document), compute_json_digest(document))


class FailoverRequestQuerySet(models.QuerySet["FailoverRequest"]):
    def pending(self) -> Self:
        return self.filter(status=FailoverRequest.Status.PENDING).order_by("id")

    def closed(self) -> Self:
        return self.exclude(status=FailoverRequest.Status.PENDING).order_by("-id")

    def with_unreviewed_break_glass(self) -> Self:
        return self.filter(UNREVIEWED_BREAK_GLASS).order_by("id")


class PlanDeferringManager(models.Manager["FailoverRequest"]):
    """Defers `plan_json`, which can be megabytes. `FailoverRequest.plan` loads it through a cache."""

    def get_queryset(self) -> models.QuerySet[FailoverRequest]:
        return super().get_queryset().defer("plan_json")


FailoverRequestManager = PlanDeferringManager.from_queryset(FailoverRequestQuerySet)


class FailoverRequest(models.Model):
    """A submitted, immutable plan, with its requester and reason."""

    class Status(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        REJECTED = "rejected"
        WITHDRAWN = "withdrawn"
        VOID = "void"

    # Unique, so that submitting a draft twice creates one request.
    draft = models.OneToOneField(Draft, models.SET_NULL, null=True, related_name="request")
    requester = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT)
    requester_name = models.TextField()
    created_at = models.DateTimeField()
    pairs = models.ManyToManyField(Pair, related_name="requests")
    action_name = models.TextField()
    title = models.TextField()
    plan_json = models.JSONField()
    digest = models.CharField(max_length=64)
    reason = models.TextField()
    ticket = models.TextField()
    # Empty unless the request was submitted through the API.
    token_name = models.TextField(default="")
    # The API caller's key, and the digest of the body that was sent with it.
    idempotency_key = models.TextField(default="")
    idempotency_digest = models.TextField(default="")
    # If true, the approved request waits until its requester commits it.
    requires_manual_start = models.BooleanField(default=False)
    # The `PendingRequirement` of the latest notification.
    announced_requirement = models.TextField(default=PendingRequirement.APPROVAL.value)
    # Pending until the job starts.
    status = models.TextField(choices=Status.choices, default=Status.PENDING, db_index=True)
    closed_at = models.DateTimeField(null=True)
    close_reason = models.TextField(default="")
    # Workers run the plan only if it has this digest.
    approved_digest = models.CharField(max_length=64, default="")
    # Empty unless the requester started the job without its approvals.
    break_glass_reason = models.TextField(default="")
    break_glass_reviewer_name = models.TextField(default="")
    break_glass_reviewed_at = models.DateTimeField(null=True)
    break_glass_review_comment = models.TextField(default="")

    objects = FailoverRequestManager()

    class Meta:
        base_manager_name = "objects"
        indexes = [
            models.Index(fields=["id"], condition=UNREVIEWED_BREAK_GLASS, name="unreviewed_break_glass"),
            # A search by ticket scans this index and not the rows, each of which holds a plan.
            models.Index(fields=["ticket", "id"], name="request_ticket"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["requester", "idempotency_key"],
                condition=~models.Q(idempotency_key=""),
                name="one_request_per_key",
            )
        ]

    def get_absolute_url(self) -> str:
        return reverse("request", args=[self.id])

    @property
    def action(self) -> Action:
        """The same as `plan.action`, without loading the plan."""
        return ACTIONS[self.action_name]

    @property
    def plan(self) -> Plan:
        with _PLAN_DECODE_LOCK:  # otherwise every worker thread of a new job would decode it concurrently
            return load_stored_plan(self.id, self.digest).plan


class StoredPlan(NamedTuple):
    plan: Plan
    has_expected_digest: bool


@lru_cache(maxsize=PLAN_CACHE_SIZE)
def load_stored_plan(request_id: int, expected_digest: str) -> StoredPlan:
    """Fetch, decode and hash a request's plan. The result is cached, because a plan is large and immutable."""
    document = FailoverRequest.objects.values_list("plan_json", flat=True).get(id=request_id)
    return StoredPlan(decode_plan(document), compute_json_digest(document) == expected_digest)


class Review(models.Model):
    """An approver's decision on the plan with `digest`. An approver whose approval has expired can add another."""

    request = models.ForeignKey(FailoverRequest, models.PROTECT, related_name="reviews")
    reviewer = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT)
    reviewer_name = models.TextField()
    created_at = models.DateTimeField()
    is_approved = models.BooleanField()
    digest = models.CharField(max_length=64)
    comment = models.TextField()

    class Meta:
        ordering = ["id"]
