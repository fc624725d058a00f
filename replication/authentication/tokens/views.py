"""The pages for a user's own API tokens. An admin sees and can revoke every user's."""

from datetime import timedelta

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.authentication.reauthentication import is_recently_authenticated, redirect_to_reauthentication
from replication.authentication.tokens.domain import MAX_TOKEN_LIFETIME, get_grantable_scopes
from replication.authentication.tokens.forms import TokenForm
from replication.authentication.tokens.models import ApiToken
from replication.authentication.tokens.services import create_token, revoke_token
from replication.common.errors import DomainError
from replication.common.http.forms import add_domain_error, get_post_data

_PAGE_SIZE = 50
_EXPIRY_WARNING_PERIOD = timedelta(days=14)
_FIELDS_BY_ERROR_CODE = {"name_taken": "name", "scope_required": "scopes", "role_required": "scopes"}


@role_required(Role.VIEWER)
def list_tokens(request: AuthenticatedHttpRequest) -> HttpResponse:
    now = timezone.now()
    tokens = ApiToken.objects.visible_to(request.user).active_first(now).select_related("owner")
    page = Paginator(tokens, _PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "page": page,
        "rows": [(token, token.get_invalid_reason(now), get_grantable_scopes(token.owner.roles)) for token in page],
        "now": now,
        "expiry_warning_time": now + _EXPIRY_WARNING_PERIOD,
    }
    return render(request, "authentication/tokens/list.html", context)


@role_required(Role.VIEWER)
def add_token(request: AuthenticatedHttpRequest) -> HttpResponse:
    if not is_recently_authenticated(request):
        return redirect_to_reauthentication(request)
    form = TokenForm(get_post_data(request))
    if form.is_valid():
        data = form.cleaned_data
        try:
            token, secret = create_token(
                user=request.user, name=data["name"], scopes=data["scopes"], lifetime=timedelta(days=data["days"])
            )
        except DomainError as error:
            add_domain_error(form, error, _FIELDS_BY_ERROR_CODE)
        else:
            # A redirect would require storing the secret.
            return render(request, "authentication/tokens/created.html", {"token": token, "secret": secret})
    context = {
        "form": form,
        "grantable_scopes": get_grantable_scopes(request.user.roles),
        "max_days": MAX_TOKEN_LIFETIME.days,
    }
    return render(request, "authentication/tokens/create.html", context)


@require_POST
@role_required(Role.VIEWER)
def submit_revocation(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    token = get_object_or_404(ApiToken.objects.visible_to(request.user), id=id)
    revoke_token(token, user=request.user)
    messages.info(request, f"“{token.name}” is revoked. Any request that it filed stays open until it is decided.")
    return redirect("tokens")
