"""Sending a message to a chat service, PagerDuty or a webhook, through five of Apprise's plugins.

Apprise's own URL loader is not used. It also loads plugins for desktops and local files, and its options can read a
template from disk, disable certificate checks or report a failure as a success.
"""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qsl, urlsplit

import msgspec
from apprise import AppriseAsset, NotifyBase
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.google_chat import NotifyGoogleChat
from apprise.plugins.pagerduty import NotifyPagerDuty
from apprise.plugins.slack import NotifySlack
from apprise.plugins.workflows import NotifyWorkflows

from replication.common.errors import DomainError
from replication.integrations.notifications.apprise_errors import send_with_plugin
from replication.integrations.notifications.markup import neutralize_markup, truncate_text
from replication.integrations.notifications.transport import SOCKET_TIMEOUT_SECONDS
from replication.integrations.notifications.types import ChannelService, NotificationLevel, OutgoingMessage


@dataclass(frozen=True)
class _PluginSpec:
    plugin_class: type[NotifyBase]
    schemes: tuple[str, ...]
    # A regular expression for the allowed names in the URL's query.
    option_pattern: str
    max_message_length: int = 4000


_PLUGIN_SPECS = {
    ChannelService.SLACK: _PluginSpec(NotifySlack, ("slack",), "to|mode"),
    ChannelService.GOOGLE_CHAT: _PluginSpec(NotifyGoogleChat, ("gchat",), "key|token|thread|threadkey"),
    ChannelService.TEAMS: _PluginSpec(NotifyWorkflows, ("workflow", "workflows"), "api-version|sp|sv|sig|pa|route"),
    ChannelService.PAGERDUTY: _PluginSpec(NotifyPagerDuty, ("pagerduty",), "region|group|class|severity", 1024),
    ChannelService.WEBHOOK: _PluginSpec(NotifyJSON, ("json", "jsons"), r"[+-].+"),
}
# These override the options of a URL.
_FIXED_PLUGIN_OPTIONS = {
    "asset": AppriseAsset(app_id="Mirrordeck", app_desc="Mirrordeck", image_url_mask="", http_redirects=False),
    "cto": SOCKET_TIMEOUT_SECONDS,
    "rto": SOCKET_TIMEOUT_SECONDS,
    "include_image": False,
}
# Reserved for the line breaks and markup between the title, the body and the URL.
_SEPARATOR_LENGTH = 8


def describe_webhook_destination(service: ChannelService, url: str) -> str:
    """Return the part of `url` that is not secret. Raise `DomainError` if `url` is invalid for `service`."""
    match plugin := _build_plugin(service, url):
        case NotifyJSON() | NotifyWorkflows():
            return f"{plugin.host}:{plugin.port}" if plugin.port else str(plugin.host)
        case NotifyGoogleChat():
            return f"Space {plugin.workspace}"
        case NotifySlack():
            return f"Workspace {plugin.token_a}" if plugin.token_a else "A Slack app or workflow"
        case _:
            return "Events API"


def send_webhook_message(service: ChannelService, url: str, message: OutgoingMessage) -> None:
    """Send `message` in the format of `service`, or raise `DeliveryError`."""
    plugin = _build_plugin(service, url)
    title = message.title
    body = message.body
    if service.is_chat and not message.is_verbatim:
        title = neutralize_markup(title)
        body = neutralize_markup(body)
    reserved_length = len(title) + len(message.url) + _SEPARATOR_LENGTH
    body = truncate_text(body, _PLUGIN_SPECS[service].max_message_length - reserved_length)

    match plugin:
        case NotifyJSON():
            plugin.payload_extras = _build_webhook_fields(message)
            send_with_plugin(plugin, title, f"{body}\n{message.url}", message.level)
        case NotifyPagerDuty():
            _send_pagerduty_events(plugin, f"{title}\n{body}", message)
        case NotifyGoogleChat():
            send_with_plugin(plugin, "", f"*{title}*\n{body}\n{message.url}", message.level)
        case NotifyWorkflows():
            # A Teams card drops single line breaks, and links only a Markdown link.
            paragraphs = [*body.splitlines(), f"[{message.url}]({message.url})"]
            send_with_plugin(plugin, title, "\n\n".join(paragraphs), message.level)
        case _:  # Slack
            send_with_plugin(plugin, title, f"{body}\n{message.url}".replace("&", "&amp;"), message.level)


