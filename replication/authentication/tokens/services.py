"""Creating, revoking and authenticating API tokens."""

import secrets
from collections.abc import Collection
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from replication.accounts.domain.roles import Role, validate_role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.domain.hash_chain import format_audit_timestamp
from replication.audit.transaction import audited_transaction, authorize_and_audit, record_refusal
from replication.audit.writer import AuditTransaction
from replication.authentication.tokens.domain import MAX_TOKEN_LIFETIME, TokenScope, require_scope
from replication.authentication.tokens.models import ApiToken, hash_token_secret
from replication.common.errors import DomainError

# A metrics scraper calls every few seconds, so a token's use or refusal is recorded at most this often.
_TIMESTAMP_UPDATE_INTERVAL = timedelta(minutes=5)


class InvalidTokenError(DomainError):
    """The token is unknown, revoked or expired, or its owner is disabled."""

    code = "invalid_token"


def create_token(*, user: User, name: str, scopes: Collection[TokenScope], lifetime: timedelta) -> tuple[ApiToken, str]:
    """Return the new token and its secret. Only a hash of the secret is stored."""
    secret = f"mdk_{secrets.token_hex(32)}"
    with authorize_and_audit(user, Role.VIEWER, "create an API token"), audited_transaction() as transaction:
        if not scopes:
            raise DomainError("Choose at least one scope.", code="scope_required")
        for scope in scopes:
            validate_role(user.roles, scope.required_role)
        if lifetime > MAX_TOKEN_LIFETIME:
            raise DomainError(f"A token lasts for at most {MAX_TOKEN_LIFETIME.days} days.", code="lifetime_too_long")
        if ApiToken.objects.active(transaction.now).filter(owner=user, name__iexact=name).exists():
            raise DomainError(
                f"You already have a token named {name}. Choose another name, or revoke that one.", code="name_taken"
            )
        token = ApiToken.objects.create(
            owner=user,
            owner_credential_version=user.credential_version,
            name=name,
            secret_hash=hash_token_secret(secret),
            secret_suffix=secret[-4:],
            scopes=[scope for scope in TokenScope if scope in scopes],
            created_at=transaction.now,
            expires_at=transaction.now + lifetime,
        )
        _audit_token_event(transaction, user, token, AuditEvent.TOKEN_CREATED, "Created")
    return token, secret


def revoke_token(token: ApiToken, *, user: User) -> None:
    """Revoke `token` as its owner or an admin. A second call changes nothing."""
    required_role = Role.VIEWER if token.owner_id == user.pk else Role.ADMIN
    with authorize_and_audit(user, required_role, f"revoke API token {token.id}"), audited_transaction() as transaction:
        if ApiToken.objects.filter(id=token.id, revoked_at=None).update(revoked_at=transaction.now):
            _audit_token_event(transaction, user, token, AuditEvent.TOKEN_REVOKED, "Revoked")


def authenticate_token(secret: str, required_scope: TokenScope, operation_name: str) -> ApiToken:
    """Return the token with `secret`. Raise `InvalidTokenError`, or `DomainError` if it lacks `required_scope`."""
    token = ApiToken.objects.select_related("owner").filter(secret_hash=hash_token_secret(secret)).first()
    if token is None:
        raise InvalidTokenError("That is not a token of this installation. Check that all of it was copied.")
    try:
        if invalid_reason := token.get_invalid_reason(timezone.now()):
            raise InvalidTokenError(invalid_reason)
        require_scope(token.scopes, token.owner.roles, required_scope)
    except DomainError as error:
        if _update_timestamp_if_due(token, "last_refused_at"):
            record_refusal(token.owner.username, f"{operation_name} with the API token “{token.name}”", error)
        raise
    _update_timestamp_if_due(token, "last_used_at")
    return token


def _audit_token_event(
    transaction: AuditTransaction, user: User, token: ApiToken, event: AuditEvent, verb: str
) -> None:
    owner_name = token.owner.username
    details = {
        "token": token.id,
        "owner": owner_name,
        "scopes": token.scopes,
        "expires_at": format_audit_timestamp(token.expires_at),
    }
    summary = f"{verb} {owner_name}'s API token “{token.name}”."
    transaction.record_event(event, summary, actor=user.username, details=details)


def _update_timestamp_if_due(token: ApiToken, field_name: str) -> bool:
    """Set `field_name` to the current time and return True, unless it is newer than `_TIMESTAMP_UPDATE_INTERVAL`."""
    now = timezone.now()
    is_due = Q(**{field_name: None}) | Q(**{f"{field_name}__lte": now - _TIMESTAMP_UPDATE_INTERVAL})
    rows = ApiToken.objects.filter(is_due, id=token.id)
    # On SQLite, even an update of no rows waits for the write lock.
    return rows.exists() and bool(rows.update(**{field_name: now}))
