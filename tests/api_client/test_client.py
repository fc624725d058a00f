"""The API client sends its token only to the configured server."""

import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from replication.api_client import cli
from replication.api_client.cli import main
from replication.api_client.client import ApiClient, ClientConfigurationError, ServerUnavailableError


@contextmanager
def run_stub_server(status=200, body=b"{}", **headers):
    """Run a server that always sends one response. Yield its URL, and a list of each request's headers."""
    received_headers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            received_headers.append(self.headers)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received_headers
        server.shutdown()


@pytest.mark.parametrize(
    "url",
    [
        "",
        "mirrordeck.example",
        "http://mirrordeck.example",
        "http://127.0.0.1.example",
        "http://localhost.example",
        "http://127.0.0.1@mirrordeck.example",
        r"http://mirrordeck.example\@127.0.0.1",
        "https://mirrordeck.example/pairs/",
    ],
)
def test_url_that_is_not_https_or_loopback_is_refused(url):
    with pytest.raises(ClientConfigurationError, match="MIRRORDECK_URL"):
        ApiClient(url, "mdk_secret")


def test_url_is_normalized():
    assert ApiClient(" HTTPS://Deck.example:8443/api/v1/\n", "mdk_secret").url == "https://deck.example:8443"
    assert ApiClient("http://[::1]:8000", "mdk_secret").url == "http://[::1]:8000"


@pytest.mark.parametrize("token", ["", "mdk_secret\nmore", "mdk_secret…"])
def test_malformed_token_is_refused_and_not_printed(token):
    with pytest.raises(ClientConfigurationError, match="MIRRORDECK_TOKEN") as raised:
        ApiClient("https://mirrordeck.example", token)
    assert "secret" not in str(raised.value)


def test_token_is_not_sent_to_redirect_target_or_http_proxy(monkeypatch):
    with (
        run_stub_server() as (other_url, other_received_headers),
        run_stub_server(307, Location=other_url) as (url, received_headers),
    ):
        monkeypatch.setenv("http_proxy", other_url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("NO_PROXY", raising=False)
        with pytest.raises(ClientConfigurationError, match="redirects"):
            ApiClient(url, "mdk_secret").send_request("GET", "pairs")
    assert ([headers["Authorization"] for headers in received_headers], other_received_headers) == (
        ["Bearer mdk_secret"],
        [],
    )


@pytest.mark.parametrize(
    ("status", "expected_error"),
    [(200, ClientConfigurationError), (403, ClientConfigurationError), (502, ServerUnavailableError)],
)
def test_html_response_raises_client_error(status, expected_error):
    with run_stub_server(status, b"<html>") as (url, _), pytest.raises(expected_error):
        ApiClient(url, "mdk_secret").send_request("GET", "pairs")


@pytest.mark.slow
def test_submission_is_retried_with_one_idempotency_key_until_timeout(monkeypatch):
    monkeypatch.setattr(cli, "POLL_INTERVAL_SECONDS", 0.3)
    with run_stub_server(503) as (url, received_headers):
        monkeypatch.setenv("MIRRORDECK_URL", url)
        monkeypatch.setenv("MIRRORDECK_TOKEN", "mdk_secret")
        assert main(["sync", "--keep", "a/b", "--reason", "Test", "--timeout", "2s"]) == 6
    assert len(received_headers) > 1
    assert len({headers["Idempotency-Key"] for headers in received_headers}) == 1


@pytest.mark.slow
def test_command_does_not_import_django():
    code = "import sys, replication.api_client.cli; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
