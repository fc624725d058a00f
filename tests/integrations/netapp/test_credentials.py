import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from google.auth.credentials import Credentials
from google.auth.exceptions import RefreshError
from google.auth.transport.grpc import AuthMetadataPlugin

from replication.integrations.netapp import credentials
from replication.integrations.netapp.credentials import TokenProvider
from replication.integrations.netapp.errors import GoogleApiError
from replication.integrations.netapp.types import ErrorCategory


class FakeCredentials(Credentials):
    """`refresh` blocks until `may_finish` is set."""

    def __init__(self):
        super().__init__()
        self.may_finish = threading.Event()
        self.has_started = threading.Event()
        self.refresh_count = 0
        self.error = None
        self.lifetime = timedelta(hours=1)

    def refresh(self, request):
        self.refresh_count += 1
        self.has_started.set()
        self.may_finish.wait(60)
        if self.error:
            raise self.error
        self.token = f"token-{self.refresh_count}"
        self.expiry = datetime.now(UTC).replace(tzinfo=None) + self.lifetime


@pytest.fixture
def fake_credentials():
    fake_credentials = FakeCredentials()
    yield fake_credentials
    fake_credentials.may_finish.set()


@pytest.fixture
def provider(fake_credentials):
    return TokenProvider(lambda: fake_credentials)


def get_authorization_header(provider):
    """Return the header as gRPC would get it."""
    headers = {}
    context = SimpleNamespace(method_name="ListVolumes", service_url="https://127.0.0.1/service")
    AuthMetadataPlugin(provider, None)(context, lambda metadata, error: headers.update(metadata))
    return headers["authorization"]


def test_hanging_refresh_fails_each_call_at_its_timeout_and_is_started_once(fake_credentials, provider):
    for _ in range(3):
        with pytest.raises(GoogleApiError) as raised:
            provider.wait_for_token(0.01)
        assert raised.value.failure.cause is ErrorCategory.CREDENTIALS
    fake_credentials.may_finish.set()
    provider.wait_for_token(20)
    assert get_authorization_header(provider) == "Bearer token-1"


def test_token_that_is_about_to_expire_is_used_while_its_refresh_hangs(fake_credentials, provider, clock, monkeypatch):
    monkeypatch.setattr(credentials, "MIN_REFRESH_INTERVAL_SECONDS", 0)
    fake_credentials.may_finish.set()
    provider.wait_for_token(20)
    fake_credentials.may_finish.clear()
    fake_credentials.has_started.clear()
    clock.shift(timedelta(minutes=58))
    provider.wait_for_token(20)
    assert fake_credentials.has_started.wait(20)
    assert get_authorization_header(provider) == "Bearer token-1"


def test_refresh_that_exceeds_its_deadline_is_replaced(fake_credentials, provider, monkeypatch):
    monkeypatch.setattr(credentials, "REFRESH_DEADLINE_SECONDS", 0)
    with pytest.raises(GoogleApiError):
        provider.wait_for_token(0.01)
    assert fake_credentials.has_started.wait(20)
    fake_credentials.has_started.clear()
    with pytest.raises(GoogleApiError):
        provider.wait_for_token(0.01)
    assert fake_credentials.has_started.wait(20)


@pytest.mark.parametrize("error", [RefreshError("invalid_grant"), ValueError("invalid_grant")])
def test_refresh_error_is_cached(fake_credentials, provider, monkeypatch, error):
    monkeypatch.setattr(credentials, "MIN_REFRESH_INTERVAL_SECONDS", 3600)
    fake_credentials.error = error
    fake_credentials.may_finish.set()
    for _ in range(3):
        with pytest.raises(GoogleApiError, match="invalid_grant"):
            provider.wait_for_token(20)
    assert fake_credentials.refresh_count == 1


def test_new_token_is_used_even_if_the_local_clock_says_that_it_has_expired(fake_credentials, provider):
    fake_credentials.lifetime = timedelta(hours=-1)
    fake_credentials.may_finish.set()
    provider.wait_for_token(20)
    assert get_authorization_header(provider) == "Bearer token-1"
