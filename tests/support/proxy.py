"""A TCP proxy on loopback, such as stands before a managed server."""

import asyncio
import threading
from contextlib import suppress

from payments_worker.launcher.embedded import free_port


class Proxy:
    """New connections go to `target`, a port."""

    def __init__(self, target):
        self.target, self.port = target, free_port()
        self._silenced = 0
        self._writers = set()
        self._loop = asyncio.new_event_loop()

    def before(self, url):
        return url.replace(f":{self.target}/", f":{self.port}/")

    def silence(self):
        """The open connections stay open, and pass nothing on any more."""
        self._silenced += 1

    def __enter__(self):
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", self.port)
        )
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _serve(self, client_reader, client_writer):
        try:
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.target)
        except OSError:
            client_writer.close()
            return
        self._writers |= {client_writer, server_writer}
        await asyncio.gather(
            self._pass(client_reader, server_writer), self._pass(server_reader, client_writer)
        )

    async def _pass(self, reader, writer):
        began = self._silenced
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if began == self._silenced:
                    writer.write(data)
                    await writer.drain()
        if began == self._silenced:
            writer.close()
            self._writers.discard(writer)
