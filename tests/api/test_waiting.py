"""GET /v1/transactions/{id}?wait="""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import redis

from payments_worker.runtime.redis_link import RedisLink, RedisUnavailable
from payments_worker.services import waiting
from tests.support import config
from tests.support.waiting import wait_for


def state_after(world, name, wait):
    return world.api.get(f"/v1/transactions/{name}", params={"wait": wait}).json()["state"]


def waiters(world):
    return world.api.app.state.waiters


@pytest.fixture
def no_time_limit(monkeypatch):
    """A call that nothing wakes then fails its test, instead of passing late."""
    monkeypatch.setattr("payments_worker.api.payments.WAIT_SECONDS_MAX", 60)


def test_it_answers_at_once_unless_the_transaction_is_open(world, monkeypatch):
    monkeypatch.setattr("payments_worker.api.payments.WAIT_SECONDS_MAX", 0.05)
    world.report("open")
    world.report("closed")
    world.tell("closed", "FAILED")

    assert [state_after(world, name, 3600) for name in ("open", "closed")] == ["TIMEOUT", "FAILED"]
    assert world.api.get("/v1/transactions/none?wait=30").status_code == 404
    for bad in ("-1", "nan", "inf", "soon"):
        assert "wait" in world.api.get(f"/v1/transactions/open?wait={bad}").json()["detail"]
    wait_for(lambda: not waiters(world)._is_running)


@pytest.mark.parametrize("woken_by", ["redis", "the poll"])
def test_a_closing_wakes_it(world, monkeypatch, no_time_limit, woken_by):
    def refuse(_):
        raise RedisUnavailable

    world.seed("t")
    assert not waiters(world)._waiting
    world.report("t")
    claimed = world.call(world.claim())
    if woken_by == "redis":
        monkeypatch.setattr(waiting.states, "closed_among", lambda *_: ())
    else:
        monkeypatch.setattr(RedisLink, "use", refuse)
    subscribers = redis.Redis.from_url(world.settings.url("redis_url")).pubsub_channels

    with ThreadPoolExecutor() as threads:
        told = threads.submit(state_after, world, "t", 60)
        wait_for(lambda: subscribers() if woken_by == "redis" else waiters(world)._waiting)
        time.sleep(0.1)
        assert not told.done()
        world.record(claimed)

        assert told.result(20) == "SUCCESS"


def test_a_closing_just_before_the_wait_begins_is_not_missed(world, monkeypatch):
    monkeypatch.setattr(waiting, "POLL_SECONDS", 600)
    world.report("open")
    world.report("closed")
    world.tell("closed", "SUCCESS")

    with waiters(world).closing_of("open") as still_open:
        for _ in range(2):
            with waiters(world).closing_of("closed") as closed:
                closed.result(20)
        assert not still_open.done()


def test_many_waiting_calls_hold_no_thread_or_connection_each(world, no_time_limit):
    world.report("t")
    before, transport = threading.active_count(), httpx.ASGITransport(world.api.app)

    async def run():
        async with httpx.AsyncClient(transport=transport, headers=config.bearer(config.VIEWER)) as http:
            calls = []
            for count in range(20, 201, 20):
                calls += [
                    asyncio.create_task(http.get("http://api/v1/transactions/t?wait=60")) for _ in range(20)
                ]
                await asyncio.to_thread(
                    wait_for, lambda n=count: len(waiters(world)._waiting.get("t", ())) == n
                )
            held = threading.active_count() - before, world.core.database.engine.pool.checkedout()
            await asyncio.to_thread(world.tell, "t", "SUCCESS")
            return held, {each.json()["state"] for each in await asyncio.gather(*calls)}

    (threads, connections), states = asyncio.run(run())

    assert (threads < 40, connections <= 1, states) == (True, True, {"SUCCESS"})
