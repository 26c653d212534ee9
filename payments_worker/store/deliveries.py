"""How far each payment's events have been pushed."""

from datetime import datetime

import msgspec
from msgspec import Struct, field

from ..domain.cases import NewCase
from . import cases
from .database import BY_INDEX, Database, to_json
from .events import StoredEvent, decode_events
from .work import LEASES_LOOKED_AT

# A payment with more waiting than this sends the rest on its next turn.
_EVENTS_PER_TURN = 20


class Delivery(Struct, gc=False):
    payment_id: str
    next_sequence: int
    due_at: datetime
    leased_until: datetime
    failures: int
    last_error: str | None


class Turn(Struct, gc=False):
    """A leased delivery, and its events in order."""

    delivery: Delivery
    events: list[StoredEvent] = field(default_factory=list)
    # Of the payment's latest transaction that has one.
    traceparent: str | None = None


class FailedDelivery(Struct):
    payment_id: str
    sequence: int
    error: str


_CLAIMABLE = """payments_worker.deliveries
    WHERE due_at <= :now AND (leased_until IS NULL OR leased_until <= :now)"""
_LATEST_LOOKED_AT = 200


def _claiming(rows: str) -> str:
    return f"""{BY_INDEX} SET LOCAL synchronous_commit = off;
    WITH claimed AS (
        UPDATE payments_worker.deliveries SET leased_until = :leased_until
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM {rows} LIMIT :most FOR UPDATE SKIP LOCKED))
        RETURNING payment_id, next_sequence, due_at, leased_until, failures, last_error
    )
    SELECT (SELECT json_agg(claimed)::text FROM claimed), (
        SELECT json_agg(e ORDER BY sequence)::text
        FROM claimed JOIN payments_worker.events e USING (payment_id)
        WHERE sequence >= next_sequence AND sequence < next_sequence + {_EVENTS_PER_TURN}), (
        SELECT json_object_agg(payment_id, traceparent ORDER BY attempt)
        FROM claimed JOIN payments_worker.transactions USING (payment_id) WHERE traceparent IS NOT NULL)"""


_CLAIM = _claiming(f"{_CLAIMABLE} ORDER BY due_at")
_CLAIM_FRESHEST = _claiming(
    f"""{_CLAIMABLE} AND payment_id = ANY(ARRAY(
        SELECT payment_id FROM {_CLAIMABLE} ORDER BY due_at DESC LIMIT {_LATEST_LOOKED_AT}))
    ORDER BY failures, due_at DESC"""
)

_GIVEN = "json_populate_recordset(NULL::payments_worker.deliveries, :deliveries) given"
_STILL_OURS = "stored.payment_id = given.payment_id AND stored.leased_until = given.leased_until"

# Rows are locked first, in the order in which decisions lock them.
_RECORD = f"""{BY_INDEX}
SELECT count(*) FROM (SELECT FROM payments_worker.deliveries
    WHERE payment_id = ANY(ARRAY(SELECT json_array_elements_text(:ids)))
    ORDER BY payment_id FOR UPDATE) locked;
DELETE FROM payments_worker.deliveries stored USING {_GIVEN}
WHERE {_STILL_OURS} AND given.next_sequence > stored.last_sequence;
WITH unfinished AS (
    UPDATE payments_worker.deliveries stored SET next_sequence = given.next_sequence, due_at = given.due_at,
        failures = given.failures, last_error = given.last_error, leased_until = NULL
    FROM {_GIVEN} WHERE {_STILL_OURS} RETURNING stored.due_at
)
SELECT min(due_at) FROM unfinished
"""

_GIVE_UP = f"""
INSERT INTO payments_worker.failed_deliveries (payment_id, sequence, failed_at, error)
SELECT payment_id, sequence, :now, error
FROM json_populate_recordset(NULL::payments_worker.failed_deliveries, :failed) ON CONFLICT DO NOTHING;
{cases.OPEN};
"""

_decode_deliveries = msgspec.json.Decoder(list[Delivery]).decode


def count_due(database: Database, most: int, now: datetime) -> int:
    sql = f"{BY_INDEX} SELECT count(*) FROM (SELECT FROM {_CLAIMABLE} ORDER BY due_at LIMIT :most) due"
    return int(database.value(sql, most=most, now=now))


def claim(
    database: Database, most: int, now: datetime, leased_until: datetime, *, freshest: bool = False
) -> list[Turn]:
    """The longest overdue, or else those of the latest that have failed least."""
    (row,) = database.run(
        _CLAIM_FRESHEST if freshest else _CLAIM, most=most, now=now, leased_until=leased_until
    )
    turns = {delivery.payment_id: Turn(delivery) for delivery in _decode_deliveries(row[0] or "[]")}
    for event in decode_events(row[1] or "[]"):
        turns[event.payment_id].events.append(event)
    for payment_id, traceparent in (row[2] or {}).items():
        turns[payment_id].traceparent = traceparent
    return list(turns.values())


def record(
    database: Database,
    deliveries: list[Delivery],
    failed: list[FailedDelivery],
    opened_cases: list[NewCase],
    now: datetime,
) -> datetime | None:
    """Store how far each turn got, and give its lease back. Says when the first of them is due again."""
    due_at: datetime | None = database.value(
        _GIVE_UP + _RECORD if failed else _RECORD,
        ids=to_json([delivery.payment_id for delivery in deliveries]),
        deliveries=to_json(deliveries),
        failed=to_json(failed),
        opened_cases=to_json(opened_cases),
        now=now,
    )
    return due_at


def first_due(database: Database, now: datetime) -> datetime | None:
    due_at: datetime | None = database.value(
        f"""{BY_INDEX} SELECT due_at FROM payments_worker.deliveries
        WHERE leased_until IS NULL OR leased_until <= :now ORDER BY due_at LIMIT 1""",
        now=now,
    )
    return due_at


def lease_ends(database: Database, now: datetime, until: datetime) -> list[datetime]:
    """As for the work table."""
    rows = database.run(
        f"""{BY_INDEX} SELECT max(leased_until) FROM (
            SELECT leased_until FROM payments_worker.deliveries WHERE due_at <= :now
            ORDER BY due_at LIMIT {LEASES_LOOKED_AT}) overdue
        WHERE leased_until > :now AND leased_until <= :until
        GROUP BY ceil(extract(epoch FROM leased_until))""",
        now=now,
        until=until,
    )
    return [at for (at,) in rows]
