"""Users, and the attempts that throttle their sign-ins."""

from typing import ClassVar

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse

from replication.accounts.domain.roles import Role, has_privileged_role, includes_role


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> User:
        return self.get(username__iexact=username)


class User(AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    email = models.EmailField(blank=True)
    roles = models.JSONField(default=list, blank=True)
    is_active = models.BooleanField(default=True)
    must_change_password = models.BooleanField(default=False)
    # The admin who last saw a one-time password for this user, and who may therefore control the account.
    password_issued_by = models.TextField(default="")
    password_issued_at = models.DateTimeField(null=True)
    # Incremented by a reset or deactivation, which invalidates the user's sessions, tokens and pending changes.
    credential_version = models.PositiveIntegerField(default=0)
    # Until this time, single sign-on is enough to enroll a first authenticator. See `can_enroll_authenticator`.
    mfa_enrollment_deadline = models.DateTimeField(null=True)
    # A demo user has a published password, and so can sign in only while `settings.DEMO` is set.
    is_demo = models.BooleanField(default=False)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="one_spelling_per_username")]

    def get_absolute_url(self) -> str:
        return reverse("user", args=[self.pk])

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}.{self.credential_version}"

    @property
    def can_sign_in(self) -> bool:
        return self.is_active and (bool(settings.DEMO) or not self.is_demo)

    @property
    def is_privileged(self) -> bool:
        return has_privileged_role(self.roles)

    @property
    def has_role(self) -> dict[str, bool]:
        """Whether the user has each role, for templates: `user.has_role.operator`."""
        return {role: includes_role(self.roles, role) for role in Role}


class AuthenticationAttempt(models.Model):
    """A failed or unfinished check of a password or code, or a used code. `authentication.throttle` counts them."""

    key = models.CharField(max_length=64, db_index=True)
    created_at = models.DateTimeField(db_index=True)
