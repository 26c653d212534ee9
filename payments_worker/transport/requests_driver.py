"""The `requests` transport: one thread for each call in flight.

requests has no total deadline, so the event loop keeps the time, and cuts the socket under the thread.
"""

import asyncio
import math
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection

from ..client.failures import timeout_type
from ..domain.model import TimeoutType
from ..settings.connection import Connection
from .loop import USER_AGENT, Call, LoopTransport, check_size
from .messages import Reply, Request


class _Line:
    """One call's hold on a socket. Once cut, it never lets the request leave."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._is_cut = False

    def hold(self, connected: socket.socket) -> None:
        with self._lock:
            if self._is_cut:
                raise ConnectionAbortedError
            self._socket = connected
            self.call.connected()

    def release(self) -> None:
        with self._lock:
            self._socket = None

    def cut(self) -> None:
        with self._lock, suppress(OSError):
            self._is_cut = True
            if self._socket is not None:
                # SSLSocket's own shutdown would drop the TLS state that the other thread is using.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


_line: ContextVar[_Line] = ContextVar("line")


class _Held(HTTPConnection):
    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        _line.get().hold(self.sock)
        super().request(*args, **kwargs)


class _HeldTls(_Held, HTTPSConnection):
    pass


class _Pools(HTTPAdapter):
    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _HeldTls if pool.scheme == "https" else _Held
        return pool


class RequestsTransport(LoopTransport):
    """Uses no Session, which is where requests keeps cookies, follows redirects and reads the environment."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._threads = ThreadPoolExecutor(connection.max_in_flight, thread_name_prefix="requests")
        self._pools = _Pools(pool_maxsize=connection.max_in_flight)
        certificate, key = connection.client_certificate, connection.client_key
        self._options: dict[str, Any] = {
            "verify": str(connection.ca_bundle) if connection.ca_bundle else True,
            "cert": (str(certificate), str(key or certificate)) if certificate else None,
            "proxies": {"all": connection.proxy.get_secret_value()} if connection.proxy else {},
        }

    async def _exchange(self, request: Request, call: Call) -> Reply:
        line = _Line(call)
        try:
            return await self._loop.run_in_executor(self._threads, self._send, request, line)
        except asyncio.CancelledError:
            line.cut()
            raise
        except requests.RequestException as error:
            if timeout_type(error) == "read":
                raise call.failure(TimeoutType.READ, "timed out") from None
            raise

    def _send(self, request: Request, line: _Line) -> Reply:
        _line.set(line)
        job = line.call.job
        timeout = (job.connect_seconds, job.read_seconds)
        body = bytearray()
        try:
            with self._pools.send(
                _prepare(request), stream=True, timeout=timeout, **self._options
            ) as response:
                # From here the socket's own timeout notices a stall, so only the deadline is left to us.
                line.call.allow(math.inf)
                for chunk in response.iter_content(65536):
                    body += chunk
                    check_size(len(body))
        finally:
            line.release()
        return Reply(response.status_code, response.headers, bytes(body))

    async def _disconnect(self) -> None:
        self._threads.shutdown(wait=False)
        self._pools.close()


def _prepare(request: Request) -> requests.PreparedRequest:
    prepared = requests.PreparedRequest()
    prepared.prepare_method(request.method)
    # prepare_url would undo some of the percent-encoding.
    prepared.url = request.url
    headers = {
        "User-Agent": USER_AGENT,
        "Accept": "*/*",
        "Accept-Encoding": "gzip, deflate",
        **request.headers,
    }
    prepared.prepare_headers({name: value.encode() for name, value in headers.items()})
    prepared.prepare_body(request.body, None)
    prepared.prepare_auth(None)
    return prepared
