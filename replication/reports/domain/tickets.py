"""Matching a ticket reference, which is free text."""

import re


def contains_ticket(reference: str, ticket: str) -> bool:
    """Return whether `reference` contains `ticket` as a whole identifier, ignoring case: CHG-1 is not in CHG-12."""
    return re.search(rf"(?<![\w-]){re.escape(ticket)}(?![\w-])", reference, re.IGNORECASE) is not None
