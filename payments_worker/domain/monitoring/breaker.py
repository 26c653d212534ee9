"""The circuit breaker: when a provider's calls are held, probed, and let go again."""

from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct

# It opens on this part of the inquiries within the window.
WINDOW, _FAILURE_RATE = timedelta(minutes=1), 0.8
OPEN_AT_MOST = timedelta(minutes=5)
# The ramp allows this many calls at once, and doubles the total ten times.
_RAMP_FIRST_CALLS = 20
_RAMP_DOUBLINGS = 10


class BreakerState(StrEnum):
    CLOSED = "closed"
    OPEN = "open"
    RAMPING = "ramping"


class Breaker(Struct, frozen=True):
    """Its latest opening. The state follows from the time, so no process has to live to close it."""

    opened_at: datetime
    closes_at: datetime
    ramp: timedelta

    def state(self, now: datetime) -> BreakerState:
        if now < self.closes_at:
            return BreakerState.OPEN
        return BreakerState.RAMPING if now < self.closes_at + self.ramp else BreakerState.CLOSED

    def ramp_calls(self, now: datetime) -> int:
        """How many calls may have been made since it closed."""
        return int(_RAMP_FIRST_CALLS * 2 ** (_RAMP_DOUBLINGS * (now - self.closes_at) / self.ramp))

    def probe_wait(self, now: datetime, probe_every: timedelta) -> timedelta:
        """A blip is noticed to be over at once; a long outage is asked less often."""
        return max(probe_every, min((now - self.opened_at) / 10, 5 * probe_every))


def breaker_state(breaker: Breaker | None, now: datetime) -> BreakerState:
    return breaker.state(now) if breaker else BreakerState.CLOSED


def should_open(failed: int, answered: int, transactions_min: int) -> bool:
    """`failed` counts distinct transactions, so no number of retries by a few can reach the minimum."""
    return failed >= transactions_min and failed >= _FAILURE_RATE * (failed + answered)
