"""The policies page: listing, setting and removing policies, and confirming label changes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.authentication.reauthentication import is_recently_authenticated, redirect_to_reauthentication
from replication.common.errors import DomainError
from replication.common.formatting import format_count
from replication.failover.forms import LabelConfirmationForm, PolicyForm
from replication.failover.selectors.approvals import describe_policy_scope, list_usernames_with_role
from replication.failover.services.policies import set_policy
from replication.groups.domain.label_changes import LabelChange
from replication.groups.selectors.label_changes import get_affected_pairs_by_scope, list_label_changes
from replication.groups.selectors.members import get_pair_keys_with_labels
from replication.groups.services.label_confirmation import confirm_label_changes
from replication.pending_changes.views import CHANGE_PENDING_MESSAGE
from replication.plans.domain.actions import ACTIONS
from replication.plans.domain.policy import ApprovalRequirement, get_default_requirement
from replication.plans.models import Policy

LABEL_CHANGES_PER_PAGE = 500


@dataclass(frozen=True)
class PolicyRow:
    """The policies that have the same scope and requirement."""

    scope_description: str
    requirement: ApprovalRequirement
    policies: list[Policy]
    # The scope is a label that no pair has. A mistyped label protects nothing.
    is_unused: bool
    label_change_count: int


@role_required(Role.VIEWER)
def show_policies(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = PolicyForm(request.POST if request.method == "POST" else None)
    error_message = ""
    if form.is_valid():
        action_names = list(dict.fromkeys(form.cleaned_data["actions"]))
        try:
            return _save_policy(request, action_names, form.get_scope(), form.get_requirement())
        except DomainError as error:
            error_message = str(error)
    label_changes = list_label_changes()
    context = {
        **_build_label_change_context(label_changes, request.GET.get("page")),
        "rows": _build_policy_rows(label_changes),
        "default_rows": _build_default_rows(),
        "approvers": list_usernames_with_role(Role.APPROVER),
        "form": form,
        "error": error_message,
    }
    return render(request, "failover/policies.html", context)


def _build_policy_rows(label_changes: Sequence[LabelChange]) -> list[PolicyRow]:
    policies_by_row = defaultdict(list)
    for policy in sorted(Policy.objects.order_by("-approver_count", "id"), key=lambda policy: policy.scope):
        policies_by_row[policy.scope, policy.requirement].append(policy)
    affected_pairs_by_scope = get_affected_pairs_by_scope(label_changes)
    rows = []
    for (scope, requirement), policies in policies_by_row.items():
        selector = policies[0].label_selector
        rows.append(
            PolicyRow(
                scope_description=describe_policy_scope(scope),
                requirement=requirement,
                policies=policies,
                is_unused=bool(selector) and not any(get_pair_keys_with_labels([selector])),
                label_change_count=len(affected_pairs_by_scope.get(scope, ())),
            )
        )
    return rows


def _build_default_rows() -> list[tuple[ApprovalRequirement, list[str]]]:
    action_names_by_requirement = defaultdict(list)
    for action_name in ACTIONS:
        action_names_by_requirement[get_default_requirement(action_name)].append(action_name)
    return list(action_names_by_requirement.items())


def _build_label_change_context(label_changes: Sequence[LabelChange], page_number: str | None) -> dict[str, object]:
    page = Paginator(label_changes, LABEL_CHANGES_PER_PAGE).get_page(page_number)
    rows_by_effect = defaultdict(list)
    for change in page:
        rows_by_effect[change.loosened_safeguards].append((change, f"{change.pair_key}:{change.digest}"))
    return {
        "page": page,
        "label_changes": list(rows_by_effect.items()),
        "all_tokens": " ".join(token for rows in rows_by_effect.values() for _, token in rows),
    }


@require_POST
@role_required(Role.ADMIN)
def remove_policy(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    """Remove every policy in the same `PolicyRow` as the policy `id`."""
    policy = get_object_or_404(Policy, id=id)
    row_policies = Policy.objects.for_scope(policy.scope).filter(
        approver_count=policy.approver_count, requires_ticket=policy.requires_ticket
    )
    action_names = list(row_policies.order_by("id").values_list("action_name", flat=True))
    try:
        return _save_policy(request, action_names, policy.scope, requirement=None)
    except DomainError as error:
        messages.error(request, str(error))
        return redirect("policies")


def _save_policy(
    request: AuthenticatedHttpRequest, action_names: list[str], scope: str, requirement: ApprovalRequirement | None
) -> HttpResponse:
    if not is_recently_authenticated(request):
        return redirect_to_reauthentication(request, reverse("policies"))
    if set_policy(user=request.user, action_names=action_names, scope=scope, requirement=requirement):
        messages.info(request, "The policy is changed. That holds for waiting requests too.")
    else:
        messages.info(request, CHANGE_PENDING_MESSAGE)
    return redirect("policies")


@require_POST
@role_required(Role.ADMIN)
def confirm_labels(request: AuthenticatedHttpRequest) -> HttpResponse:
    if not is_recently_authenticated(request):
        return redirect_to_reauthentication(request, reverse("policies"))
    form = LabelConfirmationForm(request.POST)
    digests_by_pair = form.get_digests_by_pair() if form.is_valid() else {}
    try:
        confirmed_count = confirm_label_changes(digests_by_pair, user=request.user)
    except DomainError as error:
        messages.error(request, str(error))
        return redirect("policies")
    message = f"Confirmed {format_count(confirmed_count, 'label change')}. That holds for waiting requests too."
    if skipped_count := len(digests_by_pair) - confirmed_count:
        message += f" Skipped {skipped_count:,} that changed after the page was loaded."
    messages.info(request, message)
    return redirect("policies")
