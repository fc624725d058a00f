"""API token scopes. A token never has more rights than its owner, and no scope approves a request."""

from collections.abc import Collection
from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple

from replication.accounts.domain.roles import Role, includes_role
from replication.common.errors import DomainError

MAX_TOKEN_LIFETIME = timedelta(days=365)


class TokenScope(StrEnum):
    READ = "read"
    PREVIEW = "preview"
    REQUEST = "request"
    TERRAFORM = "terraform"
    AUDIT = "audit"
    METRICS = "metrics"

    @property
    def required_role(self) -> Role:
        return _SCOPE_DEFINITIONS[self].required_role

    @property
    def description(self) -> str:
        return _SCOPE_DEFINITIONS[self].description

    def includes_scope(self, other: TokenScope) -> bool:
        return other == self or other in _SCOPE_DEFINITIONS[self].implied_scopes


class _ScopeDefinition(NamedTuple):
    required_role: Role
    description: str
    implied_scopes: tuple[TokenScope, ...] = ()


_SCOPE_DEFINITIONS = {
    TokenScope.READ: _ScopeDefinition(Role.VIEWER, "Read pairs, groups, readiness, requests and jobs."),
    TokenScope.PREVIEW: _ScopeDefinition(Role.OPERATOR, "Run the checks and see the plan, without filing it."),
    TokenScope.REQUEST: _ScopeDefinition(
        Role.OPERATOR,
        "File and withdraw requests. Includes read and preview.",
        implied_scopes=(TokenScope.READ, TokenScope.PREVIEW),
    ),
    TokenScope.TERRAFORM: _ScopeDefinition(Role.OPERATOR, "Check Terraform plans against what Mirrordeck knows."),
    TokenScope.AUDIT: _ScopeDefinition(Role.AUDITOR, "Read the audit log."),
    TokenScope.METRICS: _ScopeDefinition(Role.VIEWER, "Scrape /metrics."),
}


def get_grantable_scopes(roles: Collection[str]) -> list[TokenScope]:
    return [scope for scope in TokenScope if includes_role(roles, scope.required_role)]


def require_scope(token_scopes: Collection[str], owner_roles: Collection[str], required_scope: TokenScope) -> None:
    """Raise `DomainError` unless the token has `required_scope` and its owner still has the role for it."""
    if not any(TokenScope(scope).includes_scope(required_scope) for scope in token_scopes):
        raise DomainError(
            f"This needs a token with the {required_scope} scope. Create one under Settings, API tokens.",
            code="scope_required",
        )
    if not includes_role(owner_roles, required_scope.required_role):
        raise DomainError(
            f"The {required_scope} scope needs the {required_scope.required_role} role, "
            "which the token's owner no longer has.",
            code="role_required",
        )
