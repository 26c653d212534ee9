"""Our connection to Redis, which may be lost at any time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import redis
import structlog

KEY_PREFIX = "payments_worker:"
TIMEOUT_SECONDS = 1
_REST_SECONDS = 1

log = structlog.get_logger()


class RedisUnavailable(Exception):
    pass


class RedisLink:
    def __init__(self, url: str) -> None:
        self.client = redis.Redis.from_url(
            url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS
        )
        self._resting_until = 0.0

    @contextmanager
    def use(self) -> Iterator[redis.Redis]:
        """After a failure, fail at once for a moment, so that a frozen server does not slow every caller."""
        if time.monotonic() < self._resting_until:
            raise RedisUnavailable
        try:
            yield self.client
        except redis.RedisError as error:
            self._resting_until = time.monotonic() + _REST_SECONDS
            log.warning("redis.unavailable", error=str(error))
            raise RedisUnavailable from error
