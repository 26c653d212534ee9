"""Latency, concurrency, intake and idle cost, on real processes.

python -m benchmarks.targets [NAME ...]
"""

import asyncio
import json
import sys
import time
from collections import defaultdict
from datetime import UTC, datetime
from statistics import median

import aiohttp
import uvloop

from tests.support import config
from tests.support.waiting import wait_for

from .rig import cpu_seconds, percentile, servers, transaction_ids

WORKERS = ("worker-1", "worker-2")


def post_at_rate(rig, path, bodies, per_second):
    """Each leaves on time, whatever became of the others. Gives when each was due, and how long it took."""

    async def post(http, body, due_at):
        await asyncio.sleep(due_at - time.time())
        async with http.post(rig.url + path, data=json.dumps(body())) as reply:
            reply.raise_for_status()
            await reply.read()
        return due_at, time.time() - due_at

    async def post_all():
        async with aiohttp.ClientSession(headers=config.bearer(config.GATEWAY)) as http:
            start = time.time() + 0.5
            return await asyncio.gather(
                *(post(http, body, start + n / per_second) for n, body in enumerate(bodies))
            )

    return uvloop.run(post_all())


def spread(seconds):
    return f"median {median(seconds) * 1000:.1f} ms, p99 {percentile(seconds, 0.99) * 1000:.1f} ms"


def reports(ids, **fields):
    return [lambda each=each: config.report_fields(each, datetime.now(UTC), **fields) for each in ids]


def batches(ids, size):
    chunks = (reports(ids[start : start + size]) for start in range(0, len(ids), size))
    return [lambda chunk=chunk: [make() for make in chunk] for chunk in chunks]


def slow_provider(bench, rig):
    url = rig.start_provider(20)
    rig.configure(providers={"van_a": config.provider(url, max_in_flight=2000, read_timeout="25s")})
    rig.load_backlog(transaction_ids(16_000))
    rig.start(*WORKERS, "beat")
    wait_for(lambda: rig.stats(url)["counts"].get("inquiries"), timeout=30)
    began = time.monotonic()
    wait_for(
        lambda: not time.sleep(0.5) and not rig.sql("SELECT 1 FROM payments_worker.work LIMIT 1"), timeout=200
    )
    rate = 16_000 / (time.monotonic() - began)
    memory = max(map(rig.megabytes, WORKERS))
    return f"{rate:.0f} a second, {rate / (2 * 2000 / 20):.0%} of the limit; {memory:.0f} MB a worker"


def beside_a_hanging_provider(bench, rig):
    quick, hanging = rig.start_provider(0), rig.start_provider(3600, "hanging")
    providers = {
        "van_a": config.provider(quick),
        "van_b": config.provider(hanging, max_in_flight=1500, read_timeout="5m"),
    }
    rig.configure(providers=providers, events={"url": f"{quick}/events", "secret": config.EVENTS_SECRET})
    rig.load_backlog(transaction_ids(3000), provider="van_b")
    rig.start("api", *WORKERS, "beat")
    wait_for(lambda: rig.stats(hanging)["counts"].get("inquiries") == 3000, timeout=60)
    ids = list(transaction_ids(300, prefix="watch"))
    sent_at = dict(
        zip(ids, (at for at, _ in post_at_rate(rig, "/v1/timeouts", reports(ids), 10)), strict=True)
    )
    wait_for(lambda: rig.stats(quick)["counts"]["events"] >= 2 * len(ids))
    took = [
        at - sent_at[name]
        for what, name, at in rig.stats(quick)["arrivals"]
        if what == "transaction.succeeded"
    ]
    return (
        f"report to delivered outcome: median {median(took) * 1000:.0f} ms, worst {max(took) * 1000:.0f} ms"
    )


def lateness(bench, rig, inquiries_per_second=2200, delay_seconds=5):
    """Each is asked twice. The second is late by whatever passes beyond its due time."""
    url = rig.start_provider(0.05)
    schedule = {"inquiry_delays": ["0s", f"{delay_seconds}s"]}
    rig.configure(providers={"van_a": config.provider(url, max_in_flight=400)}, schedule=schedule)
    rig.start("api", *WORKERS, "beat")
    count = inquiries_per_second // 2 * 30
    ids = [f"{'t' if n % 20 else 'watch'}{each[1:-2]}2S" for n, each in enumerate(transaction_ids(count))]
    post_at_rate(rig, "/v1/timeouts/batch", batches(ids, 250), inquiries_per_second / 2 / 250)
    wait_for(lambda: rig.stats(url)["counts"]["inquiries"] >= 2 * count, timeout=120)
    asked = defaultdict(list)
    for _, name, at in rig.stats(url)["arrivals"]:
        asked[name].append(at)
    planned = rig.sql(
        """SELECT transaction_id, array_agg(extract(epoch FROM at)::float ORDER BY id)
        FROM payments_worker.history WHERE transaction_id ~ '^watch' GROUP BY 1"""
    )
    # Jitter is counted as lateness here, so these figures are up to half a second too high.
    late = [
        each
        for name, at in planned
        for each in (asked[name][0] - at[0], asked[name][1] - at[1] - delay_seconds)
    ]
    return f"at {inquiries_per_second} inquiries a second: {spread(late)}"


def single_reports(bench, rig):
    url = rig.start_provider(0.05)
    rig.configure(providers={"van_a": config.provider(url)}).start("api", *WORKERS, "beat")
    post_at_rate(rig, "/v1/timeouts", reports(transaction_ids(300, prefix="warm")), 100)
    took = [each for _, each in post_at_rate(rig, "/v1/timeouts", reports(transaction_ids(6000)), 300)]
    return f"at 300 a second, workers running: {spread(took)}"


def batch_reports(bench, rig):
    rig.configure(providers={"van_a": config.provider("http://127.0.0.1:9", mode="paused")}).start("api")
    bodies = [json.dumps(make()) for make in batches(list(transaction_ids(100_000)), 1000)]

    async def post_all():
        async def keep_posting():
            while bodies:
                async with http.post(f"{rig.url}/v1/timeouts/batch", data=bodies.pop()) as reply:
                    if (await reply.read()).count(b'"status":202') != 1000:
                        raise RuntimeError("a report was refused")

        async with aiohttp.ClientSession(headers=config.bearer(config.GATEWAY)) as http:
            await asyncio.gather(*(keep_posting() for _ in range(3)))

    began = time.monotonic()
    uvloop.run(post_all())
    return (
        f"{100_000 / (time.monotonic() - began):.0f} reports a second, in batches of 1,000 on 3 connections"
    )


def idle(bench, rig):
    url = rig.start_provider(0)
    rig.configure(
        providers={"van_a": config.provider(url)}, events={"url": url, "secret": config.EVENTS_SECRET}
    )
    rig.spawn("up", ["payments-worker", "up"])
    time.sleep(20)

    def used():
        return cpu_seconds(
            [*rig.family("up"), *bench.processes(bench.postgres), *bench.processes(bench.redis)]
        )

    before = used()
    time.sleep(60)
    share = (used() - before) / 60
    tasks = rig.http.get(f"{rig.flower_url}/api/tasks", auth=("oncall", config.OPERATOR)).json()
    return f"{share:.1%} of a core, servers and Flower included; {len(tasks)} tasks in Flower's list"


MEASURES = [slow_provider, beside_a_hanging_provider, lateness, single_reports, batch_reports, idle]

if __name__ == "__main__":
    with servers() as bench:
        for measure in MEASURES:
            if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
                with bench.rig() as rig:
                    print(f"{measure.__name__}: {measure(bench, rig)}", flush=True)
