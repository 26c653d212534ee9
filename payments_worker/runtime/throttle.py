"""How many calls a provider may get now, over all workers."""

import math
import time
from contextlib import suppress

from limits import RateLimitItemPerSecond
from limits.storage import RedisStorage
from limits.strategies import MovingWindowRateLimiter

from .redis_link import KEY_PREFIX, RedisLink, RedisUnavailable

_SHORTEST_WAIT_SECONDS = 0.02


class Throttle:
    def __init__(self, link: RedisLink) -> None:
        self._link = link
        self._limiter: MovingWindowRateLimiter | None = None

    def ask_for_quiet(self, provider: str, seconds: float) -> None:
        """The provider sent Retry-After: every worker leaves it alone for that long."""
        if seconds > self.quiet_seconds(provider):
            with suppress(RedisUnavailable), self._link.use() as redis:
                redis.set(f"{KEY_PREFIX}quiet:{provider}", 1, px=math.ceil(seconds * 1000))

    def quiet_seconds(self, provider: str) -> float:
        with suppress(RedisUnavailable), self._link.use() as redis:
            return max(int(redis.pttl(f"{KEY_PREFIX}quiet:{provider}")), 0) / 1000
        return 0

    def take(self, provider: str, calls_per_window: tuple[int, int], wanted: int) -> tuple[int, float]:
        """Take up to `wanted` calls from the limit. Gives how many, and the seconds until there are more."""
        limit = RateLimitItemPerSecond(*calls_per_window)
        with suppress(RedisUnavailable), self._link.use():
            limiter = self._limiter = self._limiter or self._connect()
            reset_at, remaining = limiter.get_window_stats(limit, provider)
            granted = min(wanted, remaining)
            if granted and not limiter.hit(limit, provider, cost=granted):
                return 0, _SHORTEST_WAIT_SECONDS
            return granted, min(max(reset_at - time.time(), _SHORTEST_WAIT_SECONDS), limit.get_expiry())
        # Without Redis the limit cannot be shared, and so cannot be kept.
        return 0, 1

    def _connect(self) -> MovingWindowRateLimiter:
        pool = self._link.client.connection_pool
        return MovingWindowRateLimiter(RedisStorage("redis://", pool, key_prefix=f"{KEY_PREFIX}rate"))
