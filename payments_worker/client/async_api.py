"""The gateway's client for asyncio."""

import asyncio
from functools import partial
from typing import TypeVar

from payments_worker.client.calls import Calls
from payments_worker.client.events import AsyncFeed
from payments_worker.client.outbox import Outbox
from payments_worker.client.provider_call import AsyncProviderCall
from payments_worker.client.requests_link import RequestsLink
from payments_worker.client.wire import Address, Link

AnyClient = TypeVar("AnyClient", bound="AsyncClient")


class AsyncClient(Calls[AsyncProviderCall]):
    """As `Client`, with `await`, `async with` and `async for`. It needs httpx."""

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 10.0,
        checkout_timeout: float = 2.0,
        routing_ttl: float = 10.0,
    ) -> None:
        from payments_worker.client.httpx_link import HttpxLink

        address = Address(url, token)
        httpx = HttpxLink(address)
        new_call = partial(AsyncProviderCall, request=httpx.request)
        link, outbox = self._connect(httpx, address, timeout)
        super().__init__(link, outbox, new_call, timeout, checkout_timeout, routing_ttl)

    def events(self, after: str | int | None = None, *, limit: int = 1000) -> AsyncFeed:
        """The events after a cursor, up to the present, fetched `limit` at a time."""
        return AsyncFeed(lambda at: self._events(at, limit), after)

    async def flush(self, seconds: float = 2.0) -> bool:
        """Send what the hook has left to the background. False if some still waits after that long."""
        return await asyncio.to_thread(self._outbox.flush, seconds)

    async def aclose(self) -> None:
        await asyncio.to_thread(self._outbox.close, self._checkout_timeout)
        await self._link.close()

    async def __aenter__(self: AnyClient) -> AnyClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _connect(self, link: Link, address: Address, timeout: float) -> tuple[Link, Outbox]:
        # The outbox has a thread and no loop, so that it outlives a cancelled task and a closed loop.
        return link, Outbox(RequestsLink(address).send, timeout)
