"""What the transports share. They never expose a library's error message, which may contain a URL or a password."""

import socket
import ssl

# For connecting, and for each read.
SOCKET_TIMEOUT_SECONDS = 10

# A subclass comes before its base class.
_CONNECTION_ERROR_MESSAGES = {
    ssl.SSLCertVerificationError: "The server's certificate is not trusted. Check the host name and the certificate.",
    ssl.SSLError: "The server does not speak TLS on that port. Check the port and the encryption.",
    TimeoutError: "The server did not answer in time.",
    socket.gaierror: "The host name could not be found. Check its spelling, and DNS.",
    ConnectionRefusedError: "The server refused the connection. Check the host and the port.",
}


class DeliveryError(Exception):
    """A failed attempt. Its message contains no secret.

    `is_permanent`: a retry cannot succeed.
    `is_rate_limited`: the server asked for a pause, of `retry_after_seconds` if it gave a length.
    """

    def __init__(
        self,
        message: str,
        *,
        is_permanent: bool = False,
        is_rate_limited: bool = False,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.is_permanent = is_permanent
        self.is_rate_limited = is_rate_limited
        self.retry_after_seconds = retry_after_seconds


def describe_connection_error(error: BaseException | None) -> str:
    """Return the message for the first known exception in the chain of `error`."""
    while error:
        for error_type, message in _CONNECTION_ERROR_MESSAGES.items():
            if isinstance(error, error_type):
                return message
        error = error.__cause__ or error.__context__
    return "The connection failed. Check that Mirrordeck's host can reach the server."
