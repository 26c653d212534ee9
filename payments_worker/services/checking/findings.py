"""What one of `payments-worker check`'s checks found."""

from enum import StrEnum

from msgspec import Struct


class Level(StrEnum):
    OK = "ok"
    # It works today, and will cause trouble.
    WARNING = "warning"
    FAILED = "failed"


class Finding(Struct):
    name: str
    level: Level
    # For anything but OK, this ends with what to do.
    detail: str
