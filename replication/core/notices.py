"""Frozen: the released migration `0001_initial` imports this enum by its path. No other module may use it."""

from enum import StrEnum


class Tone(StrEnum):
    INFO = "info"
