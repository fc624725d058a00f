"""The operations on a request. Each redirects to the job that it starts, or else back to the request's page."""

from collections.abc import Callable, Mapping

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.authentication.reauthentication import is_recently_authenticated, redirect_to_reauthentication
from replication.common.errors import DomainError
from replication.common.http.forms import validate_form
from replication.failover.forms import DecisionForm
from replication.failover.services.approvals import (
    add_ticket,
    approve_request,
    commit_request,
    reject_request,
    withdraw_request,
)
from replication.failover.services.break_glass import review_break_glass, use_break_glass
from replication.jobs.models import Job
from replication.plans.models import FailoverRequest

type _Operation = Callable[[FailoverRequest, User, Mapping[str, str]], Job | None]


def _as_decision_view(
    *, requires_reauthentication: bool = False, error_query: str = ""
) -> Callable[[_Operation], Callable[..., HttpResponseBase]]:
    """Turn an operation on a request, a user and the cleaned `DecisionForm` into a POST view.

    The view admits any viewer: the service checks the role, so that the denial's audit entry names the request.
    After an error, `error_query` is appended to the URL of the request's page.
    """

    def decorate(operation: _Operation) -> Callable[..., HttpResponseBase]:
        @require_POST
        @role_required(Role.VIEWER)
        def run_operation(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
            failover_request = get_object_or_404(FailoverRequest, id=id)
            page_url = failover_request.get_absolute_url()
            if requires_reauthentication and not is_recently_authenticated(request):
                return redirect_to_reauthentication(request, page_url)
            form = DecisionForm(request.POST)
            try:
                validate_form(form)
                job = operation(failover_request, request.user, form.cleaned_data)
            except DomainError as error:
                messages.error(request, str(error))
                return redirect(page_url + error_query)
            return redirect(job or page_url)

        return run_operation

    return decorate


@_as_decision_view(requires_reauthentication=True)
def submit_approval(failover_request: FailoverRequest, user: User, data: Mapping[str, str]) -> Job | None:
    return approve_request(failover_request, user=user, digest=data["digest"], comment=data["comment"])


@_as_decision_view()
def submit_rejection(failover_request: FailoverRequest, user: User, data: Mapping[str, str]) -> None:
    reject_request(failover_request, user=user, comment=data["comment"])


@_as_decision_view()
def submit_commit(failover_request: FailoverRequest, user: User, data: Mapping[str, str]) -> Job | None:
    return commit_request(failover_request, user=user, digest=data["digest"])


@_as_decision_view()
def submit_withdrawal(failover_request: FailoverRequest, user: User, data: Mapping[str, str]) -> None:
    withdraw_request(failover_request, user=user)


@_as_decision_view()
def submit_ticket(failover_request: FailoverRequest, user: User, data: Mapping[str, str]) -> None:
    add_ticket(failover_request, user=user, ticket=data["ticket"])


@_as_decision_view(requires_reauthentication=True, error_query="?glass")
def submit_break_glass(failover_request: FailoverRequest, user: User, data: Mapping[str, str]) -> Job | None:
    return use_break_glass(failover_request, user=user, digest=data["digest"], reason=data["comment"])


@_as_decision_view()
def submit_break_glass_review(failover_request: FailoverRequest, user: User, data: Mapping[str, str]) -> None:
    review_break_glass(failover_request, user=user, comment=data["comment"])
