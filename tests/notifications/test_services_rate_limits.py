"""Pacing of chat messages, HTTP 429 and Retry-After."""

from datetime import timedelta

import pytest
from django.utils import timezone

from replication.notifications.models import Channel, Delivery
from tests.support.fake_receivers import run_webhook_receiver

URLS_BY_SERVICE = {
    "slack": "slack://T01/B02/abcDEF",
    "google-chat": "gchat://AAA/key/token",
    "teams": "workflows://{address}/flow1/sig1",
    "pagerduty": "0123456789abcdef0123456789abcdef",
    "webhook": "https://{address}/",
}


@pytest.fixture
def add_channel(notification_harness, webhook_receiver, tls_context):
    """`add_channel(service)` adds a channel and returns its receiver."""
    with run_webhook_receiver(tls_context) as tls_receiver:

        def add_channel(service):
            notification_harness.create_channel(URLS_BY_SERVICE[service].format(address=tls_receiver.address), service)
            return tls_receiver if "{address}" in URLS_BY_SERVICE[service] else webhook_receiver

        yield add_channel


@pytest.mark.parametrize("service", URLS_BY_SERVICE)
def test_only_chat_channels_are_limited_to_one_message_a_second(harness, notification_harness, add_channel, service):
    receiver = add_channel(service)
    for _ in range(3):
        notification_harness.enqueue_notification()
    post_counts = []
    for _ in range(4):
        notification_harness.send_due_deliveries()
        post_counts.append(len(receiver.posts))
        harness.simulate_downtime(seconds=0.6)
    assert post_counts == ([3, 3, 3, 3] if service in ("pagerduty", "webhook") else [1, 1, 2, 2])


@pytest.mark.parametrize("service", URLS_BY_SERVICE)
def test_http_429_delays_whole_channel_until_retry_after(harness, notification_harness, add_channel, service):
    receiver = add_channel(service)
    receiver.response = 429
    receiver.retry_after = "40"
    notification_harness.enqueue_notification()
    notification_harness.send_due_deliveries()
    error = Channel.objects.get().last_error
    assert ("rate limit" in error, "revoked" in error) == (True, False)
    receiver.response = 200
    notification_harness.enqueue_notification()
    harness.simulate_downtime(seconds=39)
    notification_harness.send_due_deliveries()
    assert len(receiver.posts) == 1
    for _ in range(2):
        harness.simulate_downtime(seconds=1.1)
        notification_harness.send_due_deliveries()
    assert (len(receiver.posts), Delivery.objects.filter(sent_at=None).count()) == (3, 0)


@pytest.mark.parametrize(
    ("status", "retry_after", "expected_seconds"),
    [
        (429, "2", 2),
        (429, "0", 1),
        (429, "Mon, 01 Mar 2027 06:02:00 GMT", 120),
        (429, None, 10),
        (429, "soon", 10),
        pytest.param(429, "9" * 400, 900, id="huge"),
        (503, "30", 30),
    ],
)
def test_retry_after_sets_the_next_attempt(
    notification_harness, webhook_receiver, status, retry_after, expected_seconds
):
    notification_harness.create_channel(webhook_receiver.url)
    webhook_receiver.response = status
    webhook_receiver.retry_after = retry_after
    notification_harness.enqueue_notification()
    notification_harness.enqueue_notification()
    notification_harness.send_due_deliveries()
    assert len(webhook_receiver.posts) == 1
    assert round((Delivery.objects.get(failure_count=1).due_at - timezone.now()).total_seconds()) == expected_seconds


def test_new_url_clears_rate_limit(notification_harness, webhook_receiver):
    channel = notification_harness.create_channel(webhook_receiver.url, topics=["job-ended"])
    webhook_receiver.response = 429
    webhook_receiver.retry_after = "600"
    notification_harness.enqueue_notification()
    notification_harness.send_due_deliveries()
    webhook_receiver.response = 200
    notification_harness.edit_channel(channel, secret=f"{webhook_receiver.url}/new")
    notification_harness.send_due_deliveries()
    assert [post.path for post in webhook_receiver.posts] == ["/", "/new"]


def test_clock_setback_does_not_extend_pacing(harness, notification_harness, add_channel):
    receiver = add_channel("slack")
    notification_harness.enqueue_notification()
    notification_harness.send_due_deliveries()
    harness.restart_processes()
    harness.shift_host_clock(-timedelta(hours=1))
    harness.restart_processes()
    harness.advance_clock(seconds=2)
    notification_harness.enqueue_notification()
    notification_harness.send_due_deliveries()
    assert len(receiver.posts) == 2
