"""Providers' access tokens, encrypted in Redis. Losing one costs only a new grant."""

import os
from contextlib import suppress
from uuid import uuid4

from cryptography.exceptions import InvalidTag
from redis import Redis

from ..providers.tokens import Client, Token
from ..runtime.redis_link import KEY_PREFIX, RedisLink, RedisUnavailable
from .vault import KeyIsGone, Vault


class SharedTokens:
    def __init__(self, link: RedisLink, vault: Vault) -> None:
        self._link, self._vault, self._id = link, vault, uuid4().hex

    def take(self, client: Client, refused: str | None, turn_seconds: float) -> Token | bool:
        if self._vault.key_ids:
            with suppress(RedisUnavailable), self._link.use() as redis:
                if token := self._read(redis, client, refused):
                    return token
                # A process whose fetch got no reply could not end its turn, and may go on with it.
                ours, key = f"{self._id}:{os.getpid()}".encode(), _turn_key(client)
                if not redis.set(key, ours, nx=True, px=int(turn_seconds * 1000) + 1):
                    return bool(redis.get(key) == ours)
                # The turn before may have ended since we looked.
                if token := self._read(redis, client, refused):
                    redis.delete(key)
                    return token
        return True

    def put(self, client: Client, token: Token | None) -> None:
        with suppress(RedisUnavailable), self._link.use() as redis:
            if token and self._vault.key_ids:
                sealed = self._vault.seal({"authorization": token.authorization, "proof": client.proof})
                redis.set(_key(client), sealed, px=int(token.seconds * 1000))
            redis.delete(_turn_key(client))

    def _read(self, redis: Redis, client: Client, refused: str | None) -> Token | None:
        together = redis.pipeline()
        together.get(_key(client))
        together.pttl(_key(client))
        sealed, left_ms = together.execute()
        try:
            kept = self._vault.unseal(sealed.decode()) if sealed else {}
        except (KeyIsGone, InvalidTag, ValueError):
            return None
        # The proof keeps a client with the wrong secret from borrowing the token of the right one.
        is_usable = kept.get("proof") == client.proof and kept["authorization"] != refused and left_ms > 0
        return Token(kept["authorization"], left_ms / 1000) if is_usable else None


def _key(client: Client) -> str:
    return f"{KEY_PREFIX}token:{client.name}"


def _turn_key(client: Client) -> str:
    return f"{KEY_PREFIX}token-turn:{client.name}"
