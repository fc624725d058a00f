"""Pages that show a new secret once. They follow a redirect, so that a reload does not replace the secret."""

import json

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from replication.common.encryption import decrypt_secret, encrypt_secret

# The value includes a template name. Change this key when those templates move, so that older values are ignored.
_SESSION_KEY = "secret_page:2:{path}"


def redirect_to_secret_page(
    request: HttpRequest, path: str, template_name: str, context: dict[str, str]
) -> HttpResponse:
    """Store the page encrypted in the session, and redirect to `path`, whose view calls `pop_secret_page`."""
    request.session[_SESSION_KEY.format(path=path)] = encrypt_secret(json.dumps([template_name, context]))
    return redirect(path)


def pop_secret_page(request: HttpRequest) -> HttpResponse | None:
    """Render and delete the page that is stored for the path of `request`, if there is one."""
    key = _SESSION_KEY.format(path=request.path)
    if request.method != "GET" or key not in request.session:
        return None
    template_name, context = json.loads(decrypt_secret(request.session.pop(key)))
    return render(request, template_name, context)
