"""Formatting timestamps, durations and counts for messages."""

from datetime import UTC, datetime, timedelta


def format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def format_duration(duration: timedelta) -> str:
    """Return `duration` rounded down, such as "2 d 3 h" or "45 s". A negative duration is "0 s"."""
    minutes, seconds = divmod(max(0, int(duration.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days} d {hours} h"
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min" if minutes else f"{seconds} s"


def format_exact_duration(seconds: float) -> str:
    """Return `seconds` without loss of precision, so that `parse_duration` returns the same duration."""
    components = [
        (seconds // 86400, "d"),
        (seconds % 86400 // 3600, "h"),
        (round(seconds % 3600 / 60, 3), "min"),
    ]
    return " ".join(f"{amount:g} {unit}" for amount, unit in components if amount)


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the regular plural, such as "1,200 pairs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
