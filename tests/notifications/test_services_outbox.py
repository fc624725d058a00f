"""Recipients, retries and secrets of the outbox."""

import logging
import re
from datetime import timedelta

import pytest
from django.core import serializers
from django.utils import timezone

from dashboard.supervisor import find_free_port
from replication.audit.models import AuditEntry
from replication.audit.transaction import audited_transaction
from replication.common.runtime.activity import record_heartbeat
from replication.integrations.notifications.types import NotificationLevel
from replication.notifications.domain import Topic
from replication.notifications.models import Channel, Delivery, Notification
from replication.notifications.selectors import NOTIFIER_QUEUE
from replication.notifications.services import delivery
from replication.notifications.services.delivery import claim_next_delivery, prune_notifications
from replication.notifications.services.outbox import enqueue_notification
from tests.support.fake_receivers import HOST, run_mail_receiver, run_webhook_receiver
from tests.support.harness import DESTINATION, PAIR_KEY
from tests.support.page_errors import get_error_codes

SECRET = "Zx9SecretToken"


@pytest.mark.slow
def test_multi_pair_job_sends_one_linked_notification_per_event(harness, notification_harness, webhook_receiver):
    kept_volumes = {PAIR_KEY: DESTINATION} | {key: destination for key, _, destination in harness.add_pairs("x", "y")}
    notification_harness.create_channel(webhook_receiver.url)
    job = harness.run_job("promote", kept_volumes)
    notification_harness.send_due_deliveries()
    notification_harness.send_due_deliveries()
    request_url = f"http://testserver{job.request.get_absolute_url()}"
    job_url = f"http://testserver{job.get_absolute_url()}"
    approval, decision, job_end = (post.json for post in webhook_receiver.posts)
    assert (approval["topic"], approval["url"]) == ("approval-wanted", request_url)
    assert decision["topic"] == "decided"
    assert decision["url"] in (request_url, job_url)
    assert (job_end["topic"], job_end["url"]) == ("job-ended", job_url)
    assert "3 of 3 pairs succeeded" in webhook_receiver.posts[-1].json["message"]


@pytest.mark.parametrize(
    ("topic", "roles"),
    [
        (Topic.APPROVAL_REQUESTED, "admin approver"),
        (Topic.BREAK_GLASS, "admin approver"),
        (Topic.SAFEGUARDS, "admin approver auditor operator viewer"),
        (Topic.ALERT, "admin operator"),
        (Topic.CHECKPOINT, "auditor"),
        (Topic.REQUEST_DECIDED, ""),
    ],
)
def test_email_reaches_roles_of_topic(notification_harness, smtp_receiver, topic, roles):
    notification_harness.create_email_channel(smtp_receiver)
    notification_harness.enqueue_notification(topic)
    notification_harness.send_due_deliveries()
    assert smtp_receiver.recipients == [f"{role}@example.com" for role in roles.split()]


def test_email_reaches_extra_users_and_listed_addresses_once_and_skips_deactivated_user(
    harness, notification_harness, smtp_receiver
):
    notification_harness.create_email_channel(
        smtp_receiver, addresses='"Ops, all" <Ops@Example.com>; OPERATOR@example.com\r\n'
    )
    harness.approver.is_active = False
    harness.approver.save()
    notification_harness.enqueue_notification(
        Topic.REQUEST_DECIDED, user_ids=(harness.operator.pk, harness.approver.pk)
    )
    notification_harness.send_due_deliveries()
    assert smtp_receiver.recipients == ["operator@example.com", "ops@example.com"]


def test_rejected_address_does_not_affect_other_recipients(harness, notification_harness, smtp_receiver):
    notification_harness.create_email_channel(smtp_receiver)
    smtp_receiver.rcpt_responses = {"admin@example.com": "550 Unknown", "auditor@example.com": "451 Later"}
    notification_harness.enqueue_notification(Topic.SAFEGUARDS)
    notification_harness.send_due_deliveries()
    smtp_receiver.rcpt_responses = {}
    harness.simulate_downtime(seconds=10)
    notification_harness.send_due_deliveries()
    assert smtp_receiver.recipients == [f"{role}@example.com" for role in ("approver", "auditor", "operator", "viewer")]


def test_channel_receives_neither_other_topics_nor_rolled_back_notification(notification_harness, webhook_receiver):
    notification_harness.create_channel(webhook_receiver.url, topics=["alert"])
    notification_harness.enqueue_notification(Topic.JOB_ENDED)
    with pytest.raises(ZeroDivisionError), audited_transaction() as transaction:  # noqa: PT012
        enqueue_notification(transaction, Topic.ALERT, "Never happened", "", "/")
        raise ZeroDivisionError
    notification_harness.send_due_deliveries()
    assert webhook_receiver.posts == []


