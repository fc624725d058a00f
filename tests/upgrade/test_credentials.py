"""The credentials and secrets that release 0.1.0 stored still work after `migrate`."""

import socket
from base64 import b32decode
from time import time
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from tests.support.fake_receivers import run_webhook_receiver
from tests.upgrade.internals import deliver_notifications


def test_password_with_totp_or_recovery_code_signs_in(upgraded):
    totp = TOTP(b32decode(upgraded.manifest["totp_secret"]), length=6, algorithm=SHA1(), time_step=30)

    for code in (totp.generate(time()).decode(), upgraded.manifest["recovery_code"]):
        client = upgraded.sign_in("auditor")
        assert client.get("/audit/").status_code == 302
        client.post("/sign-in/code/", {"code": code})
        assert client.get("/audit/").status_code == 200


def test_session_survives_reauthentication_that_rehashes_password(upgraded):
    client = upgraded.resume_session("approver")
    assert client.get("/approvals/").status_code == 200

    response = client.post("/reauthenticate/", {"password": upgraded.manifest["password"], "next": "/approvals/"})

    assert response.headers["Location"] == "/approvals/"
    assert client.get("/approvals/").status_code == 200


def test_token_retry_returns_original_request_and_revoked_token_stays_revoked(upgraded):
    original = upgraded.manifest["idempotent_request"]

    def post_request(body):
        headers = {"Idempotency-Key": original["key"]}
        return upgraded.create_api_client().post("/api/v1/requests", body, "application/json", headers=headers)

    response = post_request(original["body"])
    assert response.status_code == 200, response.text
    assert response.json()["id"] == upgraded.request_ids["pending-api"]
    assert response.json()["replayed"]
    assert post_request(original["body"] | {"reason": "Different"}).status_code == 422
    assert upgraded.create_api_client("revoked_token").get("/api/v1/jobs").status_code == 401


def test_undelivered_notifications_are_sent_to_stored_webhook_url(upgraded, monkeypatch):
    webhook_url = urlsplit(upgraded.manifest["webhook_url"])
    get_address_info = socket.getaddrinfo
    monkeypatch.setenv("no_proxy", "*")

    with run_webhook_receiver() as server:
        server_url = urlsplit(server.url)

        def resolve_webhook_host_only(host, port, *arguments, **options):
            if host != webhook_url.hostname:
                raise socket.gaierror(f"{host} is not the webhook's host")
            return get_address_info(server_url.hostname, server_url.port, *arguments, **options)

        monkeypatch.setattr(socket, "getaddrinfo", resolve_webhook_host_only)
        deliver_notifications()

    assert {post.path for post in server.posts} == {webhook_url.path}
    assert any("Legal hold" in str(post.json) for post in server.posts)
