"""Reading the history."""

import msgspec

from ..domain.decision import HistoryEntry
from .database import Database


def of_payment(database: Database, payment_id: str) -> list[HistoryEntry]:
    sql = "SELECT json_agg(h ORDER BY id)::text FROM payments_worker.history h WHERE payment_id = :payment_id"
    return msgspec.json.decode(database.value(sql, payment_id=payment_id) or "[]", type=list[HistoryEntry])
