"""Parsing the durations and dates that users type."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

lazy from dateutil import parser as date_parser

from replication.common.errors import DomainError

MIN_TIMESTAMP = datetime(2000, 1, 1, tzinfo=UTC)
MAX_TIMESTAMP = datetime(9000, 1, 1, tzinfo=UTC)

_SECONDS_PER_UNIT = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION_COMPONENT = (
    r"(\d{1,6}(?:\.\d{1,3})?)\s*(m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)[\s,]*(?:and\s+)?"
)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d{1,2}\D)")

# dateutil guesses at ambiguous or incomplete text, such as 01/02/2027, and inverts the sign of "UTC+01:00".
# So it receives only a date that starts with its year or names its month, and an offset without a zone name.
_UNAMBIGUOUS_TIMESTAMP = re.compile(
    r"""
    (?P<date>
        [2-9]\d{7}                                                                          # 20270301
        | [2-9]\d{3} [-/.\ ]+ \d\d? [-/.\ ]+ \d\d?                                          # 2027-03-01
        | \d\d? (?:ST|ND|RD|TH)? [-/.\ ]+ (?P<month_after>[A-Z]+) [-/.\ ]+ [2-9]\d{3}       # 1ST MAR 2027
        | (?P<month_before>[A-Z]+) [-/.\ ]+ \d\d? (?:ST|ND|RD|TH)? [-/.\ ]+ [2-9]\d{3}      # MARCH 1ST 2027
    )
    (?:
        [\ T] (?P<time>
            (?: 0?[1-9] | 1[0-2] ) :\d\d (?: :\d\d? )? \ ?[AP]M                             # 2:30 PM
            | \d\d?:\d\d (?: :\d\d? (?:\.\d+)? )?                                           # 14:30:00.5
            | \d{6}                                                                         # 143000
        )
        \ ? (?:Z|UTC)? (?P<offset> [-+]\d\d (?: :?[0-5]\d )? )?
        | \ UTC
    )?
    """,
    re.VERBOSE | re.ASCII,
)
_ORDINAL_SUFFIX = re.compile(r"(?<=\d)(ST|ND|RD|TH)")


def parse_duration(text: str) -> timedelta:
    """Parse text such as "30 min", "4h", "1.5 hours" or "1 d 12 h". Raise `DomainError` for anything else."""
    normalized_text = _DECIMAL_COMMA.sub(".", text.strip().lower())
    if not re.fullmatch(f"(?:{_DURATION_COMPONENT})+", normalized_text):
        raise DomainError(
            f"“{text}” is not a length of time. Give a number and its unit, such as 30 min, 4 h or 2 d.",
            code="invalid_duration",
        )
    components = re.findall(_DURATION_COMPONENT, normalized_text)
    seconds = sum(float(amount) * _SECONDS_PER_UNIT[unit[0]] for amount, unit in components)
    return timedelta(seconds=round(seconds))


def parse_period_start(text: str) -> datetime:
    """Parse a date or timestamp, in UTC unless it has an offset. Raise `DomainError` if invalid or ambiguous."""
    timestamp, _ = _parse_timestamp(text)
    return timestamp


def parse_period_end(text: str) -> datetime:
    """Like `parse_period_start`, except that a date without a time gives the end of that day."""
    timestamp, has_time = _parse_timestamp(text)
    return timestamp if has_time else timestamp + timedelta(days=1)


def _parse_timestamp(text: str) -> tuple[datetime, bool]:
    """Return the timestamp in UTC, and whether `text` has a time of day."""
    normalized_text = " ".join(text.upper().replace(",", " ").split())
    match = _UNAMBIGUOUS_TIMESTAMP.fullmatch(normalized_text)
    if match and _has_valid_month_name(match):
        date = re.sub(r"[-/. ]+", "-", _ORDINAL_SUFFIX.sub("", match["date"]))
        with suppress(ValueError):
            timestamp = date_parser.parse(f"{date}T{match['time'] or '00:00'} {match['offset'] or '+00:00'}")
            if MIN_TIMESTAMP <= timestamp < MAX_TIMESTAMP:
                return timestamp.astimezone(UTC), bool(match["time"])
    raise DomainError(
        f"“{text[:40]}” is not a date that can be read. Write it like 2027-03-01, or 2027-03-01 14:30.",
        code="invalid_date",
    )


def _has_valid_month_name(match: re.Match[str]) -> bool:
    """Return False for a word that is not a month, such as a weekday, for which dateutil would use the current one."""
    month_name = match["month_after"] or match["month_before"]
    return not month_name or date_parser.parserinfo().month(month_name) is not None
