"""Limits on a request's head, its arrival, and the items in a callback."""

import json
import socket
import threading

import pytest
import uvicorn
from limits import RateLimitItemPerMinute

from payments_worker.api import app, connection
from tests.support import config
from tests.support.waiting import wait_for

POST = f"POST /v1/timeouts HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {config.GATEWAY}\r\n".encode()
HEALTH = b"GET /healthz HTTP/1.1\r\nhost: x\r\n"


@pytest.fixture
def connect(world, monkeypatch):
    """The server as `serve` sets it up, with its waits shortened."""
    options = {}
    monkeypatch.setattr(connection, "ARRIVAL_SECONDS_MAX", 0.2)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr(uvicorn, "run", lambda app, **given: options.update(given, app=app))
    app.serve(app.create_app(world.core), "127.0.0.1", 0)
    server = uvicorn.Server(uvicorn.Config(**options | {"timeout_keep_alive": 0.4, "lifespan": "off"}))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_for(lambda: server.started)
    yield lambda: socket.create_connection(server.servers[0].sockets[0].getsockname(), timeout=20)
    server.should_exit = True
    thread.join()


def statuses(client, sent=b""):
    """Of every reply, until the server hangs up."""
    received = b""
    with client:
        try:
            client.sendall(sent)
            while piece := client.recv(65536):
                received += piece
        except ConnectionError:
            pass
    return [int(reply[:3]) for reply in received.split(b"HTTP/1.1 ")[1:]]


def test_a_head_is_refused_past_its_limit_whether_or_not_it_ends(connect):
    long = b"a" * 66_000

    assert statuses(connect(), HEALTH + b"x: " + long[:65_000] + b"\r\nconnection: close\r\n\r\n") == [200]
    assert statuses(connect(), HEALTH + b"x: " + long + b"\r\n\r\n") == [431]
    assert statuses(connect(), HEALTH + b"x: " + long) == [431]
    assert statuses(connect(), HEALTH + b"x: y\r\n" * 11_000) == [431]
    assert statuses(connect(), b"GET /" + long) == [431]
    assert statuses(connect(), b"not http\r\n\r\n") == [400]


def test_a_request_that_stalls_is_refused_and_an_idle_connection_is_closed(connect):
    stalled = [b"", HEALTH, POST + b"content-length: 9\r\n\r\n{", HEALTH + b"\r\n"]
    clients = [connect() for _ in stalled]
    for client, sent in zip(clients, stalled, strict=True):
        client.sendall(sent)

    assert [statuses(client) for client in clients] == [[], [408], [408], [200]]


def test_dripping_a_body_does_not_put_off_its_deadline(connect):
    with connect() as client:
        client.sendall(POST + b"content-length: 100000\r\n\r\n")
        client.settimeout(0.02)

        def drip():
            try:
                return client.recv(12)
            except TimeoutError:
                client.sendall(b" ")

        assert wait_for(drip) == b"HTTP/1.1 408"


def test_a_connection_that_was_answered_before_its_body_came_is_still_closed(connect):
    client = connect()
    client.sendall(b"POST /v1/timeouts HTTP/1.1\r\nhost: x\r\ncontent-length: 2\r\n\r\n")

    assert client.recv(12) == b"HTTP/1.1 401"
    assert statuses(client, b"{}") == []


def test_a_callbacks_items_are_limited_and_count_towards_the_rate(make_world, monkeypatch):
    monkeypatch.setattr("payments_worker.api.evidence.CALLBACK_RATE_MAX", RateLimitItemPerMinute(1500))
    world = make_world(providers={"van_a": {"callback": {"items": "items"}}})
    world.report("t")
    item = {"transaction_id": "t", "status": "SUCCESS", "amount_minor": 4990, "currency": "EUR"}

    assert world.callback("t", "SUCCESS", items=[item] * 1001).status_code == 413
    assert world.state("t") == "TIMEOUT"
    assert world.callback("t", "SUCCESS", items=[item] * 1000).status_code == 200
    assert world.state("t") == "SUCCESS"
    assert world.callback("t", "SUCCESS", items=[item] * 1000).status_code == 429


def test_values_are_taken_up_to_each_limit_and_refused_one_past_it(world):
    def fields(past):
        keys = [str(number) for number in range(20 + past)]
        yield "order_id", "o" * (200 + past)
        yield "idempotency_key", "k" * (300 + past)
        yield "amount_minor", 2**53 - 1 + past
        yield "lookup", dict.fromkeys(keys, "v")
        yield "metadata", {"k": "x" * (65536 - len('{"k":""}') + past)}
        yield "request", json.loads('{"k":' * (32 + past) + "1" + "}" * (32 + past))

    for name, value in fields(past=0):
        assert world.report(name, **{name: value}).verdict == "accepted", name
    for name, value in fields(past=1):
        assert world.report("past", **{name: value}).detail.startswith(name)
