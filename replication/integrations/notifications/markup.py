"""Fitting untrusted text into a service's message."""

import re

_HOMOGLYPHS = str.maketrans("<>[]*~`\\@_&", "‹›［］∗∼ˋ＼＠＿＆")
# `@` and `_` are markup only at the edge of a word, and `&` only in an HTML entity.
_MARKUP_PATTERN = re.compile(r"[<>\[\]*~`\\]|(?<![^\W_])[@_]|_(?![^\W_])|&(?=#?\w+;)")


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max(max_length - 1, 0)]}…"


def neutralize_markup(text: str) -> str:
    """Replace each character that could format, link or mention with a homoglyph. Chat services share no escape."""
    return _MARKUP_PATTERN.sub(lambda match: match[0].translate(_HOMOGLYPHS), text)
