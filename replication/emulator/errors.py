"""The two ways in which an RPC fails: an error status, or no response."""

from concurrent.futures import Future
from enum import IntEnum


class StatusCode(IntEnum):
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class ApiError(Exception):
    """A google.rpc.Status. A `reason` is sent as an ErrorInfo detail, with `consumer` in its metadata."""

    def __init__(self, code: int, message: str, reason: str = "", consumer: str = "") -> None:
        super().__init__(message)
        self.code = StatusCode(code)
        self.message = message
        self.reason = reason
        self.consumer = consumer


class NoResponseError(Exception):
    """The call hangs. It is handled again when `retry_trigger` completes; without one it hangs indefinitely."""

    def __init__(self, retry_trigger: Future[None] | None = None) -> None:
        self.retry_trigger = retry_trigger


def build_not_found_error(name: str) -> ApiError:
    return ApiError(StatusCode.NOT_FOUND, f"Resource '{name}' was not found")


def build_already_exists_error(name: str) -> ApiError:
    return ApiError(StatusCode.ALREADY_EXISTS, f"Resource '{name}' already exists")


def build_invalid_argument_error(message: str) -> ApiError:
    # Google reports a failed precondition as INVALID_ARGUMENT, not as FAILED_PRECONDITION.
    return ApiError(StatusCode.INVALID_ARGUMENT, message)
