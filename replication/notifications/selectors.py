"""Queries on channels, recipients and the outbox."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import Count, Q, QuerySet

from replication.accounts.models import User
from replication.accounts.selectors import get_enabled_users
from replication.common.runtime.models import Heartbeat
from replication.notifications.domain import Topic, is_topic_recipient
from replication.notifications.models import Channel, Delivery, Notification

# Stored in `Heartbeat.queue`, and public as a process name.
NOTIFIER_QUEUE = "notices"
_NOTIFIER_HEARTBEAT_TIMEOUT = timedelta(seconds=60)


def list_subscribed_channels(topic: Topic) -> list[Channel]:
    return [channel for channel in Channel.objects.active() if topic in channel.topics]


def list_failing_channel_names() -> list[str]:
    return list(Channel.objects.active().exclude(failing_since=None).values_list("name", flat=True))


def get_checkpoint_delivery_time() -> datetime | None:
    """Return when a channel last accepted a signed checkpoint, as far back as the outbox is kept."""
    checkpoints = Notification.objects.filter(topic=Topic.CHECKPOINT, body__contains="mirrordeck-head/")
    sent_deliveries = Delivery.objects.filter(notification__in=checkpoints, sent_at__isnull=False)
    return sent_deliveries.order_by("sent_at").values_list("sent_at", flat=True).last()


def get_stale_notifier_heartbeat(now: datetime) -> datetime | None:
    """Return the time of the notifier's last heartbeat if it is overdue, and otherwise None."""
    heartbeats = Heartbeat.objects.filter(queue=NOTIFIER_QUEUE, received_at__lt=now - _NOTIFIER_HEARTBEAT_TIMEOUT)
    return heartbeats.values_list("received_at", flat=True).first()


def list_notifiable_users() -> list[User]:
    return [user for user in get_enabled_users().order_by("username") if user.roles]


def get_recipient_addresses(topic: Topic, extra_user_ids: Collection[int] = ()) -> set[str]:
    """Return the email addresses of the users whose roles receive `topic`, and of `extra_user_ids`."""
    return {
        user.email
        for user in list_notifiable_users()
        if user.email and (user.pk in extra_user_ids or is_topic_recipient(topic, user.roles))
    }


def has_other_recipients(topic: Topic, user: User) -> bool:
    """Return whether a notification of `topic` would reach anyone except `user`."""
    for channel in list_subscribed_channels(topic):
        if not channel.mail_settings or channel.addresses:
            return True
        if channel.should_email_users and get_recipient_addresses(topic) - {user.email}:
            return True
    return False


def count_pending_deliveries() -> dict[int, int]:
    """Return the number of pending deliveries by channel id."""
    return dict(Delivery.objects.pending().values_list("channel").annotate(Count("id")))


def get_due_channel_ids(now: datetime) -> set[int]:
    # The notifier calls this continuously, and with DISTINCT, SQLite scans the whole table.
    return set(Delivery.objects.due(now).values_list("channel", flat=True))


def get_recent_notifications(channel: Channel | None = None, limit: int = 25) -> QuerySet[Notification]:
    """Return the newest notifications of `channel`, or of all channels.

    Each is annotated with the `sent_count`, `pending_count` and `abandoned_count` of its deliveries.
    """
    if channel:
        deliveries = channel.deliveries.order_by("-notification_id")
        ids = list(deliveries.values_list("notification_id", flat=True).distinct()[:limit])
        in_channel = Q(deliveries__channel=channel)
    else:
        ids = list(Notification.objects.order_by("-id").values_list("id", flat=True)[:limit])
        in_channel = Q()
    is_abandoned = Q(deliveries__due_at=None, deliveries__sent_at=None)
    return (
        Notification.objects.filter(id__in=ids)
        .annotate(
            sent_count=Count("deliveries", filter=in_channel & Q(deliveries__sent_at__isnull=False)),
            pending_count=Count("deliveries", filter=in_channel & Q(deliveries__due_at__isnull=False)),
            abandoned_count=Count("deliveries", filter=in_channel & is_abandoned),
        )
        .order_by("-id")
    )


def get_failed_deliveries(channel: Channel, limit: int = 10) -> QuerySet[Delivery]:
    return Delivery.objects.failed().filter(channel=channel).select_related("notification").order_by("-id")[:limit]
