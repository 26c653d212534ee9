"""Reading payments with their transactions."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from ..domain.cases import CaseReason, NewCase
from ..domain.model import Payment, Transaction
from ..domain.policy import Method, MethodUse
from . import cases
from .database import BY_INDEX, Database, to_json

# Raise it when a release writes what the one before would drop or misread, which is then refused as a writer.
FORMAT = 1

TRANSACTION_COLUMNS = ", ".join(Transaction.__struct_fields__)

# Two columns, from a relation `wanted` of payment ids. One statement reads both, so they agree.
PAYMENTS_WANTED = f"""
    (SELECT json_agg(p)::text FROM (
        SELECT id, version, state, last_sequence, cancelled_at, format FROM payments_worker.payments
        WHERE id = ANY(ARRAY(SELECT payment_id FROM wanted))) p),
    (SELECT json_agg(t)::text FROM (
        SELECT {TRANSACTION_COLUMNS} FROM payments_worker.transactions
        WHERE payment_id = ANY(ARRAY(SELECT payment_id FROM wanted))) t)
"""

_LOAD = f"""{BY_INDEX}
WITH wanted AS (
    SELECT json_array_elements_text(:payment_ids) AS payment_id
    UNION ALL
    SELECT payment_id FROM payments_worker.transactions
    WHERE id = ANY(ARRAY(SELECT json_array_elements_text(:transaction_ids)))
)
SELECT {PAYMENTS_WANTED}
"""

# How many transactions a method has had. It guards the write of an attempt that a scheme limit allowed.
METHOD_COUNT = """(SELECT count(*) FROM payments_worker.transactions
    WHERE method_fingerprint = given.fingerprint AND coalesce(merchant_id, '') = given.merchant)"""

_IS_ATTEMPT = "t.kind IN ('charge', 'transfer')"
_METHOD_USE = f"""{BY_INDEX}
SELECT given.merchant, given.fingerprint, count(t.id),
    coalesce(bool_or(t.decline_class = 'hard' AND {_IS_ATTEMPT}), false),
    max(t.retry_not_before) FILTER (WHERE {_IS_ATTEMPT}),
    array_agg(t.sent_at ORDER BY t.sent_at) FILTER (
        WHERE t.sent_at > :since AND t.state NOT IN ('SUCCESS', 'REVERSED') AND {_IS_ATTEMPT})
FROM json_to_recordset(:methods) AS given(merchant text, fingerprint text)
LEFT JOIN payments_worker.transactions t
    ON t.method_fingerprint = given.fingerprint AND coalesce(t.merchant_id, '') = given.merchant
GROUP BY 1, 2
"""

# What a newer release wrote is its to read, so that is left for its workers.
_SET_ASIDE = f"""{BY_INDEX}
UPDATE payments_worker.work SET due_at = NULL, review_at = NULL, hold = NULL, leased_until = NULL
WHERE transaction_id = ANY(ARRAY(SELECT id FROM payments_worker.transactions WHERE payment_id = ANY(:ids)));
{cases.OPEN}"""

Row = TypeVar("Row")


class Unreadable(Exception):
    """These payments have a row that this code cannot decode."""

    def __init__(self, rows: list[NewCase]) -> None:
        super().__init__(
            f"Payment {rows[0].payment_id}: {rows[0].detail}. If a newer release wrote it, use that release. "
            "Otherwise mend the row in PostgreSQL, and re-drive it."
        )
        self.rows = rows


class _Names(Struct):
    id: str
    payment_id: str | None = None
    provider: str | None = None


def load(
    database: Database, payment_ids: Collection[str] = (), transaction_ids: Collection[str] = ()
) -> dict[str, Payment]:
    """The payments with these ids, and those that own these transactions. Raises Unreadable."""
    (row,) = database.run(_LOAD, payment_ids=to_json(payment_ids), transaction_ids=to_json(transaction_ids))
    payments, unreadable = assemble(row[0], row[1])
    if unreadable:
        raise Unreadable(unreadable)
    return payments


def assemble(
    payments_json: str | None, transactions_json: str | None
) -> tuple[dict[str, Payment], list[NewCase]]:
    """The payments that can be read whole, and a case for each row that cannot."""
    found, unreadable_payments = decode_rows(Payment, payments_json)
    transactions, unreadable = decode_rows(Transaction, transactions_json)
    payments, unreadable = {payment.id: payment for payment in found}, unreadable + unreadable_payments
    for case in unreadable:
        payments.pop(case.payment_id or "", None)
    if len(transactions) > 1:
        transactions.sort(key=lambda each: each.attempt)
    for transaction in transactions:
        if payment := payments.get(transaction.payment_id):
            payment.transactions.append(transaction)
    return payments, unreadable


def decode_rows(kind: type[Row], text: str | None) -> tuple[list[Row], list[NewCase]]:
    """Row by row only if the whole fails, so that one bad row holds up no other."""
    try:
        return msgspec.json.decode(text or "[]", type=list[kind]), []  # type: ignore[valid-type]
    except (ValueError, RecursionError):
        rows, unreadable = [], []
    for raw in msgspec.json.decode(text or "[]", type=list[Raw]):
        try:
            rows.append(msgspec.json.decode(raw, type=kind))
        except (ValueError, RecursionError) as error:
            names = msgspec.json.decode(raw, type=_Names)
            case = NewCase(
                reason=CaseReason.UNREADABLE,
                transaction_id=names.id if names.payment_id else None,
                payment_id=names.payment_id or names.id,
                provider=names.provider,
                detail=f"Its stored row cannot be read, so its payment is set aside: {str(error)[:200]}",
            )
            unreadable.append(case)
    return rows, unreadable


def set_aside(database: Database, rows: list[NewCase], now: datetime) -> None:
    """Nothing is due for their payments until a re-drive finds them readable."""
    ours = database.run(
        "SELECT id FROM payments_worker.payments WHERE id = ANY(:ids) AND coalesce(format, 0) <= :format",
        ids=[each.payment_id for each in rows],
        format=FORMAT,
    )
    if ids := [payment_id for (payment_id,) in ours]:
        opened = [each for each in rows if each.payment_id in ids]
        database.run(_SET_ASIDE, ids=ids, opened_cases=to_json(opened), now=now)


def method_use(database: Database, methods: Collection[Method], now: datetime) -> dict[Method, MethodUse]:
    if not methods:
        return {}
    given = [{"merchant": merchant, "fingerprint": fingerprint} for merchant, fingerprint in methods]
    rows = database.run(_METHOD_USE, methods=to_json(given), since=now - timedelta(days=30))
    return {
        (merchant, fingerprint): MethodUse(count, hard, not_before, unpaid_at or [])
        for merchant, fingerprint, count, hard, not_before, unpaid_at in rows
    }
