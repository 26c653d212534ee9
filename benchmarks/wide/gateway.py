"""What a gateway or a provider sends us. Unless a label says otherwise, the API runs with no worker."""

import asyncio
import json
from datetime import UTC, datetime

import aiohttp
import uvloop

from payments_worker import Client
from payments_worker.sandbox import SandboxServer, Seed
from payments_worker.transport.webhooks import signed_headers
from tests.support import config

from ..rig import expect, transaction_ids
from .measuring import configure, expect_state, given, publisher, timed, wait_for_rows

CONNECTIONS = 16
MONEY = {"amount_minor": 4990, "currency": "EUR"}


def post_all(rig, posts, connections=CONNECTIONS):
    """Each is a path, a body and headers. One that is turned away for its rate is sent again."""

    async def keep_posting(http):
        while posts:
            path, body, headers = posts.pop()
            async with http.post(rig.url + path, data=body, headers=headers) as reply:
                await reply.read()
                if reply.status == 429:
                    posts.append((path, body, headers))
                    await asyncio.sleep(0.05)
                else:
                    reply.raise_for_status()

    async def post():
        async with aiohttp.ClientSession(headers=config.bearer(config.GATEWAY)) as http:
            await asyncio.gather(*(keep_posting(http) for _ in range(connections)))

    uvloop.run(post())


def over_http(rig, count, posts, **options):
    posts = list(posts)
    return timed(count, lambda: post_all(rig, posts, **options))


def new_reports(rig, count, prefix):
    return [rig.fields(each) for each in transaction_ids(count, prefix=prefix)]


def reports(rig, count):
    configure(rig).start("api")
    singles = (("/v1/timeouts", json.dumps(each), {}) for each in new_reports(rig, count, "a"))
    yield "report: HTTP", over_http(rig, count, singles)
    many = new_reports(rig, 10 * count, "b")
    batches = (("/v1/timeouts/batch", json.dumps(many[n : n + 1000]), {}) for n in range(0, len(many), 1000))
    yield "report: HTTP batch", over_http(rig, len(many), batches, connections=3)
    few, many = new_reports(rig, count // 4 + 1, "c"), new_reports(rig, 10 * count, "d")
    with Client(rig.url, config.GATEWAY) as client:
        yield "report: client, in turn", timed(len(few), lambda: [client.report_timeout(**r) for r in few])
        yield "report: client batch", timed(len(many), lambda: client.report_timeouts(many))
        total, events = 21 * count + len(few), []
        expect_state(rig, "TIMEOUT", total)
        yield "feed: client", timed(total, lambda: events.extend(1 for _ in client.events()))
        expect(len(events), total, "events")


def report_tasks(rig, count):
    configure(rig, provider={"mode": "paused"}).start("worker")
    fields = new_reports(rig, count, "t")
    with publisher(rig) as app:

        def send():
            for each in fields:
                app.send_task("payments_worker.report_timeout", kwargs=each, queue="payments.intake")
            wait_for_rows(rig, "transactions", count)

        yield "report: Celery task, one worker", timed(count, send)


def callbacks(rig, count):
    ids = given(configure(rig), "due", count)
    rig.start("api")
    bodies = [json.dumps({"transaction_id": each, "status": "SUCCESS", **MONEY}).encode() for each in ids]
    posts = (
        ("/v1/callbacks/van_a", body, signed_headers([config.CALLBACK_SECRET], name, datetime.now(UTC), body))
        for name, body in zip(ids, bodies, strict=True)
    )
    yield "callback (limited to 2,000/s)", over_http(rig, count, posts)
    expect_state(rig, "SUCCESS", count)


def attempts(rig, count):
    configure(rig).start("api")
    posts = (
        (
            f"/v1/payments/{each}/attempts",
            json.dumps({"provider": "van_a", "method_fingerprint": each, **MONEY}),
            {},
        )
        for each in transaction_ids(count)
    )
    yield "attempt", over_http(rig, count, posts)
    expect_state(rig, "PENDING", count)
    said = {"provider": "van_a", "status": "SUCCESS", **MONEY}
    opened = rig.sql("SELECT id FROM payments_worker.transactions")
    posts = (("/v1/evidence", json.dumps({"transaction_id": each, **said}), {}) for (each,) in opened)
    yield "evidence", over_http(rig, count, posts)
    expect_state(rig, "SUCCESS", count)


def cancels(rig, count):
    with SandboxServer() as sandbox:
        ids = given(configure(rig, sandbox.url), "success", count)
        sandbox.seed_many([Seed(transaction_id=each, **MONEY) for each in ids])
        rig.start("api", "worker", "beat")

        def cancel():
            post_all(rig, [(f"/v1/payments/{each}/cancel", None, {}) for each in ids])
            wait_for_rows(rig, "transactions WHERE state = 'REVERSED'", count)

        yield "cancel to reversed: worker, sandbox", timed(count, cancel)
        expect(list(sandbox.statuses().values()), ["REVERSED"] * count, "the provider's ledger")


SIZES = {reports: 400, report_tasks: 400, callbacks: 500, attempts: 300, cancels: 200}
