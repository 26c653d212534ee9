"""Judging a provider against its own past."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from statistics import median
from typing import NamedTuple
from zoneinfo import ZoneInfo

from .measures import ANSWERED, FAILED, Measure, Readings

WINDOW, RECENT, BASELINE = timedelta(minutes=30), timedelta(minutes=2), timedelta(days=7)
_BASELINE_FACTOR = 3
# A degraded provider keeps a trickle, or nothing could show that it is well again.
HEALTH_MIN = 0.05
_SILENT_HEALTH = 0.5
_RECENT_FAILURES_MIN = 3
_RECURRING_DAYS_MIN = 3
_RECURRING_TIMEOUTS_MIN = 10
_RECURRING_FACTOR = 3


class Verdict(StrEnum):
    HEALTHY = "healthy"
    DEGRADED = "degraded"
    RECOVERING = "recovering"
    # Our latest calls got no answer, but they are too few to move traffic for.
    FAILING = "failing"
    # We have not called it lately, and the gateway has counted no calls.
    UNKNOWN = "unknown"


class Rate(NamedTuple):
    failed: int
    calls: float

    @property
    def value(self) -> float:
        return self.failed / max(self.calls, self.failed, 1)


class Limits(NamedTuple):
    failures_min: int
    rate_min: float


class Trouble(NamedTuple):
    health: float
    text: str


def gateway_rate(readings: Readings) -> Rate:
    return Rate(readings.total(Measure.TIMEOUTS), readings.total(Measure.GATEWAY_CALLS))


def own_rate(readings: Readings) -> Rate:
    return Rate(readings[Measure.INQUIRIES][FAILED], readings.total(Measure.INQUIRIES))


def judge(what: str, baseline: Rate, window: Rate, recent: Rate, limits: Limits) -> Trouble | None:
    """The window shows that the trouble is real, and its last moments that it is not over."""
    usual = baseline.value if baseline.calls else 0
    limit = max(limits.rate_min, min(usual * _BASELINE_FACTOR, (1 + usual) / 2))
    if not window.calls or window.failed < limits.failures_min or window.value < limit:
        return None
    if recent.failed < min(_RECENT_FAILURES_MIN, limits.failures_min) or recent.value < limit:
        return None
    against = f"usually {usual:.1%}" if baseline.calls else "no baseline yet"
    return Trouble(max(HEALTH_MIN, limit / recent.value / 2), f"{window.value:.1%} of {what} ({against})")


def judge_silence(window: Readings) -> Trouble | None:
    """A quiet provider never reaches the limits of a rate, and may still be down."""
    failed = window[Measure.INQUIRIES][FAILED]
    if failed < _RECENT_FAILURES_MIN or window[Measure.INQUIRIES][ANSWERED]:
        return None
    return Trouble(_SILENT_HEALTH, f"inquiries about {failed:,} transactions got no answer, and none got one")


def verdict(health: float, finding: str | None, hours: list[Readings]) -> Verdict:
    """`hours` are those of the baseline that counted anything, in order."""
    if health < 1:
        return Verdict.DEGRADED if finding else Verdict.RECOVERING
    for hour in reversed(hours):
        if calls := hour.total(Measure.CALLS):
            return Verdict.FAILING if hour.total(Measure.CALL_FAILURES) >= calls else Verdict.HEALTHY
        if hour.total(Measure.GATEWAY_CALLS) > hour.total(Measure.TIMEOUTS):
            return Verdict.HEALTHY
    return Verdict.UNKNOWN


def next_health(health: float, target: float, elapsed: timedelta, recover_over: timedelta) -> float:
    """Traffic leaves at once, and comes back gradually."""
    return min(target, health + max(elapsed / recover_over, 0))


def by_hour_of_day(hourly: Mapping[datetime, int], zone: ZoneInfo) -> list[int]:
    totals = [0] * 24
    for at, count in hourly.items():
        totals[at.astimezone(zone).hour] += count
    return totals


def recurring_hours(hourly: Mapping[datetime, int], zone: ZoneInfo) -> list[int]:
    """The hours of the day that stood far above their day's usual hour, on several days."""
    days: dict[object, list[int]] = {}
    for at, count in hourly.items():
        local = at.astimezone(zone)
        days.setdefault(local.date(), [0] * 24)[local.hour] += count
    spikes = Counter[int]()
    for counts in days.values():
        limit = max(_RECURRING_TIMEOUTS_MIN, _RECURRING_FACTOR * median(counts))
        spikes.update(hour for hour, count in enumerate(counts) if count >= limit)
    return sorted(hour for hour, times in spikes.items() if times >= _RECURRING_DAYS_MIN)
