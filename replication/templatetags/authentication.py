"""Template tags for the authentication notices on every page."""

from dataclasses import dataclass

from allauth.mfa.utils import is_mfa_enabled
from django import template
from django.conf import settings

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.accounts.selectors import get_operators_with_password, has_one_time_password
from replication.authentication.reauthentication import pop_saved_form

register = template.Library()
register.simple_tag(pop_saved_form)


@dataclass(frozen=True)
class SsoWarnings:
    provider_name: str
    # No operator could sign in while the provider is down. Only admins are warned.
    lacks_local_operator: bool
    # The user could not re-authenticate while the provider is down.
    lacks_local_credential: bool
    has_one_time_password: bool


@register.simple_tag
def get_sso_warnings(user: User) -> SsoWarnings | None:
    """Return None without single sign-on. Every page calls this: it makes two queries at most, and usually none."""
    if not settings.OIDC:
        return None
    return SsoWarnings(
        provider_name=settings.OIDC.name,
        lacks_local_operator=Role.ADMIN in user.roles and not get_operators_with_password().exists(),
        lacks_local_credential=user.is_privileged and not user.has_usable_password() and not is_mfa_enabled(user),
        has_one_time_password=user.is_privileged and bool(user.password_issued_by) and has_one_time_password(user),
    )
