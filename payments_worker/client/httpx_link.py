"""Calls to the API from asyncio, through httpx."""

import asyncio
from concurrent import futures
from typing import Any

from payments_worker.client.wire import Address, Json, Request, T, read_reply, too_slow, unreachable

try:
    import httpx
except ImportError:
    raise ImportError("AsyncClient needs httpx: install it, or this package's extra `async`") from None

# Calls that wait for an outcome must not keep a report from its connection.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)


class HttpxLink:
    def __init__(self, address: Address) -> None:
        self._address = address
        # Made once, as reading the certificates would hold up the event loop.
        self._tls = httpx.create_ssl_context()
        self._clients: dict[asyncio.AbstractEventLoop, httpx.AsyncClient] = {}

    async def call(self, request: Request) -> Json:
        try:
            response = await asyncio.wait_for(self._try(request, request.tries), request.seconds)
        except asyncio.TimeoutError:
            raise too_slow(request) from None
        except httpx.HTTPError as error:
            raise unreachable(error) from error
        return read_reply(response.status_code, response.content)

    async def result(self, future: futures.Future[T], seconds: float) -> T:
        try:
            return await asyncio.wait_for(asyncio.wrap_future(future), seconds)
        except asyncio.TimeoutError:
            raise futures.TimeoutError from None

    async def close(self) -> None:
        if client := self._clients.pop(asyncio.get_running_loop(), None):
            await client.aclose()

    async def request(self, method: str, url: str, **options: Any) -> httpx.Response:
        """A call to a provider. As with `requests.request`, it shares no connection and no cookie."""
        async with httpx.AsyncClient(verify=self._tls) as client:
            return await client.request(method, url, **options)

    async def _try(self, request: Request, tries: int) -> httpx.Response:
        try:
            return await self._client().request(
                request.method,
                self._address.url + request.path,
                content=request.body,
                headers=request.headers,
            )
        except httpx.TransportError:
            if tries == 1:
                raise
        return await self._try(request, tries - 1)

    def _client(self) -> httpx.AsyncClient:
        # Connections belong to their loop, and Django under WSGI makes a loop for each request.
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            for closed in [each for each in list(self._clients) if each.is_closed()]:
                self._clients.pop(closed, None)
            self._clients[loop] = httpx.AsyncClient(
                headers=self._address.headers, verify=self._tls, timeout=None, limits=_LIMITS
            )
        return self._clients[loop]
