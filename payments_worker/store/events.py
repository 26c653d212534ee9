"""Reading events, and the feed.

Positions are drawn before commit, so they become visible out of order. A writer therefore holds a shared
advisory lock whose key is below any position that it will draw, and a reader stops at the lowest such key.
Nobody waits for anybody, and nothing but our own unfinished writes can hold the feed back.
"""

from datetime import datetime
from hashlib import blake2b

import msgspec
from msgspec import Raw, Struct

from .database import Database
from .schema import events

# Our keys have these top 16 bits, to keep apart from a gateway's advisory locks in the same database.
_KEY_BASE = 28791 << 48

HOLD_FEED = f"""SELECT pg_advisory_xact_lock_shared({_KEY_BASE} + last_value - 1)
    FROM payments_worker.events_position_seq"""

DRAWN = "SELECT last_value - (NOT is_called)::int FROM payments_worker.events_position_seq"

_LOWEST_HELD = f"""
    SELECT min((classid::bigint << 32 | objid::bigint) - {_KEY_BASE}) FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND classid::bigint >> 16 = {_KEY_BASE >> 48}
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


class StoredEvent(Struct, gc=False):
    position: int
    payment_id: str
    sequence: int
    type: str
    created_at: datetime
    data: Raw


class Envelope(Struct, gc=False):
    """An event as the gateway gets it."""

    id: str
    type: str
    sequence: int
    created_at: datetime
    data: Raw


decode_events = msgspec.json.Decoder(list[StoredEvent]).decode


def envelope(event: StoredEvent) -> Envelope:
    # Receivers drop ids that they have seen, so this derivation must never change. The time keeps
    # ids apart even if a payment id is used again after its records were pruned.
    identity = f"{event.sequence} {event.created_at.isoformat()} {event.payment_id}"
    event_id = "evt_" + blake2b(identity.encode(), digest_size=16).hexdigest()
    return Envelope(event_id, event.type, event.sequence, event.created_at, event.data)


def feed(database: Database, after: int, most: int) -> list[StoredEvent]:
    # In this order: whoever drew a position up to `drawn` has by then finished, or shows a lock.
    drawn = database.value(DRAWN)
    held = database.value(_LOWEST_HELD)
    settled = drawn if held is None else min(drawn, held)
    query = events.select().where(events.c.position > after, events.c.position <= settled)
    return database.records(StoredEvent, query.order_by(events.c.position).limit(most), by_index=True)


def last_up_to(database: Database, position: int) -> StoredEvent | None:
    query = events.select().where(events.c.position <= position).order_by(events.c.position.desc())
    return next(iter(database.records(StoredEvent, query.limit(1), by_index=True)), None)


def of_payment(database: Database, payment_id: str) -> list[StoredEvent]:
    query = events.select().where(events.c.payment_id == payment_id).order_by(events.c.sequence)
    return database.records(StoredEvent, query, by_index=True)
