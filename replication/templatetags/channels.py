"""Template tags for the state of notification delivery."""

from django import template
from django.utils import timezone

from replication.accounts.models import User
from replication.notifications.domain import Topic
from replication.notifications.selectors import (
    get_stale_notifier_heartbeat,
    has_other_recipients,
    list_failing_channel_names,
)

register = template.Library()


@register.simple_tag
def get_delivery_status() -> dict[str, object]:
    return {
        "failing_channel_names": list_failing_channel_names(),
        "stale_heartbeat_at": get_stale_notifier_heartbeat(timezone.now()),
    }


@register.simple_tag
def notifies_other_users(topic: str, user: User) -> bool:
    return has_other_recipients(Topic(topic), user)
