import asyncio
import os

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Queries, QueueManager

from . import job

# A half and a quarter of these were no faster; set them to try others.
BATCH_SIZE = int(os.environ.get("PGQUEUER_BATCH_SIZE", "200"))
CONCURRENCY = int(os.environ.get("PGQUEUER_CONCURRENCY", "800"))


async def connect():
    return Queries(AsyncpgDriver(await asyncpg.connect(job.DATABASE_URL)))


async def enqueue(queries, payloads):
    await queries.enqueue(["inquire"] * len(payloads), payloads, [0] * len(payloads))


async def _load(ids):
    queries = await connect()
    await queries.install()
    await enqueue(queries, [each.encode() for each in ids])


async def _work():
    work, manager, to_ask_again = await job.AsyncJob().open(), QueueManager(await connect()), []

    @manager.entrypoint("inquire")
    async def inquire(message):
        answer = await work.inquire(message.payload.decode())
        if answer["status"] == "PROCESSING":
            enqueued = asyncio.get_running_loop().create_future()
            to_ask_again.append((message.payload, enqueued))
            await enqueued
        elif job.EVENTS_SECRET:
            # In the same job, which is cheaper than a job of its own.
            await work.push(job.event_body(answer).encode())

    async def enqueue_in_batches():
        """Faster than PgQueuer's own retries, and than enqueueing one at a time."""
        queries = Queries(AsyncpgPoolDriver(work.pool))
        while True:
            await asyncio.sleep(0.01)
            batch, to_ask_again[:] = to_ask_again[:], []
            if batch:
                await enqueue(queries, [payload for payload, _ in batch])
            for _, enqueued in batch:
                enqueued.set_result(None)

    await asyncio.gather(
        manager.run(batch_size=BATCH_SIZE, max_concurrent_tasks=CONCURRENCY), enqueue_in_batches()
    )


def load(ids):
    uvloop.run(_load(ids))


def work():
    uvloop.run(_work())
