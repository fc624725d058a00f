"""Log output: one JSON object per line, with the id of its HTTP request or job, and no repeats during an outage."""

import logging
import secrets
import sys
import time
from collections.abc import Callable

import django.db
import structlog
from django.http import HttpRequest, HttpResponseBase
from structlog.contextvars import bind_contextvars, clear_contextvars
lazy import kombu.exceptions
lazy import redis

from replication.common.http.errors import get_request_id

_logger = logging.getLogger("mirrordeck.web")

_REPEAT_INTERVAL_SECONDS = 60


def build_log_formatter() -> logging.Formatter:
    """Return a formatter for JSON, or plain text on a terminal. Tracebacks omit locals, which may hold secrets."""
    console_renderer = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    return structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            structlog.processors.TimeStamper("iso", key="timestamp"),
            structlog.stdlib.add_log_level,
            structlog.stdlib.add_logger_name,
            structlog.contextvars.merge_contextvars,
            structlog.processors.format_exc_info,
        ],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            console_renderer if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
        ],
    )


def request_logging_middleware(
    get_response: Callable[[HttpRequest], HttpResponseBase],
) -> Callable[[HttpRequest], HttpResponseBase]:
    """Give each request an id, and log the unsafe ones. Query strings and bodies may hold secrets, so omit them."""

    def log_request(request: HttpRequest) -> HttpResponseBase:
        clear_contextvars()
        bind_contextvars(request_id=secrets.token_hex(6), method=request.method, path=request.path)
        started_at = time.monotonic()
        response = get_response(request)
        response["X-Request-ID"] = get_request_id()
        if request.method not in ("GET", "HEAD"):
            _logger.info("Answered %s in %.0f ms.", response.status_code, (time.monotonic() - started_at) * 1000)
        return response

    return log_request


class OutageLogFilter(logging.Filter):
    """Reduces the identical failures of a database or broker outage to one line per minute, without a traceback."""

    def __init__(self) -> None:
        super().__init__()
        self._suppressed_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not (message := _describe_outage(record)):
            return True
        now = time.monotonic()
        if now < self._suppressed_until.get(message, 0):
            return False
        unexpired = {text: until for text, until in self._suppressed_until.items() if now < until}
        self._suppressed_until = unexpired | {message: now + _REPEAT_INTERVAL_SECONDS}
        record.msg = message
        record.args = ()
        record.exc_info = None
        record.exc_text = None
        return True


def _describe_outage(record: logging.LogRecord) -> str:
    """Return a one-line message if `record` reports a database or broker outage, or else an empty string."""
    if str(record.msg).startswith(("consumer: Cannot connect", "beat: Connection error")):
        return f"The broker cannot be reached, and jobs wait for it: {record.getMessage().splitlines()[0]}"
    if not (error := record.exc_info and record.exc_info[1]):
        return ""
    while error:
        error_text = " ".join(str(error).split())
        # 25P03: PostgreSQL ended the session of a process that was suspended in a transaction.
        if isinstance(error, django.db.OperationalError) or getattr(error, "sqlstate", "") == "25P03":
            return f"The database could not be used: {error_text}"
        if isinstance(error, kombu.exceptions.OperationalError | redis.ConnectionError | redis.TimeoutError):
            return f"The broker cannot be reached, and jobs wait for it: {error_text}"
        error = error.__cause__ or error.__context__
    return ""
