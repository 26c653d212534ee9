"""When a provider counts as sick, and how its timeouts adapt."""

from datetime import time, timedelta
from typing import Self

from pydantic import Field, model_validator

from .values import Duration, PositiveDuration, Section


class Health(Section):
    failures_min: int = Field(20, ge=1)
    rate_min: float = Field(0.05, gt=0, le=1)
    recover_over: PositiveDuration = timedelta(minutes=2)


class BreakerSettings(Section):
    enabled: bool = True
    transactions_min: int = Field(20, ge=2)
    probe_every: PositiveDuration = timedelta(seconds=2)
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
    measured_factor_max: float = Field(2, ge=1, le=10)

    @model_validator(mode="after")
    def _has_whole_steps(self) -> Self:
        if bool(self.amount_step_minor) != bool(self.per_amount_step):
            raise ValueError("amount_step_minor and per_amount_step go together")
        return self
