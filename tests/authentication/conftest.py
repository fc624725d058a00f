"""An OpenID Connect provider on loopback."""

import json
import threading

import oidc_provider_mock
import pytest
from authlib.oauth2 import OAuth2Request
from joserfc import jwt
from werkzeug.serving import make_server

from replication.common.configuration import OidcProvider
from tests.support.authentication import FakeIdentityProvider


@pytest.fixture(scope="session")
def _provider_url():
    server = make_server("127.0.0.1", 0, oidc_provider_mock.app(require_nonce=True), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def _get_payload_attribute(request, name):
    if name not in ("redirect_uri", "scope", "data"):
        raise AttributeError(name)
    return getattr(request.payload, name)


@pytest.fixture
def provider(harness, settings, monkeypatch, _provider_url):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # oidc-provider-mock reads these attributes, which Authlib 1.10 moved to `request.payload`.
    monkeypatch.setattr(OAuth2Request, "__getattr__", _get_payload_attribute, raising=False)
    settings.OIDC = OidcProvider(_provider_url, "mirrordeck", "client-secret", "Example ID")
    identity_provider = FakeIdentityProvider(_provider_url)
    encode_jwt = jwt.encode
    claims_by_subject = {}

    def record_claims(response, **_):
        if response.request.method == "PUT":
            claims_by_subject[response.url.rpartition("/")[2]] = json.loads(response.request.body)

    def encode_with_recorded_claims(header, claims, *arguments):
        """Authlib 1.10 overwrites a user's `aud`, `iss`, `exp` and `auth_time`, which the tests need to set."""
        return encode_jwt(header, claims | claims_by_subject.get(claims["sub"], {}), *arguments)

    identity_provider.http.hooks["response"].append(record_claims)
    monkeypatch.setattr(jwt, "encode", encode_with_recorded_claims)
    return identity_provider