def _send_pagerduty_events(plugin: NotifyPagerDuty, summary: str, message: OutgoingMessage) -> None:
    """Open one incident, or for a recovery resolve each incident in `message.resolved_ids`."""
    is_recovery = message.level is NotificationLevel.SUCCESS
    plugin.click = message.url
    plugin.action = "resolve" if is_recovery else "trigger"
    deduplication_keys = message.resolved_ids if is_recovery else (message.id,)
    for key in deduplication_keys:
        plugin.dedup = key
        send_with_plugin(plugin, "", summary, message.level)


def _build_webhook_fields(message: OutgoingMessage) -> dict[str, object]:
    """Return the public payload's fields other than Apprise's `title`, `message` and `type`."""
    return {
        "id": message.id,
        "at": msgspec.to_builtins(message.created_at),
        "topic": message.topic,
        "url": message.url,
        "closes": message.resolved_ids,
        # An empty value removes one of Apprise's fields.
        "version": "",
        "attachments": "",
    }


def _build_plugin(service: ChannelService, url: str) -> NotifyBase:
    try:
        if not re.search(r"[\s\x00-\x1f]", url) and (options := _parse_plugin_url(service, url)):
            return _PLUGIN_SPECS[service].plugin_class(**options | _FIXED_PLUGIN_OPTIONS)
    except DomainError:
        raise
    except Exception:  # Apprise raises several types, and some of their messages contain the URL
        pass
    raise DomainError(
        f"That is not a {service.label} URL. Copy the whole of it again, with no space inside.", code="invalid_url"
    )


def _parse_plugin_url(service: ChannelService, url: str) -> dict[str, object] | None:
    """Return the plugin's keyword arguments, or None if `url` is not for `service`."""
    spec = _PLUGIN_SPECS[service]
    if service is ChannelService.PAGERDUTY and re.fullmatch("[0-9A-Za-z]{32}", url):
        url = f"pagerduty://{url}@unused"  # Apprise requires an API key, which the Events API does not use
    url_parts = urlsplit(url)
    if service is ChannelService.WEBHOOK and url_parts.scheme in ("http", "https"):
        return _parse_http_url(url_parts)
    if url_parts.scheme in spec.schemes:
        options = spec.plugin_class.parse_url(url)
    else:
        options = spec.plugin_class.parse_native_url(url)
    if options and not all(re.fullmatch(spec.option_pattern, name) for name in options["qsd"]):
        is_webhook = service is ChannelService.WEBHOOK
        allowed_options = "+Header and -parameter" if is_webhook else spec.option_pattern.replace("|", ", ")
        raise DomainError(
            f"The URL has an option that Mirrordeck does not allow. After the ? it may have: {allowed_options}.",
            code="url_option_not_allowed",
        )
    return options


def _parse_http_url(url_parts: SplitResult) -> dict[str, object] | None:
    """Return the arguments that make `NotifyJSON` post to exactly this URL. Its query sets no Apprise option."""
    if not url_parts.hostname:
        return None
    return {
        "secure": url_parts.scheme == "https",
        "host": f"[{url_parts.hostname}]" if ":" in url_parts.hostname else url_parts.hostname,
        "port": url_parts.port,
        "user": url_parts.username,
        "password": url_parts.password,
        "fullpath": url_parts.path,
        "params": dict(parse_qsl(url_parts.query, keep_blank_values=True)),
    }
