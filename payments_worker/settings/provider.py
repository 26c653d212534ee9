"""The keys that every provider has. An adapter subclasses this to add keys and change defaults."""

import re
from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from ..domain.model import DeclineClass
from ..domain.policy import Mode
from .connection import Connection
from .health import AdaptiveTimeouts, TimeoutChain
from .schedule import Schedule
from .settlement import Settlement
from .values import Duration, Listed, PositiveDuration, Secrets, WebAddress

_RATE = re.compile(r"([1-9]\d{0,8})\s*/\s*(s|m|h)")


class ProviderSettings(Connection):
    # Besides its secrets, the keys that tell one merchant's account from another's.
    account_keys: ClassVar[tuple[str, ...]] = ()

    adapter: str = "http"
    mode: Mode = Mode.ACTIVE
    base_url: WebAddress
    callback_secret: Secrets = ()
    # Credentials then come only from the account of each transaction's merchant.
    per_merchant: bool = False
    rate_limit: str | None = None
    timezone: ZoneInfo = ZoneInfo("UTC")
    schedule: Schedule = Schedule()
    settlement: Settlement = Settlement()
    timeouts: AdaptiveTimeouts = AdaptiveTimeouts()
    timeout_chain: TimeoutChain = TimeoutChain()

    not_found_after: Duration = timedelta(minutes=7)
    not_found_is_final: bool = False
    lookup_horizon: PositiveDuration = timedelta(days=7)
    pending_within: PositiveDuration = timedelta(hours=24)
    idempotency_window: PositiveDuration | None = None
    keys_expire_at_midnight: bool = False
    resend_after: Duration = timedelta(seconds=30)
    resend_limit: int = Field(1, ge=0, le=10)
    resend_within: Duration = timedelta(minutes=10)
    late_success: Literal["accept", "reverse"] = "accept"
    # Set to give up by reversal once the inquiries run out, no later than this after sending.
    give_up_within: PositiveDuration | None = None
    compensate_with: Annotated[tuple[str, ...], Listed] = ()
    # Its part of the attempts that name no provider, relative to the others.
    weight: float = Field(1, ge=0, le=1000)
    # Raw code to class, over the adapter's own table.
    decline_codes: dict[str, DeclineClass] = Field(default_factory=dict)

    @field_validator("rate_limit")
    @classmethod
    def _is_a_rate(cls, value: str | None) -> str | None:
        if value is not None and not _RATE.fullmatch(value):
            raise ValueError('write calls per second, minute or hour, such as "100/s", "600/m" or "5000/h"')
        return value

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.not_found_after >= self.lookup_horizon:
            raise ValueError("not_found_after must be shorter than lookup_horizon")
        if self.keys_expire_at_midnight and "timezone" not in self.model_fields_set:
            raise ValueError("keys_expire_at_midnight needs timezone")
        if self.timeouts.peaks and "timezone" not in self.model_fields_set:
            raise ValueError("timeouts.peaks needs timezone")
        if self.give_up_within and self.give_up_within <= sum(self.schedule.inquiry_delays, timedelta()):
            raise ValueError("give_up_within must be longer than the sum of schedule.inquiry_delays")
        return self

    @property
    def calls_per_window(self) -> tuple[int, int] | None:
        """The rate limit, as calls and seconds."""
        match = _RATE.fullmatch(self.rate_limit or "")
        return (int(match[1]), {"s": 1, "m": 60, "h": 3600}[match[2]]) if match else None
