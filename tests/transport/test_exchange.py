"""What is sent, and what comes back."""

import gzip

import pytest

from payments_worker.transport.loop import REPLY_BYTES_MAX
from payments_worker.transport.messages import NoReply
from tests.transport.peers import call, http, say


def test_request_and_reply_arrive_unchanged(transport, serve):
    peer = serve(say(http(b"\xff\x00", 422, b"Retry-After: 7\r\n")))
    path = "/a/..%2F..%2Fb%3F%2541/%2E%2Ex?q=a%26b"

    reply = call(transport, peer.url + path, method="POST", headers={"X-Key": "결제"}, body=b"\x00{}")

    assert (reply.status, reply.body, reply.headers["retry-after"]) == (422, b"\xff\x00", "7")
    [seen] = peer.requests
    assert (seen.line, seen.body) == (f"POST {path} HTTP/1.1", b"\x00{}")
    assert seen.headers["x-key"].encode("latin-1").decode() == "결제"


def test_connection_is_reused_and_cookies_are_not(transport, serve):
    peer = serve(say(http(headers=b"Set-Cookie: session=1\r\n")), say(http(b"", 204)))
    url = peer.url.replace("127.0.0.1", "localhost")

    assert [call(transport, url).status for _ in range(3)] == [200, 204, 204]
    assert peer.connections == 1
    assert "cookie" not in peer.requests[1].headers


def test_redirect_is_not_followed(transport, serve):
    elsewhere = serve(say(http()))
    peer = serve(say(http(b"", 307, f"Location: {elsewhere.url}\r\n".encode())))

    assert call(transport, peer.url).status == 307
    assert elsewhere.connections == 0


def test_environment_is_ignored(connect, serve, monkeypatch, tmp_path):
    peer, proxy = serve(say(http())), serve(say(http()))
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login a password b")
    for name, value in {"NETRC": str(tmp_path / "netrc"), "http_proxy": proxy.url, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)

    call(connect(), peer.url, headers={"Authorization": "Bearer ours"})

    assert [seen.headers["authorization"] for seen in peer.requests] == ["Bearer ours"]
    assert proxy.connections == 0


@pytest.mark.parametrize("compressed", [False, True])
def test_reply_size_is_limited_after_decompression(transport, serve, compressed):
    def of_size(size):
        if compressed:
            return say(http(gzip.compress(bytes(size), 1), headers=b"Content-Encoding: gzip\r\n"))
        return say(http(bytes(size)))

    peer = serve(of_size(REPLY_BYTES_MAX), of_size(REPLY_BYTES_MAX + 1))

    assert len(call(transport, peer.url).body) == REPLY_BYTES_MAX
    assert "larger than 10 MB" in call(transport, peer.url).reason


def test_line_break_in_a_header_is_not_sent(transport, serve):
    peer = serve(say(http()))

    assert isinstance(call(transport, peer.url, headers={"X-Key": "a\r\nX-Extra: b"}), NoReply)
    assert peer.requests == []
