"""Sessions, as signed cookies. They need no shared store, so every API process honours them."""

import hmac
import secrets
from contextlib import suppress
from datetime import timedelta
from hashlib import sha256
from typing import NamedTuple

from itsdangerous import BadData, URLSafeSerializer

from ..api.access import Caller
from ..runtime.redis_link import KEY_PREFIX, RedisUnavailable
from ..services.core import Core
from ..settings.values import reveal

ROLES = ("operator", "viewer")
LIFETIME = timedelta(hours=12)

_SIGNED_OUT = KEY_PREFIX + "console:signed_out:"


class Session(NamedTuple):
    role: str
    name: str
    # Random, and known only to this session's pages: every form must send it back.
    csrf: str

    @property
    def may_act(self) -> bool:
        return self.role == "operator"


class Sessions:
    """A cookie is signed with a key made from its token, so it dies when that token is removed."""

    def __init__(self, core: Core) -> None:
        self._core = core
        # Mixed in, so that a stolen cookie cannot be used to guess a weak token offline.
        self._secret_keys = list(reveal(core.settings.secret_key)) or [""]
        self._signers = [
            (Caller(role, name), self._signer(token))
            for token, role, name in core.settings.tokens.holders()
            if role in ROLES
        ]

    def begin(self, token: str) -> str:
        ends_at = self._core.clock.now() + LIFETIME
        return self._signer(token).dumps([secrets.token_urlsafe(24), int(ends_at.timestamp())])

    def find(self, cookie: str) -> Session | None:
        for caller, signer in self._signers:
            with suppress(BadData):
                csrf, ends_at = signer.loads(cookie)
                lives = self._core.clock.now().timestamp() < ends_at and not self._was_ended(csrf)
                return Session(*caller, csrf) if lives else None
        return None

    def end(self, session: Session) -> None:
        """The browser drops its cookie; this also stops any copy of it."""
        with suppress(RedisUnavailable), self._core.redis.use() as redis:
            redis.set(_SIGNED_OUT + session.csrf, 1, ex=LIFETIME)

    def _was_ended(self, csrf: str) -> bool:
        # Operators need the console most when something is down, so it works without Redis.
        with suppress(RedisUnavailable), self._core.redis.use() as redis:
            return bool(redis.exists(_SIGNED_OUT + csrf))
        return False

    def _signer(self, token: str) -> URLSafeSerializer:
        # The library signs with the last key, and we list the newest first.
        keys = [hmac.digest(key.encode(), token.encode(), sha256) for key in reversed(self._secret_keys)]
        return URLSafeSerializer(keys, salt="console session", signer_kwargs={"digest_method": sha256})
