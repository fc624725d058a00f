"""Setting the RPO target and drill interval of a pair or a group."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.errors import DomainError
from replication.common.http.forms import add_domain_error
from replication.groups.models import Group
from replication.groups.selectors.members import get_group_members
from replication.inventory.domain.objectives import ObjectiveSettings, describe_unattainable_targets
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.lag_history import count_unattainable_targets
from replication.monitoring.forms import ObjectivesForm
from replication.monitoring.services.objectives import set_objectives

_FIELDS_BY_ERROR_CODE = {"rpo_target_out_of_range": "objective", "rpo_target_exceeds_group": "objective"}


@require_POST
@role_required(Role.OPERATOR)
def set_pair_objective(request: AuthenticatedHttpRequest, key: str) -> HttpResponse:
    return _save_objective(request, get_object_or_404(Pair, key=key))


@require_POST
@role_required(Role.OPERATOR)
def set_group_objective(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    return _save_objective(request, get_object_or_404(Group, id=id))


def _save_objective(request: AuthenticatedHttpRequest, subject: Pair | Group) -> HttpResponse:
    form = ObjectivesForm(request.POST)
    if not form.is_valid():
        return _render_form_errors(request, subject, form)
    objectives = ObjectiveSettings(form.cleaned_data["objective"], form.cleaned_data["drill_days"])
    try:
        set_objectives(subject, objectives, user=request.user)
    except DomainError as error:
        add_domain_error(form, error, _FIELDS_BY_ERROR_CODE)
        return _render_form_errors(request, subject, form)
    messages.success(request, "Saved. RPO compliance is measured from the last change of the target.")
    keys = [subject.key] if isinstance(subject, Pair) else get_group_members(subject)
    if unattainable_count := count_unattainable_targets(keys):
        messages.warning(request, describe_unattainable_targets(unattainable_count))
    return redirect(subject)


def _render_form_errors(request: AuthenticatedHttpRequest, subject: Pair | Group, form: ObjectivesForm) -> HttpResponse:
    subject_name = subject.state.display_name if isinstance(subject, Pair) else subject.name
    context = {"form": form, "subject_name": subject_name, "subject_url": subject.get_absolute_url()}
    return render(request, "inventory/objectives.html", context, status=400)
