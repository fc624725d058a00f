"""Error pages."""

import sys

from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from structlog.contextvars import get_contextvars


def get_request_id() -> str:
    """Return the id under which the current HTTP request is logged."""
    return str(get_contextvars().get("request_id", ""))


def render_error_page(request: HttpRequest | None, status: int, title: str, message: str) -> HttpResponse:
    """With `request` None, no context processor runs, so the page needs no database."""
    return HttpResponse(render_to_string("error.html", {"title": title, "message": message}, request), status=status)


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "Nothing was changed. If this is the address that people use, set MIRRORDECK_URL to it."
    return render_error_page(None, 400, "That request was not understood", message)


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "Nothing was changed. You may have signed in again since the form was shown. Go back and reload it."
    return render_error_page(request, 403, "That form is out of date", message)


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return render_error_page(request, 404, "There is no such page", "Check the address, or start from the topology.")


def handle_server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(sys.exception(), OperationalError):
        message = (
            "Mirrordeck can send nothing until it is back. Then look at Approvals and Jobs before you repeat anything. "
            "If a failover cannot wait, use your printed runbook."
        )
        return render_error_page(None, 503, "The database is not answering", message)
    message = (
        f"The server's log has the details, under {get_request_id()}. "
        "Look at Approvals and Jobs before you repeat anything."
    )
    return render_error_page(None, 500, "Something went wrong", message)
