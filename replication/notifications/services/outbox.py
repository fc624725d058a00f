"""Adding a notification to the outbox, in the transaction of the change that it reports. Nothing is sent here."""

from collections.abc import Collection

from replication.audit.writer import AuditTransaction
from replication.integrations.notifications.types import NotificationLevel
from replication.notifications.domain import MAX_BODY_LENGTH, Topic, get_default_level, sanitize_text, sanitize_title
from replication.notifications.models import Channel, Delivery, Notification
from replication.notifications.selectors import get_recipient_addresses, list_subscribed_channels


def enqueue_notification(
    transaction: AuditTransaction,
    topic: Topic,
    title: str,
    body: str,
    path: str,
    user_ids: Collection[int] = (),
    *,
    level: NotificationLevel | None = None,
    resolved_ids: Collection[str] = (),
) -> Notification:
    """Create a notification that links to `path`, with deliveries for every channel that has `topic`.

    `user_ids` are emailed in addition to the users whose roles receive `topic`.
    """
    level = level or get_default_level(topic)
    notification = create_notification(transaction, topic, title, body, path, level, resolved_ids)
    channels = list_subscribed_channels(topic)
    user_addresses: set[str] = set()
    if any(channel.should_email_users for channel in channels):
        user_addresses = get_recipient_addresses(topic, user_ids)
    for channel in channels:
        create_deliveries(notification, channel, user_addresses if channel.should_email_users else ())
    return notification


def create_notification(
    transaction: AuditTransaction,
    topic: str,
    title: str,
    body: str,
    path: str,
    level: NotificationLevel,
    resolved_ids: Collection[str] = (),
) -> Notification:
    """Create a notification with sanitized text and no deliveries."""
    return Notification.objects.create(
        created_at=transaction.now,
        topic=topic,
        level=level,
        title=sanitize_title(title),
        body=sanitize_text(body, MAX_BODY_LENGTH),
        path=path,
        resolved_ids=sorted(resolved_ids),
    )


def create_deliveries(notification: Notification, channel: Channel, user_addresses: Collection[str]) -> None:
    """Create one delivery, or for an email channel one for each address, ignoring differences in case."""
    if channel.mail_settings:
        unique_addresses = {address.lower(): address for address in (*user_addresses, *channel.addresses)}
        addresses = sorted(unique_addresses.values())
    else:
        addresses = [""]
    Delivery.objects.bulk_create(
        Delivery(notification=notification, channel=channel, address=address, due_at=notification.created_at)
        for address in addresses
    )
