"""Middleware that requires a signed-in user and disables caching."""

from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRefresh

from replication.accounts.models import User
from replication.authentication.reauthentication import SSO_RETURNED_AT_KEY

# The only pages that a session with a one-time password may open.
_ONE_TIME_PASSWORD_URL_NAMES = ("password", "sign-out")
_PERMANENT_ERRORS = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class SignInMiddleware(LoginRequiredMiddleware):
    """Unless a view has `login_not_required`, it needs a signed-in user who has replaced any one-time password."""

    def process_view(
        self,
        request: HttpRequest,
        view_func: Callable[..., HttpResponseBase],
        view_args: tuple[object, ...],
        view_kwargs: dict[str, object],
    ) -> HttpResponseBase | None:
        response = super().process_view(request, view_func, view_args, view_kwargs)
        user = request.user
        if isinstance(user, User) and user.must_change_password:
            if SSO_RETURNED_AT_KEY in request.session:
                # Not saved. This session came from single sign-on, so it never used the one-time password.
                user.must_change_password = False
            elif getattr(view_func, "login_required", True) and not _allows_one_time_password(request.path):
                response = redirect("password")
        if response is None or "HX-Request" not in request.headers:
            return response
        # This request may have been sent before the session key changed. Django must not delete the new cookie.
        request.COOKIES.pop(settings.SESSION_COOKIE_NAME, None)
        # Reload the page, since htmx would otherwise insert the sign-in form into it.
        return HttpResponseClientRefresh()

    def handle_no_permission(
        self, request: HttpRequest, view_func: Callable[..., HttpResponseBase]
    ) -> HttpResponseRedirect:
        """After a POST, sign-in returns to the form's page, because the form's action may respond to GET with 405."""
        referrer = request.headers.get("Referer", "")
        if request.method == "POST" and url_has_allowed_host_and_scheme(referrer, request.get_host()):
            return redirect_to_login(urlsplit(referrer)._replace(scheme="", netloc="").geturl())
        return super().handle_no_permission(request, view_func)

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if "HX-Request" in request.headers and response.status_code in _PERMANENT_ERRORS:
            # Reload to show the error page, since a live page would otherwise poll for ever.
            response["HX-Refresh"] = "true"
        # The Back button must never show an outdated replication direction as current.
        add_never_cache_headers(response)
        return response


def _allows_one_time_password(path: str) -> bool:
    return any(path == reverse(url_name) for url_name in _ONE_TIME_PASSWORD_URL_NAMES)
