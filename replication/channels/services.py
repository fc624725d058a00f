"""Creating, changing, testing and removing notification channels.

A change that could stop a protected topic from reaching its recipients needs a second admin.
"""

from collections.abc import Iterator

from cryptography.fernet import InvalidToken

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.audit.domain.events import AuditEvent
from replication.audit.transaction import audited_transaction, authorize_and_audit
from replication.audit.writer import AuditTransaction
from replication.channels.domain import (
    ChannelInput,
    ChannelRemoval,
    ChannelSettings,
    ChannelUpdate,
    compare_settings,
    describe_channel,
    describe_topics,
    describe_update,
    find_topics_silenced_by_update,
    has_new_destination,
    is_same_smtp_account,
)
from replication.common.encryption import decrypt_secret, encrypt_secret
from replication.common.errors import DomainError
from replication.common.runtime.models import Heartbeat
from replication.common.serialization import to_json_value
from replication.integrations.notifications.types import ChannelService, NotificationLevel
from replication.notifications.domain import AUDIT_LOG_PATH, CHANNELS_PATH, TEST_TOPIC, Topic, find_silenced_topics
from replication.notifications.models import Channel
from replication.notifications.selectors import NOTIFIER_QUEUE, get_recipient_addresses
from replication.notifications.services.outbox import create_deliveries, create_notification
from replication.pending_changes.domain import Difference
from replication.pending_changes.handlers import ChangeHandler
from replication.pending_changes.services import propose_change

# Every process imports this module to register its handlers, and Apprise is slow to import.
lazy from replication.integrations.notifications.webhooks import describe_webhook_destination

MAX_CHANNEL_COUNT = 25


def create_channel(service: ChannelService, channel_input: ChannelInput, *, user: User, origin: str) -> Channel:
    """Create a channel. Its links start with `origin` unless `MIRRORDECK_URL` is set."""
    with authorize_and_audit(user, Role.ADMIN, "add a channel"), audited_transaction() as transaction:
        if Channel.objects.active().count() >= MAX_CHANNEL_COUNT:
            raise DomainError(
                f"There can be at most {MAX_CHANNEL_COUNT} channels. Remove one first.", code="too_many_channels"
            )
        channel = Channel(service=service, origin=origin)
        settings = _build_settings(channel, channel_input)
        _save_settings(channel, settings)
        # With this row, pages also report a notifier that has never started.
        Heartbeat.objects.get_or_create(queue=NOTIFIER_QUEUE, defaults={"received_at": transaction.now})
        summary = f"Added the {service.label} channel {channel.name}."
        details = {"after": describe_channel(service, settings)}
        transaction.record_event(AuditEvent.CHANNEL_ADDED, summary, actor=user.username, details=details)
    return channel


def update_channel(channel_id: int, channel_input: ChannelInput, *, user: User) -> bool:
    """Return True if the update was applied, and False if it waits for a second admin."""
    with authorize_and_audit(user, Role.ADMIN, "change a channel"), audited_transaction() as transaction:
        channel = _get_channel(channel_id)
        old_settings = _get_settings(channel)
        new_settings = _build_settings(channel, channel_input)
        update = ChannelUpdate(channel_id, channel.revision, new_settings)
        if silenced_topics := find_topics_silenced_by_update(old_settings, new_settings):
            description = (
                f"Change the channel {channel.name}, which carries {describe_topics(silenced_topics)}: "
                f"{describe_update(old_settings, new_settings)}."
            )
            return propose_change(transaction, user, CHANNEL_UPDATE_HANDLER, update, description)
        _apply_update(transaction, user.username, update)
        return True


def remove_channel(channel_id: int, *, user: User) -> bool:
    """Return True if the channel was removed, and False if that waits for a second admin."""
    with authorize_and_audit(user, Role.ADMIN, "remove a channel"), audited_transaction() as transaction:
        channel = _get_channel(channel_id)
        removal = ChannelRemoval(channel_id, channel.revision)
        if silenced_topics := find_silenced_topics(channel.routing, None):
            description = f"Remove the channel {channel.name}, which carries {describe_topics(silenced_topics)}."
            return propose_change(transaction, user, CHANNEL_REMOVAL_HANDLER, removal, description)
        _apply_removal(transaction, user.username, removal)
        return True


