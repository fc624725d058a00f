"""The forms that create and edit a channel."""

import re

from django import forms
from django.core.validators import validate_email

from replication.channels.domain import ChannelInput
from replication.integrations.notifications.types import MailServer, SmtpSecurity
from replication.notifications.domain import ChannelRouting, Topic, sanitize_title

MAX_ADDRESS_COUNT = 50
_MAX_PORT = 65535
_DEFAULT_PORTS = {SmtpSecurity.STARTTLS: 587, SmtpSecurity.TLS: 465, SmtpSecurity.NONE: 25}
_HOST_PATTERN = re.compile(r"(?:smtps?://)?(?P<host>[a-z0-9_.-]+)(?::(?P<port>[0-9]{1,5}))?/?")
_SECRET_WIDGET = forms.PasswordInput({"autocomplete": "new-password"})


class ChannelForm(forms.Form):
    name = forms.CharField(max_length=60)
    topics = forms.TypedMultipleChoiceField(
        choices=[(topic, topic) for topic in Topic], coerce=Topic, error_messages={"required": "Choose at least one."}
    )

    def clean_name(self) -> str:
        name = sanitize_title(self.cleaned_data["name"])
        if not name:
            raise forms.ValidationError("This field is required.", code="required")
        return name

    def clean_topics(self) -> tuple[Topic, ...]:
        return tuple(topic for topic in Topic if topic in self.cleaned_data["topics"])


class WebhookChannelForm(ChannelForm):
    """For every service except email."""

    secret = forms.CharField(required=False, max_length=2000, widget=_SECRET_WIDGET)

    def clean_secret(self) -> str:
        """Remove the quotes or angle brackets that a pasted URL may have."""
        return str(self.cleaned_data["secret"]).strip("\"'<>")

    def get_channel_input(self) -> ChannelInput:
        data = self.cleaned_data
        return ChannelInput(data["name"], data["secret"], ChannelRouting(data["topics"]))


class EmailChannelForm(ChannelForm):
    host = forms.CharField(max_length=260, widget=forms.TextInput({"placeholder": "smtp.example.com"}))
    port = forms.IntegerField(required=False, min_value=1, max_value=_MAX_PORT)
    security = forms.TypedChoiceField(
        choices=[(SmtpSecurity.STARTTLS, "STARTTLS"), (SmtpSecurity.TLS, "TLS"), (SmtpSecurity.NONE, "None")],
        coerce=SmtpSecurity,
    )
    username = forms.CharField(required=False, max_length=200, widget=forms.TextInput({"autocomplete": "off"}))
    secret = forms.CharField(required=False, max_length=500, strip=False, widget=_SECRET_WIDGET)
    sender = forms.CharField(max_length=320)
    addresses = forms.CharField(required=False, max_length=10_000, widget=forms.Textarea({"rows": 2}))
    should_email_users = forms.BooleanField(required=False)

    def clean_host(self) -> tuple[str, int]:
        """Return the host name, and the port that follows it or 0."""
        match = _HOST_PATTERN.fullmatch(self.cleaned_data["host"].lower())
        if not match or int(match["port"] or 0) > _MAX_PORT:
            raise forms.ValidationError("Give a host name, such as smtp.example.com.", code="invalid_host")
        return match["host"], int(match["port"] or 0)

    def clean_sender(self) -> str:
        addresses = _parse_addresses(self.cleaned_data["sender"])
        if len(addresses) != 1:
            raise forms.ValidationError("Give one address.", code="one_address_required")
        return addresses[0]

    def clean_addresses(self) -> tuple[str, ...]:
        addresses = _parse_addresses(self.cleaned_data["addresses"])
        if len(addresses) > MAX_ADDRESS_COUNT:
            raise forms.ValidationError(
                f"Give at most {MAX_ADDRESS_COUNT}. A mailing list can reach more.", code="too_many_addresses"
            )
        return addresses

    def clean(self) -> None:
        if self.errors:
            return
        data = self.cleaned_data
        if data["secret"] and not data["username"]:
            self._add_field_error("username", "A password needs one.", "username_required")
        elif data["username"] and data["security"] is SmtpSecurity.NONE:
            message = "A password is never sent unencrypted. Choose STARTTLS or TLS."
            self._add_field_error("security", message, "encryption_required")
        elif not (data["username"] + data["secret"]).isascii():
            message = "The username and the password can have only ASCII characters."
            self._add_field_error("secret", message, "not_ascii")
        elif not (data["addresses"] or data["should_email_users"]):
            self._add_field_error("addresses", "Give an address, or email the people concerned.", "no_recipients")

    def _add_field_error(self, field_name: str, message: str, code: str) -> None:
        self.add_error(field_name, forms.ValidationError(message, code=code))

    def get_channel_input(self) -> ChannelInput:
        data = self.cleaned_data
        host, port_in_host = data["host"]
        port = port_in_host or data["port"] or _DEFAULT_PORTS[data["security"]]
        return ChannelInput(
            name=data["name"],
            secret=data["secret"],
            routing=ChannelRouting(data["topics"], data["addresses"], data["should_email_users"]),
            mail_server=MailServer(host, port, data["security"], data["username"], data["sender"]),
        )


def _parse_addresses(text: str) -> tuple[str, ...]:
    """Return the unique addresses in `text`, such as `Ops <ops@example.com>; audit@example.com`, in lower case."""
    text_without_quoted_names = re.sub(r'"[^"]*"', "", text.lower())
    addresses: list[str] = []
    for part in re.split(r"[;,\r\n]", text_without_quoted_names):
        addresses += re.findall(r"<([^<>]*)>", part) or part.split()
    for address in addresses:
        try:
            validate_email(address)
            address.encode("ascii")
        except forms.ValidationError, UnicodeError:
            raise forms.ValidationError(f"{address[:100]} is not an email address.", code="invalid_address") from None
    return tuple(dict.fromkeys(addresses))
