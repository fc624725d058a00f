"""API tokens."""

from datetime import datetime
from hashlib import sha256
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import F, Q

from replication.accounts.domain.roles import Role, includes_role
from replication.accounts.models import User
from replication.common.formatting import format_timestamp


def hash_token_secret(secret: str) -> str:
    """A secret has 256 random bits, so a slow password hash would add no security."""
    return sha256(secret.encode()).hexdigest()


def _build_inactive_filter(now: datetime) -> Q:
    """Match the tokens that can never become valid again."""
    return (
        Q(revoked_at__isnull=False)
        | Q(expires_at__lte=now)
        | Q(owner__credential_version__gt=F("owner_credential_version"))
    )


class ApiTokenQuerySet(models.QuerySet["ApiToken"]):
    def active(self, now: datetime) -> Self:
        return self.exclude(_build_inactive_filter(now))

    def active_first(self, now: datetime) -> Self:
        """Annotate `is_inactive`, and order by it and then newest first."""
        return self.annotate(is_inactive=_build_inactive_filter(now)).order_by("is_inactive", "-id")

    def visible_to(self, user: User) -> Self:
        return self if includes_role(user.roles, Role.ADMIN) else self.filter(owner=user)


class ApiToken(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="tokens")
    # A reset of the owner's credentials invalidates the token, so the account's previous holder loses all access.
    owner_credential_version = models.PositiveIntegerField()
    name = models.TextField()
    secret_hash = models.CharField(max_length=64, unique=True)
    # The secret's last characters, by which a user identifies the token that a pipeline holds.
    secret_suffix = models.CharField(max_length=4)
    scopes = models.JSONField()
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    last_refused_at = models.DateTimeField(null=True)

    objects = ApiTokenQuerySet.as_manager()

    def get_invalid_reason(self, now: datetime) -> str:
        """Return why the token is invalid at `now`, or an empty string if it is valid."""
        if self.revoked_at:
            return f"The token was revoked at {format_timestamp(self.revoked_at)}."
        if now >= self.expires_at:
            return f"The token expired at {format_timestamp(self.expires_at)}."
        if not self.owner.can_sign_in:
            return "The account of the token's owner is disabled."
        if self.owner.credential_version != self.owner_credential_version:
            return "The account of the token's owner has been reset or deactivated since the token was made."
        return ""
