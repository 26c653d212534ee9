"""A day's balance transactions, as settlement rows."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ...domain.evidence import Status
from ...transport.messages import Operation
from ..payloads import read_as
from ..replies import Unanswered
from ..settlement import SettlementPage, SettlementRow
from .api import PAGE_SIZE, Api, M
from .objects import REVERSES, UNITS, Charge, Listing, Movement, Payout, Refund


class BalanceTransaction(Struct):
    """Its own amount is in the balance's currency, so the amount is taken from the source."""

    id: str
    type: str
    source: dict[str, Any] | str | None = None


class ChargeRefund(Refund):
    charge: Charge | None = None


def balance_page(api: Api, day: date, cursor: str | None) -> Operation[SettlementPage]:
    start, end = (datetime.combine(each, time(), api.settings.timezone) for each in (day, day + timedelta(1)))
    query = {
        "created[gte]": int(start.timestamp()),
        "created[lt]": int(end.timestamp()),
        "expand[]": ["data.source", "data.source.charge"],
        "limit": PAGE_SIZE,
        "starting_after": cursor,
    }
    page = read_as((yield api.get("balance_transactions", query)), Listing[BalanceTransaction])
    if page.has_more and not page.data:
        raise Unanswered("an empty page says that there are more")
    rows = [row for entry in page.data for row in _rows(entry, day, api.settings.reference_key)]
    return SettlementPage(rows, page.data[-1].id if page.has_more else None)


def _rows(entry: BalanceTransaction, day: date, key: str) -> Iterator[SettlementRow]:
    def row(of: Movement, status: Literal[Status.SUCCESS, Status.REVERSED]) -> Iterator[SettlementRow]:
        if reference := of.tag(key):
            amount_minor = UNITS.to_minor(
                of.amount_taken if isinstance(of, Charge) else of.amount, of.currency
            )
            row_id = entry.id if status is Status.SUCCESS else f"{entry.id}:reversed"
            yield SettlementRow(reference, status, amount_minor, of.currency.upper(), day, row_id)

    # A debit, a refund or a payout enters the balance when it starts, so each must also have ended well.
    if entry.type in ("charge", "payment") and (charge := _source(entry, Charge)).status == "succeeded":
        yield from row(charge, Status.SUCCESS)
    elif entry.type == "payout" and (payout := _source(entry, Payout)).status == "paid":
        yield from row(payout, Status.SUCCESS)
    elif entry.type in ("refund", "payment_refund"):
        refund = _source(entry, ChargeRefund)
        if refund.status != "succeeded" or refund.charge is None:
            return
        # A refund that copied its charge's metadata must not read as a second charge.
        if refund.tag(key) != refund.charge.tag(key):
            yield from row(refund, Status.SUCCESS)
        if refund.tag(REVERSES) or refund.amount >= refund.charge.amount_taken:
            yield from row(refund.charge, Status.REVERSED)


def _source(entry: BalanceTransaction, shape: type[M]) -> M:
    try:
        return msgspec.convert(entry.source, shape)
    except msgspec.ValidationError:
        raise Unanswered("a balance transaction's source is missing or not expanded") from None
