"""Deleting what is finished and old, a batch at a time."""

from datetime import datetime

from .database import BY_INDEX, Database
from .search import Cursor

# Of a payment `p`: nothing is open, planned, undelivered, or waiting for a person.
_AT_REST = """
    NOT EXISTS (SELECT FROM payments_worker.transactions t
        JOIN payments_worker.work w ON w.transaction_id = t.id WHERE t.payment_id = p.id)
    AND NOT EXISTS (SELECT FROM payments_worker.deliveries WHERE payment_id = p.id)
    AND NOT EXISTS (SELECT FROM payments_worker.failed_deliveries WHERE payment_id = p.id)
    AND NOT EXISTS (SELECT FROM payments_worker.cases WHERE payment_id = p.id AND closed_at IS NULL)"""

# This row is our only memory that the method must never be tried again.
_BARS_A_METHOD = "(t.decline_class IS NOT DISTINCT FROM 'hard' AND t.method_fingerprint IS NOT NULL)"

_EVENTS = f"""{BY_INDEX}
WITH batch AS (
    SELECT position, created_at FROM payments_worker.events
    WHERE position > :after ORDER BY position LIMIT :most
), gone AS (
    DELETE FROM payments_worker.events e USING payments_worker.payments p
    WHERE position = ANY(ARRAY(SELECT position FROM batch WHERE created_at < :before))
        AND p.id = e.payment_id AND {_AT_REST}
    RETURNING 1
)
SELECT (SELECT count(*) FROM gone), (SELECT max(position) FROM batch WHERE created_at < :before)
"""

_OLDEST = f"""{BY_INDEX}
SELECT reported_at, id, payment_id FROM payments_worker.transactions t
WHERE reported_at < :before AND reported_at >= :after_at AND (reported_at, id) > (:after_at, :after_id)
    AND NOT {_BARS_A_METHOD}
ORDER BY reported_at, id LIMIT :most
"""

_DELETE_OWNED = ", ".join(
    f"{table} AS (DELETE FROM payments_worker.{table} WHERE payment_id = ANY(ARRAY(SELECT id FROM gone)))"
    for table in ("transactions", "history", "events", "cases")
)

# The lock comes in a statement of its own, so that the conditions see whatever was committed before it.
_PAYMENTS = f"""{BY_INDEX}
SELECT count(*) FROM (
    SELECT FROM payments_worker.payments WHERE id = ANY(:ids) ORDER BY id FOR UPDATE) locked;
WITH gone AS (
    DELETE FROM payments_worker.payments p WHERE id = ANY(:ids) AND {_AT_REST}
        AND NOT EXISTS (SELECT FROM payments_worker.history WHERE payment_id = p.id AND at >= :before)
        AND NOT EXISTS (SELECT FROM payments_worker.cases WHERE payment_id = p.id AND closed_at >= :before)
        AND NOT EXISTS (SELECT FROM payments_worker.inbox WHERE payment_id = p.id)
        AND NOT EXISTS (SELECT FROM payments_worker.transactions t WHERE payment_id = p.id AND (
            {_BARS_A_METHOD} OR EXISTS (SELECT FROM payments_worker.inbox WHERE transaction_id = t.id)))
    RETURNING id
), waiting AS (
    DELETE FROM payments_worker.inbox USING payments_worker.transactions operation
    WHERE operation.payment_id = ANY(ARRAY(SELECT id FROM gone))
        AND inbox.transaction_id = operation.original_transaction_id
        AND evidence -> 'answer' ->> 'movement_id' = operation.id
), subjects AS (
    DELETE FROM payments_worker.settlement_subjects WHERE (run_id, transaction_id) IN (
        SELECT CAST(run AS bigint), id
        FROM payments_worker.transactions, jsonb_path_query(CAST(books AS jsonb), '$[*].runs[*]') run
        WHERE payment_id = ANY(ARRAY(SELECT id FROM gone)) AND listed)
), {_DELETE_OWNED}
SELECT count(*) FROM gone
"""


def prune_events(database: Database, before: datetime, after: int, most: int) -> tuple[int, int | None]:
    """Gives how many went, and where to go on from, if anywhere."""
    (row,) = database.run(_EVENTS, before=before, after=after, most=most)
    return row[0], row[1]


def prune_payments(
    database: Database, before: datetime, after: Cursor, most: int
) -> tuple[int, Cursor | None]:
    """Likewise. A payment goes whole, or not at all."""
    rows = database.run(_OLDEST, before=before, after_at=after.reported_at, after_id=after.id, most=most)
    if not rows:
        return 0, None
    gone = database.value(_PAYMENTS, ids=[row.payment_id for row in rows], before=before)
    return gone, Cursor(rows[-1].reported_at, rows[-1].id)
