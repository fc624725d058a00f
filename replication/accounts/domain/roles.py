"""Roles, and the rules that separate duties between users."""

from collections.abc import Collection
from enum import StrEnum

from replication.common.errors import DomainError


class Role(StrEnum):
    VIEWER = "viewer"  # reads pairs, requests and jobs, as every role does
    OPERATOR = "operator"  # submits requests
    APPROVER = "approver"  # approves or rejects other users' requests
    AUDITOR = "auditor"  # reads the audit log
    ADMIN = "admin"  # includes every other role


# An admin who also controlled an account with one of these could submit as one user and approve as the other.
PRIVILEGED_ROLES = frozenset({Role.OPERATOR, Role.APPROVER, Role.ADMIN})


def includes_role(roles: Collection[str], required_role: Role) -> bool:
    """Return whether `roles` grants `required_role`. Admin grants every role, and every role grants viewer."""
    if required_role is Role.VIEWER:
        return bool(roles)
    return required_role in roles or Role.ADMIN in roles


def validate_role(roles: Collection[str], required_role: Role) -> None:
    if not includes_role(roles, required_role):
        raise DomainError(
            f"This needs the {required_role} role, which your account does not have. Ask an admin.",
            code="role_required",
        )


def validate_different_reviewer(requester_id: int, reviewer_id: int) -> None:
    if requester_id == reviewer_id:
        raise DomainError(
            "Nobody decides on their own request. Ask another approver, or withdraw it.", code="self_review"
        )


def has_privileged_role(roles: Collection[str]) -> bool:
    return not PRIVILEGED_ROLES.isdisjoint(roles)


def requires_second_admin(granted_roles: Collection[str], removed_roles: Collection[str]) -> bool:
    return has_privileged_role(granted_roles) or Role.ADMIN in removed_roles