@pytest.mark.slow
def test_failing_channel_backs_off_shows_banner_and_recovers(harness, notification_harness, webhook_receiver):
    notification_harness.create_channel(webhook_receiver.url, name="On call")
    notification_harness.enqueue_notification()
    webhook_receiver.response = 503
    delays = []
    for _ in range(8):
        notification_harness.send_due_deliveries()
        notification_harness.send_due_deliveries()
        delay = Delivery.objects.get().due_at - timezone.now()
        delays.append(round(delay.total_seconds(), -1))
        harness.clock.shift(delay)
    assert len(webhook_receiver.posts) == 8
    assert delays == [10, 20, 40, 80, 160, 300, 300, 300]
    record_heartbeat(NOTIFIER_QUEUE)
    assert "are failing</strong> through On call" in harness.create_client("viewer").get("/pairs/").text
    assert "HTTP 503" in notification_harness.admin_client.get("/settings/channels/").text

    webhook_receiver.response = 200
    notification_harness.send_due_deliveries()
    assert re.match(r"Delayed:\D+2027-03-01 06:00", webhook_receiver.posts[-1].json["message"])
    assert len({post.json["id"] for post in webhook_receiver.posts}) == 1
    assert "are failing" not in harness.create_client("viewer").get("/pairs/").text


def test_notification_is_abandoned_after_one_day_and_pruned_after_thirty(
    harness, notification_harness, webhook_receiver
):
    notification_harness.create_channel(webhook_receiver.url)
    notification_harness.enqueue_notification()
    webhook_receiver.response = 404
    harness.simulate_downtime(hours=24)
    notification_harness.send_due_deliveries()
    assert Delivery.objects.get().due_at is None
    assert "Not delivered" in harness.create_client("admin").get("/settings/channels/").text
    harness.simulate_downtime(days=28)
    prune_notifications(timezone.now())
    assert Delivery.objects.exists()
    harness.simulate_downtime(days=2)
    prune_notifications(timezone.now())
    assert (Notification.objects.count(), Delivery.objects.count(), Channel.objects.count()) == (0, 0, 1)


def test_claimed_delivery_is_sent_only_after_its_lease_expires(harness, notification_harness, webhook_receiver):
    channel = notification_harness.create_channel(webhook_receiver.url)
    notification_harness.enqueue_notification()
    assert claim_next_delivery(channel.pk)
    notification_harness.send_due_deliveries()
    assert webhook_receiver.posts == []
    harness.simulate_downtime(seconds=61)
    notification_harness.send_due_deliveries()
    assert len(webhook_receiver.posts) == 1


def test_only_recovery_waits_for_earlier_alert(harness, notification_harness, webhook_receiver):
    notification_harness.create_channel(webhook_receiver.url)
    notification_harness.enqueue_notification(Topic.ALERT, "Down")
    webhook_receiver.response = 500
    notification_harness.send_due_deliveries()
    webhook_receiver.response = 200
    notification_harness.enqueue_notification(Topic.ALERT, "Up", level=NotificationLevel.SUCCESS)
    notification_harness.enqueue_notification(Topic.BREAK_GLASS, "Glass")
    notification_harness.send_due_deliveries()
    harness.simulate_downtime(seconds=10)
    notification_harness.send_due_deliveries()
    assert [post.json["title"] for post in webhook_receiver.posts] == ["Down", "Glass", "Down", "Up"]


def test_unfinished_response_times_out(notification_harness, webhook_receiver, monkeypatch):
    monkeypatch.setattr(delivery, "DELIVERY_TIMEOUT", timedelta(seconds=0.2))
    notification_harness.create_channel(webhook_receiver.url)
    notification_harness.enqueue_notification()
    webhook_receiver.response = "trickle"
    notification_harness.send_due_deliveries()
    assert "did not finish answering" in Channel.objects.get().last_error


def test_stale_notifier_heartbeat_shows_banner(harness, notification_harness, webhook_receiver):
    notification_harness.create_channel(webhook_receiver.url)
    assert "notifier is not answering" not in harness.create_client("viewer").get("/status/").text
    harness.simulate_downtime(minutes=2)
    assert "notifier is not answering" in harness.create_client("viewer").get("/status/").text


