import asyncio

import pytest
import redis
import redis.asyncio

from payments_worker import AsyncClient, Client, OutcomeUnknown, Unavailable
from payments_worker.client import lock
from tests.support.waiting import wait_for

CHARGE = {"transaction_id": "p_1:1", "provider": "van_a", "amount_minor": 4990, "currency": "EUR"}


def test_both_clients_have_the_same_methods():
    blocking, awaited = ({name for name in dir(each) if name[0] != "_"} for each in (Client, AsyncClient))
    assert blocking ^ awaited == {"close", "aclose"}


def test_the_loop_runs_while_the_hook_waits_for_redis_and_the_api(serve, redis_url, monkeypatch):
    monkeypatch.setattr(lock, "REDIS_WAIT_SECONDS", 60)
    api, store = serve("silence"), redis.Redis.from_url(redis_url)
    client = AsyncClient(api.url, "gateway-token", checkout_timeout=60)

    async def charge():
        async with client.watch(**CHARGE, redis=store) as call:
            call.unknown("busy")

    async def run():
        store.client_pause(60_000, all=False)
        task = asyncio.create_task(charge())
        await asyncio.sleep(0.05)
        assert (task.done(), api.seen) == (False, [])
        store.client_unpause()
        await asyncio.to_thread(wait_for, lambda: api.seen)
        assert not task.done()
        api.stopping.set()
        with pytest.raises(OutcomeUnknown):
            await task

    asyncio.run(run())


def test_a_task_cancelled_in_mid_call_is_reported_and_frees_its_lock(api, serve, redis_url):
    client, provider, store = AsyncClient(api.url, "t"), serve("silence"), redis.Redis.from_url(redis_url)

    async def charge():
        async with client.watch(**CHARGE, redis=store) as call:
            await call.post(provider.url)

    async def run():
        task = asyncio.create_task(charge())
        await asyncio.to_thread(wait_for, lambda: provider.seen)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(run())

    wait_for(lambda: api.seen and not store.exists("lock:txn:p_1:1"))
    assert [each["timeout_type"] for each in api.seen[0].body] == ["socket"]


def test_one_client_serves_one_loop_after_another(api):
    api.script[:] = ["hang_up", (200, {"state": "open"})]
    client = AsyncClient(api.url, "gateway-token")
    assert [asyncio.run(client.payment("a/b")) for _ in range(2)] == [{"state": "open"}] * 2
    assert {(seen.path, seen.headers["Authorization"]) for seen in api.seen} == {
        ("/v1/payments/a%2Fb", "Bearer gateway-token")
    }


def test_a_dripping_api_meets_the_deadline(serve):
    with pytest.raises(Unavailable, match="within"):
        asyncio.run(AsyncClient(serve("drip").url, "t", timeout=0.15).payment("p"))


def test_callers_share_one_refresh_of_the_routing_table(api):
    api.script[:] = [(200, {"providers": {}})]
    client = AsyncClient(api.url, "t", checkout_timeout=60)

    async def run():
        return await asyncio.gather(*(client.routing() for _ in range(5)))

    assert (asyncio.run(run()), len(api.seen)) == ([{"providers": {}}] * 5, 1)


def test_an_asyncio_redis_is_refused_by_name(client):
    with pytest.raises(TypeError, match=r"redis\.Redis"):
        client.watch(**CHARGE, redis=redis.asyncio.Redis())
