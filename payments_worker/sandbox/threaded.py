"""The sandbox on a thread of this process, for tests and the demo."""

import asyncio
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import Self

import uvloop

from payments_worker.sandbox.ledger import Call, Delivery, Movement
from payments_worker.sandbox.options import CallKind, Faults, Script, Seed, Settings, parse
from payments_worker.sandbox.provider import Provider
from payments_worker.sandbox.server import Server, listen, url_of
from payments_worker.sandbox.settlement import settlement_csv


class SandboxServer:
    """Serves at `url` inside a `with` block. Any thread may call its methods, also after the block.

    Keyword arguments are the fields of `Settings`, and `faults` holds those of `Faults`.
    """

    def __init__(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        faults: Mapping[str, object] | None = None,
        **settings: object,
    ) -> None:
        provider = Provider(parse(Settings, settings), parse(Faults, faults or {}))
        self._server = Server(provider)
        self._listener = listen(host, port, provider)
        self.url = url_of(self._listener)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="sandbox", daemon=True)

    def __enter__(self) -> Self:
        # The port is already open, so a call that comes before the thread is ready just waits.
        self._loop = uvloop.new_event_loop()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._server.lock:
            if self._loop:
                self._loop.call_soon_threadsafe(self._stopping.set)
        self.wait()

    def wait(self) -> None:
        """Blocks for as long as the sandbox serves."""
        self._thread.join()

    def _run(self) -> None:
        loop = self._loop
        assert loop is not None
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            try:
                runner.run(self._serve())
            finally:
                with self._server.lock:
                    self._loop = None

    async def _serve(self) -> None:
        async with self._server.serving(self._listener):
            await self._stopping.wait()

    @contextmanager
    def provider(self) -> Iterator[Provider]:
        """The provider, up to date. No call is answered during the block."""
        with self._server.lock:
            self._server.provider.catch_up(time.time())
            yield self._server.provider
            if self._loop:
                self._loop.call_soon_threadsafe(self._server.woken.set)

    def configure(self, **settings: object) -> None:
        with self.provider() as provider:
            provider.configure(settings)

    def set_faults(self, **faults: object) -> None:
        with self.provider() as provider:
            provider.set_faults(faults)

    def heal(self) -> None:
        with self.provider() as provider:
            provider.heal()

    def script(self, transaction_id: str, **script: object) -> None:
        with self.provider() as provider:
            provider.script(transaction_id, parse(Script, script))

    def seed(self, transaction_id: str, amount_minor: int, currency: str, **fields: object) -> None:
        order = {"transaction_id": transaction_id, "amount_minor": amount_minor, "currency": currency}
        self.seed_many([order | fields])

    def seed_many(self, seeds: Iterable[Mapping[str, object]]) -> None:
        checked = parse(list[Seed], list(seeds))
        with self.provider() as provider:
            provider.seed(checked, time.time())

    def finish(self, transaction_id: str, decline: str | None = None) -> None:
        with self.provider() as provider:
            provider.finish(transaction_id, time.time(), decline)

    def call_back(self, transaction_id: str) -> None:
        with self.provider() as provider:
            provider.call_back(transaction_id, time.time())

    def status(self, transaction_id: str) -> str:
        with self.provider() as provider:
            return provider.ledger.status(transaction_id)

    def statuses(self) -> dict[str, str]:
        with self.provider() as provider:
            return provider.ledger.statuses()

    def standing(self, transaction_id: str) -> int:
        with self.provider() as provider:
            return provider.ledger.standing(transaction_id)

    def movements(self, transaction_id: str | None = None) -> list[Movement]:
        with self.provider() as provider:
            return provider.ledger.movements(transaction_id)

    def calls(self, transaction_id: str | None = None, kind: CallKind | None = None) -> list[Call]:
        with self.provider() as provider:
            return provider.ledger.calls(transaction_id, kind)

    def deliveries(self, transaction_id: str | None = None) -> list[Delivery]:
        with self.provider() as provider:
            return provider.ledger.deliveries(transaction_id)

    def settlement_csv(self, day: date | None = None) -> str:
        with self.provider() as provider:
            return settlement_csv(provider.ledger, day)
