"""A channel's settings, and the descriptions of them that audit entries and notifications store."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from replication.integrations.notifications.types import ChannelService, MailServer
from replication.notifications.domain import ChannelRouting, Topic, find_silenced_topics
from replication.pending_changes.domain import Difference


@dataclass(frozen=True)
class ChannelInput:
    """What an admin submitted."""

    name: str
    # The URL or the SMTP password, in plain text. Empty keeps the stored one.
    secret: str = field(repr=False)
    routing: ChannelRouting
    mail_server: MailServer | None = None


class ChannelSettings(msgspec.Struct, frozen=True):
    """Validated settings. Pending changes store them under these JSON keys."""

    name: str
    encrypted_secret: str = msgspec.field(name="secret")
    destination_label: str = msgspec.field(name="shown")
    mail_server: MailServer | None = msgspec.field(name="mail")
    routing: ChannelRouting = msgspec.field(name="reach")


class ChannelUpdate(msgspec.Struct, frozen=True):
    channel_id: int = msgspec.field(name="id")
    revision: int
    new_settings: ChannelSettings = msgspec.field(name="wanted")


class ChannelRemoval(msgspec.Struct, frozen=True):
    channel_id: int = msgspec.field(name="id")
    revision: int


def has_new_destination(old: ChannelSettings, new: ChannelSettings) -> bool:
    return (old.encrypted_secret, old.mail_server) != (new.encrypted_secret, new.mail_server)


def find_topics_silenced_by_update(old: ChannelSettings, new: ChannelSettings) -> list[Topic]:
    return find_silenced_topics(old.routing, new.routing, has_new_destination=has_new_destination(old, new))


def is_same_smtp_account(old: MailServer, new: MailServer) -> bool:
    return (old.host, old.port, old.security, old.username) == (new.host, new.port, new.security, new.username)


def describe_channel(service: ChannelService, settings: ChannelSettings) -> str:
    destinations = [settings.destination_label, *settings.routing.addresses]
    if settings.routing.should_email_users:
        destinations.append("the people concerned")
    return f"{service.label} to {', '.join(destinations)}. Topics: {', '.join(settings.routing.topics)}."


def describe_topics(topics: Iterable[Topic]) -> str:
    return f"{_join_topic_labels(topics)} messages"


def describe_update(old: ChannelSettings, new: ChannelSettings) -> str:
    """Return the changes from `old` to `new`, or an empty string if there are none."""
    changes = []
    if new.name != old.name:
        changes.append(f"rename it {new.name}")
    if has_new_destination(old, new):
        destination = "other server settings" if new.mail_server else "another URL"
        changes.append(f"use {destination} ({new.destination_label})")
    if new.routing.should_email_users != old.routing.should_email_users:
        changes.append(f"{'also' if new.routing.should_email_users else 'no longer'} email the people concerned")
    if removed := _subtract_routing(old.routing, new.routing):
        changes.append(f"drop {', '.join(removed)}")
    if added := _subtract_routing(new.routing, old.routing):
        changes.append(f"add {', '.join(added)}")
    return "; ".join(changes)


def _subtract_routing(routing: ChannelRouting, other: ChannelRouting) -> list[str]:
    """Return the topic labels and addresses that `routing` has and `other` lacks."""
    topic_labels = [topic.label.lower() for topic in routing.topics if topic not in other.topics]
    return topic_labels + [address for address in routing.addresses if address not in other.addresses]


def compare_settings(old: ChannelSettings, new: ChannelSettings | None) -> Iterator[Difference]:
    """Yield the old and new value of each setting. `new` is None for a removal."""
    new_values = _format_settings(new) if new else {}
    for subject, old_value in _format_settings(old).items():
        yield Difference(subject, old_value, new_values.get(subject, "none"))
    if new and new.encrypted_secret != old.encrypted_secret:
        yield Difference("password" if new.mail_server else "secret URL", "the current one", "replaced")


def _format_settings(settings: ChannelSettings) -> dict[str, str]:
    recipients = list(settings.routing.addresses)
    if settings.routing.should_email_users:
        recipients.append("the users concerned")
    server_text = "none"
    if server := settings.mail_server:
        server_text = f"{server.address}, {server.security}, {server.username or 'no account'}, from {server.sender}"
    return {
        "name": settings.name,
        "destination": settings.destination_label,
        "mail server": server_text,
        "topics": _join_topic_labels(settings.routing.topics) or "none",
        "recipients": ", ".join(recipients) or "none",
    }


def _join_topic_labels(topics: Iterable[Topic]) -> str:
    return ", ".join(topic.label.lower() for topic in topics)
