"""Access tokens, refreshed in a background thread so that no call waits longer than its own timeout."""

import threading
import time
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field
from typing import override

import google.auth
from google.auth.credentials import Credentials, TokenState
from google.auth.transport.requests import Request
from google.cloud.netapp_v1.services.net_app.transports import NetAppGrpcTransport

from replication.integrations.netapp.errors import GoogleApiError, sanitize_api_text
from replication.integrations.netapp.types import ErrorCategory

HTTP_TIMEOUT_SECONDS = 10
# A refresh that is still running after this long is abandoned, and the next call starts another.
REFRESH_DEADLINE_SECONDS = 30
# The result of a refresh is reused for this long. Searching for credentials is slow when there are none.
MIN_REFRESH_INTERVAL_SECONDS = 10


def load_default_credentials() -> Credentials:
    credentials: Credentials
    credentials, _ = google.auth.default(scopes=NetAppGrpcTransport.AUTH_SCOPES)
    return credentials


class _RequestWithTimeout(Request):
    """The HTTP transport for a refresh, with `HTTP_TIMEOUT_SECONDS` in place of the default of two minutes."""

    @override
    def __call__(self, *arguments: object, **options: object) -> object:
        return super().__call__(*arguments, **{"timeout": HTTP_TIMEOUT_SECONDS, **options})  # type: ignore[no-untyped-call]


@dataclass
class _TokenRefresh:
    # A monotonic time, after which another refresh may start.
    expires_at: float
    finished: threading.Event = field(default_factory=threading.Event)
    error_message: str = ""


class TokenProvider(Credentials):
    """The credentials that gRPC is given. They never refresh inside a call, where an error looks like an outage."""

    def __init__(self, load_credentials: Callable[[], Credentials] = load_default_credentials) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._load_credentials = load_credentials
        self._credentials: Credentials | None = None
        self._lock = threading.Lock()
        self._latest_refresh: _TokenRefresh | None = None

    def get_account(self) -> str:
        """Return the service account's email address, or an empty string if it is not known."""
        return str(getattr(self._credentials, "service_account_email", ""))

    def wait_for_token(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for an unexpired token. Raise `GoogleApiError` if there is none."""
        state = self._get_token_state()
        if state is TokenState.FRESH:
            return
        refresh = self._start_refresh_if_due()
        if state is TokenState.STALE:
            return
        if not refresh.finished.wait(timeout):
            raise GoogleApiError(ErrorCategory.CREDENTIALS, f"No access token was issued within {timeout:.3g} seconds.")
        if refresh.error_message:
            raise GoogleApiError(ErrorCategory.CREDENTIALS, refresh.error_message)

    @override
    def before_request(self, request: object, method: str, url: str, headers: MutableMapping[str, str]) -> None:
        assert self._credentials, "wait_for_token must succeed before a call"
        if self._get_token_state() is TokenState.FRESH:
            self._credentials.before_request(request, method, url, headers)
        else:  # `before_request` would block on a refresh
            self._credentials.apply(headers)

    @override
    def refresh(self, request: object) -> None:
        self._start_refresh_if_due()

    def _get_token_state(self) -> TokenState:
        state: TokenState = self._credentials.token_state if self._credentials else TokenState.INVALID
        return state

    def _start_refresh_if_due(self) -> _TokenRefresh:
        """Return the latest refresh, after starting a new one if it has expired."""
        with self._lock:
            refresh = self._latest_refresh
            if refresh is None or time.monotonic() >= refresh.expires_at:
                refresh = _TokenRefresh(time.monotonic() + REFRESH_DEADLINE_SECONDS)
                threading.Thread(target=self._run_refresh, args=[refresh], name="token-refresh", daemon=True).start()
                self._latest_refresh = refresh
            return refresh

    def _run_refresh(self, refresh: _TokenRefresh) -> None:
        try:
            if self._credentials is None:
                self._credentials = self._load_credentials()
            self._credentials.refresh(_RequestWithTimeout())
        except Exception as error:
            refresh.error_message = sanitize_api_text(str(error)) or type(error).__name__
        refresh.expires_at = time.monotonic() + MIN_REFRESH_INTERVAL_SECONDS
        refresh.finished.set()
