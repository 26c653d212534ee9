"""What workers do by themselves. Drains run on two workers; housekeeping runs in this process."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from payments_worker.sandbox import SandboxServer, Seed
from payments_worker.services.backlog import source
from payments_worker.services.inbound import intake
from payments_worker.services.work import retention, sweep
from tests.support import config
from tests.support.world import RecordingWaker

from ..drain import LATENCY_SECONDS, WORKERS
from ..rig import expect, transaction_ids
from ..tables import DAY
from .gateway import MONEY
from .measuring import configure, given, timed, wait_for_rows, wait_until

REQUEST = {"card": "tok_4242"}
SUCCESSES = "transactions WHERE state = 'SUCCESS'"


def hold_back(rig, ids, **fields):
    """Starts the workers, then reports without waking them. With no beat, they wait for us."""
    rig.start(*WORKERS)
    with rig.core() as core:
        quiet = replace(core, waker=RecordingWaker())
        for start in range(0, len(ids), 1000):
            intake.report_timeouts(quiet, [rig.fields(each, **fields) for each in ids[start : start + 1000]])


def released(rig, count, wait):
    """Wakes the workers at once, and stands in for beat while waiting."""
    with rig.core() as core:
        now = core.clock.now()
        sweep.wake_due(core, now, now)
        return timed(count, lambda: wait(lambda: sweep.sweep(core)))


def drained(rig, count):
    return released(rig, count, partial(wait_for_rows, rig, SUCCESSES, count))


def transports(rig, count):
    url = rig.start_provider(LATENCY_SECONDS)
    configure(rig, url, providers={"van_b": {"transport": "requests"}})
    for label, provider, prefix in (("aiohttp", "van_a", "a"), ("requests", "van_b", "b")):
        hold_back(rig, list(transaction_ids(count, prefix=prefix)), provider=provider)
        yield f"drain: {label}, 50 ms provider", drained(rig, count)
        for name in WORKERS:
            rig.kill(name)
        rig.sql("TRUNCATE payments_worker.transactions, payments_worker.heartbeats")
    expect(rig.stats(url)["counts"]["inquiries"] >= 2 * count, True, "each was asked about")


def resends(rig, count):
    with SandboxServer() as sandbox:
        configure(rig, sandbox.url, {"idempotency_window": "24h"})
        hold_back(rig, list(transaction_ids(count)), timeout_type="connection", request=REQUEST)
        yield "drain: resends, sandbox", drained(rig, count)
        expect(len(sandbox.movements()), count, "charges")


def compensations(rig, count):
    with SandboxServer() as first, SandboxServer() as second:
        providers = {"van_a": {"compensate_with": ["van_b"]}, "van_b": {"base_url": second.url}}
        configure(rig, first.url, providers=providers)
        ids = list(transaction_ids(count))
        first.seed_many([Seed(transaction_id=each, status="FAILED", code="91", **MONEY) for each in ids])
        hold_back(rig, ids, alternate_requests={"van_b": REQUEST})
        yield "drain: compensations, sandbox", drained(rig, count)
        expect((len(first.movements()), len(second.movements())), (0, count), "charges")


def pushes(rig, count):
    url = rig.start_provider(0)
    events = {"url": f"{url}/events", "secret": config.EVENTS_SECRET, "max_in_flight": 400}
    configure(rig, url, {"mode": "paused"}, events=events)
    hold_back(rig, list(transaction_ids(count)))
    wait = partial(wait_until, lambda: rig.stats(url)["counts"].get("events", 0), count)
    yield "drain: event push", released(rig, count, wait)


def focusing(rig, count):
    given(configure(rig, schedule={"focus_after": "10m"}), "overdue", count)
    with rig.core() as core:

        def review():
            while sweep.review_due(core):
                pass

        yield "sweep: focusing", timed(count, review)
    expect(rig.count("transactions WHERE focused"), count, "focused")


def polls(rig, count):
    rig.sql(
        f"""CREATE TABLE charges AS SELECT md5(n::text) AS transaction_id, 'van_a' AS provider,
        49.9 AS amount, 'EUR' AS currency, '{datetime.now(UTC)}'::timestamptz AS sent_at
        FROM generate_series(1, {count}) n"""
    )
    configure(rig, source={"url": rig.database_url, "query": "SELECT * FROM charges"})
    with rig.core() as core:
        for label, wanted in (("first", {"accepted": count}), ("repeated", {})):
            yield (
                f"source poll: {label}",
                timed(count, lambda to=wanted: expect(source.poll(core, core.settings.source), to, "counts")),
            )
            # Without its heartbeat, the next poll need not wait its turn; with a new one, it has run.
            expect(rig.count("heartbeats WHERE name = 'source_read'"), 1, "reads")
            rig.sql("DELETE FROM payments_worker.heartbeats")


def pruning(rig, count):
    configure(rig, retention={"events_after": "90d", "payments_after": "90d"})
    given(rig, "success", count, 120 * DAY, 100 * DAY)
    with rig.core() as core:
        yield "prune: payments with their events", timed(count, lambda: retention.prune(core))
    expect((rig.count("payments"), rig.count("events")), (0, 0), "left")


SIZES = {
    transports: 1000,
    resends: 300,
    compensations: 300,
    pushes: 2000,
    focusing: 10_000,
    polls: 10_000,
    pruning: 5000,
}
