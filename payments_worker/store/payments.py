"""Reading payments with their transactions."""

from collections.abc import Collection
from datetime import datetime, timedelta

import msgspec

from ..domain.model import Payment, Transaction
from ..domain.policy import Method, MethodUse
from .database import BY_INDEX, Database, to_json

# Two columns, from a relation `wanted` of payment ids. One statement reads both, so they agree.
PAYMENTS_WANTED = """
    (SELECT json_agg(p)::text FROM payments_worker.payments p
     WHERE id = ANY(ARRAY(SELECT payment_id FROM wanted))),
    (SELECT json_agg(t)::text FROM payments_worker.transactions t
     WHERE payment_id = ANY(ARRAY(SELECT payment_id FROM wanted)))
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

_METHOD_USE = f"""{BY_INDEX}
SELECT given.merchant, given.fingerprint, count(t.id),
    coalesce(bool_or(t.decline_class = 'hard'), false),
    max(CAST(t.progress ->> 'retry_not_before' AS timestamptz)),
    array_agg(t.sent_at ORDER BY t.sent_at) FILTER (
        WHERE t.sent_at > :since AND t.state NOT IN ('SUCCESS', 'REVERSED'))
FROM json_to_recordset(:methods) AS given(merchant text, fingerprint text)
LEFT JOIN payments_worker.transactions t
    ON t.method_fingerprint = given.fingerprint AND coalesce(t.merchant_id, '') = given.merchant
GROUP BY 1, 2
"""

_decode_payments = msgspec.json.Decoder(list[Payment]).decode
_decode_transactions = msgspec.json.Decoder(list[Transaction]).decode


def load(
    database: Database, payment_ids: Collection[str] = (), transaction_ids: Collection[str] = ()
) -> dict[str, Payment]:
    """The payments with these ids, and those that own these transactions."""
    (row,) = database.run(_LOAD, payment_ids=to_json(payment_ids), transaction_ids=to_json(transaction_ids))
    return assemble(row[0], row[1])


def assemble(payments_json: str | None, transactions_json: str | None) -> dict[str, Payment]:
    payments = {payment.id: payment for payment in _decode_payments(payments_json or "[]")}
    transactions = _decode_transactions(transactions_json or "[]")
    if len(transactions) > 1:
        transactions.sort(key=lambda each: each.attempt)
    for transaction in transactions:
        payments[transaction.payment_id].transactions.append(transaction)
    return payments


def method_use(database: Database, methods: Collection[Method], now: datetime) -> dict[Method, MethodUse]:
    if not methods:
        return {}
    given = [{"merchant": merchant, "fingerprint": fingerprint} for merchant, fingerprint in methods]
    rows = database.run(_METHOD_USE, methods=to_json(given), since=now - timedelta(days=30))
    return {
        (merchant, fingerprint): MethodUse(count, hard, not_before, unpaid_at or [])
        for merchant, fingerprint, count, hard, not_before, unpaid_at in rows
    }
