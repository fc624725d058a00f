"""The channel tests share the notification tests' fixtures."""

from tests.notifications.conftest import (  # noqa: F401
    allow_only_loopback,
    notification_harness,
    smtp_receiver,
    tls_context,
    webhook_receiver,
)
