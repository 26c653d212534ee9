"""Backing off from a gateway that takes no events, with a breaker like a provider's."""

from collections import deque
from datetime import datetime

import structlog

from ...domain.monitoring.breaker import OPEN_AT_MOST, Breaker, BreakerState, breaker_state, should_open
from ...store import health
from ..core import Core
from ..policies import FRESH_FOR

# In the place of a provider's name, as in the lane of events.
GATEWAY = ""

log = structlog.get_logger()


class GatewayBreaker:
    """All workers share the breaker. Each judges by its own latest pushes, as the watch would be too slow."""

    def __init__(self, core: Core) -> None:
        self._core, self._settings = core, core.settings.breaker
        self._batches = deque[tuple[int, int]]()
        self._reading: tuple[datetime, Breaker | None] | None = None

    def current(self, now: datetime) -> Breaker | None:
        """None while it holds nothing back."""
        if self._reading is None or abs(now - self._reading[0]) >= FRESH_FOR:
            stored = health.read_all(self._core.database).get(GATEWAY) if self._settings.enabled else None
            if stored and stored.opened_at and stored.closes_at:
                self._reading = now, Breaker(stored.opened_at, stored.closes_at, self._settings.ramp)
            else:
                self._reading = now, None
        breaker = self._reading[1]
        return None if breaker_state(breaker, now) is BreakerState.CLOSED else breaker

    def note_pushes(self, taken: int, newly_refused: int, now: datetime) -> None:
        """A payment's repeated refusals count once, so that a few bad events hold up no others."""
        if not self._settings.enabled:
            return
        database = self._core.database
        if breaker_state(self.current(now), now) is BreakerState.OPEN:
            self._batches.clear()
            if not taken:
                health.keep_breaker_open(database, GATEWAY, now, now + OPEN_AT_MOST)
            elif health.close_breaker(database, GATEWAY, now):
                log.info("events.breaker_closed")
                self._reading = None
            return
        if not (newly_refused or taken):
            return
        self._batches.append((newly_refused, taken))
        # The fewest batches that hold enough pushes to judge by.
        while sum(map(sum, self._batches)) - sum(self._batches[0]) >= 2 * self._settings.transactions_min:
            self._batches.popleft()
        refused, taken = map(sum, zip(*self._batches, strict=True))
        if should_open(refused, taken, self._settings.transactions_min):
            health.open_breaker(database, GATEWAY, now, now + OPEN_AT_MOST)
            log.warning("events.breaker_opened", refused=refused)
            self._reading = None
