"""Pulling a day of a provider's books through its API."""

from datetime import date
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from ..domain.evidence import Status
from ..domain.money import AMOUNT_MINOR_MAX
from ..transport.messages import Operation
from .replies import Unanswered, storable_text

# One entry can settle a refund and also count against its charge. This ends the id of the charge's row.
REVERSED_SUFFIX = ":reversed"


class SettlementRow(Struct, gc=False):
    # Our reference.
    transaction_id: str
    # SUCCESS: this charge, refund or transfer moved money.
    # REVERSED: nothing is left of this charge, unless `is_part`.
    # RETURNED: `amount_minor` was taken back, by a chargeback or a bank's return.
    # FAILED: this refund or transfer came back, whether or not an earlier day showed it as a success.
    # PROCESSING: it is booked, but has not ended; a later pull of the same day will say how it did.
    status: Status
    # Never negative, and in the transaction's own currency, not the one it was settled in.
    amount_minor: int
    currency: str
    # In the provider's `timezone`.
    date: date
    # The same on every pull, and shared with no other row of this provider.
    row_id: str
    # For REVERSED: one refund of `amount_minor`, which adds up with the charge's others. Give every refund
    # of a charge this way, the last one too, or none: a row for the whole would count them again.
    is_part: bool = False
    # For REVERSED and RETURNED: `amount_minor` has come back, as when a refund fails or a dispute is won.
    undone: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.amount_minor <= AMOUNT_MINOR_MAX:
            raise Unanswered("a settlement row's amount is out of range")
        # A reference can come from a customer's own words, and must not hold up the whole day.
        self.transaction_id = storable_text(self.transaction_id)
        self.currency, self.row_id = storable_text(self.currency), storable_text(self.row_id)


class SettlementPage(NamedTuple):
    # May be empty before the last page: entries about no transaction, such as fees, are left out.
    rows: list[SettlementRow]
    # None on the last page.
    next_cursor: str | None


@runtime_checkable
class SettlementSource(Protocol):
    def settlement_page(self, day: date, cursor: str | None) -> Operation[SettlementPage]:
        """One page; start with no cursor.

        Raises `Unanswered` or `NoReply` unless the whole page was read, so a pull is never silently partial.
        """
