"""`rediss://` against a Redis server on loopback whose certificate is for 127.0.0.1."""

import os
import subprocess
import sys

import pytest

from dashboard.supervisor import find_free_port
from tests.support.fake_receivers import create_tls_context
from tests.support.installation import HOST, ROOT, Service, find_program, is_listening

pytestmark = pytest.mark.slow

SEND_MESSAGE = "from dashboard.celery import app; app.send_task('wake', queue='jobs')"


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory):
    certificate = tmp_path_factory.mktemp("redis") / "server.pem"
    port = find_free_port(HOST)
    create_tls_context(certificate)
    arguments = [find_program("redis-server"), "--bind", HOST, "--port", "0", "--tls-port", str(port), "--save", ""]
    arguments += ["--tls-cert-file", certificate, "--tls-key-file", certificate, "--tls-auth-clients", "no"]
    with Service(arguments, is_ready=lambda: is_listening(port), stdout=subprocess.DEVNULL):
        yield {"port": port, "ca": certificate}


@pytest.mark.parametrize(
    ("url", "expected_error"),
    [
        ("127.0.0.1:{port}/0", "self-signed certificate"),
        ("127.0.0.1:{port}/0?ssl_check_hostname=false", "self-signed certificate"),
        ("localhost:{port}/0?ssl_ca_certs={ca}", "Hostname mismatch"),
        ("127.0.0.1:{port}/0?ssl_ca_certs={ca}", None),
        ("localhost:{port}/0?ssl_ca_certs={ca}&ssl_check_hostname=false", None),
        ("127.0.0.1:{port}/0?ssl_cert_reqs=none", None),
    ],
)
def test_broker_verifies_the_certificate_unless_the_url_opts_out(tls_server, url, expected_error):
    variables = {"DJANGO_SETTINGS_MODULE": "dashboard.settings", "REDIS_URL": f"rediss://{url.format(**tls_server)}"}
    result = subprocess.run(
        [sys.executable, "-c", SEND_MESSAGE],
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (result.returncode == 0) is (expected_error is None), result.stderr
    assert (expected_error or "") in result.stderr
