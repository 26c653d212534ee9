import os

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Queries, QueueManager

from . import job

# The fastest of those tried; set these to try others.
BATCH_SIZE = int(os.environ.get("PGQUEUER_BATCH_SIZE", "100"))
CONCURRENCY = int(os.environ.get("PGQUEUER_CONCURRENCY", "400"))


async def connect():
    return Queries(AsyncpgDriver(await asyncpg.connect(job.DATABASE_URL)))


async def _load(ids):
    queries = await connect()
    await queries.install()
    await queries.enqueue(["inquire"] * len(ids), [each.encode() for each in ids], [0] * len(ids))


async def _work():
    work = await job.AsyncJob().open()
    manager, follow_ups = QueueManager(await connect()), Queries(AsyncpgPoolDriver(work.pool))

    @manager.entrypoint("inquire")
    async def inquire(message):
        answer = await work.inquire(message.payload.decode())
        if answer["status"] == "PROCESSING":
            await follow_ups.enqueue("inquire", message.payload)
        elif job.EVENTS_SECRET:
            await follow_ups.enqueue("push", job.event_body(answer).encode())

    if job.EVENTS_SECRET:

        @manager.entrypoint("push")
        async def push(message):
            await work.push(message.payload)

    await manager.run(batch_size=BATCH_SIZE, max_concurrent_tasks=CONCURRENCY)


def load(ids):
    uvloop.run(_load(ids))


def work():
    uvloop.run(_work())
