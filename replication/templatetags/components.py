"""Template tags and filters for times, icons and states. They are built in, so no template loads them."""

import shlex
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache

from django import template
from django.http import HttpRequest
from django.template.defaulttags import querystring
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from heroicons.templatetags.heroicons import heroicon_mini

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.common.formatting import format_count, format_duration, format_timestamp
from replication.integrations.netapp.names import VolumeName
from replication.plans.domain.plan import PairPlan

register = template.Library()

# The CSS class and icon of each state. The icon ensures that colour alone never identifies a state.
_STATE_STYLES = {
    **dict.fromkeys(["ok", "pass", "done", "approved"], ("good", "check-circle")),
    **dict.fromkeys(["late", "warn"], ("warn", "exclamation-triangle")),
    **dict.fromkeys(["critical", "block", "failed", "rejected"], ("bad", "x-circle")),
    **dict.fromkeys(["preparing", "running", "sending", "confirming"], ("info", "arrow-path")),
    **dict.fromkeys(["pending", "waiting"], ("info", "clock")),
    **dict.fromkeys(["withdrawn", "void", "cancelled", "skipped"], ("plain", "minus-circle")),
    **dict.fromkeys(["asking", "stuck"], ("warn", "hand-raised")),
    "stopped": ("paused", "pause-circle"),
    "unknown": ("unsure", "question-mark-circle"),
    "external": ("plain", "arrow-top-right-on-square"),
}
_SCHEDULE_LABELS = {"EVERY_10_MINUTES": "Every 10 minutes", "HOURLY": "Hourly", "DAILY": "Daily"}
_MIRROR_STATE_LABELS = {"MIRRORED": "mirroring", "BASELINE_TRANSFERRING": "in its first transfer"}

register.simple_tag(static, name="static")
register.filter(format_count)
register.filter(format_duration)
register.filter(format_timestamp)
register.filter("shell_quote", shlex.quote)


@register.simple_tag(name="icon")
@cache
def render_icon(name: str) -> SafeString:
    return mark_safe(heroicon_mini(name, size=20, **{"class": "icon", "aria_hidden": "true"}))


@register.simple_tag(name="badge")
def render_badge(state: str, label: str = "") -> SafeString:
    css_class, icon_name = _STATE_STYLES[state]
    label = label or {"ok": "OK", "warn": "Warning"}.get(state, state.capitalize())
    return format_html('<span class="badge {}">{}{}</span>', css_class, render_icon(icon_name), label)


@register.simple_block_tag(name="notice")
def render_notice(content: SafeString, css_class: str, icon_name: str) -> SafeString:
    return format_html('<div class="notice {}">{}<p>{}</p></div>', css_class, render_icon(icon_name), content)


@register.simple_tag(name="copyable")
def render_copyable_text(text: object) -> SafeString:
    button = format_html('<button type="button" class="link" data-copy="{}">Copy</button>', text)
    return format_html('<div class="copyable"><code>{}</code>{}</div>', text, button)


@register.simple_block_tag(name="tab", takes_context=True)
def render_tab(context: template.RequestContext, content: SafeString, url_name: str, *prefixes: str) -> SafeString:
    """Render a link that is marked as current on its own page, and on any page under one of `prefixes`."""
    url = reverse(url_name)
    if context.request.path == url:
        aria_current = "page"
    elif context.request.path.startswith(prefixes):
        aria_current = "true"
    else:
        aria_current = "false"
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, aria_current, content)


@register.simple_tag(name="live_attributes", takes_context=True)
def render_live_attributes(context: template.RequestContext, interval_seconds: int = 3) -> SafeString:
    """Render the attributes of the element that refreshes itself every `interval_seconds`.

    The context may have `pinned_row_keys`, the comma-separated keys of the displayed rows, which a refresh sends back.
    """
    url = context.request.path + querystring(context, rows=context.get("pinned_row_keys") or None)
    return format_html(
        'id="live" hx-get="{}" hx-trigger="every {}s" hx-select="#live" hx-swap="patch" hx-disinherit="*"',
        url,
        interval_seconds,
    )


@register.filter
def get_state_class(state: str) -> str:
    css_class, _ = _STATE_STYLES[state]
    return css_class


@register.filter
def prevent_word_breaks(title: str) -> SafeString:
    """Wrap each word in a span, so that a line cannot break at the hyphen in a region's name."""
    return format_html_join(" ", "<span>{}</span>", ((word,) for word in title.split()))


@register.filter
def format_schedule(schedule: str) -> str:
    return _SCHEDULE_LABELS.get(schedule, "Unknown")


@register.filter
def format_mirror_state(mirror_state: str) -> str:
    return _MIRROR_STATE_LABELS.get(mirror_state, mirror_state.lower().replace("_", " "))


@register.filter
def format_error_category(category: str) -> str:
    return "API disabled" if category == "api_disabled" else category.replace("_", " ").capitalize()


@register.filter
def format_number(number: int) -> str:
    return f"{number:,}"


@register.filter
def format_state_count(state: str, count: int) -> str:
    return f"{count:,} {state}"


@register.filter
def get_resource_id(resource_name: str) -> str:
    return resource_name.rpartition("/")[2]


@register.filter
def get_page_url(request: HttpRequest) -> str:
    """Return the absolute URL of the page, without its query string."""
    return request.build_absolute_uri(request.path)


@register.filter
def format_affected_volumes(entries: Iterable[PairPlan]) -> str:
    """List the volume that each entry overwrites, or else the one that it keeps."""
    return ", ".join((entry.overwritten_volume or entry.kept_volume).short_name for entry in entries)


@register.filter
def has_role(user: User, role: Role) -> bool:
    return user.has_role[role]


@register.filter
def format_audit_details(details: dict[str, object]) -> list[tuple[str, str]]:
    """Return the label and text of each non-empty value in `details`, with "before" first."""
    keys = sorted((key for key in details if details[key]), key=lambda key: (key != "before", key))
    return [(key.replace("_", " ").capitalize(), _format_audit_value(details[key])) for key in keys]


def _format_audit_value(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(map(str, value))
    if not (isinstance(value, dict) and "mirror_state" in value):
        return str(value)
    source = VolumeName(value["source"] or "").short_name
    destination = VolumeName(value["destination"] or "").short_name
    active_volume = VolumeName(value["live_side"]).short_name if value["live_side"] else "undeclared"
    stored_point = value["recovery_point"]
    recovery_point = format_timestamp(datetime.fromisoformat(stored_point)) if stored_point else "unknown"
    return (
        f"{source} → {destination}, {value['mirror_state']}. "
        f"Live side: {active_volume}. Recovery point: {recovery_point}."
    )


@register.filter
def format_age(timestamp: datetime) -> str:
    return format_duration(timezone.now() - timestamp)


@register.filter
def format_time(timestamp: datetime) -> str:
    """Return the time of day in UTC, with the date unless that is today."""
    timestamp = timestamp.astimezone(UTC)
    if timestamp.date() == timezone.now().date():
        return f"{timestamp:%H:%M:%S} UTC"
    return f"{timestamp:%Y-%m-%d %H:%M} UTC"


@register.filter
def render_timestamp(timestamp: datetime | None) -> SafeString:
    """Render a `<time>` element with the time zone and the age."""
    if not timestamp:
        return SafeString("unknown")
    html = '<time datetime="{}"><span>{}</span> <span class="age">{} ago</span></time>'
    return format_html(html, timestamp.isoformat(timespec="seconds"), format_time(timestamp), format_age(timestamp))
