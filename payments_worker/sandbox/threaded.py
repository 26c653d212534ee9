"""The sandbox on a thread of this process, for tests and the demo."""

import asyncio
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import uvloop

from payments_worker.sandbox.handle import Handle
from payments_worker.sandbox.options import Faults, Settings, parse
from payments_worker.sandbox.provider import Provider
from payments_worker.sandbox.server import Server, listen, url_of


class SandboxServer(Handle):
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
        super().__init__(self._locked)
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
    def _locked(self) -> Iterator[Provider]:
        with self._server.lock:
            self._server.provider.catch_up(time.time())
            yield self._server.provider
            if self._loop:
                self._loop.call_soon_threadsafe(self._server.woken.set)
