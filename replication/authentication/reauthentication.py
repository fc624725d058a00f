"""The time of a session's last authentication, and the redirect that renews it."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

from django.contrib import messages
from django.http import HttpRequest, HttpResponseRedirect
from django.urls import reverse
from django.utils import timezone

from replication.authentication.domain import is_recent_authentication

# Session keys that hold a Unix time.
AUTHENTICATED_AT_KEY = "proved_at"
SSO_RETURNED_AT_KEY = "returned_at"
_SAVED_FORM_KEY = "saved_form"


def is_recently_authenticated(request: HttpRequest) -> bool:
    return is_recent_authentication(get_session_time(request, AUTHENTICATED_AT_KEY), timezone.now())


def redirect_to_reauthentication(request: HttpRequest, return_url: str = "") -> HttpResponseRedirect:
    """Redirect to re-authentication, which returns to `return_url`, by default the current URL.

    A posted form is saved in the session, and the page at `return_url` restores it.
    """
    return_url = return_url or request.get_full_path()
    if request.method == "POST":
        fields = {name: values for name, values in request.POST.lists() if name != "csrfmiddlewaretoken"}
        request.session[_SAVED_FORM_KEY] = {"page": urlsplit(return_url).path, "action": request.path, "fields": fields}
        messages.error(
            request,
            "Nothing was changed. Confirm that it is you, then submit again. Your input is kept.",
            extra_tags="reauthentication_required",
        )
    return HttpResponseRedirect(reverse("reauthenticate", query={"next": return_url}))


def pop_saved_form(request: HttpRequest) -> object:
    """Return and delete the form that was saved for this page. Return None until the user has re-authenticated."""
    if request.method != "GET" or "HX-Request" in request.headers:
        return None
    is_for_this_page = request.session.get(_SAVED_FORM_KEY, {}).get("page") == request.path
    if is_for_this_page and is_recently_authenticated(request):
        return request.session.pop(_SAVED_FORM_KEY)
    return None


def get_session_time(request: HttpRequest, key: str) -> datetime | None:
    timestamp = request.session.get(key)
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None


def set_session_time(request: HttpRequest, key: str) -> None:
    """Store the current time under `key`."""
    request.session[key] = timezone.now().timestamp()


def record_authentication_time(request: HttpRequest, **_: object) -> None:
    """Receive `user_logged_in`. `AccountAdapter.post_login` then replaces the time with the actual one, or None."""
    set_session_time(request, AUTHENTICATED_AT_KEY)