def collect_exposed_text(notification_harness, caplog):
    """Return the text of the pages, the log and the stored rows. Only a channel's row may have its ciphertext."""
    pages = ["/settings/channels/", "/audit/"]
    pages += [
        channel.get_absolute_url() + page
        for channel in Channel.objects.filter(is_removed=False)
        for page in ("", "edit/")
    ]
    text = "".join(notification_harness.admin_client.get(page).text for page in pages) + caplog.text
    text += serializers.serialize(
        "json", [*AuditEntry.objects.all(), *Delivery.objects.all(), *Notification.objects.all()]
    )
    assert not any(channel.secret in text for channel in Channel.objects.all())
    return text + serializers.serialize("json", Channel.objects.all())


@pytest.mark.slow
def test_delivery_failure_never_exposes_url(harness, notification_harness, webhook_receiver, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "apprise")
    notification_harness.create_channel(f"http://user:{SECRET}@{webhook_receiver.address}/{SECRET}?key={SECRET}")
    notification_harness.create_channel(f"https://{webhook_receiver.address}/{SECRET}", name="not TLS")
    notification_harness.create_channel(f"json://{HOST}:{find_free_port(HOST)}/{SECRET}?+Key={SECRET}", name="closed")
    notification_harness.create_channel(
        f"json://{webhook_receiver.address}/?+Key={SECRET}%0d%0aOther:1", name="bad header"
    )
    notification_harness.create_channel(f"slack://T0/B0/{SECRET}", "slack")
    notification_harness.create_channel(f"pagerduty://{SECRET}@{SECRET}", "pagerduty")
    errors = set()
    for response in (403, 302, "malformed"):
        webhook_receiver.response = response
        notification_harness.enqueue_notification()
        notification_harness.send_due_deliveries()
        errors |= set(Channel.objects.values_list("last_error", flat=True))
    for cause in ("HTTP 403", "HTTP 302", "HTTP 500", "does not speak TLS", "refused the connection"):
        assert any(cause in error for error in errors), errors
    assert "/moved" not in [post.path for post in webhook_receiver.posts]
    form_response = notification_harness.submit_channel_form("slack", name="other", secret=f"slack://{SECRET}")
    assert get_error_codes(form_response) == {"invalid_url"}
    assert SECRET.lower() not in (form_response.text + collect_exposed_text(notification_harness, caplog)).lower()


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_smtp_password_is_sent_over_tls_and_never_exposed(notification_harness, tls_context, caplog, security):
    options = (
        {"tls_context": tls_context}
        if security == "starttls"
        else {"ssl_context": tls_context, "auth_require_tls": False}
    )
    with run_mail_receiver(SECRET, **options) as smtp_receiver:
        notification_harness.create_email_channel(
            smtp_receiver, security=security, username="mirrordeck", secret=SECRET
        )
        wrong_password_channel = notification_harness.create_email_channel(
            smtp_receiver, security=security, username="mirrordeck", secret=f"{SECRET}!", name="wrong"
        )
        notification_harness.enqueue_notification(Topic.CHECKPOINT)
        notification_harness.send_due_deliveries()
    assert smtp_receiver.recipients == ["auditor@example.com"]
    assert "refused the username or the password" in Channel.objects.get(pk=wrong_password_channel.pk).last_error
    assert SECRET not in collect_exposed_text(notification_harness, caplog)


def test_nothing_is_sent_with_untrusted_certificate_or_without_starttls(
    notification_harness, tls_context, smtp_receiver, monkeypatch
):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name)
    with (
        run_mail_receiver(tls_context=tls_context) as starttls_receiver,
        run_webhook_receiver(tls_context) as https_receiver,
    ):
        notification_harness.create_email_channel(starttls_receiver, security="starttls")
        notification_harness.create_channel(https_receiver.url)
        notification_harness.create_email_channel(smtp_receiver, security="starttls", name="plain")
        notification_harness.enqueue_notification(Topic.CHECKPOINT)
        notification_harness.send_due_deliveries()
    assert starttls_receiver.messages == https_receiver.posts == smtp_receiver.messages == []
    errors = list(Channel.objects.order_by("id").values_list("last_error", flat=True))
    assert ["not trusted" in error for error in errors] == [True, True, False]
    assert "does not offer STARTTLS" in errors[2]


def test_delivery_fails_after_secret_key_change_until_url_is_entered_again(
    harness, notification_harness, webhook_receiver, settings
):
    channel = notification_harness.create_channel(webhook_receiver.url)
    settings.SECRET_KEY = "another"
    notification_harness.admin_client = harness.create_client("admin")
    notification_harness.enqueue_notification()
    notification_harness.send_due_deliveries()
    assert "another secret key" in Channel.objects.get().last_error
    notification_harness.edit_channel(channel, secret=webhook_receiver.url)
    notification_harness.send_due_deliveries()
    assert "Job 1 done" in [post.json["title"] for post in webhook_receiver.posts]
