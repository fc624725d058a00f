"""Queries on users and their credentials."""

from allauth.mfa import app_settings as mfa_settings
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Lower

from replication.accounts.domain.roles import Role
from replication.accounts.models import User


def get_enabled_users() -> QuerySet[User]:
    """Return the users for whom `User.can_sign_in` is true."""
    active_users = User.objects.filter(is_active=True)
    return active_users if settings.DEMO else active_users.filter(is_demo=False)


def get_users_with_role(role: Role) -> QuerySet[User]:
    """Return the enabled users who have `role` or are admins."""
    # This matches the JSON text, because SQLite does not support `contains` on a JSON field.
    return get_enabled_users().filter(Q(roles__icontains=f'"{role}"') | Q(roles__icontains=f'"{Role.ADMIN}"'))


def get_users_with_credentials() -> QuerySet[User]:
    """Return all users, annotated with `has_authenticator` and `sso_subject`. Active users with no role come first."""
    return User.objects.annotate(
        has_authenticator=Exists(Authenticator.objects.filter(user=OuterRef("pk"), type=Authenticator.Type.TOTP)),
        sso_subject=Subquery(_get_sso_identities().filter(user=OuterRef("pk")).values("uid")[:1]),
        has_no_role=Q(roles=[]),
    ).order_by("-is_active", "-has_no_role", Lower("username"))


def find_user_by_identity(issuer: str, subject: str) -> User | None:
    identities = SocialAccount.objects.filter(provider=issuer, uid=subject)
    return User.objects.filter(pk__in=identities.values("user")).first()


def has_sso_identity(user: User) -> bool:
    return _get_sso_identities().filter(user=user).exists()


def has_one_time_password(user: User) -> bool:
    """Read the stored flag, because `SignInMiddleware` clears it on the `user` of a single sign-on session."""
    return User.objects.filter(pk=user.pk, must_change_password=True).exists()


def count_unused_recovery_codes(user: User) -> int:
    """Count the codes without decrypting them, so that this still works after the secret key has changed."""
    recovery_codes = Authenticator.objects.filter(user=user, type=Authenticator.Type.RECOVERY_CODES).first()
    if recovery_codes is None:
        return 0
    return int(mfa_settings.RECOVERY_CODE_COUNT - recovery_codes.data["used_mask"].bit_count())


def get_operators_with_password() -> QuerySet[User]:
    """Return the operators who can sign in while the identity provider is down.

    An authenticator alone cannot sign a user in, and a one-time password may never have reached its user.
    """
    operators = get_users_with_role(Role.OPERATOR).filter(must_change_password=False)
    return operators.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)


def _get_sso_identities() -> QuerySet[SocialAccount]:
    issuer = settings.OIDC.issuer if settings.OIDC else ""
    identities: QuerySet[SocialAccount] = SocialAccount.objects.filter(provider=issuer)
    return identities
