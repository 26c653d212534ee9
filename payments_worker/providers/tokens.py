"""One access token for all calls of all processes: some providers revoke a token when they grant the next."""

from collections.abc import Callable
from hashlib import sha256
from time import monotonic
from typing import NamedTuple, Protocol

from ..transport.messages import Operation, Pause, blocking

_POLL = Pause(0.05)


class Token(NamedTuple):
    # The value of the Authorization header.
    authorization: str
    # How much longer to use it.
    seconds: float


class Client(NamedTuple):
    """Digests of who asks for a token, and of its secret."""

    name: str
    proof: str


class TokenStore(Protocol):
    """Its methods block, briefly."""

    def take(self, client: Client, refused: str | None, turn_seconds: float) -> Token | bool:
        """The shared token, unless it is the refused one. Or else whether it is our turn to fetch one."""

    def put(self, client: Client, token: Token | None) -> None:
        """End our turn."""


class Tokens:
    """Used only by operations, which share one thread."""

    def __init__(
        self, client: str, secret: str, fetch: Callable[[], Operation[Token | None]], fetch_seconds: float
    ) -> None:
        """`fetch` gives None if the provider refuses the client."""
        self._client = Client(*(sha256(text.encode()).hexdigest() for text in (client, f"{client} {secret}")))
        self._fetch, self._fetch_seconds = fetch, fetch_seconds
        self._authorization: str | None = None
        self._refused: str | None = None
        self._renew_at = 0.0
        self._is_renewing = False

    def get(self, store: TokenStore | None) -> Operation[tuple[str | None, bool]]:
        """The Authorization header, and whether it was granted to this very call."""
        while monotonic() >= self._renew_at:
            if self._is_renewing:
                yield _POLL
                continue
            self._is_renewing = True
            try:
                return (yield from self._renew(store))
            finally:
                self._is_renewing = False
        return self._authorization, False

    def forget(self, authorization: str) -> None:
        if self._authorization == authorization:
            self._refused, self._renew_at = authorization, 0.0

    def _renew(self, store: TokenStore | None) -> Operation[tuple[str | None, bool]]:
        if store and (shared := (yield from self._take(store))):
            return self._keep(shared, monotonic()), False
        asked_at = monotonic()
        token = yield from self._fetch()
        authorization = self._keep(token, asked_at) if token else None
        if store:
            yield from blocking(lambda _: store.put(self._client, token), reaches_peer=False)
        return authorization, True

    def _take(self, store: TokenStore) -> Operation[Token | None]:
        """None once it is our turn to fetch."""
        while True:
            taken = yield from blocking(
                lambda _: store.take(self._client, self._refused, self._fetch_seconds), reaches_peer=False
            )
            if taken is not False:
                return None if taken is True else taken
            yield _POLL

    def _keep(self, token: Token, since: float) -> str:
        # A provider may grant the same token again.
        self._authorization, self._refused, self._renew_at = token.authorization, None, since + token.seconds
        return token.authorization
