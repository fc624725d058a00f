"""The alert tests deliver to a webhook receiver, so they use the notification fixtures and their loopback guard."""

from tests.support.notifications import allow_only_loopback, notification_harness, webhook_receiver  # noqa: F401
