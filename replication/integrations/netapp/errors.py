"""Converts exceptions from calls to Google into `ApiFailure` values."""

import logging
import time
from collections.abc import Callable, Hashable

import grpc
from google.api_core.exceptions import GoogleAPICallError

from replication.integrations.netapp.denials import DENIALS_BY_CATEGORY
from replication.integrations.netapp.types import ApiFailure, ErrorCategory

LOG_INTERVAL_SECONDS = 300
MAX_API_TEXT_LENGTH = 500
TIMEOUT_MESSAGE = "Google did not answer in time."
UNREACHABLE_LOCATION_MESSAGE = "Google could not reach the location."

# Any other status is `ErrorCategory.ERROR`, which leaves it unknown whether the call was accepted.
_CATEGORIES_BY_STATUS = {
    grpc.StatusCode.UNAVAILABLE: ErrorCategory.UNREACHABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED: ErrorCategory.UNREACHABLE,
    grpc.StatusCode.PERMISSION_DENIED: ErrorCategory.DENIED,
    grpc.StatusCode.UNAUTHENTICATED: ErrorCategory.CREDENTIALS,
    grpc.StatusCode.RESOURCE_EXHAUSTED: ErrorCategory.QUOTA,
    grpc.StatusCode.NOT_FOUND: ErrorCategory.NOT_FOUND,
    grpc.StatusCode.ABORTED: ErrorCategory.BUSY,
    grpc.StatusCode.INVALID_ARGUMENT: ErrorCategory.REFUSED,
    grpc.StatusCode.FAILED_PRECONDITION: ErrorCategory.REFUSED,
    grpc.StatusCode.OUT_OF_RANGE: ErrorCategory.REFUSED,
    grpc.StatusCode.UNIMPLEMENTED: ErrorCategory.REFUSED,
    grpc.StatusCode.ALREADY_EXISTS: ErrorCategory.REFUSED,
}
_CATEGORIES_BY_REASON = {denial.reason: cause for cause, denial in DENIALS_BY_CATEGORY.items()} | {
    "SERVICE_DISABLED": ErrorCategory.API_DISABLED
}

logger = logging.getLogger(__name__)
_next_log_times: dict[Hashable, float] = {}


class GoogleApiError(Exception):
    """A failed call. `status` is None if the error did not come from gRPC."""

    def __init__(self, cause: ErrorCategory, message: str, status: grpc.StatusCode | None = None) -> None:
        super().__init__(message)
        self.failure = ApiFailure(cause, message)
        self.status = status


def sanitize_api_text(message: str) -> str:
    """Return `message` on one line, without NUL characters, and truncated to `MAX_API_TEXT_LENGTH`."""
    return " ".join(message.replace("\0", " ").split())[:MAX_API_TEXT_LENGTH]


def convert_api_error(error: GoogleAPICallError) -> GoogleApiError:
    status = error.grpc_status_code
    if status is grpc.StatusCode.DEADLINE_EXCEEDED:
        return GoogleApiError(ErrorCategory.UNREACHABLE, TIMEOUT_MESSAGE, status)
    cause = _CATEGORIES_BY_STATUS.get(status, ErrorCategory.ERROR) if status else ErrorCategory.ERROR
    message = sanitize_api_text(error.message).rstrip(".") + "."
    if cause is ErrorCategory.DENIED or error.reason == "SERVICE_DISABLED":
        cause = _CATEGORIES_BY_REASON.get(error.reason or "", cause)
    if cause is ErrorCategory.API_DISABLED and (consumer := (error.metadata or {}).get("consumer")):
        message += f" It must be enabled in {sanitize_api_text(consumer)}, which may be the credentials' quota project."
    return GoogleApiError(cause, message, status)


def capture_failure[T](call: Callable[[], T]) -> T | ApiFailure:
    """Return the result of `call`, or an `ApiFailure` if it raises. An unexpected exception is also logged."""
    try:
        return call()
    except GoogleApiError as error:
        return error.failure
    except Exception as error:
        if is_log_due(type(error).__name__):
            logger.exception("A call to Google raised an unexpected exception.")
        return ApiFailure(
            ErrorCategory.ERROR, f"Mirrordeck could not process Google's response ({type(error).__name__})."
        )


def is_log_due(key: Hashable) -> bool:
    """Return True at most once in `LOG_INTERVAL_SECONDS` for each `key`, which must come from a bounded set."""
    now = time.monotonic()
    if now < _next_log_times.get(key, now):
        return False
    _next_log_times[key] = now + LOG_INTERVAL_SECONDS
    return True
