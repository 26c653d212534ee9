"""One contract for both transports, against loopback sockets that misbehave."""

import gzip
import ipaddress
import socket
import socketserver
import ssl
import struct
import threading
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from http.client import parse_headers
from queue import Queue
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError

from payments_worker.domain.model import TimeoutType
from payments_worker.settings.connection import Connection
from payments_worker.transport.drivers import open_transport, run
from payments_worker.transport.loop import REPLY_BYTES_MAX
from payments_worker.transport.messages import Job, NoReply, Request
from tests.support.waiting import wait_for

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


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(*acts, tls=None):
            peer = stack.enter_context(Peer(acts, tls))
            threading.Thread(target=peer.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(peer.shutdown)
            return peer

        yield start


@pytest.fixture(params=["aiohttp", "requests"])
def connect(request):
    with ExitStack() as stack:
        yield lambda **keys: stack.enter_context(
            closing(open_transport(Connection(transport=request.param, **keys)))
        )


@pytest.fixture
def transport(connect):
    return connect()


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


def test_nothing_is_sent_past_the_deadline(transport, serve):
    peer = serve(hang, say(http()))

    def twice():
        return (yield from fetch(peer.url)), (yield from fetch(peer.url))

    _, second = run(transport, twice(), LONG, LONG, 0.2)

    assert second.timeout_type is TimeoutType.CONNECTION
    assert len(peer.requests) <= 1


def test_job_waiting_for_a_slot_ends_at_its_deadline_unsent(connect, serve):
    transport, peer = connect(max_in_flight=2), serve(hang)
    start(transport, peer.url, peer.url)
    wait_for(lambda: len(peer.requests) == 2)

    assert call(transport, peer.url, deadline=0.1).timeout_type is TimeoutType.CONNECTION
    assert peer.connections == 2


def test_slow_call_holds_up_no_other(connect, serve):
    slow, quick = serve(hang), serve(say(http()))
    finished = start(connect(max_in_flight=4), slow.url, *[quick.url] * 30)

    assert [finished.get(timeout=LONG).result.status for _ in range(30)] == [200] * 30
    assert finished.empty()


def test_close_finishes_every_job_once(transport, serve):
    peer = serve(hang)
    finished = start(transport, peer.url, peer.url)
    wait_for(lambda: len(peer.requests) == 2)

    transport.close()

    assert [job.result.timeout_type for job in finished.queue] == [TimeoutType.SOCKET] * 2
    assert call(transport, peer.url).timeout_type is TimeoutType.CONNECTION


def test_error_of_an_operation_reaches_its_caller(transport, serve):
    peer = serve(say(http(b"x")))

    def parse():
        return int((yield Request("GET", peer.url, {})).body)

    with pytest.raises(ValueError, match="invalid literal"):
        run(transport, parse(), LONG, LONG, LONG)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """One self-signed certificate for 127.0.0.1, which serves as server, client and authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    folder, form = tmp_path_factory.mktemp("tls"), serialization.Encoding.PEM
    files = SimpleNamespace(certificate=folder / "certificate.pem", key=folder / "key.pem")
    files.certificate.write_bytes(certificate.public_bytes(form))
    files.key.write_bytes(
        key.private_bytes(form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return files


def server_tls(pem, verify_mode=ssl.CERT_NONE):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem.certificate)
    context.load_cert_chain(pem.certificate, pem.key)
    context.verify_mode = verify_mode
    return context


def test_server_is_trusted_only_through_the_ca_bundle(connect, serve, pem):
    peer = serve(say(http()), tls=server_tls(pem))
    trusting = connect(ca_bundle=pem.certificate)

    assert call(connect(), peer.url).timeout_type is TimeoutType.CONNECTION
    assert call(trusting, peer.url.replace("127.0.0.1", "localhost")).timeout_type is TimeoutType.CONNECTION
    assert call(trusting, peer.url).status == 200


def test_client_certificate_is_presented(connect, serve, pem):
    peer = serve(say(http()), tls=server_tls(pem, ssl.CERT_REQUIRED))
    known = connect(ca_bundle=pem.certificate, client_certificate=pem.certificate, client_key=pem.key)

    assert isinstance(call(connect(ca_bundle=pem.certificate), peer.url), NoReply)
    assert call(known, peer.url).status == 200


def test_deadline_cuts_a_dripping_tls_reply(connect, serve, pem):
    peer = serve(say(http()), drip(b"HTTP/1.1 200 OK\r\nX-Slow: "), say(http()), tls=server_tls(pem))
    transport = connect(ca_bundle=pem.certificate, max_in_flight=1)
    call(transport, peer.url)

    assert call(transport, peer.url, deadline=0.25).timeout_type is TimeoutType.READ
    assert call(transport, peer.url, connect=5).status == 200


def test_proxy_carries_plain_and_tunnelled_calls(connect, serve, pem):
    peer = serve(say(http(b"direct")))

    def end_the_tunnel_here(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with server_tls(pem).wrap_socket(connection.dup(), server_side=True) as inner:
            assert b"Proxy-Authorization" not in inner.recv(65536)
            inner.sendall(http(b"tunnelled"))
            hang(inner)

    proxy = serve(say(http(b"proxied")), end_the_tunnel_here)
    transport = connect(proxy=proxy.url.replace("//", "//user:word@"), ca_bundle=pem.certificate)

    assert call(transport, peer.url + "/a%2Fb").body == b"proxied"
    assert call(transport, peer.url.replace("http", "https")).body == b"tunnelled"
    assert proxy.requests[0].line == f"GET {peer.url}/a%2Fb HTTP/1.1"
    assert [seen.headers["proxy-authorization"] for seen in proxy.requests] == ["Basic dXNlcjp3b3Jk"] * 2
    assert peer.connections == 0


def test_unusable_certificates_and_proxies_are_refused_by_name(pem):
    for keys in ({"ca_bundle": pem.key}, {"client_certificate": pem.certificate}, {"client_key": pem.key}):
        with pytest.raises(ValidationError, match=next(iter(keys))):
            Connection(**keys)
    with pytest.raises(ValidationError, match="proxy"):
        Connection(proxy="socks5://127.0.0.1:1080")
