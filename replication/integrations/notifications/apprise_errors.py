"""Converting an Apprise failure to a `DeliveryError`, and keeping secrets out of the log.

Apprise reports the cause of a failure only in its log, next to URLs and keys. Importing this module installs
log filters that extract the cause and drop the records.
"""

import logging
import re
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from traceback import walk_stack

from apprise import NotifyBase, NotifyFormat, NotifyType
from requests import Response
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from replication.integrations.notifications.transport import DeliveryError, describe_connection_error
from replication.integrations.notifications.types import NotificationLevel

_ADVICE_BY_STATUS_CLASS = {
    3: "Redirects are not followed. Give the final URL.",
    4: "Check that the URL is right and has not been revoked.",
    5: "The trouble is at its end.",
}


class _AttemptState(threading.local):
    is_sending = False
    error: DeliveryError


_attempt = _AttemptState()


def send_with_plugin(plugin: NotifyBase, title: str, body: str, level: NotificationLevel) -> None:
    """Send one message through `plugin`, or raise `DeliveryError`."""
    _attempt.is_sending = True
    _attempt.error = DeliveryError("The server did not take the message.")
    try:
        if not plugin.send(body, title=title, notify_type=NotifyType(level), body_format=NotifyFormat.TEXT):
            raise _attempt.error
    finally:
        _attempt.is_sending = False


def _capture_apprise_error(record: logging.LogRecord) -> bool:
    """A log filter that stores the cause of a failure in `_attempt.error`, and drops every record."""
    if record.levelno >= logging.WARNING:
        if status_match := re.search(r"error=([2-5]\d\d)\.$", record.getMessage()):
            _attempt.error = _build_http_error(int(status_match[1]), _find_retry_after(record))
        elif error := sys.exception():
            _attempt.error = DeliveryError(describe_connection_error(error))
    return False


def _build_http_error(status: int, retry_after_seconds: float | None) -> DeliveryError:
    is_over_limit = status == HTTPStatus.TOO_MANY_REQUESTS
    if is_over_limit:
        advice = "Its rate limit was reached, so this channel's messages are delayed."
    else:
        advice = _ADVICE_BY_STATUS_CLASS.get(status // 100, "Its reply says that it did not take the message.")
    if status not in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        retry_after_seconds = None
    return DeliveryError(
        f"The server answered with HTTP {status}. {advice}",
        is_rate_limited=is_over_limit or retry_after_seconds is not None,
        retry_after_seconds=retry_after_seconds,
    )


def _find_retry_after(record: logging.LogRecord) -> float | None:
    """Return the `Retry-After` of the response that `record` reports, in seconds.

    Apprise exposes no response, so it is read from the local variables of the function that logs `record`.
    """
    plugin_frames = (frame for frame, _ in walk_stack(None) if frame.f_code.co_filename == record.pathname)
    for value in (value for frame in plugin_frames for value in frame.f_locals.values()):
        if isinstance(value, Response):
            with suppress(InvalidHeader, ValueError, OverflowError):
                return Retry().parse_retry_after(value.headers.get("Retry-After", ""))
    return None


def _install_log_filters() -> None:
    apprise_logger = logging.getLogger("apprise")
    apprise_logger.setLevel(logging.WARNING)
    apprise_logger.addFilter(_capture_apprise_error)
    # urllib3 logs the URL of every request at level DEBUG, and that of a malformed response at level WARNING.
    for module_name in ("connection", "connectionpool", "poolmanager", "response", "util.retry"):
        logging.getLogger(f"urllib3.{module_name}").addFilter(lambda _: not _attempt.is_sending)


_install_log_filters()
