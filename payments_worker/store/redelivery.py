"""Events that the gateway has not taken, and sending them again."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from ..domain.cases import CaseReason
from . import cases
from .database import Database

_FAILED = """(
    SELECT payment_id, sequence, error, failed_at AS given_up_at, CAST(NULL AS timestamptz) AS next_try_at
    FROM payments_worker.failed_deliveries
    UNION ALL
    SELECT payment_id, next_sequence, last_error, NULL, due_at FROM payments_worker.deliveries
    WHERE failures > 0
) failed"""

# Payments are locked first, as decisions lock them. A push that fails again opens its case again.
_REWIND = f"""
SELECT count(*) FROM (
    SELECT FROM payments_worker.payments WHERE id = ANY(:ids) ORDER BY id FOR UPDATE) locked;
{cases.CLOSE_OF_PAYMENTS};
WITH forgotten AS (
    DELETE FROM payments_worker.failed_deliveries WHERE payment_id = ANY(:ids) RETURNING payment_id, sequence
), starts AS (
    SELECT payment_id, sequence FROM forgotten
    UNION ALL SELECT payment_id, next_sequence FROM payments_worker.deliveries WHERE payment_id = ANY(:ids)
    UNION ALL SELECT payment_id, sequence FROM payments_worker.events WHERE payment_id = ANY(:ids) AND :whole
)
INSERT INTO payments_worker.deliveries AS stored (payment_id, next_sequence, last_sequence, due_at)
SELECT id, min(sequence), last_sequence, :now FROM starts JOIN payments_worker.payments ON id = payment_id
GROUP BY id ORDER BY id
ON CONFLICT (payment_id) DO UPDATE SET next_sequence = least(stored.next_sequence, excluded.next_sequence),
    last_sequence = excluded.last_sequence, due_at = :now, leased_until = NULL, failures = 0
RETURNING payment_id
"""


class FailedEvent(Struct):
    payment_id: str
    sequence: int
    type: str
    created_at: datetime
    error: str | None
    # One of these two is set.
    given_up_at: datetime | None
    next_try_at: datetime | None


class PushBacklog(Struct):
    # Payments with events still to push, and how many of those failed their last try.
    waiting: int
    failing: int
    oldest_due_at: datetime | None
    # Events that are no longer tried.
    given_up: int
    # Since when the oldest has waited, and the error that most of the failing got.
    oldest_waiting_at: datetime | None
    usual_error: str | None


class PushProgress(NamedTuple):
    """How the push of one payment's events stands."""

    next_sequence: int | None
    due_at: datetime | None
    last_error: str | None
    # The last error of each event that we gave up on, by its sequence.
    given_up: dict[int, str]


def of_payment(database: Database, payment_id: str) -> PushProgress:
    waiting = database.run(
        "SELECT next_sequence, due_at, last_error FROM payments_worker.deliveries WHERE payment_id = :id",
        id=payment_id,
    )
    failed = database.run(
        "SELECT sequence, error FROM payments_worker.failed_deliveries WHERE payment_id = :id", id=payment_id
    )
    next_sequence, due_at, last_error = waiting[0] if waiting else (None, None, None)
    return PushProgress(next_sequence, due_at, last_error, {row[0]: row[1] for row in failed})


def backlog(database: Database) -> PushBacklog:
    (row,) = database.run(
        # Until a push fails, its due time is when it began to wait.
        """SELECT count(*), count(*) FILTER (WHERE failures > 0), min(due_at),
            (SELECT count(*) FROM payments_worker.failed_deliveries),
            min(CASE WHEN failures = 0 THEN due_at ELSE (
                SELECT created_at FROM payments_worker.events
                WHERE payment_id = waiting.payment_id AND sequence = next_sequence) END),
            mode() WITHIN GROUP (ORDER BY last_error) FILTER (WHERE failures > 0)
        FROM payments_worker.deliveries waiting"""
    )
    return PushBacklog(*row)


def failed_events(database: Database, most: int) -> list[FailedEvent]:
    """Those given up on first, then those still being tried."""
    rows = database.run(
        f"""SELECT payment_id, sequence, type, created_at, error, given_up_at, next_try_at
        FROM (SELECT payment_id, sequence, error, given_up_at, next_try_at FROM {_FAILED}
            ORDER BY given_up_at, payment_id, sequence LIMIT :most) first
        JOIN payments_worker.events USING (payment_id, sequence)
        ORDER BY given_up_at, payment_id, sequence""",
        most=most,
    )
    return [FailedEvent(*row) for row in rows]


def failed_payments(database: Database, after: str, most: int) -> list[str]:
    rows = database.run(
        f"SELECT DISTINCT payment_id FROM {_FAILED} WHERE payment_id > :after ORDER BY 1 LIMIT :most",
        after=after,
        most=most,
    )
    return [payment_id for (payment_id,) in rows]


def rewind(database: Database, payment_ids: Sequence[str], actor: str, now: datetime, *, whole: bool) -> int:
    """Push again from each payment's first undelivered event, or from its very first. Counts the payments."""
    rewound = database.run(
        _REWIND,
        ids=list(payment_ids),
        whole=whole,
        case_reason=CaseReason.EVENT_UNDELIVERABLE,
        resolution="Its events were sent again.",
        actor=actor,
        now=now,
    )
    return len(rewound)
