"""The changes that an admin can make to a user, and their results.

Each change is also the payload of a pending change, so its `tag` and its JSON keys are stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import msgspec

from replication.accounts.domain.roles import Role


class BaseUserChange(msgspec.Struct, frozen=True, tag_field="change"):
    user_id: int = msgspec.field(name="id")
    # `User.credential_version` at the time of the proposal.
    credential_version: int = msgspec.field(name="resets")


class RoleChange(BaseUserChange, frozen=True, tag="roles"):
    granted_roles: list[Role] = msgspec.field(name="grant")
    removed_roles: list[Role] = msgspec.field(name="remove")

    def apply_to_roles(self, roles: Sequence[str]) -> list[str]:
        return sorted({*roles, *self.granted_roles} - set(self.removed_roles))


class EmailChange(BaseUserChange, frozen=True, tag="email"):
    email: str


class PasswordReset(BaseUserChange, frozen=True, tag="password"):
    password_hash: str = msgspec.field(name="hashed")


class AuthenticatorReset(BaseUserChange, frozen=True, tag="authenticator"):
    pass


class Deactivation(BaseUserChange, frozen=True, tag="deactivate"):
    pass


class Reactivation(BaseUserChange, frozen=True, tag="reactivate"):
    pass


type UserChange = RoleChange | EmailChange | PasswordReset | AuthenticatorReset | Deactivation | Reactivation


class ChangeStatus(Enum):
    APPLIED = auto()
    PENDING = auto()


@dataclass(frozen=True)
class UserChangeResult:
    status: ChangeStatus
    # The text that is stored with a pending change, without its full stop.
    description: str
    # The changed user's name, if the change is pending and no other admin can confirm it.
    sole_confirmer_name: str = ""


def describe_user(username: str, roles: Sequence[str]) -> str:
    return f"{username} ({', '.join(roles) or 'no role'})"


def describe_roles(roles: Sequence[str]) -> str:
    return f"as {' and '.join(roles)}" if roles else "with no role"


def describe_role_change(change: RoleChange) -> str:
    parts = []
    if change.granted_roles:
        parts.append(f"grant {' and '.join(change.granted_roles)}")
    if change.removed_roles:
        parts.append(f"remove {' and '.join(change.removed_roles)}")
    return "; ".join(parts)
