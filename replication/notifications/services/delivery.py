"""Sending the outbox, at least once: a delivery is marked as sent only afterwards. It takes no write lock."""

import logging
import threading
from concurrent.futures import Future
from datetime import datetime, timedelta

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.utils import timezone

from replication.common.encryption import decrypt_secret
from replication.integrations.notifications.smtp import send_email
from replication.integrations.notifications.transport import DeliveryError
from replication.integrations.notifications.types import NotificationLevel, OutgoingMessage
from replication.integrations.notifications.webhooks import send_webhook_message
from replication.notifications.domain import (
    CHAT_MESSAGE_INTERVAL,
    NOTIFICATION_RETENTION_PERIOD,
    Topic,
    format_delay_warning,
    get_next_retry_time,
    get_retry_delay,
)
from replication.notifications.models import Channel, Delivery, Notification

logger = logging.getLogger(__name__)

# For a whole attempt, because a server that sends one byte at a time never reaches the socket timeout.
DELIVERY_TIMEOUT = timedelta(seconds=30)
_LEASE_DURATION = 2 * DELIVERY_TIMEOUT
_PRUNE_BATCH_SIZE = 200


def send_due_deliveries(channel_id: int) -> None:
    """Make one attempt at each of the channel's due deliveries, those with the fewest failures first.

    Return early when the channel's `next_send_at` is in the future; the notifier calls again.
    """
    while delivery := claim_next_delivery(channel_id):
        if error := _send_with_timeout(delivery):
            _record_failure(delivery, error)
        else:
            _record_success(delivery)


def claim_next_delivery(channel_id: int) -> Delivery | None:
    """Lease the channel's next due delivery. Return None if there is none, or if another process leased it first."""
    now = timezone.now()
    due_deliveries = Delivery.objects.due(now).filter(channel=channel_id).select_related("notification", "channel")
    delivery = due_deliveries.order_by("failure_count", "id").first()
    if delivery is None:
        return None
    is_claimed = Delivery.objects.filter(id=delivery.id, due_at=delivery.due_at).update(due_at=now + _LEASE_DURATION)
    return delivery if is_claimed else None


def prune_notifications(now: datetime) -> None:
    """Delete one batch of expired notifications, small enough to delay no job, and the drained removed channels."""
    expired = Notification.objects.filter(created_at__lt=now - NOTIFICATION_RETENTION_PERIOD)
    expired_ids = list(expired.values_list("id", flat=True)[:_PRUNE_BATCH_SIZE])
    Notification.objects.filter(id__in=expired_ids).delete()
    Channel.objects.filter(is_removed=True).exclude(deliveries__due_at__isnull=False).delete()


def _send_with_timeout(delivery: Delivery) -> DeliveryError | None:
    """Return the error, or None on success. After a timeout, the sending thread is abandoned."""
    future: Future[DeliveryError | None] = Future()
    threading.Thread(target=lambda: future.set_result(_send_delivery(delivery)), daemon=True).start()
    try:
        return future.result(DELIVERY_TIMEOUT.total_seconds())
    except TimeoutError:
        return DeliveryError("The server did not finish answering in time.")


def _send_delivery(delivery: Delivery) -> DeliveryError | None:
    channel = delivery.channel
    message = _build_message(delivery.notification, channel)
    try:
        secret = decrypt_secret(channel.secret)
        if server := channel.mail_server:
            send_email(server, secret, delivery.address, message)
        else:
            send_webhook_message(channel.service_type, secret, message)
    except DeliveryError as error:
        return error
    except InvalidToken:
        return DeliveryError("Its secret was stored under another secret key. Edit the channel and enter it again.")
    except Exception as error:  # only the class name is reported, because the message may contain a secret
        return DeliveryError(f"Sending failed with {type(error).__name__}. Check the channel's settings.")
    return None


def _build_message(notification: Notification, channel: Channel) -> OutgoingMessage:
    origin = settings.PUBLIC_URL.geturl().rstrip("/") if settings.PUBLIC_URL else channel.origin
    return OutgoingMessage(
        id=str(notification.uid),
        created_at=notification.created_at,
        topic="test" if notification.is_test else notification.topic,
        level=NotificationLevel(notification.level),
        title=notification.title,
        body=format_delay_warning(notification.created_at, timezone.now()) + notification.body,
        url=origin + notification.path,
        resolved_ids=tuple(notification.resolved_ids),
        # A checkpoint contains no user input, and is evidence.
        is_verbatim=notification.topic == Topic.CHECKPOINT,
    )


def _record_success(delivery: Delivery) -> None:
    now = timezone.now()
    Delivery.objects.filter(id=delivery.id).update(due_at=None, sent_at=now, last_error="")
    Channel.objects.filter(id=delivery.channel_id).update(
        last_sent_at=now, failing_since=None, last_error="", next_send_at=_get_paced_time(delivery.channel, now)
    )


def _record_failure(delivery: Delivery, error: DeliveryError) -> None:
    now = timezone.now()
    failure_count = delivery.failure_count + 1
    delay = get_retry_delay(failure_count, error.retry_after_seconds)
    # A test is not retried, because the admin sees its result and can send another.
    is_retryable = not (error.is_permanent or delivery.notification.is_test)
    retry_at = get_next_retry_time(delivery.notification.created_at, delay, now) if is_retryable else None
    Delivery.objects.filter(id=delivery.id, sent_at=None).update(
        due_at=retry_at, failure_count=failure_count, last_error=str(error)
    )

    # The error says nothing about settings that were saved during the attempt.
    unchanged_channel = Channel.objects.filter(id=delivery.channel_id, revision=delivery.channel.revision)
    next_send_at = now + delay if error.is_rate_limited else _get_paced_time(delivery.channel, now)
    unchanged_channel.update(last_error=str(error), next_send_at=next_send_at)
    if unchanged_channel.filter(failing_since=None).update(failing_since=now):
        logger.warning("The notification channel %r is failing. %s", delivery.channel.name, error)


def _get_paced_time(channel: Channel, now: datetime) -> datetime | None:
    return now + CHAT_MESSAGE_INTERVAL if channel.service_type.is_chat else None
