"""The HTTP client for the REST API. It sends the token only to the configured host, and over HTTP only to loopback."""

import os
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Self

import msgspec
import requests

_URL_PATTERN = re.compile(
    r"(?P<origin>(?P<scheme>https?)://(?P<host>[a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d{1,5})?)(/api/v1)?/*"
)
_LOOPBACK_HOST_PATTERN = re.compile(r"localhost|127(\.(25[0-5]|2[0-4]\d|1?\d?\d)){3}|\[::1\]")
_CONNECT_TIMEOUT_SECONDS = 10
# Checking a large plan reads every pair from Google.
_READ_TIMEOUT_SECONDS = 180
_RETRYABLE_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class ErrorDetail(msgspec.Struct):
    where: str
    message: str
    check: str = ""
    overridable: bool = False


class ErrorResponse(msgspec.Struct):
    code: str
    message: str
    details: list[ErrorDetail] = []


class ClientError(Exception):
    """An error with the fields of the API's error response, whether it came from the server or the client."""

    code: str
    details: Sequence[ErrorDetail] = ()


class ClientConfigurationError(ClientError):
    """The URL or the token is missing or invalid."""

    code = "not_configured"


class ServerUnavailableError(ClientError):
    """There was no valid response. The request may have taken effect, and a retry may succeed."""

    code = "unavailable"


class RequestRefusedError(ClientError):
    """The server sent an error response."""

    def __init__(self, status: int, response: ErrorResponse) -> None:
        super().__init__(response.message)
        self.status = status
        self.code = response.code
        self.details = response.details


class ApiClient:
    def __init__(self, url: str, token: str) -> None:
        """Raise `ClientConfigurationError` if `url` or `token` is invalid."""
        url_match = _URL_PATTERN.fullmatch(url.strip().lower())
        if not url_match:
            raise ClientConfigurationError(
                "Set MIRRORDECK_URL to the server's address, such as https://mirrordeck.example.com."
            )
        is_https = url_match["scheme"] == "https"
        if not is_https and not _LOOPBACK_HOST_PATTERN.fullmatch(url_match["host"]):
            raise ClientConfigurationError(
                "MIRRORDECK_URL must start with https://. The token is not sent over plain HTTP."
            )
        self.url = url_match["origin"]
        self._token = token.strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise ClientConfigurationError("Set MIRRORDECK_TOKEN to an API token, from Settings, API tokens.")
        self._session = requests.Session()
        # A proxy from the environment could read the token in an HTTP request.
        self._session.trust_env = is_https

    @classmethod
    def from_environment(cls) -> Self:
        return cls(os.environ.get("MIRRORDECK_URL", ""), os.environ.get("MIRRORDECK_TOKEN", ""))

    def send_request(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> object:
        """Send one request to `path` under /api/v1/, and return the decoded JSON. Raise a `ClientError` on failure."""
        try:
            response = self._session.request(
                method,
                f"{self.url}/api/v1/{path}",
                json=body,
                headers=headers,
                auth=self._add_authorization,
                timeout=(_CONNECT_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS),
                allow_redirects=False,
            )
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise ClientConfigurationError(
                    f"The certificate of {self.url} is not trusted. "
                    "For a private authority, name its certificate in REQUESTS_CA_BUNDLE."
                ) from error
            raise ServerUnavailableError(f"No secure connection to {self.url} could be made.") from error
        except requests.exceptions.InvalidURL as error:
            raise ClientConfigurationError(f"MIRRORDECK_URL: {self.url} is not a valid address.") from error
        except requests.RequestException as error:
            raise ServerUnavailableError(f"{self.url} is not answering ({type(error).__name__}).") from error
        return self._parse_response(response)

    def _add_authorization(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """This is an `auth` callable, because an entry in ~/.netrc would replace an ordinary header."""
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _parse_response(self, response: requests.Response) -> object:
        status = response.status_code
        if response.is_redirect:
            raise ClientConfigurationError(
                f"{self.url} redirects, and the token does not follow. Check MIRRORDECK_URL."
            )
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _RETRYABLE_CLIENT_ERRORS:
            raise ServerUnavailableError(f"{self.url} answered with HTTP {status}.")
        try:
            if response.ok:
                return msgspec.json.decode(response.content)
            raise RequestRefusedError(status, msgspec.json.decode(response.content, type=ErrorResponse))
        except msgspec.DecodeError as error:
            raise ClientConfigurationError(
                f"{self.url} answered with HTTP {status}, but not as Mirrordeck's API does. "
                "Check MIRRORDECK_URL, here and on the server."
            ) from error
