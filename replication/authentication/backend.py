"""The authentication backend. Sessions store its import path, so moving it needs a data migration."""

from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser

from replication.accounts.models import User


class UserBackend(ModelBackend):
    def user_can_authenticate(self, user: AbstractBaseUser | AnonymousUser | None) -> bool:
        """Django calls this at sign-in and on every request."""
        return isinstance(user, User) and user.can_sign_in
