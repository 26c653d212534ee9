"""The two ways to receive events: verify a delivery, or follow the feed."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any, Protocol

from payments_worker.client.errors import InvalidEvent
from payments_worker.client.wire import Json


class Headers(Protocol):
    """A dict, or any web framework's request headers."""

    def items(self) -> Iterable[tuple[str, Any]]: ...


def verify_event(body: bytes | str, headers: Headers, secret: str | Iterable[str]) -> Json:
    """Return the event in a delivery's raw body if any of the secrets signed it, or raise `InvalidEvent`."""
    from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

    if not isinstance(body, bytes | bytearray | str):
        raise TypeError("pass the request's raw body: the signature does not survive parsing")
    try:
        verifiers = [Webhook(one) for one in ([secret] if isinstance(secret, str) else secret or [""])]
    except (ValueError, EmptyWebhookSecretError):
        raise ValueError("secret must be the [events] secret: whsec_ followed by base64") from None
    reason = "no secret was given"
    for verifier in verifiers:
        try:
            event: Json = verifier.verify(body, dict(headers.items()))
        except (WebhookVerificationError, ValueError) as error:
            reason = str(error)
        else:
            return event
    raise InvalidEvent(reason)


class Feed:
    """Iterates over events until it has caught up; iterate again for newer ones.

    `cursor` moves only once a whole page has been handled, so saving it at any moment may repeat
    events but never skips one.
    """

    def __init__(self, fetch: Callable[[str | int | None], Json], cursor: str | int | None) -> None:
        self._fetch = fetch
        self.cursor = cursor

    def __iter__(self) -> Iterator[Json]:
        while True:
            page = self._fetch(self.cursor)
            yield from page["events"]
            self.cursor = page["next"]
            if not page["events"]:
                return


class AsyncFeed:
    """As `Feed`, for `async for`."""

    def __init__(
        self, fetch: Callable[[str | int | None], Awaitable[Json]], cursor: str | int | None
    ) -> None:
        self._fetch = fetch
        self.cursor = cursor

    async def __aiter__(self) -> AsyncIterator[Json]:
        while True:
            page = await self._fetch(self.cursor)
            for event in page["events"]:
                yield event
            self.cursor = page["next"]
            if not page["events"]:
                return
