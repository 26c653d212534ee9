"""When we ask, and when we try again."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from .values import Duration, Listed, PositiveDuration, Section, durations

Delays = Annotated[tuple[PositiveDuration, ...], Listed]


class Schedule(Section):
    inquiry_delays: Annotated[tuple[Duration, ...], Listed, Field(min_length=1)] = durations(
        "0s", "30s", "1m", "2m", "5m"
    )
    focus_after: PositiveDuration = timedelta(minutes=10)
    focused_delays: Annotated[Delays, Field(min_length=1)] = durations("5m", "15m", "1h", "6h")
    recheck_delays: Delays = durations("1h", "24h", "48h")
    sweep_every: PositiveDuration = timedelta(seconds=5)


class Attempts(Section):
    budget: int = Field(2, ge=1, le=20)


class Brake(Section):
    reversals: int = Field(50, ge=1)
    within: PositiveDuration = timedelta(minutes=10)


class Renewals(Section):
    delays: Delays = durations("1d", "3d", "7d")
    # The lowest of the card schemes' limits: Mastercard's for a day, and Visa's older one for 30 days.
    method_limit_per_day: int = Field(10, ge=1)
    method_limit_per_30_days: int = Field(15, ge=1)
