"""Evidence that is stored but not yet applied."""

from collections.abc import Collection, Sequence
from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from ..domain.cases import CaseReason, NewCase
from ..domain.commands import Settle
from ..domain.evidence import Answer, Evidence, Status
from ..domain.model import Source
from . import cases
from .database import BY_INDEX, Database, to_json

_COLUMNS = "id, transaction_id, payment_id, evidence, settle, received_at"

# Rule 14: it waits for its charge for as long as the operation is kept.
ADD_FOR_CHARGES = """
    INSERT INTO payments_worker.inbox (transaction_id, evidence, received_at, retry_at, expires_at)
    SELECT value ->> 'transaction_id', value, :now, :now, 'infinity' FROM json_array_elements(:for_charges)"""


class Item(Struct, gc=False):
    id: int
    command: Evidence | Settle
    received_at: datetime


class _Row(Struct, gc=False):
    id: int
    transaction_id: str
    payment_id: str | None
    evidence: Raw
    settle: Raw
    received_at: datetime


class _Given(Struct, omit_defaults=True, gc=False):
    transaction_id: str
    payment_id: str | None
    evidence: Evidence
    settle: Settle | None = None


_decode_evidence = msgspec.json.Decoder(Evidence).decode
_decode_settle = msgspec.json.Decoder(Settle | None).decode


def add(
    database: Database,
    commands: Sequence[Evidence | Settle],
    now: datetime,
    retry_at: datetime,
    expires_at: datetime | None = None,
) -> list[Item]:
    """Without `expires_at`, what no transaction claims waits for the configured time."""
    given = [
        _Given(each.transaction_id, each.payment_id, each)
        if isinstance(each, Evidence)
        else _Given(
            each.transaction_id,
            None,
            Evidence(each.transaction_id, Source.SETTLEMENT, Answer(Status.HINT)),
            each,
        )
        for each in commands
    ]
    rows = database.run(
        """INSERT INTO payments_worker.inbox
            (transaction_id, payment_id, evidence, settle, received_at, retry_at, expires_at)
        SELECT transaction_id, payment_id, evidence, settle, :now, :retry_at, :expires_at
        FROM json_populate_recordset(NULL::payments_worker.inbox, :given) RETURNING id""",
        given=to_json(given),
        now=now,
        retry_at=retry_at,
        expires_at=expires_at,
    )
    return [Item(item_id, each, now) for (item_id,), each in zip(sorted(rows), commands, strict=True)]


def waiting_for(
    database: Database, transaction_ids: Collection[str], payment_ids: Collection[str]
) -> list[Item]:
    return _read(
        database,
        f"""SELECT {_COLUMNS} FROM payments_worker.inbox WHERE id IN (
            SELECT id FROM payments_worker.inbox
            WHERE transaction_id = ANY(ARRAY(SELECT json_array_elements_text(:transaction_ids)))
            UNION ALL
            SELECT id FROM payments_worker.inbox
            WHERE payment_id = ANY(ARRAY(SELECT json_array_elements_text(:payment_ids))))""",
        transaction_ids=to_json(transaction_ids),
        payment_ids=to_json(payment_ids),
    )


def take_due(database: Database, most: int, now: datetime, retry_at: datetime) -> list[Item]:
    """Items to try again. Any that is still there at `retry_at` is tried again then."""
    return _read(
        database,
        f"""UPDATE payments_worker.inbox SET retry_at = :retry_at WHERE id = ANY(ARRAY(
            SELECT id FROM payments_worker.inbox WHERE retry_at <= :now
            ORDER BY retry_at LIMIT :most FOR UPDATE SKIP LOCKED)) RETURNING {_COLUMNS}""",
        most=most,
        now=now,
        retry_at=retry_at,
    )


def set_aside(database: Database, ids: list[int]) -> None:
    """Stop trying these until their report comes.

    A provider's hint goes: anyone can send one, and a report inquires.
    The gateway's stays, as it may make an attempt known.
    """
    database.run(
        f"""{BY_INDEX} DELETE FROM payments_worker.inbox
        WHERE id = ANY(:ids) AND evidence -> 'answer' ->> 'status' = 'HINT' AND payment_id IS NULL
            AND evidence -> 'answer' ->> 'disputed' IS NULL;
        UPDATE payments_worker.inbox SET retry_at = NULL WHERE id = ANY(:ids) AND NOT EXISTS (
            SELECT FROM payments_worker.transactions WHERE id = inbox.transaction_id)""",
        ids=ids,
    )


def put_off(database: Database, ids: list[int], until: datetime) -> None:
    database.run(
        f"{BY_INDEX} UPDATE payments_worker.inbox SET retry_at = :until WHERE id = ANY(:ids)",
        ids=ids,
        until=until,
    )


def drop_run(database: Database, run_id: int) -> None:
    """A report's rows that still wait for their transactions' locks."""
    sql = "DELETE FROM payments_worker.inbox WHERE retry_at IS NOT NULL AND settle ->> 'run' = :run"
    database.run(sql, run=str(run_id))


def expire(database: Database, now: datetime, received_before: datetime, most: int) -> int:
    conditions = ("expires_at IS NULL AND received_at < :before", "expires_at < :now")
    return sum(
        len(
            database.run(
                f"""{BY_INDEX} DELETE FROM payments_worker.inbox WHERE id = ANY(ARRAY(
                    SELECT id FROM payments_worker.inbox WHERE retry_at IS NULL AND {condition}
                    LIMIT :most FOR UPDATE SKIP LOCKED)) RETURNING 1""",
                before=received_before,
                now=now,
                most=most,
            )
        )
        for condition in conditions
    )


def _read(database: Database, statement: str, **parameters: object) -> list[Item]:
    items = []
    for row in sorted(
        database.records(_Row, statement, by_index=True, **parameters), key=lambda each: each.id
    ):
        try:
            items.append(
                Item(row.id, _decode_settle(row.settle) or _decode_evidence(row.evidence), row.received_at)
            )
        except ValueError as error:
            _keep_unread(database, row, error)
    return items


def _keep_unread(database: Database, row: _Row, error: ValueError) -> None:
    case = NewCase(
        reason=CaseReason.UNREADABLE,
        transaction_id=row.transaction_id,
        payment_id=row.payment_id,
        provider=None,
        detail=f"Evidence cannot be read, and is kept as row {row.id} of the inbox: {str(error)[:200]}",
    )
    database.run(
        f"""UPDATE payments_worker.inbox SET retry_at = NULL, expires_at = 'infinity' WHERE id = :id;
        {cases.OPEN}""",
        id=row.id,
        opened_cases=to_json([case]),
        now=row.received_at,
    )
