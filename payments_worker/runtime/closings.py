"""Tells API processes which transactions have just closed. Any message may be lost: they also poll."""

from collections.abc import Collection
from contextlib import suppress

import msgspec
from redis.client import PubSub

from .redis_link import KEY_PREFIX, RedisLink, RedisUnavailable

_CHANNEL = f"{KEY_PREFIX}closed"

_decode = msgspec.json.Decoder(list[str]).decode


def announce(link: RedisLink, transaction_ids: Collection[str]) -> None:
    if transaction_ids:
        with suppress(RedisUnavailable), link.use() as redis:
            redis.publish(_CHANNEL, msgspec.json.encode(transaction_ids))


class Listener:
    def __init__(self, link: RedisLink) -> None:
        self._link = link
        self._subscription: PubSub | None = None

    def listen(self, seconds: float) -> list[str] | None:
        """The next ids, if any come in that time. None if we have just subscribed, and so missed some."""
        try:
            with self._link.use() as redis:
                if self._subscription is None:
                    self._subscription = redis.pubsub()
                    self._subscription.subscribe(_CHANNEL)
                message = self._subscription.get_message(timeout=seconds)
        except RedisUnavailable:
            self.close()
            raise
        if message and message["type"] == "subscribe":
            return None
        return _decode(message["data"]) if message and message["type"] == "message" else []

    def close(self) -> None:
        if self._subscription is not None:
            self._subscription.close()
            self._subscription = None
