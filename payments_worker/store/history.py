"""Reading the history."""

from ..domain.decision import HistoryEntry
from .database import Database
from .schema import history


def of_payment(database: Database, payment_id: str) -> list[HistoryEntry]:
    query = history.select().where(history.c.payment_id == payment_id).order_by(history.c.id)
    return database.records(HistoryEntry, query)
