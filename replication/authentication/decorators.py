"""Authorization for views. Services check roles again themselves."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate

from django.http import HttpRequest, HttpResponseBase
from django_htmx.middleware import HtmxDetails

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.transaction import authorize_and_audit
from replication.common.errors import DomainError
from replication.common.http.errors import render_error_page


class AuthenticatedHttpRequest(HttpRequest):
    """The type of a request that has passed `SignInMiddleware`."""

    user: User
    htmx: HtmxDetails


type AuthenticatedView[**P] = Callable[Concatenate[AuthenticatedHttpRequest, P], HttpResponseBase]


def role_required[**P](role: Role) -> Callable[[AuthenticatedView[P]], Callable[..., HttpResponseBase]]:
    """Return a view decorator that responds with 403, and audits the refusal, unless the user has `role`."""

    def decorator(view: AuthenticatedView[P]) -> Callable[..., HttpResponseBase]:
        @wraps(view)
        def wrapper(request: AuthenticatedHttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponseBase:
            try:
                # The view runs outside this block, since its services audit their own refusals.
                with authorize_and_audit(request.user, role, f"open {request.path}"):
                    pass
            except DomainError as error:
                return render_error_page(request, 403, "Not allowed", str(error))
            return view(request, *args, **kwargs)

        return wrapper

    return decorator
