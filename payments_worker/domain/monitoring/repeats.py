"""When an alert is told of, other than as it fires and clears."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from .alerts import Rule, Team

# An ordinary day has many of these. The first is told, the rest are summed, and none needs an all-clear.
SUMMED = (Rule.PHANTOM_SUCCESS,)
# A storm brings news with every look, so each repeat waits a minute longer for company, up to this.
_NEWS_WAIT_MINUTES_MAX = 5


class MessageKind(StrEnum):
    FIRING = "FIRING"
    RESOLVED = "RESOLVED"
    NEW = "NEW"
    REMINDER = "REMINDER"
    SUMMARY = "SUMMARY"


class Message(NamedTuple):
    kind: MessageKind
    summary: str


class Told(Struct):
    """An alert, and what its team last heard of its rule and provider."""

    id: int
    rule: Rule
    team: Team
    summary: str
    mark: int
    told_mark: int
    # None if a summed rule has never been told of.
    told_at: datetime | None
    repeats: int


def next_message(told: Told, now: datetime, remind_every: timedelta, sum_every: timedelta) -> Message | None:
    if told.told_at is None:
        return Message(MessageKind.FIRING, told.summary)
    quiet_for, more = now - told.told_at, told.mark - told.told_mark
    if told.rule in SUMMED:
        summary = (
            f"Transactions that timed out but had succeeded: {more:,} more since {in_utc(told.told_at)}."
        )
        return Message(MessageKind.SUMMARY, summary) if more > 0 and quiet_for >= sum_every else None
    if more > 0 and quiet_for >= timedelta(minutes=min(told.repeats, _NEWS_WAIT_MINUTES_MAX)):
        return Message(MessageKind.NEW, told.summary)
    return Message(MessageKind.REMINDER, told.summary) if quiet_for >= remind_every else None


def in_utc(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
