"""Fixtures for tests that deliver notifications: a loopback guard, a webhook receiver and a harness.

A conftest.py imports all three. This module is not a plugin, because every test run would then import Apprise.
"""

import os
import socket

import pytest
from apprise.plugins import google_chat, pagerduty, slack
from django.utils import timezone

from replication.audit.transaction import audited_transaction
from replication.notifications.domain import Topic
from replication.notifications.models import Channel
from replication.notifications.selectors import get_due_channel_ids
from replication.notifications.services.delivery import send_due_deliveries
from replication.notifications.services.outbox import enqueue_notification
from tests.support.fake_receivers import HOST, run_webhook_receiver


@pytest.fixture(autouse=True)
def allow_only_loopback(monkeypatch):
    """Fail a test that resolves any host except loopback, before it can connect."""
    real_getaddrinfo = socket.getaddrinfo
    blocked_hosts = []

    def resolve_loopback_only(host, *arguments, **options):
        if host != HOST:
            blocked_hosts.append(host)
            raise socket.gaierror
        return real_getaddrinfo(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield
    assert not blocked_hosts


@pytest.fixture
def webhook_receiver(monkeypatch):
    """A receiver that also replaces the service URLs that are built into Apprise."""
    with run_webhook_receiver() as receiver:
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", receiver.url)
        monkeypatch.setattr(google_chat.NotifyGoogleChat, "notify_url", receiver.url + "/{workspace}")
        for region in pagerduty.PAGERDUTY_API_LOOKUP:
            monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, receiver.url)
        yield receiver


class NotificationHarness:
    """Configures channels through the admin's pages, and runs the notifier synchronously."""

    def __init__(self, harness):
        self.admin_client = harness.create_client("admin")
        for role, user in harness.users.items():
            user.email = f"{role}@example.com"
            user.save()

    def submit_channel_form(self, service="webhook", **form_data):
        form_data = {"name": service, "topics": list(Topic)} | form_data
        return self.admin_client.post(f"/settings/channels/new/{service}/", form_data)

    def create_channel(self, secret="", service="webhook", **form_data):
        response = self.submit_channel_form(service, secret=secret, **form_data)
        assert response.status_code == 302, response.context["form"].errors
        return Channel.objects.latest("id")

    def build_email_form(self, smtp_receiver, **form_data):
        return {
            "host": HOST,
            "port": smtp_receiver.port,
            "security": "none",
            "sender": "mirrordeck@example.com",
        } | form_data

    def create_email_channel(self, smtp_receiver, **form_data):
        return self.create_channel(
            service="email", **self.build_email_form(smtp_receiver, **{"should_email_users": "on"} | form_data)
        )

    def edit_channel(self, channel, **form_data):
        form_data = {"name": channel.name, "topics": channel.topics} | form_data
        return self.admin_client.post(f"{channel.get_absolute_url()}edit/", form_data, follow=True)

    def enqueue_notification(self, topic=Topic.JOB_ENDED, title="Job 1 done", body="1 of 1 pair succeeded.", **options):
        with audited_transaction() as transaction:
            return enqueue_notification(transaction, topic, title, body, "/jobs/1/", **options)

    def send_due_deliveries(self):
        for channel_id in sorted(get_due_channel_ids(timezone.now())):
            send_due_deliveries(channel_id)


@pytest.fixture
def notification_harness(harness):
    return NotificationHarness(harness)
