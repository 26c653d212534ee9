"""Limits on a request that uvicorn does not set: the size of its head, and the time it takes to arrive."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .problems import MEDIA_TYPE, Problem

HEAD_BYTES_MAX = 64 * 1024
ARRIVAL_SECONDS_MAX = 30

_TOO_LARGE = f"The address and headers are larger than {HEAD_BYTES_MAX} bytes."


class LimitedConnection(HttpToolsProtocol):
    # What has come since the parser last handed something on; it may be holding all of it.
    _held_bytes = 0
    _is_arriving = False
    _arrival: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._arrived()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._held_bytes += len(data)
        self._is_arriving = True
        super().data_received(data)
        if self._held_bytes > HEAD_BYTES_MAX:
            self._refuse(431, _TOO_LARGE)
        elif self._is_arriving and self._arrival is None:
            detail = f"The request did not arrive within {ARRIVAL_SECONDS_MAX} s. Send it again."
            self._arrival = self.loop.call_later(ARRIVAL_SECONDS_MAX, self._refuse, 408, detail)

    def on_headers_complete(self) -> None:
        self._held_bytes = 0
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > HEAD_BYTES_MAX:
            self._refuse(431, _TOO_LARGE)
            # Stops the parser.
            raise ValueError(_TOO_LARGE)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._arrived()
        if self.cycle.response_complete:
            # We answered early, and the rest of the body has cancelled uvicorn's own timer.
            self._close_if_idle()
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "The request is not well-formed HTTP.")

    def _arrived(self) -> None:
        if self._arrival:
            self._arrival.cancel()
        self._held_bytes, self._is_arriving, self._arrival = 0, False, None

    def _close_if_idle(self) -> None:
        self._unset_keepalive_if_required()
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def _refuse(self, status: int, detail: str) -> None:
        is_answered = self.cycle and self.cycle.scope is self.scope and self.cycle.response_started
        if not is_answered and not self.transport.is_closing():
            body = Problem(status, detail).response().body
            head = (
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: {MEDIA_TYPE}\r\n"
                f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.close()