def enqueue_test_notification(channel_id: int, *, user: User) -> None:
    """Enqueue a test, and make the channel's failed deliveries due. Of the users, only `user` is emailed."""
    with authorize_and_audit(user, Role.ADMIN, "test a channel"), audited_transaction() as transaction:
        channel = _get_channel(channel_id)
        user_addresses = [user.email] if user.email and channel.should_email_users else []
        if channel.mail_settings and not (user_addresses or channel.addresses):
            raise DomainError(
                "There is nobody to send a test to. Give your account an email address, or list one here.",
                code="no_recipients",
            )
        if channel.deliveries.pending().filter(notification__topic=TEST_TOPIC).exists():
            raise DomainError("The last test is still on its way. Wait for its result.", code="test_pending")
        body = f"{user.username} is testing the channel {channel.name}. Nothing is wrong."
        notification = create_notification(
            transaction, TEST_TOPIC, "A test from Mirrordeck", body, CHANNELS_PATH, NotificationLevel.INFO
        )
        create_deliveries(notification, channel, user_addresses)
        _reschedule_failed_deliveries(transaction, channel)
        transaction.record_event(
            AuditEvent.CHANNEL_TESTED, f"Sent a test to the channel {channel.name}.", actor=user.username
        )


def _apply_update(transaction: AuditTransaction, actor: str, update: ChannelUpdate) -> None:
    channel = _get_channel(update.channel_id, update.revision)
    old_settings = _get_settings(channel)
    new_settings = update.new_settings
    changes = describe_update(old_settings, new_settings)
    if not changes:
        return
    if find_topics_silenced_by_update(old_settings, new_settings):
        # A removed copy keeps the old settings until it has delivered this notification.
        old_channel = _get_channel(update.channel_id)
        old_channel.pk = None
        old_channel.is_removed = True
        old_channel.save()
        title = f"The channel {old_channel.name} was changed"
        _notify_previous_recipients(transaction, old_channel, title, f"{actor} changed it: {changes}.")
    if has_new_destination(old_settings, new_settings):
        channel.last_sent_at = None
        channel.next_send_at = None
        channel.failing_since = None
        channel.last_error = ""
        _reschedule_failed_deliveries(transaction, channel)
    _save_settings(channel, new_settings)
    details = {
        "before": describe_channel(channel.service_type, old_settings),
        "after": describe_channel(channel.service_type, new_settings),
    }
    summary = f"Changed the channel {channel.name}: {changes}."
    transaction.record_event(AuditEvent.CHANNEL_CHANGED, summary, actor=actor, details=details)


def _apply_removal(transaction: AuditTransaction, actor: str, removal: ChannelRemoval) -> None:
    channel = _get_channel(removal.channel_id, removal.revision)
    channel.is_removed = True
    channel.save(update_fields=["is_removed"])
    if silenced_topics := find_silenced_topics(channel.routing, None):
        body = f"{actor} removed it. No more will come this way about {describe_topics(silenced_topics)}."
        _notify_previous_recipients(transaction, channel, f"The channel {channel.name} was removed", body)
    details = {"before": describe_channel(channel.service_type, _get_settings(channel))}
    transaction.record_event(
        AuditEvent.CHANNEL_REMOVED, f"Removed the channel {channel.name}.", actor=actor, details=details
    )


def _compare_update(proposer_name: str, update: ChannelUpdate) -> Iterator[Difference]:
    if channel := Channel.objects.active().filter(id=update.channel_id).first():
        yield from compare_settings(_get_settings(channel), update.new_settings)


def _compare_removal(proposer_name: str, removal: ChannelRemoval) -> Iterator[Difference]:
    if channel := Channel.objects.active().filter(id=removal.channel_id).first():
        yield from compare_settings(_get_settings(channel), None)


