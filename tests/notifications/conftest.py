"""The notification fixtures, and a mail receiver."""

import pytest

from tests.support.fake_receivers import create_tls_context, run_mail_receiver
from tests.support.notifications import allow_only_loopback, notification_harness, webhook_receiver  # noqa: F401


@pytest.fixture
def smtp_receiver():
    with run_mail_receiver() as receiver:
        yield receiver


@pytest.fixture
def tls_context(tmp_path, monkeypatch):
    context = create_tls_context(tmp_path / "server.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "server.pem"))
    return context
