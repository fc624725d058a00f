"""The old and new values that an admin compares before confirming a change."""

from typing import NamedTuple


class Difference(NamedTuple):
    subject: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.old} → {self.new}"
