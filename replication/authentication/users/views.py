"""The admin's pages for users. A recent authentication is required before a form is shown, and when it is posted."""

from collections.abc import Callable
from functools import wraps

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.accounts.selectors import get_users_with_credentials
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.authentication.reauthentication import is_recently_authenticated, redirect_to_reauthentication
from replication.authentication.secret_pages import pop_secret_page, redirect_to_secret_page
from replication.authentication.users.domain import ChangeStatus, UserChangeResult
from replication.authentication.users.forms import UserCreationForm, UserEmailForm, UserRolesForm, UserSearchForm
from replication.authentication.users.services import (
    change_email,
    change_roles,
    deactivate_user,
    generate_one_time_password,
    invite_user,
    reactivate_user,
    reset_authenticator,
    reset_password,
)
from replication.common.errors import DomainError
from replication.common.http.forms import add_domain_error, get_post_data

_PAGE_SIZE = 50
_FIELDS_BY_ERROR_CODE = {"invalid_username": "username", "name_taken": "username", "invalid_email": "email"}


@role_required(Role.ADMIN)
def list_users(request: AuthenticatedHttpRequest) -> HttpResponse:
    form = UserSearchForm(request.GET)
    query = form.cleaned_data["q"] if form.is_valid() else ""
    users = get_users_with_credentials().filter(Q(username__icontains=query) | Q(email__icontains=query))
    page = Paginator(users, _PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"page": page, "form": UserSearchForm(initial={"q": query}), "provider": settings.OIDC}
    return render(request, "authentication/users/list.html", context)


@role_required(Role.ADMIN)
def create_user(request: AuthenticatedHttpRequest) -> HttpResponse:
    if not is_recently_authenticated(request):
        return redirect_to_reauthentication(request)
    form = UserCreationForm(get_post_data(request))
    if form.is_valid():
        data = form.cleaned_data
        password = generate_one_time_password()
        try:
            account, result = invite_user(data["username"], data["email"], data["roles"], password, user=request.user)
        except DomainError as error:
            add_domain_error(form, error, _FIELDS_BY_ERROR_CODE)
        else:
            message = f"{account.username} is added."
            if result:
                message += f" {_format_result(result)}"
            return _redirect_to_one_time_password(request, account, password, message)
    return render(request, "authentication/users/create.html", {"form": form})


@role_required(Role.ADMIN)
def show_user(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    account = get_object_or_404(get_users_with_credentials(), pk=id)
    if password_page := pop_secret_page(request):
        return password_page
    if not is_recently_authenticated(request):
        return redirect_to_reauthentication(request)
    return _render_user(request, account)


def _user_operation(view: Callable[[AuthenticatedHttpRequest, User], HttpResponse]) -> Callable[..., HttpResponseBase]:
    """Decorate a POST view that changes a user. It receives that user, and a `DomainError` is shown on their page."""

    @require_POST
    @role_required(Role.ADMIN)
    @wraps(view)
    def wrapper(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
        account = get_object_or_404(get_users_with_credentials(), pk=id)
        if not is_recently_authenticated(request):
            return redirect_to_reauthentication(request, account.get_absolute_url())
        try:
            return view(request, account)
        except DomainError as error:
            return _render_user(request, account, error=error)

    return wrapper


@_user_operation
def update_roles(request: AuthenticatedHttpRequest, account: User) -> HttpResponse:
    form = UserRolesForm(request.POST)
    if not form.is_valid():
        return _render_user(request, account, roles_form=form)
    result = change_roles(account.pk, grant=form.granted_roles, remove=form.removed_roles, user=request.user)
    return _redirect_to_user(request, account, _format_result(result) if result else "Those are the roles already.")


@_user_operation
def update_email(request: AuthenticatedHttpRequest, account: User) -> HttpResponse:
    form = UserEmailForm(request.POST)
    if form.is_valid():
        try:
            result = change_email(account.pk, form.cleaned_data["email"], user=request.user)
        except DomainError as error:
            add_domain_error(form, error, _FIELDS_BY_ERROR_CODE)
        else:
            message = _format_result(result) if result else "That is the address already."
            return _redirect_to_user(request, account, message)
    return _render_user(request, account, email_form=form)


@_user_operation
def submit_password_reset(request: AuthenticatedHttpRequest, account: User) -> HttpResponse:
    password = generate_one_time_password()
    result = reset_password(account.pk, password, user=request.user)
    return _redirect_to_one_time_password(request, account, password, _format_result(result))


@_user_operation
def submit_authenticator_reset(request: AuthenticatedHttpRequest, account: User) -> HttpResponse:
    return _redirect_to_user(request, account, _format_result(reset_authenticator(account.pk, user=request.user)))


@_user_operation
def submit_deactivation(request: AuthenticatedHttpRequest, account: User) -> HttpResponse:
    return _redirect_to_user(request, account, _format_result(deactivate_user(account.pk, user=request.user)))


@_user_operation
def submit_reactivation(request: AuthenticatedHttpRequest, account: User) -> HttpResponse:
    return _redirect_to_user(request, account, _format_result(reactivate_user(account.pk, user=request.user)))


def _render_user(
    request: AuthenticatedHttpRequest,
    account: User,
    *,
    roles_form: UserRolesForm | None = None,
    email_form: UserEmailForm | None = None,
    error: DomainError | None = None,
) -> HttpResponse:
    context = {
        "account": account,
        "roles_form": roles_form or UserRolesForm(initial={"roles": account.roles, "displayed_roles": account.roles}),
        "email_form": email_form or UserEmailForm(initial={"email": account.email}),
        "error": error,
    }
    return render(request, "authentication/users/detail.html", context)


def _format_result(result: UserChangeResult) -> str:
    if result.status is ChangeStatus.APPLIED:
        return f"Done: {result.description}."
    message = f"Nothing changes until a second admin confirms this: {result.description}."
    if username := result.sole_confirmer_name:
        message += f" Only {username} can. If they cannot sign in, run mirrordeck resetuser {username} on the server."
    return message


def _redirect_to_user(request: AuthenticatedHttpRequest, account: User, message: str) -> HttpResponse:
    messages.success(request, message)
    # The admin may have removed their own admin role.
    request.user.refresh_from_db()
    return redirect(account if request.user.has_role[Role.ADMIN] else "account")


def _redirect_to_one_time_password(
    request: AuthenticatedHttpRequest, account: User, password: str, message: str
) -> HttpResponse:
    context = {"username": account.username, "password": password, "result_message": message}
    template_name = "authentication/users/one_time_password.html"
    return redirect_to_secret_page(request, account.get_absolute_url(), template_name, context)
