"""The provider's settlement report."""

import csv
import io
import re
from datetime import UTC, date, datetime
from decimal import Decimal

from payments_worker.sandbox.ledger import Ledger, Movement
from payments_worker.sandbox.options import MINOR_DIGITS

# A plain id that begins with a dash is left alone: it can call nothing, and must match in reconciliation.
_FORMULA = re.compile(r"[=+@\t\r]|-.*[^\w:.-]", re.DOTALL)

# A hold, and its void or release, settle nothing.
_WORDS = {
    "charge": "SUCCESS",
    "transfer": "SUCCESS",
    "capture": "SUCCESS",
    "refund": "REFUND",
    "failed_refund": "REFUNDED_REVERSED",
    "reversal": "REVERSED",
    "return": "RETURNED",
}


def settlement_csv(ledger: Ledger, day: date | None = None) -> str:
    """One row for each movement of money, on one UTC day or on all. A reversal is a further row."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["transaction_id", "amount", "currency", "status", "date"])
    for movement in ledger.movements():
        moved_on = datetime.fromtimestamp(movement.at, UTC).date()
        if day in (None, moved_on) and (status := _word(movement)):
            amount = Decimal(movement.amount_minor).scaleb(-MINOR_DIGITS[movement.currency])
            writer.writerow([_as_text(movement.transaction_id), amount, movement.currency, status, moved_on])
    return text.getvalue()


def _word(movement: Movement) -> str | None:
    # A refund that changed no charge in these books is a payment like any other.
    if movement.kind == "refund" and not movement.original_transaction_id:
        return "SUCCESS"
    return _WORDS.get(movement.kind)


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell
