"""What the client adds to a checkout, and how soon a lost reply ends as a success, on real processes.

python -m benchmarks.checkout [--payments 200] [--waiters 1000]
"""

import argparse
import asyncio
import time
from datetime import UTC, datetime
from statistics import median

import aiohttp
import psutil
import requests

from payments_worker import Client
from payments_worker.sandbox import SandboxServer
from tests.support import config
from tests.support.waiting import wait_for

from .rig import expect, percentile, servers

MONEY = {"amount_minor": 4990, "currency": "EUR"}
TIMEOUT_SECONDS = 0.1


def spread(seconds):
    return f"median {median(seconds) * 1000:.2f} ms, p99 {percentile(seconds, 0.99) * 1000:.2f} ms"


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def answered_calls(rig, client, url, count):
    """The three take turns, so that each meets the same noise, the client's background thread included."""
    session = requests.Session()

    def bare(name):
        session.post(url, json={"transaction_id": name, **MONEY}, timeout=10).json()

    def watched(name):
        with client.watch(
            transaction_id=name, payment_id=name, provider="van_a", **MONEY, session=session
        ) as call:
            call.post(url, json={"transaction_id": name, **MONEY}).json()

    def paid(name):
        with client.pay(payment_id=name, **MONEY, method_fingerprint=name, session=session) as call:
            reply = call.post(url, json={"transaction_id": call.transaction_id, **MONEY}).json()
            call.answered(reply["status"])

    took = {bare: [], watched: [], paid: []}
    for number in range(count):
        for way, seconds in took.items():
            seconds.append(timed(way, f"{way.__name__}-{number}"))
    expect(client.flush(30), True, "every answer was sent")
    expect(rig.count("payments WHERE state = 'authorised'"), count, "payments kept, all of them by pay")
    yield f"An answered call, bare: {spread(took[bare])}"
    for name, way in (("watch", watched), ("pay", paid)):
        added = median(took[way]) - median(took[bare])
        yield f"Under {name}: {spread(took[way])}; {added * 1000:.2f} ms more at the median"


def lost_replies(client, sandbox, url, count):
    took = []
    for number in range(count):
        sandbox.script(f"lost-{number}:1", sends=["reply_lost"])
        with client.pay(payment_id=f"lost-{number}", **MONEY, method_fingerprint="card", wait=30) as call:
            try:
                call.post(url, json={"transaction_id": call.transaction_id, **MONEY}, timeout=TIMEOUT_SECONDS)
            finally:
                timed_out_at = time.perf_counter()
        took.append(time.perf_counter() - timed_out_at)
        expect((call.state, sandbox.standing(call.transaction_id)), ("SUCCESS", 1), "a lost reply")
    yield f"From the timeout to a success in the same block: {spread(took)}"


def waiting_calls(rig, client, count):
    """The provider has no record of these, so they stay open until we give evidence."""
    names = [f"waiting-{number}" for number in range(count)]
    client.report_timeouts(config.report_fields(name, datetime.now(UTC)) for name in names)
    api = psutil.Process(rig.processes["api"].pid)
    busy = """SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND state <> 'idle' AND pid <> pg_backend_pid()"""

    async def wait(http, name):
        async with http.get(f"{rig.url}/v1/transactions/{name}?wait=30") as reply:
            return (await reply.json())["state"]

    def look_and_close():
        wait_for(lambda: len(api.net_connections()) >= count)
        time.sleep(3 + count / 250)
        held = api.num_threads(), rig.sql(busy)[0][0]
        for name in names:
            client.evidence(transaction_id=name, provider="van_a", status="SUCCESS", **MONEY)
        return held

    async def run():
        unlimited = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(headers=config.bearer(config.GATEWAY), connector=unlimited) as http:
            return await asyncio.gather(
                asyncio.to_thread(look_and_close), *(wait(http, name) for name in names)
            )

    threads_before = api.num_threads()
    (threads, connections), *states = asyncio.run(run())
    expect(set(states), {"SUCCESS"}, "what the waiting calls were told")
    yield f"{count} waiting calls: {threads} API threads, from {threads_before}; {connections} queries"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=200)
    parser.add_argument("--waiters", type=int, default=1000)
    options = parser.parse_args()
    with servers() as bench, bench.rig() as rig, SandboxServer(hang_seconds=1) as sandbox:
        rig.configure(providers={"van_a": config.provider(sandbox.url)}).start("api", "worker", "beat")
        url = f"{sandbox.url}/transactions"
        with Client(rig.url, config.GATEWAY, timeout=60, checkout_timeout=60) as client:
            for part in (
                answered_calls(rig, client, url, 10 * options.payments),
                lost_replies(client, sandbox, url, options.payments),
                waiting_calls(rig, client, options.waiters),
            ):
                print(*part, sep="\n", flush=True)


if __name__ == "__main__":
    main()
