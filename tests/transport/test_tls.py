"""Certificates and proxies."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError

from payments_worker.domain.model import TimeoutType
from payments_worker.settings.connection import Connection
from payments_worker.transport.messages import NoReply
from tests.transport.peers import call, drip, hang, http, say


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
