"""Loopback servers that answer, or misbehave, as a test scripts them."""

import json
import socket
import struct
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from payments_worker import Client
from payments_worker.client import outbox


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(raw or "null") if "json" in self.headers.get("Content-Type", "json") else raw
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body)
        self.server.seen.append(request)
        script = self.server.script
        step = script.pop(0) if len(script) > 1 else script[0]
        step = step(request) if callable(step) else step
        with suppress(OSError):
            getattr(self, step)() if isinstance(step, str) else self.answer(*step)

    do_POST = do_GET

    def answer(self, status, body, headers=None):
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(payload), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def silence(self):
        self.server.stopping.wait()

    def hang_up(self):
        self.connection.shutdown(socket.SHUT_RDWR)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()

    def garbage(self):
        self.wfile.write(b"not http\r\n\r\n")

    def cut_headers(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Ty")

    def cut_body(self):
        self.answer(200, b'{"sta', {"Content-Length": 1000})

    def stall_body(self):
        self.cut_body()
        self.silence()

    def drip(self):
        self.answer(200, b"", {"Content-Length": 10**6})
        while not self.server.stopping.wait(0.02):
            self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts a server that takes each step in turn and repeats the last: a `Handler` method's name,
    the arguments of `answer`, or a function from the request to either."""
    servers = []

    def start(*script):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.script, server.seen, server.stopping = list(script), [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    # Or they would go on calling ports that are no longer ours.
    outbox.close_all(0)
    for server in servers:
        server.stopping.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def api(serve):
    return serve(lambda request: (200, {"results": []}) if isinstance(request.body, list) else (202, {}))


@pytest.fixture
def client(api):
    with Client(api.url, "gateway-token") as client:
        yield client


@pytest.fixture
def idle_socket():
    """A port of ours. It refuses connections until a test makes it listen, and never accepts one."""
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        yield idle


@pytest.fixture
def closed_url(idle_socket):
    return f"http://127.0.0.1:{idle_socket.getsockname()[1]}"
