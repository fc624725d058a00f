"""The views that start a draft: from one pair, a filter, a location, a group or pasted names."""

from collections.abc import Collection

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError
from replication.common.http.forms import format_form_errors
from replication.failover.forms import PastedNamesForm, SuggestedActionForm
from replication.failover.services.drafts import choose_draft_action, create_draft
from replication.failover.views.action_choices import ActionChoice
from replication.groups.models import Group
from replication.groups.selectors.members import get_group_members
from replication.inventory.domain.name_matching import select_pairs
from replication.inventory.forms import PairFilterForm, build_pair_filters
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.pairs import filter_pairs, get_pair_states
from replication.inventory.selectors.volumes import build_pair_index
from replication.plans.domain.actions import PROMOTE, get_recovery_stage


@require_POST
@role_required(Role.OPERATOR)
def start_pair_draft(request: AuthenticatedHttpRequest, key: str) -> HttpResponse:
    pair = get_object_or_404(Pair, key=key)
    return redirect_to_new_draft(request, [pair.key], error_url="pairs")


@require_POST
@role_required(Role.OPERATOR)
def start_filter_draft(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = PairFilterForm(request.GET)
    pair_keys = []
    if form.is_valid():
        now = timezone.now()
        pair_keys = list(filter_pairs(build_pair_filters(form.cleaned_data, now), now).values_list("key", flat=True))
    return redirect_to_new_draft(request, pair_keys, error_url="pairs")


@require_POST
@role_required(Role.OPERATOR)
def start_group_draft(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    """Start a draft for the group's members or, given `next_action`, for those whose next action it is."""
    group = get_object_or_404(Group, id=id)
    form = SuggestedActionForm(request.POST)
    pair_keys = list(get_group_members(group)) if form.is_valid() else []
    if next_action := form.cleaned_data.get("next_action"):
        now = timezone.now()
        pairs = get_pair_states(pair_keys)
        pair_keys = [key for key, pair in pairs.items() if get_recovery_stage(pair, now) == next_action]
    return redirect_to_new_draft(request, pair_keys, error_url=group.get_absolute_url(), group=group)


@require_POST
@role_required(Role.OPERATOR)
def start_location_failover(request: AuthenticatedHttpRequest) -> HttpResponse:
    """Start a promote of every pair whose source is in one location. The draft starts at the checks."""
    form = PairFilterForm(request.POST)
    pairs = [row.state for row in Pair.objects.outbound_from(form.cleaned_data["source"])] if form.is_valid() else []
    kept_volumes = ActionChoice(PROMOTE, pairs).kept_volumes
    try:
        draft = create_draft(user=request.user, pair_keys=list(kept_volumes))
        choose_draft_action(draft, user=request.user, goal=PROMOTE.goal, kept_volumes=kept_volumes)
    except DomainError as error:
        messages.error(request, str(error))
        return redirect("topology")
    return redirect(draft)


@role_required(Role.OPERATOR)
def select_pairs_by_name(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = PastedNamesForm(request.POST if request.method == "POST" else None)
    errors = [format_form_errors(form)] if form.errors else []
    if form.is_valid():
        selection = select_pairs(form.cleaned_data["names"], build_pair_index())
        if not selection.errors:
            for note in selection.notes:
                messages.info(request, note)
            return redirect_to_new_draft(request, list(selection.pair_keys), error_url="paste")
        errors = [str(error) for error in selection.errors]
    return render(request, "failover/select_by_name.html", {"form": form, "errors": errors})


def redirect_to_new_draft(
    request: AuthenticatedHttpRequest, pair_keys: Collection[str], *, error_url: str, group: Group | None = None
) -> HttpResponse:
    """Create a draft with the action that `request` suggests. `error_url` is a path or a URL name."""
    form = SuggestedActionForm(request.POST)
    suggested_action = form.get_action() if form.is_valid() else None
    try:
        draft = create_draft(user=request.user, pair_keys=pair_keys, suggested_action=suggested_action, group=group)
    except DomainError as error:
        messages.error(request, str(error))
        return redirect(error_url)
    return redirect(draft)