CHANNEL_UPDATE_HANDLER = ChangeHandler("channel.change", ChannelUpdate, _apply_update, _compare_update)
CHANNEL_REMOVAL_HANDLER = ChangeHandler("channel.remove", ChannelRemoval, _apply_removal, _compare_removal)


def _notify_previous_recipients(transaction: AuditTransaction, channel: Channel, title: str, body: str) -> None:
    """Notify the recipients of the channel's protected topics, even if it does not carry `Topic.SAFEGUARDS`."""
    user_addresses: set[str] = set()
    if channel.should_email_users:
        for topic in find_silenced_topics(channel.routing, None):
            user_addresses |= get_recipient_addresses(topic)
    notification = create_notification(
        transaction, Topic.SAFEGUARDS, title, body, AUDIT_LOG_PATH, NotificationLevel.WARNING
    )
    create_deliveries(notification, channel, user_addresses)


def _reschedule_failed_deliveries(transaction: AuditTransaction, channel: Channel) -> None:
    channel.deliveries.filter(due_at__gt=transaction.now, failure_count__gt=0).update(due_at=transaction.now)


def _get_channel(channel_id: int, expected_revision: int | None = None) -> Channel:
    channel = Channel.objects.active().filter(id=channel_id).first()
    if channel is None:
        raise DomainError("That channel has been removed.", code="not_found")
    if expected_revision is not None and channel.revision != expected_revision:
        raise DomainError(
            f"The channel {channel.name} has changed since this was proposed. Propose it again.",
            code="proposal_outdated",
        )
    return channel


def _get_settings(channel: Channel) -> ChannelSettings:
    return ChannelSettings(
        channel.name, channel.secret, channel.destination_label, channel.mail_server, channel.routing
    )


def _build_settings(channel: Channel, channel_input: ChannelInput) -> ChannelSettings:
    """Validate `channel_input` against `channel`, which is unsaved if it is new."""
    _require_unique_name(channel, channel_input.name)
    server = channel_input.mail_server
    encrypted_secret = _resolve_encrypted_secret(channel, channel_input)
    if server:
        destination_label = server.address
    elif channel_input.secret:
        destination_label = describe_webhook_destination(channel.service_type, channel_input.secret)
    else:
        destination_label = channel.destination_label
    return ChannelSettings(channel_input.name, encrypted_secret, destination_label, server, channel_input.routing)


def _resolve_encrypted_secret(channel: Channel, channel_input: ChannelInput) -> str:
    server = channel_input.mail_server
    if server and not server.username:
        return _encrypt_if_changed(channel, "")
    if channel_input.secret:
        return _encrypt_if_changed(channel, channel_input.secret)
    # Otherwise an admin could read the stored password by pointing the channel at another server.
    has_new_account = server and channel.mail_server and not is_same_smtp_account(channel.mail_server, server)
    if channel.pk is None or has_new_account:
        message = "Enter the password. A stored one is never sent to another server." if server else "Enter the URL."
        raise DomainError(message, code="secret_required")
    return channel.secret


def _encrypt_if_changed(channel: Channel, secret: str) -> str:
    """Keep the stored ciphertext of an unchanged secret, since a new ciphertext counts as a new destination."""
    try:
        is_unchanged = decrypt_secret(channel.secret) == secret
    except InvalidToken:
        is_unchanged = False
    return channel.secret if is_unchanged else encrypt_secret(secret)


def _require_unique_name(channel: Channel, name: str) -> None:
    if Channel.objects.active().filter(name__iexact=name).exclude(pk=channel.pk).exists():
        raise DomainError(f"There is already a channel named {name}. Choose another name.", code="name_taken")


def _save_settings(channel: Channel, settings: ChannelSettings) -> None:
    _require_unique_name(channel, settings.name)
    channel.name = settings.name
    channel.secret = settings.encrypted_secret
    channel.destination_label = settings.destination_label
    channel.mail_settings = to_json_value(settings.mail_server)
    channel.topics = list(settings.routing.topics)
    channel.addresses = list(settings.routing.addresses)
    channel.should_email_users = settings.routing.should_email_users
    channel.revision += 1
    channel.save()
