"""The real clients, with a `FakeServer` in place of the network. Provider calls are still real."""

from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass

from payments_worker.client.api import Client
from payments_worker.client.async_api import AsyncClient
from payments_worker.client.outbox import Outbox
from payments_worker.client.wire import Address, Json, Link, Request, T
from payments_worker.testing.server import FakeServer

_NOWHERE = ("http://payments-worker.invalid", "token")


class FakeClient(Client):
    """Give `providers` to have other names refused, as the API refuses those that are not configured."""

    def __init__(self, providers: Iterable[str] = ()) -> None:
        self.server = FakeServer(providers)
        super().__init__(*_NOWHERE, routing_ttl=0)

    def _connect(self, address: Address, timeout: float) -> tuple[Link, Outbox]:
        link, _ = super()._connect(address, timeout)
        return _FakeLink(self.server, link), _InlineOutbox(self.server.handle, timeout)


class FakeAsyncClient(AsyncClient):
    """As `FakeClient`, for asyncio."""

    def __init__(self, providers: Iterable[str] = ()) -> None:
        self.server = FakeServer(providers)
        super().__init__(*_NOWHERE, routing_ttl=0)

    def _connect(self, link: Link, address: Address, timeout: float) -> tuple[Link, Outbox]:
        return _FakeLink(self.server, link), _InlineOutbox(self.server.handle, timeout)


@dataclass
class _FakeLink:
    server: FakeServer
    real: Link

    async def call(self, request: Request) -> Json:
        return self.server.handle(request)

    async def result(self, future: Future[T], seconds: float) -> T:
        return await self.real.result(future, seconds)

    async def close(self) -> None:
        await self.real.close()


class _InlineOutbox(Outbox):
    """Has no thread, so that a test can look as soon as its block has ended."""

    def flush(self, seconds: float) -> bool:
        return self._send_waiting()

    def _start(self) -> None:
        self._send_waiting()
