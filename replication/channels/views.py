"""The admin's pages for notification channels."""

from typing import NamedTuple

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.channels.forms import EmailChannelForm, WebhookChannelForm
from replication.channels.services import create_channel, enqueue_test_notification, remove_channel, update_channel
from replication.common.errors import DomainError
from replication.common.http.forms import add_domain_error, get_post_data
from replication.integrations.notifications.types import ChannelService
from replication.notifications.domain import PROTECTED_TOPICS, Topic
from replication.notifications.models import Channel
from replication.notifications.selectors import (
    count_pending_deliveries,
    get_failed_deliveries,
    get_recent_notifications,
    list_notifiable_users,
)


class _TopicOption(NamedTuple):
    topic: Topic
    description: str
    recipients: str


_TOPIC_OPTIONS = (
    _TopicOption(Topic.APPROVAL_REQUESTED, "A request waits for approval.", "approvers"),
    _TopicOption(Topic.REQUEST_DECIDED, "A request is decided, or turns out to be void.", "the requester"),
    _TopicOption(Topic.JOB_ENDED, "A job is done, failed or cancelled.", "the requester"),
    _TopicOption(Topic.ACTION_REQUIRED, "A job waits for someone's answer.", "the requester"),
    _TopicOption(Topic.BREAK_GLASS, "Someone promotes without approval.", "approvers"),
    _TopicOption(Topic.SAFEGUARDS, "A policy or lock is loosened, or an account gains power.", "everyone"),
    _TopicOption(Topic.ALERT, "A problem begins, grows or ends.", "operators"),
    _TopicOption(Topic.CHECKPOINT, "The audit log's signed head, once a day.", "auditors"),
)
_DEFAULT_TOPICS = tuple(topic for topic in Topic if topic is not Topic.CHECKPOINT)
_PAGERDUTY_DEFAULT_TOPICS = (Topic.ACTION_REQUIRED, Topic.BREAK_GLASS, Topic.ALERT)
_PENDING_MESSAGE = "Nothing has changed yet: others rely on this channel, so a second admin has to agree."
_FIELDS_BY_ERROR_CODE = {
    "name_taken": "name",
    "secret_required": "secret",
    "invalid_url": "secret",
    "url_option_not_allowed": "secret",
}


@role_required(Role.ADMIN)
def list_channels(request: AuthenticatedHttpRequest) -> HttpResponse:
    channels = list(Channel.objects.active())
    pending_counts = count_pending_deliveries()
    subscribed_topics = {topic for channel in channels for topic in channel.topics}
    usernames_without_email = []
    if any(channel.should_email_users for channel in channels):
        usernames_without_email = [user.username for user in list_notifiable_users() if not user.email]
    context = {
        "rows": [(channel, pending_counts.get(channel.pk, 0)) for channel in channels],
        "services": list(ChannelService),
        "unsubscribed_topic_labels": [topic.label.lower() for topic in Topic if topic not in subscribed_topics],
        "usernames_without_email": usernames_without_email,
        "has_local_links": not (settings.PUBLIC_URL or settings.DEMO),
        "notifications": get_recent_notifications(),
    }
    return render(request, "channels/list.html", context)


@role_required(Role.ADMIN)
def show_channel(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    channel = get_object_or_404(Channel.objects.active(), id=id)
    context = {
        "channel": channel,
        "pending_count": count_pending_deliveries().get(id, 0),
        "failed_deliveries": get_failed_deliveries(channel),
        "notifications": get_recent_notifications(channel),
    }
    return render(request, "channels/detail.html", context)


@role_required(Role.ADMIN)
def add_channel(request: AuthenticatedHttpRequest, service: str) -> HttpResponse:
    if service not in ChannelService:
        raise Http404
    service_type = ChannelService(service)
    topics = _PAGERDUTY_DEFAULT_TOPICS if service_type is ChannelService.PAGERDUTY else _DEFAULT_TOPICS
    defaults = Channel(service=service_type, name=service_type.label, topics=topics, should_email_users=True)
    form = _build_form(request, defaults)
    if form.is_valid():
        origin = request.build_absolute_uri("/").rstrip("/")
        try:
            return redirect(create_channel(service_type, form.get_channel_input(), user=request.user, origin=origin))
        except DomainError as error:
            add_domain_error(form, error, _FIELDS_BY_ERROR_CODE)
    return _render_form(request, defaults, form)


@role_required(Role.ADMIN)
def edit_channel(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    channel = get_object_or_404(Channel.objects.active(), id=id)
    form = _build_form(request, channel)
    if form.is_valid():
        try:
            is_applied = update_channel(channel.pk, form.get_channel_input(), user=request.user)
        except DomainError as error:
            add_domain_error(form, error, _FIELDS_BY_ERROR_CODE)
        else:
            if not is_applied:
                messages.info(request, _PENDING_MESSAGE)
            return redirect(channel)
    return _render_form(request, channel, form)


def _build_form(request: AuthenticatedHttpRequest, channel: Channel) -> EmailChannelForm | WebhookChannelForm:
    initial = {"name": channel.name, "topics": channel.topics}
    if channel.service_type is not ChannelService.EMAIL:
        return WebhookChannelForm(get_post_data(request), initial=initial)
    initial |= {"addresses": "\n".join(channel.addresses), "should_email_users": channel.should_email_users}
    return EmailChannelForm(get_post_data(request), initial=initial | (channel.mail_settings or {}))


def _render_form(
    request: AuthenticatedHttpRequest, channel: Channel, form: EmailChannelForm | WebhookChannelForm
) -> HttpResponse:
    context = {
        "channel": channel,
        "form": form,
        "topic_options": _TOPIC_OPTIONS,
        "is_protected": channel.pk is not None and any(topic in PROTECTED_TOPICS for topic in channel.topics),
    }
    return render(request, "channels/form.html", context)


@require_POST
@role_required(Role.ADMIN)
def send_test_notification(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    channel = get_object_or_404(Channel.objects.active(), id=id)
    try:
        enqueue_test_notification(id, user=request.user)
    except DomainError as error:
        messages.error(request, str(error), extra_tags=error.code)
    return redirect(channel)


@require_POST
@role_required(Role.ADMIN)
def delete_channel(request: AuthenticatedHttpRequest, id: int) -> HttpResponse:
    try:
        is_applied = remove_channel(id, user=request.user)
    except DomainError as error:
        messages.error(request, str(error), extra_tags=error.code)
    else:
        messages.info(request, "The channel is removed." if is_applied else _PENDING_MESSAGE)
    return redirect("channels")
