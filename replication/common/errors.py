"""The base class of the errors that services raise and entry points display."""


class DomainError(Exception):
    """An operation was rejected, and changed nothing.

    The message gives the cause and the remedy. `code` identifies the cause for programs and tests.
    """

    code = "refused"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code
