"""What the policies require of a plan, and which approvals of a request count."""

from datetime import datetime

from django.utils import timezone

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.accounts.selectors import get_users_with_role
from replication.audit.domain.attribution import parse_approvers
from replication.groups.domain.safeguards import LabelledPair
from replication.groups.models import Group
from replication.groups.selectors.label_changes import list_effective_labels, load_safeguards
from replication.plans.domain.approval import (
    ApprovalStatus,
    compute_approval_status,
    flag_counted_approvals,
    is_approval_unexpired,
)
from replication.plans.domain.plan import Plan
from replication.plans.domain.policy import ApprovalRequirement
from replication.plans.models import FailoverRequest, Policy, Review


def get_approval_requirement(plan: Plan) -> ApprovalRequirement:
    """Return what the current policies require, by the stricter of each pair's confirmed and current labels."""
    safeguards = load_safeguards()
    pairs = list_effective_labels(plan.pairs_by_key) if safeguards.label_keys else []
    for pair_key in plan.pairs_by_key.keys() - {pair.key for pair in pairs}:
        pair_plan = plan.pairs_by_key[pair_key]
        pairs.append(LabelledPair(pair_key, (pair_plan.source, pair_plan.destination), frozenset()))
    return safeguards.get_requirement(plan.action_name, pairs)


def describe_policy_scope(scope: str) -> str:
    """Return a noun phrase for a value of `Policy.scope`."""
    if scope == Policy.EVERYTHING:
        return "every pair"
    kind, _, value = scope.partition(":")
    name = Group.objects.get(id=value).name if kind == "group" else value
    return f"the {kind} {name}"


def list_usernames_with_role(role: Role, *, excluded_user_id: int | None = None) -> list[str]:
    users = get_users_with_role(role)
    if excluded_user_id is not None:
        users = users.exclude(pk=excluded_user_id)
    return list(users.order_by("username").values_list("username", flat=True))


def get_approval_status(request: FailoverRequest, now: datetime) -> ApprovalStatus:
    reviews = request.reviews.filter(is_approved=True, digest=request.digest)
    return compute_approval_status(
        plan=request.plan,
        requirement=get_approval_requirement(request.plan),
        eligible_approvers=list_usernames_with_role(Role.APPROVER, excluded_user_id=request.requester_id),
        approvals=reviews.values_list("reviewer__username", "created_at"),
        ticket=request.ticket,
        now=now,
    )


def get_initial_approval_status(plan: Plan, user: User) -> ApprovalStatus:
    """Return the status that a request for `plan` would have if `user` submitted it now."""
    eligible_approvers = list_usernames_with_role(Role.APPROVER, excluded_user_id=user.pk)
    return ApprovalStatus(get_approval_requirement(plan), eligible_approvers, expiry_by_approver={})


def can_review_break_glass(request: FailoverRequest, user: User) -> bool:
    """Return False for the requester, unless there is no other approver.

    Without that exception the banner could never be cleared, and would hide the next break-glass.
    """
    return request.requester_id != user.pk or not list_usernames_with_role(Role.APPROVER, excluded_user_id=user.pk)


def list_reviews(request: FailoverRequest) -> list[tuple[Review, bool]]:
    """Return each review with whether it counts now or, if `request` is closed, counted then. A rejection counts."""
    reviews = list(request.reviews.all())
    approvals = [review for review in reviews if review.is_approved]
    counted_approvers = _list_counted_approvers(request, approvals) if approvals else []
    flags = flag_counted_approvals([review.reviewer_name for review in approvals], counted_approvers)
    is_counted_by_approval = dict(zip(approvals, flags, strict=True))
    return [(review, is_counted_by_approval.get(review, True)) for review in reviews]


def _list_counted_approvers(request: FailoverRequest, approvals: list[Review]) -> list[str]:
    if request.closed_at is None:
        return list(get_approval_status(request, timezone.now()).expiry_by_approver)
    if request.status == FailoverRequest.Status.APPROVED and not request.break_glass_reason:
        return parse_approvers(request.close_reason)
    return [
        review.reviewer_name
        for review in approvals
        if is_approval_unexpired(request.plan, review.created_at, request.closed_at)
    ]
