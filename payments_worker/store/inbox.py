"""Evidence that is stored but not yet applied."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import Struct

from ..domain.evidence import Evidence
from .database import BY_INDEX, Database, to_json


class Letter(Struct, gc=False):
    id: int
    evidence: Evidence
    received_at: datetime


def add(database: Database, evidence: Sequence[Evidence], now: datetime, retry_at: datetime) -> list[Letter]:
    return _read(
        database,
        """INSERT INTO payments_worker.inbox (transaction_id, payment_id, evidence, received_at, retry_at)
        SELECT value ->> 'transaction_id', value ->> 'payment_id', value, :now, :retry_at
        FROM json_array_elements(:evidence) RETURNING *""",
        evidence=to_json(evidence),
        now=now,
        retry_at=retry_at,
    )


def waiting_for(
    database: Database, transaction_ids: Collection[str], payment_ids: Collection[str]
) -> list[Letter]:
    return _read(
        database,
        """SELECT * FROM payments_worker.inbox WHERE id IN (
            SELECT id FROM payments_worker.inbox
            WHERE transaction_id = ANY(ARRAY(SELECT json_array_elements_text(:transaction_ids)))
            UNION ALL
            SELECT id FROM payments_worker.inbox
            WHERE payment_id = ANY(ARRAY(SELECT json_array_elements_text(:payment_ids))))""",
        transaction_ids=to_json(transaction_ids),
        payment_ids=to_json(payment_ids),
    )


def take_due(database: Database, most: int, now: datetime, retry_at: datetime) -> list[Letter]:
    """Letters to try again. Any that is still there at `retry_at` is tried again then."""
    return _read(
        database,
        """UPDATE payments_worker.inbox SET retry_at = :retry_at WHERE id = ANY(ARRAY(
            SELECT id FROM payments_worker.inbox WHERE retry_at <= :now
            ORDER BY retry_at LIMIT :most FOR UPDATE SKIP LOCKED)) RETURNING *""",
        most=most,
        now=now,
        retry_at=retry_at,
    )


def set_aside(database: Database, ids: list[int]) -> None:
    """Stop trying these until their report comes. Hints go: anyone can send one, and a report inquires."""
    database.run(
        f"""{BY_INDEX} DELETE FROM payments_worker.inbox
        WHERE id = ANY(:ids) AND evidence -> 'answer' ->> 'status' = 'HINT';
        UPDATE payments_worker.inbox SET retry_at = NULL WHERE id = ANY(:ids) AND NOT EXISTS (
            SELECT FROM payments_worker.transactions WHERE id = inbox.transaction_id)""",
        ids=ids,
    )


def expire(database: Database, received_before: datetime, most: int) -> int:
    rows = database.run(
        f"""{BY_INDEX} DELETE FROM payments_worker.inbox WHERE id = ANY(ARRAY(
            SELECT id FROM payments_worker.inbox WHERE retry_at IS NULL AND received_at < :before
            LIMIT :most FOR UPDATE SKIP LOCKED)) RETURNING 1""",
        before=received_before,
        most=most,
    )
    return len(rows)


def _read(database: Database, statement: str, **parameters: object) -> list[Letter]:
    return sorted(database.records(Letter, statement, by_index=True, **parameters), key=lambda each: each.id)
