"""Channels, and the outbox: notifications and their deliveries."""

import uuid
from datetime import datetime
from typing import Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Lower
from django.urls import reverse

from replication.common.serialization import decode_value
from replication.integrations.notifications.types import ChannelService, MailServer, NotificationLevel
from replication.notifications.domain import TEST_TOPIC, ChannelRouting, Topic


class ChannelQuerySet(models.QuerySet["Channel"]):
    def active(self) -> Self:
        return self.filter(is_removed=False).order_by("name")


class Channel(models.Model):
    name = models.TextField()
    service = models.TextField()
    # The URL or the SMTP password, encrypted.
    secret = models.TextField()
    # The part of the destination that is safe to display.
    destination_label = models.TextField()
    # A `MailServer`, for an email channel.
    mail_settings = models.JSONField(null=True)
    topics = models.JSONField(default=list)
    addresses = models.JSONField(default=list)
    should_email_users = models.BooleanField(default=False)
    # The origin of the request that created the channel. Links use it when MIRRORDECK_URL is not set.
    origin = models.TextField()
    revision = models.PositiveIntegerField(default=0)
    # A removed channel gets no new deliveries, and is deleted once it has no pending ones.
    is_removed = models.BooleanField(default=False)

    last_sent_at = models.DateTimeField(null=True)
    # Nothing is sent before this time, because of pacing or the server's rate limit.
    next_send_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    last_error = models.TextField(default="")

    objects = ChannelQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(Lower("name"), condition=Q(is_removed=False), name="one_channel_per_name")
        ]

    def get_absolute_url(self) -> str:
        return reverse("channel", args=[self.pk])

    @property
    def service_type(self) -> ChannelService:
        return ChannelService(self.service)

    @property
    def routing(self) -> ChannelRouting:
        return ChannelRouting(tuple(map(Topic, self.topics)), tuple(self.addresses), self.should_email_users)

    @property
    def mail_server(self) -> MailServer | None:
        return decode_value(MailServer, self.mail_settings) if self.mail_settings else None


class Notification(models.Model):
    uid = models.UUIDField(default=uuid.uuid4)
    created_at = models.DateTimeField(db_index=True)
    # A `Topic`, or `TEST_TOPIC`.
    topic = models.TextField()
    level = models.TextField(default=NotificationLevel.INFO.value)
    title = models.TextField()
    body = models.TextField()
    path = models.TextField()
    # The `uid` of each earlier notification whose problems have all ended.
    resolved_ids = models.JSONField(default=list)

    @property
    def is_test(self) -> bool:
        return self.topic == TEST_TOPIC

    @property
    def topic_label(self) -> str:
        return "Test" if self.is_test else Topic(self.topic).label


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def pending(self) -> Self:
        return self.filter(due_at__isnull=False)

    def failed(self) -> Self:
        """Return the deliveries whose last attempt failed, whether or not they will be retried."""
        return self.filter(sent_at=None, failure_count__gt=0)

    def due(self, now: datetime) -> Self:
        """Return the deliveries to attempt at `now`.

        A recovery is not due while an earlier alert to its recipient is pending, since it would arrive first.
        """
        earlier_alerts = Delivery.objects.pending().filter(
            channel=OuterRef("channel"),
            address=OuterRef("address"),
            notification__topic=Topic.ALERT,
            id__lt=OuterRef("id"),
        )
        return (
            self.filter(due_at__lte=now)
            .exclude(channel__next_send_at__gt=now)
            .exclude(Q(notification__level=NotificationLevel.SUCCESS) & Exists(earlier_alerts))
        )


class Delivery(models.Model):
    """One notification to one channel. Each email address has its own row, so an invalid one affects no other."""

    notification = models.ForeignKey(Notification, models.CASCADE, related_name="deliveries")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    address = models.TextField(default="")
    # None once it is sent or abandoned. During an attempt, the end of the sender's lease.
    due_at = models.DateTimeField(null=True, db_index=True)
    failure_count = models.PositiveIntegerField(default=0)
    sent_at = models.DateTimeField(null=True)
    last_error = models.TextField(default="")

    objects = DeliveryQuerySet.as_manager()
