"""Sending a message as a plain text email."""

import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import format_datetime, formataddr

from replication.integrations.notifications.transport import (
    SOCKET_TIMEOUT_SECONDS,
    DeliveryError,
    describe_connection_error,
)
from replication.integrations.notifications.types import MailServer, OutgoingMessage, SmtpSecurity

_MIN_PERMANENT_RECIPIENT_CODE = 550


def send_email(server: MailServer, password: str, address: str, message: OutgoingMessage) -> None:
    """Send `message` to `address`, or raise `DeliveryError`."""
    try:
        with closing(_open_connection(server)) as connection:
            if server.security is SmtpSecurity.STARTTLS:
                connection.starttls(context=ssl.create_default_context())
            if server.username:
                connection.login(server.username, password)
            connection.send_message(_build_email(server, address, message), server.sender, [address])
            with suppress(OSError):  # the server has already accepted the message
                connection.quit()
    except OSError as error:  # including `SMTPException`
        raise _build_delivery_error(error, address) from None


def _build_delivery_error(error: OSError, address: str) -> DeliveryError:
    match error:
        case smtplib.SMTPRecipientsRefused():
            ((code, _),) = error.recipients.values()
            is_permanent = code >= _MIN_PERMANENT_RECIPIENT_CODE
            return DeliveryError(f"The server refused the address {address} (SMTP {code}).", is_permanent=is_permanent)
        case smtplib.SMTPAuthenticationError():
            return DeliveryError("The server refused the username or the password.")
        case smtplib.SMTPSenderRefused():
            return DeliveryError(f"The server refused the sender (SMTP {error.smtp_code}). It may want a password.")
        case smtplib.SMTPResponseException():
            return DeliveryError(f"The server refused the message (SMTP {error.smtp_code}).")
        case smtplib.SMTPNotSupportedError():
            return DeliveryError("The server does not offer STARTTLS or signing in. Check the port and the encryption.")
        case _:
            return DeliveryError(describe_connection_error(error))


def _open_connection(server: MailServer) -> smtplib.SMTP:
    # Without a local host name, smtplib makes a DNS query for it before every greeting.
    local_hostname = server.sender_domain
    if server.security is SmtpSecurity.TLS:
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(
            server.host, server.port, local_hostname, timeout=SOCKET_TIMEOUT_SECONDS, context=context
        )
    return smtplib.SMTP(server.host, server.port, local_hostname, timeout=SOCKET_TIMEOUT_SECONDS)


def _build_email(server: MailServer, address: str, message: OutgoingMessage) -> EmailMessage:
    email = EmailMessage()
    email["From"] = formataddr(("Mirrordeck", server.sender))
    email["To"] = address
    # "=?" starts an RFC 2047 encoded word, which can contain a line break.
    email["Subject"] = message.title.replace("=?", "= ?")
    email["Date"] = format_datetime(message.created_at)
    email["Message-ID"] = f"<{message.id}@{server.sender_domain}>"
    email["Auto-Submitted"] = "auto-generated"
    email.set_content(f"{message.body}\n\n{message.url}\n", cte="quoted-printable")
    return email
