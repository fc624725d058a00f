"""Bearer authentication for the REST API. The API ignores session cookies, so it needs no CSRF protection."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from replication.authentication.tokens.domain import TokenScope
from replication.authentication.tokens.models import ApiToken
from replication.authentication.tokens.services import InvalidTokenError, authenticate_token
from replication.common.api.errors import ApiError
from replication.common.errors import DomainError

_MAX_AUDITED_PATH_LENGTH = 200


class TokenHttpRequest(HttpRequest):
    """The type of a request that has passed `Bearer`."""

    auth: ApiToken


class Bearer(HttpBearer):
    """Requires a token with `scope`. The class name is public, as the security scheme in openapi.json."""

    def __init__(self, scope: TokenScope) -> None:
        super().__init__()
        self.scope = scope

    def __call__(self, request: HttpRequest) -> ApiToken:
        token = super().__call__(request)
        if not isinstance(token, ApiToken):
            raise ApiError(401, "unauthenticated", "Send an API token in the header `Authorization: Bearer TOKEN`.")
        return token

    def authenticate(self, request: HttpRequest, token: str) -> ApiToken:
        operation_name = f"{request.method} {request.path[:_MAX_AUDITED_PATH_LENGTH]}"
        try:
            return authenticate_token(token.strip(), self.scope, operation_name)
        except InvalidTokenError as error:
            raise ApiError(401, "unauthenticated", str(error)) from error
        except DomainError as error:
            raise ApiError(403, "forbidden", str(error)) from error
