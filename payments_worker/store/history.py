"""Reading the history."""

from ..domain.decision import HistoryEntry
from .database import Database


def of_payment(database: Database, payment_id: str) -> list[HistoryEntry]:
    sql = "SELECT * FROM payments_worker.history WHERE payment_id = :payment_id ORDER BY id"
    return database.records(HistoryEntry, sql, payment_id=payment_id)
