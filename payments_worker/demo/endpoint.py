"""The gateway's event endpoint."""

import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from .. import InvalidEvent, verify_event
from ..launcher.local_server import HOST, free_port

Event = dict[str, Any]


class _Server(ThreadingHTTPServer):
    # The default of 5 would drop connections in a storm.
    request_queue_size = 512

    def handle_error(self, request: object, client_address: object) -> None:
        """A worker that hangs up sends the event again."""


class EventEndpoint:
    """Listens on loopback inside a `with` block, and may be entered again."""

    def __init__(self, secret: str) -> None:
        self._secret, self._port = secret, free_port()
        self.url = f"http://{HOST}:{self._port}/events"
        self._events: dict[str, Event] = {}
        self._listening = False

    def events(self) -> list[Event]:
        """Each once, in the order of first delivery."""
        return list(self._events.copy().values())

    def __enter__(self) -> Self:
        receive = self._receive

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.send_response_only(receive(body, dict(self.headers)))
                self.send_header("Content-Length", "0")
                self.end_headers()

        self._server, self._listening = _Server((HOST, self._port), Handler), True
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listening = False
        self._server.shutdown()
        self._server.server_close()

    def _receive(self, body: bytes, headers: dict[str, str]) -> HTTPStatus:
        # Connections that are already open outlive the listener.
        if not self._listening:
            return HTTPStatus.SERVICE_UNAVAILABLE
        try:
            event = verify_event(body, headers, self._secret)
        except InvalidEvent:
            return HTTPStatus.UNAUTHORIZED
        self._events.setdefault(event["id"], event)
        return HTTPStatus.OK
