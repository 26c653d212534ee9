"""Gives a Provider a socket and a clock."""

import asyncio
import ipaddress
import socket
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

from payments_worker.sandbox.callbacks import Callback
from payments_worker.sandbox.control import PREFIX, handle_control
from payments_worker.sandbox.options import SandboxError
from payments_worker.sandbox.provider import Provider

CONTROL_BODY_BYTES_MAX = 64 * 2**20  # Other routes keep aiohttp's 1 MiB.
CALLBACK_TIMEOUT_SECONDS = 10
CALLBACKS_IN_FLIGHT_MAX = 50
_BACKLOG = 4096


def listen(host: str, port: int, provider: Provider) -> socket.socket:
    """Opens the port. Port 0 takes any free one."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # The control routes choose where callbacks go, which is not for strangers.
        if provider.settings.api_key is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise SandboxError(f"{host} can be reached from other machines, so the sandbox needs an API key")
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SandboxError(f"cannot listen on {host}:{port}: {error}. Choose another host or port") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


class Server:
    """Whoever touches `provider` holds `lock`, and afterwards sets `woken` from the server's loop."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.lock = threading.Lock()
        self.woken = asyncio.Event()
        self._slots = asyncio.Semaphore(CALLBACKS_IN_FLIGHT_MAX)

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        # A caller that gives up frees its handler. What the call did to the ledger is already done.
        handlers = web.Server(self._answer, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(handlers, shutdown_timeout=0.01)
        await runner.setup()
        timeout = aiohttp.ClientTimeout(total=CALLBACK_TIMEOUT_SECONDS)
        try:
            await web.SockSite(runner, listener, backlog=_BACKLOG).start()
            async with aiohttp.ClientSession(timeout=timeout) as session, asyncio.TaskGroup() as tasks:
                clock = tasks.create_task(self._keep_time(session))
                yield
                clock.cancel()
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        method, path, headers = request.method, request.raw_path, request.headers
        if headers.get("Expect", "").lower() == "100-continue":  # curl waits for this before a large body.
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        if path.startswith(PREFIX):
            body = await request.clone(client_max_size=CONTROL_BODY_BYTES_MAX).read()
            with self.lock:
                response = handle_control(self.provider, method, path, headers, body, time.time())
        else:
            body = await request.read() if request.can_read_body else b""
            with self.lock:
                response = self.provider.handle(method, path, headers, body, time.time())
        self.woken.set()
        if response.delay_seconds:
            await asyncio.sleep(response.delay_seconds)
        if not response.dropped:
            return web.Response(status=response.status, headers=response.headers, body=response.body)
        if request.transport:
            request.transport.abort()
        return web.Response()  # Never sent: the connection has gone.

    async def _keep_time(self, session: aiohttp.ClientSession) -> None:
        async with asyncio.TaskGroup() as deliveries:
            while True:
                self.woken.clear()
                with self.lock:
                    callbacks = self.provider.advance(time.time())
                    next_due = self.provider.next_due()
                for callback in callbacks:
                    await self._slots.acquire()
                    deliveries.create_task(self._deliver(session, callback))
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if next_due is None else next_due - time.time()):
                        await self.woken.wait()

    async def _deliver(self, session: aiohttp.ClientSession, callback: Callback) -> None:
        reply_status = None
        with suppress(aiohttp.ClientError, TimeoutError, ValueError):
            async with session.post(
                callback.url, data=callback.body, headers=callback.headers, allow_redirects=False
            ) as reply:
                reply_status = reply.status
        self._slots.release()
        with self.lock:
            self.provider.callback_answered(callback, reply_status, time.time())
        self.woken.set()
