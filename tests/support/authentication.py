"""Helpers for signing in, with a simulated authenticator app and a fake identity provider."""

import re
import time

import requests
from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value
from django.test import Client

from replication.authentication.reauthentication import is_recently_authenticated


def generate_totp_code(secret):
    return format_hotp_value(hotp_value(secret, int(time.time()) // 30))


def enroll_authenticator(client, **credentials):
    """Return the TOTP secret and the recovery codes."""
    secret = re.search(r"secret=(\w+)", client.get("/account/authenticator/").text)[1]
    page = client.post(
        "/account/authenticator/", {"first_code": generate_totp_code(secret), **credentials}, follow=True
    )
    return secret, sorted(set(re.findall(r"\d{4}-\d{4}-\d{4}", page.text)))


def sign_in(name, password="secret", client=None, **environ):
    client = client or Client(**environ)
    return client.post("/sign-in/", {"username": name, "password": password})


def get_username(client):
    return client.get("/account/").wsgi_request.user.username


def has_recent_authentication(client):
    return is_recently_authenticated(client.get("/account/").wsgi_request)


def clone_client(client):
    clone = Client()
    clone.cookies.load({name: cookie.value for name, cookie in client.cookies.items()})
    return clone


class FakeIdentityProvider:
    """oidc-provider-mock, on loopback."""

    def __init__(self, url):
        self.url = url
        self.http = requests.Session()
        self.http.trust_env = False

    def authorize(self, client, subject, start_path="/sign-in/sso/", **claims):
        """Return the callback URL that the provider redirects to. Like Google, it omits `auth_time`."""
        self.http.put(f"{self.url}/users/{subject}", json={"auth_time": None} | claims).raise_for_status()
        return self.http.post(client.get(start_path).url, {"sub": subject}, allow_redirects=False).headers["Location"]

    def sign_in(self, client, subject, start_path="/sign-in/sso/", **claims):
        return client.get(self.authorize(client, subject, start_path, **claims), follow=True)
