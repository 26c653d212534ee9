"""When a provider counts as sick, and how its timeouts adapt."""

from datetime import time, timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from .values import Duration, PositiveDuration, Section

WINDOW_MAX = timedelta(hours=3)


def _is_kept(window: timedelta) -> timedelta:
    if not timedelta(seconds=1) <= window <= WINDOW_MAX:
        raise ValueError('must be from "1s" to "3h"')
    return window


Window = Annotated[Duration, AfterValidator(_is_kept)]


class Health(Section):
    window: Window = timedelta(minutes=30)
    recent: Window = timedelta(minutes=2)
    failures_min: int = Field(20, ge=1)
    rate_min: float = Field(0.05, gt=0, le=1)
    baseline_factor: float = Field(3, ge=1)
    recover_over: PositiveDuration = timedelta(minutes=2)


class BreakerSettings(Section):
    enabled: bool = True
    window: Window = timedelta(minutes=1)
    transactions_min: int = Field(20, ge=2)
    failure_rate: float = Field(0.8, gt=0.5, le=1)
    probe_every: PositiveDuration = timedelta(seconds=2)
    open_at_most: PositiveDuration = timedelta(minutes=5)
    ramp: PositiveDuration = timedelta(seconds=10)


class TimeoutChain(Section):
    client: PositiveDuration | None = None
    gateway: PositiveDuration | None = None
    van: PositiveDuration | None = None
    bank: PositiveDuration | None = None


class PeakWindow(Section):
    start: time
    end: time
    factor: float = Field(ge=1, le=20)

    @model_validator(mode="after")
    def _is_a_local_window(self) -> Self:
        if self.start.tzinfo or self.end.tzinfo:
            raise ValueError('write times such as "09:00"; their zone is the provider\'s timezone')
        if self.start == self.end:
            raise ValueError("start and end must differ")
        return self


class AdaptiveTimeouts(Section):
    peaks: tuple[PeakWindow, ...] = ()
    amount_step_minor: int | None = Field(None, ge=1)
    per_amount_step: Duration = timedelta()
    per_batch_item: Duration = timedelta()
    growth_max: PositiveDuration = timedelta(seconds=60)
    p99_margin: float = Field(0.5, ge=0, le=10)
    measured_factor_max: float = Field(2, ge=1, le=10)

    @model_validator(mode="after")
    def _has_whole_steps(self) -> Self:
        if bool(self.amount_step_minor) != bool(self.per_amount_step):
            raise ValueError("amount_step_minor and per_amount_step go together")
        return self
