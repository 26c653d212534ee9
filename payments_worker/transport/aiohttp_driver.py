"""The default transport: aiohttp, for thousands of calls in flight."""

from contextvars import ContextVar
from functools import cached_property

import aiohttp
from aiohttp.connector import Connection as PooledConnection
from aiohttp.tracing import Trace
from yarl import URL

from ..settings.connection import Connection
from .loop import USER_AGENT, Call, LoopTransport, check_size
from .messages import Reply, Request

_call: ContextVar[Call] = ContextVar("call")


class _Connector(aiohttp.TCPConnector):
    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> PooledConnection:
        call = _call.get()
        # aiohttp repeats a GET, PUT or DELETE whose connection drops, and any of them may move money.
        if call.may_have_left:
            raise aiohttp.ServerDisconnectedError
        connection = await super().connect(req, traces, timeout)
        call.connected()
        return connection


class AiohttpTransport(LoopTransport):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._tls = connection.tls_context()
        self._proxy = URL(connection.proxy.get_secret_value()) if connection.proxy else None

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on first use, as it must be made on the loop. Slots and timeouts are LoopTransport's."""
        return aiohttp.ClientSession(
            connector=_Connector(limit=0, ssl=self._tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": USER_AGENT},
            proxy=self._proxy,
            timeout=aiohttp.ClientTimeout(),
        )

    async def _exchange(self, request: Request, call: Call) -> Reply:
        _call.set(call)
        response = await self._session.request(
            request.method,
            URL(request.url, encoded=True),
            headers=request.headers,
            data=request.body,
            allow_redirects=False,
        )
        content = response.content
        body = bytearray()
        try:
            # aiohttp frees the connection for reuse by itself at the end of the body.
            while chunk := await content.readany():
                body += chunk
                check_size(len(body))
                call.allow(call.job.read_seconds)
        except BaseException:
            response.close()
            raise
        return Reply(response.status, response.headers, bytes(body))

    async def _disconnect(self) -> None:
        await self._session.close()
