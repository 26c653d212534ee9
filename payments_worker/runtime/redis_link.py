"""Our connection to Redis, which may be lost at any time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
import structlog
from redis.connection import parse_url

from ..settings.servers import RedisAddress

KEY_PREFIX = "payments_worker:"
TIMEOUT_SECONDS = 1
_OPTIONS: dict[str, Any] = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
_REST_SECONDS = 1

log = structlog.get_logger()


class RedisUnavailable(Exception):
    pass


class RedisLink:
    def __init__(self, url: str) -> None:
        self.client = _open(RedisAddress.read(url))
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
            # The others may be as silent, or lead to a server that has become a replica.
            self.client.connection_pool.disconnect(inuse_connections=False)
            raise RedisUnavailable from error


def sentinel_options(address: RedisAddress) -> dict[str, Any]:
    """For the connections to the sentinels themselves."""
    login = address.sentinels.login if address.sentinels else {}
    return {**_OPTIONS, **login, **address.tls, "ssl": bool(address.tls)}


def _open(address: RedisAddress) -> redis.Redis:
    if address.sentinels is None:
        return redis.Redis.from_url(address.url, **_OPTIONS, **address.tls)
    sentinel = redis.Sentinel(address.sentinels.hosts, sentinel_kwargs=sentinel_options(address))
    login = parse_url(address.url)  # type: ignore[no-untyped-call]
    options = {**_OPTIONS, **login, **address.tls, "ssl": bool(address.tls)}
    client: redis.Redis = sentinel.master_for(address.sentinels.master_name, **options)
    return client
