"""Parsing pasted text into volume references, in time linear in its length."""

import re

from replication.inventory.domain.paste.documents import parse_json, parse_yaml
from replication.inventory.domain.paste.lists import COMMENT_START, parse_list
from replication.inventory.domain.paste.records import ParsedText
from replication.inventory.domain.paste.tables import parse_table

_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060\xad"))
_CODE_FENCE = re.compile(r"```(?:json|ya?ml|csv|te?xt)?\s*")
_YAML_START = re.compile(r"---(?:\s|$)|(?:- )?\w+:(?:\s|$)")


def parse_pasted_text(text: str) -> ParsedText:
    """Detect the format of `text` and parse it. Raise `DomainError` if it is malformed."""
    lines = re.split(r"\r\n?|\n", text.translate(_INVISIBLE_CHARACTERS).replace("\xa0", " "))
    lines = ["" if _CODE_FENCE.fullmatch(line) else line for line in lines]
    comment_line_numbers = [number for number, line in enumerate(lines, start=1) if COMMENT_START.match(line.lstrip())]
    content_lines = ["" if COMMENT_START.match(line.lstrip()) else line for line in lines]
    content = "\n".join(content_lines)
    start = content.lstrip()
    if start.startswith(("[", "{")) and "{" in start:
        return ParsedText(parse_json(content), comment_line_numbers)
    if _YAML_START.match(start):
        return ParsedText(parse_yaml(lines), comment_line_numbers)
    return parse_table(lines) or parse_list(lines)
