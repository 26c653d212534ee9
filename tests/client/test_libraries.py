"""The hook around httpx, aiohttp and urllib3, on real sockets."""

import asyncio
import json
import socket
from contextlib import ExitStack, suppress

import aiohttp
import httpx
import httpx2
import pytest
import urllib3

from payments_worker import AsyncClient, OutcomeUnknown

CHARGE = {"transaction_id": "p_1:1", "provider": "van_a", "amount_minor": 4990, "currency": "EUR"}
KEY = {"Idempotency-Key": "k"}


async def by_the_hook(call, url, seconds, redirects=False):
    return (await call.post(url, headers=KEY, timeout=seconds, follow_redirects=redirects)).json()


def by_module(module):
    async def send(call, url, seconds, redirects=False):
        async with module.AsyncClient(verify=False, follow_redirects=redirects) as http:
            return call.check(await http.post(url, headers=KEY, timeout=seconds)).json()

    return send


async def by_aiohttp(call, url, seconds, redirects=False):
    timeout = aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds)
    async with aiohttp.request("POST", url, headers=KEY, timeout=timeout, allow_redirects=redirects) as reply:
        return await call.check(reply).json(content_type=None)


async def by_urllib3(call, url, seconds, redirects=False):
    retries = urllib3.Retry(connect=0, read=0, redirect=1) if redirects else False
    with urllib3.PoolManager() as http:
        return json.loads(call.check(http.request("POST", url, timeout=seconds, retries=retries)).data)


LIBRARIES = {
    "call.post": by_the_hook,
    "httpx": by_module(httpx),
    "httpx2": by_module(httpx2),
    "aiohttp": by_aiohttp,
    "urllib3": by_urllib3,
}


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch):
    """Reading them would be most of these tests' time."""
    monkeypatch.setattr(httpx, "create_ssl_context", lambda: False)


@pytest.fixture(params=LIBRARIES)
def charge(request, api):
    async def run(url, seconds=10, **options):
        async with AsyncClient(api.url, "gateway-token") as client, client.watch(**CHARGE) as call:
            return await LIBRARIES[request.param](call, url, seconds, **options)

    return lambda *arguments, **options: asyncio.run(run(*arguments, **options))


def type_of(charge, *arguments, **options):
    with pytest.raises(OutcomeUnknown) as caught:
        charge(*arguments, **options)
    assert caught.value.reported
    return caught.value.timeout_type


def test_a_decline_is_an_answer(charge, api, serve):
    assert charge(serve((402, {"code": "51"})).url) == {"code": "51"}
    assert api.seen == []


def test_every_lost_answer_has_the_type_that_it_has_with_requests(charge, serve):
    faults = ["silence", "stall_body", (502, {}), (307, b""), (200, b"<html>")]
    faults += ["hang_up", "reset", "garbage", "cut_body"]

    found = [type_of(charge, serve(each).url, 0.2 if each in faults[:2] else 10) for each in faults]

    assert found == ["read"] * 5 + ["socket"] * 4


def test_a_connection_that_is_refused_or_times_out_was_never_sent(charge, idle_socket, closed_url):
    assert type_of(charge, closed_url) == "connection"
    idle_socket.listen(0)
    with ExitStack() as queued:
        with suppress(TimeoutError):
            while True:
                queued.enter_context(socket.create_connection(idle_socket.getsockname(), 0.1))
        assert type_of(charge, closed_url, 0.1) == "connection"


def test_what_follows_a_redirect_may_have_been_sent(charge, serve, closed_url):
    for target, expected in ((closed_url, "socket"), (serve((200, {})).url, "read")):
        assert type_of(charge, serve((307, b"", {"Location": target})).url, redirects=True) == expected


@pytest.mark.parametrize("library", ["call.post", "httpx", "aiohttp"])
def test_the_key_is_seen_on_the_request(api, serve, library):
    async def run():
        async with AsyncClient(api.url, "gateway-token") as client, client.watch(**CHARGE) as call:
            await LIBRARIES[library](call, serve((502, {})).url, 10)

    with pytest.raises(OutcomeUnknown):
        asyncio.run(run())

    assert api.seen[0].body["idempotency_key"] == "k"


def test_an_aiohttp_session_is_refused_before_anything_is_sent(api):
    async def run():
        async with aiohttp.ClientSession() as session:
            AsyncClient(api.url, "gateway-token").watch(**CHARGE, session=session)

    with pytest.raises(TypeError, match=r"call\.check"):
        asyncio.run(run())


def test_the_blocking_hook_takes_an_httpx_client(client, serve):
    with (
        httpx.Client(verify=False) as session,
        pytest.raises(httpx.HTTPStatusError),
        client.watch(**CHARGE, session=session) as call,
    ):
        call.post(serve((402, {})).url).raise_for_status()
