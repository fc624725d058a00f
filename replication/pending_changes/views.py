"""Confirming and declining a pending change. Every settings page lists them."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.authentication.reauthentication import is_recently_authenticated, redirect_to_reauthentication
from replication.common.errors import DomainError
from replication.pending_changes.services import confirm_change, decline_change

CHANGE_PENDING_MESSAGE = "Nothing has changed yet. A second admin must confirm this, under Settings."


@require_POST
@role_required(Role.ADMIN)
def confirm_pending_change(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    if not is_recently_authenticated(request):
        return redirect_to_reauthentication(request, reverse("policies"))
    try:
        confirm_change(id, user=request.user)
    except DomainError as error:
        messages.error(request, str(error), extra_tags=error.code)
    else:
        messages.info(request, "The change is made.")
    return redirect("policies")


@require_POST
@role_required(Role.ADMIN)
def decline_pending_change(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    try:
        decline_change(id, user=request.user)
    except DomainError as error:
        messages.error(request, str(error), extra_tags=error.code)
    return redirect("policies")
