"""Plain lists of names, with comments."""

import re
from collections.abc import Sequence

from replication.inventory.domain.paste.records import ParsedText
from replication.inventory.domain.volume_references import parse_volume_reference_or_url

# Neither a spreadsheet's error value nor a full resource name is a comment.
COMMENT_START = re.compile(r"(?<![^\s,;])(?:#(?!N/A|[A-Z/0]{3,5}[!?])|//(?!netapp\.googleapis\.com/))")
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)]) ")
# Any other punctuation stays in the name, so that `~~name~~` or `!name` is rejected.
_TOKEN = re.compile(r"https?://[^\s,\"'`)\]]+|[^\s,;|\"'`“”‘’()\[\]→]+")


def parse_list(lines: Sequence[str]) -> ParsedText:
    parsed = ParsedText()
    for line_number, line in enumerate(lines, start=1):
        if comment := COMMENT_START.search(line):
            parsed.comment_line_numbers.append(line_number)
        content = " ".join(line[: comment.start() if comment else None].split())
        content = re.sub(r" ?/(?!/) ?", "/", _BULLET.sub("", content)).replace("->", " ")
        parsed.records += [(parse_volume_reference_or_url(token),) for token in _TOKEN.findall(content) if token != "-"]
    return parsed
