"""Loopback servers that misbehave, and calls to them."""

import socket
import socketserver
import struct
import time
from contextlib import ExitStack, suppress
from http.client import parse_headers
from queue import Queue
from types import SimpleNamespace

from payments_worker.transport.drivers import run
from payments_worker.transport.messages import Job, NoReply, Request

LONG = 20


def http(body=b"ok", status=200, headers=b""):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n%s\r\n%s" % (status, len(body), headers, body)


def say(raw):
    return lambda connection: connection.sendall(raw)


def hang(connection):
    connection.recv(1)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    raise ConnectionResetError


def drip(opening):
    def act(connection):
        connection.sendall(opening)
        while True:
            connection.sendall(b"a")
            time.sleep(0.02)

    return act


class Peer(socketserver.ThreadingTCPServer):
    """Answers its nth request with the nth act; the last one repeats."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, acts, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.acts, self.tls, self.requests, self.connections = acts, tls, [], 0
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_address[1]}"

    def finish_request(self, connection, _address):
        self.connections += 1
        with suppress(OSError), ExitStack() as stack:
            if self.tls:
                connection = stack.enter_context(self.tls.wrap_socket(connection, server_side=True))
            stream = stack.enter_context(connection.makefile("rb"))
            while line := stream.readline():
                headers = parse_headers(stream)
                body = stream.read(int(headers.get("content-length", 0)))
                self.requests.append(SimpleNamespace(line=line.decode().strip(), headers=headers, body=body))
                self.acts[min(len(self.requests), len(self.acts)) - 1](connection)

    def shutdown_request(self, connection):
        connection.close()


def fetch(url, method="GET", headers=None, body=None):
    try:
        return (yield Request(method, url, headers or {}, body))
    except NoReply as error:
        return error


def call(transport, url, *, connect=LONG, read=LONG, deadline=LONG, **request):
    return run(transport, fetch(url, **request), connect, read, deadline)


def start(transport, *urls, deadline=LONG):
    finished = Queue()
    jobs = [Job(fetch(url), LONG, LONG, time.monotonic() + deadline, subject=url) for url in urls]
    transport.start(jobs, finished.put)
    return finished
