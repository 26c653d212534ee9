"""Events that the gateway has not taken, and sending them again."""

from datetime import datetime
from typing import NamedTuple

from .database import Database


class Standing(NamedTuple):
    """How the push of one payment's events stands."""

    next_sequence: int | None
    due_at: datetime | None
    last_error: str | None
    # The last error of each event that we gave up on, by its sequence.
    given_up: dict[int, str]


def of_payment(database: Database, payment_id: str) -> Standing:
    waiting = database.run(
        "SELECT next_sequence, due_at, last_error FROM payments_worker.deliveries WHERE payment_id = :id",
        id=payment_id,
    )
    failed = database.run(
        "SELECT sequence, error FROM payments_worker.failed_deliveries WHERE payment_id = :id", id=payment_id
    )
    next_sequence, due_at, last_error = waiting[0] if waiting else (None, None, None)
    return Standing(next_sequence, due_at, last_error, {sequence: error for sequence, error in failed})
