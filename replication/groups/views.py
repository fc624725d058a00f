"""The pages of groups, and the forms that set and remove locks."""

from collections import Counter

from django.contrib import messages
from django.core.paginator import Paginator
from django.forms import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError
from replication.common.http.forms import validate_form
from replication.failover.selectors.failback import get_failback_progress
from replication.groups.domain.warnings import list_group_warnings
from replication.groups.forms import GroupForm, LockForm, WaveFormSet, get_initial_wave_data
from replication.groups.models import Group, Lock
from replication.groups.selectors.label_changes import get_affected_pairs_by_scope, list_label_changes
from replication.groups.selectors.members import get_group_members, get_group_sizes
from replication.groups.services.groups import delete_group, save_group
from replication.groups.services.locks import remove_lock, set_lock
from replication.inventory.domain.reconciliation import get_effective_state
from replication.inventory.selectors.pairs import get_pair_states, list_pairs_by_key
from replication.pending_changes.views import CHANGE_PENDING_MESSAGE

_GROUPS_PER_PAGE = 25
_PAIRS_PER_PAGE = 50


@role_required(Role.VIEWER)
def list_groups(request: AuthenticatedHttpRequest) -> HttpResponse:
    page = Paginator(Group.objects.all(), _GROUPS_PER_PAGE).get_page(request.GET.get("page"))
    locked_group_ids = set(Lock.objects.values_list("group", flat=True))
    rows = [
        (group, member_count, group.id in locked_group_ids)
        for group, member_count in zip(page, get_group_sizes(page), strict=True)
    ]
    return render(request, "groups/list.html", {"page": page, "rows": rows})


@role_required(Role.VIEWER)
def show_group(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    group = get_object_or_404(Group, id=id)
    now = timezone.now()
    waves = group.waves
    wave_indexes = get_group_members(group)
    pairs = get_pair_states(wave_indexes)
    sorted_keys = sorted(pairs, key=lambda key: (wave_indexes[key], pairs[key].source, key))
    page = Paginator(sorted_keys, _PAIRS_PER_PAGE).get_page(request.GET.get("page"))
    member_counts = Counter(wave_indexes.values())
    wave_sizes = [(wave, member_counts[index]) for index, wave in enumerate(waves)]
    relabelled_pairs = get_affected_pairs_by_scope(list_label_changes())
    context = {
        "group": group,
        "member_count": len(wave_indexes),
        "wave_sizes": wave_sizes,
        "warnings": list_group_warnings(wave_sizes, pairs.values()),
        "label_change_count": len(relabelled_pairs.get(group.scope, ())),
        "lock": Lock.objects.filter(group=group).first(),
        "page": page,
        "rows": [
            (row, get_effective_state(row.state, now), waves[wave_indexes[row.key]].name)
            for row in list_pairs_by_key(list(page), now)
        ],
        "failback_progress": get_failback_progress(pairs.values(), now),
    }
    return render(request, "groups/detail.html", context)


@role_required(Role.OPERATOR)
def edit_group(request: AuthenticatedHttpRequest, id: int | None = None) -> HttpResponse:
    """Edit the group `id`, or create a group if `id` is None."""
    group = get_object_or_404(Group, id=id) if id else Group()
    if request.method != "POST":
        form = GroupForm(initial={"name": group.name, "notes": group.notes})
        initial_waves = [get_initial_wave_data(wave) for wave in group.waves]
        context = {"group": group, "form": form, "wave_forms": WaveFormSet(initial=initial_waves), "has_errors": False}
        return render(request, "groups/edit.html", context)

    form = GroupForm(request.POST)
    wave_forms = WaveFormSet(request.POST)
    if form.is_valid() and wave_forms.is_valid():
        name = form.cleaned_data["name"]
        notes = form.cleaned_data["notes"]
        try:
            is_applied = save_group(group, user=request.user, name=name, notes=notes, waves=wave_forms.rules)
        except DomainError as error:
            field_name = "name" if error.code == "duplicate_group_name" else None
            form.add_error(field_name, ValidationError(str(error), code=error.code))
        else:
            if not is_applied:
                messages.info(request, CHANGE_PENDING_MESSAGE)
            for note in wave_forms.notes:
                messages.info(request, note)
            return redirect(group)
    context = {"group": group, "form": form, "wave_forms": wave_forms, "has_errors": True}
    return render(request, "groups/edit.html", context)


@role_required(Role.OPERATOR)
@require_POST
def submit_group_deletion(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    group = get_object_or_404(Group, id=id)
    try:
        delete_group(group, user=request.user)
    except DomainError as error:
        messages.error(request, str(error))
        return redirect("edit-group", id)
    return redirect("groups")


@require_POST
@role_required(Role.ADMIN)
def submit_lock(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = LockForm(request.POST)
    try:
        validate_form(form)
        set_lock(form.cleaned_data["scope"], user=request.user, reason=form.cleaned_data["reason"])
    except DomainError as error:
        messages.error(request, str(error))
        return redirect("jobs")
    return _redirect_to_scope(form.cleaned_data["scope"])


@require_POST
@role_required(Role.ADMIN)
def submit_lock_removal(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = LockForm(request.POST)
    try:
        validate_form(form)
        is_applied = remove_lock(form.cleaned_data["scope"], user=request.user)
    except DomainError as error:
        messages.error(request, str(error))
        return redirect("jobs")
    if not is_applied:
        messages.info(request, CHANGE_PENDING_MESSAGE)
    return _redirect_to_scope(form.cleaned_data["scope"])


def _redirect_to_scope(scope: str) -> HttpResponse:
    """Redirect to the page that shows the lock of `scope`."""
    match scope.partition(":"):
        case "pair", _, pair_key:
            return redirect("pair", pair_key)
        case "group", _, group_id:
            return redirect("group", group_id)
        case _:
            return redirect("jobs")
