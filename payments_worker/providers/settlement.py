"""Pulling a day of a provider's books through its API."""

from datetime import date
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from ..domain.evidence import Status
from ..transport.messages import Operation


class SettlementRow(Struct, frozen=True, gc=False):
    # Our reference.
    transaction_id: str
    # SUCCESS: this charge, refund or transfer moved money. REVERSED: this charge has been returned in full.
    status: Literal[Status.SUCCESS, Status.REVERSED]
    # Never negative, and in the transaction's own currency, not the one it was settled in.
    amount_minor: int
    currency: str
    # In the provider's `timezone`.
    date: date
    # The same on every pull, and shared with no other row of this provider.
    row_id: str


class SettlementPage(NamedTuple):
    # May be empty before the last page: entries about no transaction, such as fees, are left out.
    rows: list[SettlementRow]
    # None on the last page.
    next_cursor: str | None


@runtime_checkable
class SettlementSource(Protocol):
    def settlement_page(self, day: date, cursor: str | None) -> Operation[SettlementPage]:
        """One page, in one request; start with no cursor.

        Raises `Unanswered` or `NoReply` unless the whole page was read, so a pull is never silently partial.
        """
