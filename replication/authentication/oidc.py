"""The OpenID Connect client, built on django-allauth. It reads and changes no user."""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
import requests
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from replication.common.configuration import OidcProvider
from replication.common.errors import DomainError

logger = logging.getLogger(__name__)

# While the provider hangs, this limit keeps most of a process's threads free for other requests.
MAX_CONCURRENT_REQUESTS = 4
_REQUEST_SEMAPHORE = threading.BoundedSemaphore(MAX_CONCURRENT_REQUESTS)
_SEMAPHORE_TIMEOUT_SECONDS = 0.5
# allauth does not validate the provider's JSON, so an unexpected structure raises any of these.
_MALFORMED_RESPONSE_ERRORS = (LookupError, ValueError, TypeError, AttributeError, ImproperlyConfigured)


class Claims(msgspec.Struct):
    sub: str
    nonce: str = ""
    auth_time: float | None = None
    email: str = ""
    email_verified: bool | None = None
    xms_edov: bool | None = None  # Entra ID's "email domain owner verified"; it sends no `email_verified`
    preferred_username: str = ""
    hd: str = ""  # the Workspace domain that manages a Google account

    @property
    def verified_email(self) -> str:
        is_verified = self.xms_edov if self.email_verified is None else self.email_verified
        return self.email if is_verified else ""


@dataclass(frozen=True)
class AuthorizationState:
    """What the session stores between the redirect to the provider and the callback."""

    redirect_url: str
    nonce: str
    code_verifier: str
    is_reauthentication: bool


def redirect_to_provider(
    request: HttpRequest, provider: OidcProvider, redirect_url: str, *, is_reauthentication: bool
) -> HttpResponse:
    """Start the authorization code flow. Raise `DomainError` if the provider's discovery document is unavailable."""
    nonce = secrets.token_urlsafe()
    parameters = {"nonce": nonce}
    if provider.is_google:
        # Google cannot be asked for a fresh sign-in. It reports the time of the last one, if the client enables that.
        parameters["claims"] = '{"id_token":{"auth_time":{"essential":true}}}'
        parameters["hd"] = provider.domains[0] if len(provider.domains) == 1 else "*"
    elif is_reauthentication:
        parameters |= {"prompt": "login", "max_age": "0"}
    state_data = {"nonce": nonce, "again": is_reauthentication}
    with guard_provider_request(provider):
        client = _OidcClient(request, provider)
        # `redirect` answers a failed discovery request with allauth's own error page, so make that request here.
        client.adapter.openid_config  # noqa: B018
        response: HttpResponse = client.redirect(request, "login", redirect_url, state_data, auth_params=parameters)
    return response


def pop_authorization_state(request: HttpRequest, provider: OidcProvider) -> AuthorizationState:
    """Return the callback's state. Raise `DomainError` if it was already used or belongs to another session."""
    try:
        state = _OidcClient(request, provider).unstash_redirect_state(request, request.GET.get("state", ""))
    except PermissionDenied as error:
        raise DomainError(
            "That sign-in has expired, or was begun in another browser. Start again.", code="sso_state_invalid"
        ) from error
    return AuthorizationState(
        redirect_url=state["next"],
        nonce=state["data"]["nonce"],
        code_verifier=state["pkce_code_verifier"],
        is_reauthentication=state["data"]["again"],
    )


def fetch_claims(request: HttpRequest, provider: OidcProvider, state: AuthorizationState) -> Claims:
    """Exchange the callback's authorization code for verified claims, or raise `DomainError`."""
    if "code" not in request.GET:
        logger.warning("The identity provider refused a sign-in: %.200r", request.GET.get("error"))
        raise DomainError(
            f"{provider.name} did not sign you in. Try again, or use a Mirrordeck password.", code="sso_denied"
        )
    client = _OidcClient(request, provider)
    adapter = client.adapter
    with guard_provider_request(provider):
        oauth_client = adapter.get_client(request, client.app)
        tokens = adapter.get_access_token_data(request, client.app, oauth_client, state.code_verifier)
        login = adapter.complete_login(request, client.app, adapter.parse_token(tokens), response=tokens)
        id_token = login.account.extra_data["id_token"]
        userinfo = login.account.extra_data["userinfo"]
        # Only the ID token is verified against the client id, so it alone provides `sub` and `auth_time`.
        if id_token["nonce"] != state.nonce or userinfo["sub"] != id_token["sub"]:
            raise ValueError("the ID token's nonce or sub does not match this sign-in")
        return merge_claims(id_token, userinfo)


def merge_claims(id_token: dict[str, object], userinfo: dict[str, object]) -> Claims:
    """Return the claims of `id_token`, completed from `userinfo`.

    A verification claim applies only to the email address that was sent with it.
    """
    merged = userinfo | {"auth_time": None} | id_token
    if id_token.get("email") != userinfo.get("email"):
        email_source = id_token if "email" in id_token else userinfo
        merged |= {name: email_source.get(name) for name in ("email_verified", "xms_edov")}
    return msgspec.convert(merged, Claims, strict=False)


@contextmanager
def guard_provider_request(provider: OidcProvider) -> Iterator[None]:
    """Limit concurrent requests to `provider`, and convert their failures to `DomainError`."""
    fallback_advice = "Mirrordeck passwords and authenticator codes work without it."
    unreachable_message = f"{provider.name} is not answering. {fallback_advice}"
    if not _REQUEST_SEMAPHORE.acquire(timeout=_SEMAPHORE_TIMEOUT_SECONDS):
        raise DomainError(unreachable_message, code="sso_unreachable")
    try:
        yield
    except (requests.ConnectionError, requests.Timeout) as error:
        logger.warning("The identity provider is not answering: %s", error)
        raise DomainError(unreachable_message, code="sso_unreachable") from error
    except (requests.RequestException, OAuth2Error, *_MALFORMED_RESPONSE_ERRORS) as error:
        logger.warning("The identity provider's answer could not be used: %.300r", error.__cause__ or error)
        raise DomainError(
            f"{provider.name} gave an answer that Mirrordeck cannot use; the server's log says why. {fallback_advice}",
            code="sso_response_invalid",
        ) from error
    finally:
        _REQUEST_SEMAPHORE.release()


class _OidcClient(OpenIDConnectProvider):  # type: ignore[misc]
    """allauth's provider, configured from `provider` instead of a stored `SocialApp`."""

    def __init__(self, request: HttpRequest, provider: OidcProvider) -> None:
        options = {"server_url": provider.issuer, "oauth_pkce_enabled": True}
        app = SocialApp(provider=self.id, client_id=provider.client_id, secret=provider.client_secret, settings=options)
        super().__init__(request, app)
        self.adapter = _OidcAdapter(request, self)

    def get_oauth2_adapter(self, request: HttpRequest) -> _OidcAdapter:
        return self.adapter


class _OidcAdapter(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    def __init__(self, request: HttpRequest, client: _OidcClient) -> None:
        super().__init__(request, client.id)
        self.client = client

    def get_provider(self) -> _OidcClient:
        return self.client

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        """Prefer the public URL, because behind a TLS proxy the request's scheme may be http."""
        path = reverse("sso-callback")
        if public_url := settings.PUBLIC_URL:
            return f"{public_url.scheme}://{public_url.netloc}{path}"
        return request.build_absolute_uri(path)
