"""Each way to get no reply, and whether the request may have arrived."""

import socket
import time

import pytest

from payments_worker.domain.model import TimeoutType
from tests.transport.peers import call, drip, hang, http, reset, say


def test_refused_connection_never_left_and_names_no_address(transport):
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        error = call(transport, f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}/?key=secret")

    assert error.timeout_type is TimeoutType.CONNECTION
    assert "secret" not in error.reason


@pytest.mark.parametrize("limit", ["connect", "deadline"])
def test_stalled_handshake_never_left(transport, limit):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        error = call(transport, f"https://127.0.0.1:{silent.getsockname()[1]}", **{limit: 0.15})

    assert error.timeout_type is TimeoutType.CONNECTION


@pytest.mark.parametrize(
    ("act", "limit"),
    [
        (hang, "read"),
        (hang, "deadline"),
        (say(http(b"abcdef")[:-3]), "read"),
        (drip(b"HTTP/1.1 200 OK\r\nX-Slow: "), "deadline"),
        (drip(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"), "deadline"),
    ],
    ids=["silence", "silence past the deadline", "stalled body", "dripped headers", "dripped body"],
)
def test_slow_reply_is_a_read_timeout_and_frees_its_slot(connect, serve, act, limit):
    transport = connect(max_in_flight=1)
    peer = serve(say(http()), act, say(http()))
    call(transport, peer.url)

    assert call(transport, peer.url, **{limit: 0.25}).timeout_type is TimeoutType.READ
    assert call(transport, peer.url, connect=5).status == 200


def test_connect_timeout_does_not_cut_a_slow_reply(transport, serve):
    peer = serve(say(http()), lambda connection: (time.sleep(0.5), connection.sendall(http())))
    call(transport, peer.url)

    assert call(transport, peer.url, connect=0.3).status == 200


@pytest.mark.parametrize("method", ["GET", "POST", "DELETE"])
def test_request_on_a_dropped_connection_is_never_repeated(transport, serve, method):
    peer = serve(say(http()), reset, say(http()))
    call(transport, peer.url)

    assert call(transport, peer.url, method=method).timeout_type is TimeoutType.SOCKET
    assert len(peer.requests) == 2


@pytest.mark.parametrize(
    "raw",
    [b"SSH-2.0\r\n\r\n", http(b"abcdef")[:-3], http(b"not gzip", headers=b"Content-Encoding: gzip\r\n")],
    ids=["not HTTP", "cut short", "bad compression"],
)
def test_broken_reply_may_have_arrived(transport, serve, raw):
    peer = serve(lambda connection: (connection.sendall(raw), connection.shutdown(socket.SHUT_WR)))

    assert call(transport, peer.url).timeout_type is TimeoutType.SOCKET
