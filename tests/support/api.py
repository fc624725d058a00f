"""Helpers for calling the REST API with a token."""

from contextlib import contextmanager
from datetime import timedelta
from uuid import uuid4

from django.db import connections
from django.test import Client

from replication.authentication.tokens.domain import TokenScope
from replication.authentication.tokens.services import create_token
from tests.support.live_server import run_live_server


def create_token_secret(harness, role, *scopes):
    scopes = [TokenScope(scope) for scope in scopes]
    return create_token(user=harness.users[role], name=uuid4().hex[:8], scopes=scopes, lifetime=timedelta(days=30))[1]


def create_api_client(harness, role, *scopes):
    """Return a test client with a new token of the user named `role`."""
    return Client(
        headers={"Authorization": f"Bearer {create_token_secret(harness, role, *scopes)}"}, enforce_csrf_checks=True
    )


def build_plan_input(action, keep, overwrite=None, **fields):
    return {"action": action, "pairs": [{"keep": keep, "overwrite": overwrite}], **fields}


def post_request(client, body, idempotency_key=None):
    headers = {"Idempotency-Key": idempotency_key or uuid4().hex}
    return client.post("/api/v1/requests", {"reason": "Outage"} | body, "application/json", headers=headers)


@contextmanager
def serve_application(settings):
    """Serve the application over HTTP from the test's transaction, and yield its URL."""
    settings.ALLOWED_HOSTS = ["testserver", "127.0.0.1"]
    with run_live_server(connections["default"]) as url:
        yield url
