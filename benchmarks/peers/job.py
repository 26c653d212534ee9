"""The work that every peer does for a payment: inquire, take the Redis lock, write state, history and outbox.

They have no rules, no logs and no metrics, and each write is one statement.
"""

import json
import os
import uuid
from datetime import UTC, datetime

import redis_lock

from payments_worker.transport.webhooks import signed_headers

DATABASE_URL = os.environ.get("DATABASE_URL", "")
REDIS_URL = os.environ.get("REDIS_URL", "")
PROVIDER_URL = os.environ.get("PROVIDER_URL", "")
EVENTS_SECRET = os.environ.get("EVENTS_SECRET")

SCHEMA = """
CREATE TABLE payments (id text PRIMARY KEY, state text NOT NULL DEFAULT 'TIMEOUT', code text, reference text);
CREATE TABLE history (id bigserial PRIMARY KEY, payment_id text, at timestamptz DEFAULT now(), status text);
CREATE TABLE outbox (id bigserial PRIMARY KEY, payment_id text, body text);
"""

WRITE = """
WITH changed AS (
    UPDATE payments SET state = $2, code = $3, reference = $4
    WHERE id = $1 AND state IN ('TIMEOUT', 'PROCESSING') RETURNING id, state
), noted AS (INSERT INTO history (payment_id, status) SELECT id, state FROM changed)
INSERT INTO outbox (payment_id, body) SELECT id, $5 FROM changed WHERE state <> 'PROCESSING'
"""


def event_body(answer):
    return json.dumps({"type": "transaction.outcome", "data": answer})


def write_arguments(answer):
    return (
        answer["transaction_id"],
        answer["status"],
        answer["code"],
        answer["provider_reference"],
        event_body(answer),
    )


async def _keep_as_it_is(_connection):
    pass


class AsyncJob:
    """On aiohttp, asyncpg and redis.asyncio."""

    async def open(self):
        import aiohttp
        import asyncpg
        import redis.asyncio

        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        # By default, asyncpg resets a connection after each use, and redis-py sets a timer for each command.
        self.pool = await asyncpg.create_pool(DATABASE_URL, min_size=20, max_size=20, reset=_keep_as_it_is)
        self.redis = redis.asyncio.from_url(REDIS_URL, max_connections=2000, protocol=2, socket_timeout=None)
        self.unlock = self.redis.register_script(redis_lock.UNLOCK_SCRIPT)
        return self

    async def inquire(self, transaction_id):
        async with self.http.get(f"{PROVIDER_URL}/transactions/{transaction_id}") as reply:
            answer = json.loads(await reply.read())
        keys, owner = (f"lock:txn:{transaction_id}", f"lock-signal:txn:{transaction_id}"), uuid.uuid4().hex
        if not await self.redis.set(keys[0], owner, nx=True, ex=30):
            raise RuntimeError("locked")
        try:
            await self.pool.execute(WRITE, *write_arguments(answer))
        finally:
            await self.unlock(keys=keys, args=(owner, 1000))
        return answer

    async def push(self, body):
        headers = signed_headers([EVENTS_SECRET], "evt", datetime.now(UTC), body)
        async with self.http.post(f"{PROVIDER_URL}/events", data=body, headers=headers) as reply:
            reply.raise_for_status()
