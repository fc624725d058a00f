"""The services that receive notifications, and the message that is sent to them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class ChannelService(StrEnum):
    SLACK = "slack"
    GOOGLE_CHAT = "google-chat"
    TEAMS = "teams"
    PAGERDUTY = "pagerduty"
    WEBHOOK = "webhook"
    EMAIL = "email"

    @property
    def label(self) -> str:
        return "PagerDuty" if self is ChannelService.PAGERDUTY else self.replace("-", " ").title()

    @property
    def is_chat(self) -> bool:
        return self in (ChannelService.SLACK, ChannelService.GOOGLE_CHAT, ChannelService.TEAMS)


class NotificationLevel(StrEnum):
    """The values are Apprise's `NotifyType`, and public as a webhook payload's `type`."""

    INFO = "info"
    SUCCESS = "success"  # a recovery, which resolves a PagerDuty incident instead of opening one
    WARNING = "warning"
    FAILURE = "failure"


class SmtpSecurity(StrEnum):
    STARTTLS = "starttls"
    TLS = "tls"
    NONE = "none"


@dataclass(frozen=True)
class MailServer:
    """The field names are stored, in `Channel.mail_settings`."""

    host: str
    port: int
    security: SmtpSecurity
    username: str
    sender: str

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def sender_domain(self) -> str:
        return self.sender.rpartition("@")[2]


@dataclass(frozen=True)
class OutgoingMessage:
    # The same in every attempt, so that a receiver can discard a duplicate.
    id: str
    created_at: datetime
    topic: str
    level: NotificationLevel
    title: str
    body: str
    url: str
    # The `id` of each earlier message whose problems have all ended.
    resolved_ids: tuple[str, ...] = ()
    # Send the text to chat services without neutralizing its markup.
    is_verbatim: bool = False
