"""Notification topics, their recipients, retry timing and text sanitizing."""

import unicodedata
from collections.abc import Collection
from datetime import datetime, timedelta
from enum import StrEnum

import msgspec

from replication.accounts.domain.roles import Role, includes_role
from replication.common.formatting import format_timestamp
from replication.integrations.notifications.markup import truncate_text
from replication.integrations.notifications.types import NotificationLevel

MAX_DELIVERY_AGE = timedelta(hours=24)
NOTIFICATION_RETENTION_PERIOD = timedelta(days=30)
MAX_TITLE_LENGTH = 250
MAX_BODY_LENGTH = 3000
INITIAL_RETRY_DELAY = timedelta(seconds=10)
MAX_RETRY_DELAY = timedelta(minutes=5)
MIN_RETRY_AFTER = timedelta(seconds=1)
MAX_RETRY_AFTER = timedelta(minutes=15)
# Slack and Google Chat accept one message a second from a webhook.
CHAT_MESSAGE_INTERVAL = timedelta(seconds=1)
_MAX_BACKOFF_EXPONENT = 10
_DELAY_WARNING_THRESHOLD = timedelta(minutes=2)
# Control characters, format characters (which can reorder the displayed text) and surrogates.
_REMOVED_UNICODE_CATEGORIES = ("Cc", "Cf", "Cs")

# Link targets. `reverse` would make a command import every view while it holds the write lock.
AUDIT_LOG_PATH = "/audit/"
CHANNELS_PATH = "/settings/channels/"
JOB_PATH_TEMPLATE = "/jobs/{job_id}/"
POLICIES_PATH = "/settings/policies/"

# `Notification.topic` of a channel test.
TEST_TOPIC = ""


class Topic(StrEnum):
    """The values are stored, and public in webhook payloads."""

    APPROVAL_REQUESTED = "approval-wanted"
    REQUEST_DECIDED = "decided"
    JOB_ENDED = "job-ended"
    ACTION_REQUIRED = "person-needed"
    BREAK_GLASS = "break-glass"
    SAFEGUARDS = "safeguards"  # a policy or a lock is loosened, or a user gains privileges
    ALERT = "alert"
    CHECKPOINT = "checkpoint"  # the audit log's signed checkpoint, for auditors to keep

    @property
    def label(self) -> str:
        return "Break-glass" if self is Topic.BREAK_GLASS else self.replace("-", " ").capitalize()


# These report an admin's actions to other users, so one admin alone cannot turn them off.
PROTECTED_TOPICS = (Topic.BREAK_GLASS, Topic.SAFEGUARDS, Topic.CHECKPOINT)
_RECIPIENT_ROLES = {
    Topic.APPROVAL_REQUESTED: Role.APPROVER,
    Topic.BREAK_GLASS: Role.APPROVER,
    Topic.SAFEGUARDS: Role.VIEWER,
    Topic.ALERT: Role.OPERATOR,
}
_DEFAULT_LEVELS = {
    Topic.APPROVAL_REQUESTED: NotificationLevel.WARNING,
    Topic.ACTION_REQUIRED: NotificationLevel.WARNING,
    Topic.BREAK_GLASS: NotificationLevel.FAILURE,
    Topic.SAFEGUARDS: NotificationLevel.WARNING,
}


class ChannelRouting(msgspec.Struct, frozen=True):
    """A channel's topics and email recipients. Pending changes store it under these JSON keys."""

    topics: tuple[Topic, ...]
    addresses: tuple[str, ...] = ()
    # Also email each user who is a recipient of the topic, at their account's address.
    should_email_users: bool = msgspec.field(default=False, name="people")


def is_topic_recipient(topic: Topic, roles: Collection[str]) -> bool:
    """Return whether a user with `roles` is emailed every notification of `topic`."""
    if topic is Topic.CHECKPOINT:
        # Checkpoints detect tampering by admins, so the admin role does not imply this topic.
        return Role.AUDITOR in roles
    return topic in _RECIPIENT_ROLES and includes_role(roles, _RECIPIENT_ROLES[topic])


def get_default_level(topic: Topic) -> NotificationLevel:
    return _DEFAULT_LEVELS.get(topic, NotificationLevel.INFO)


def find_silenced_topics(
    old: ChannelRouting, new: ChannelRouting | None, *, has_new_destination: bool = False
) -> list[Topic]:
    """Return the protected topics that a recipient of `old` may no longer receive. `new` is None for a removal."""
    protected_topics = [topic for topic in PROTECTED_TOPICS if topic in old.topics]
    if new is None or has_new_destination or _removes_recipients(old, new):
        return protected_topics
    return [topic for topic in protected_topics if topic not in new.topics]


def _removes_recipients(old: ChannelRouting, new: ChannelRouting) -> bool:
    return not set(old.addresses) <= set(new.addresses) or (old.should_email_users and not new.should_email_users)


def get_retry_delay(failure_count: int, retry_after_seconds: float | None) -> timedelta:
    """Return the server's `Retry-After` within its limits, or else an exponential backoff."""
    if retry_after_seconds is None:
        backoff_factor: int = 2 ** min(failure_count - 1, _MAX_BACKOFF_EXPONENT)
        return min(INITIAL_RETRY_DELAY * backoff_factor, MAX_RETRY_DELAY)
    # Limited as a number, because a huge value overflows `timedelta`.
    retry_after = timedelta(seconds=min(retry_after_seconds, MAX_RETRY_AFTER.total_seconds()))
    return max(MIN_RETRY_AFTER, retry_after)


def get_next_retry_time(created_at: datetime, delay: timedelta, now: datetime) -> datetime | None:
    """Return `now + delay`, or None if the notification is at least `MAX_DELIVERY_AGE` old."""
    return None if now - created_at >= MAX_DELIVERY_AGE else now + delay


def format_delay_warning(created_at: datetime, now: datetime) -> str:
    """Return the first line for a delayed notification's body, or an empty string."""
    if now - created_at > _DELAY_WARNING_THRESHOLD:
        return f"Delayed: this was written at {format_timestamp(created_at)}.\n"
    return ""


def sanitize_text(text: str, max_length: int) -> str:
    """Remove every invisible character except line breaks, and truncate the result to `max_length`."""
    lines = text[: 2 * max_length].replace("\t", " ").splitlines()
    return truncate_text("\n".join(map(_remove_invisible_characters, lines)).strip(), max_length)


def sanitize_title(text: str) -> str:
    """Return `text` sanitized, on one line."""
    return " ".join(sanitize_text(text, MAX_TITLE_LENGTH).split())


def _remove_invisible_characters(line: str) -> str:
    return "".join(
        character for character in line if unicodedata.category(character) not in _REMOVED_UNICODE_CATEGORIES
    )
