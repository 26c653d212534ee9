"""A day's balance transactions, as settlement rows."""

from datetime import date, datetime, time, timedelta
from typing import Any

import msgspec
from msgspec import Struct

from ...domain.evidence import Status
from ...transport.messages import Operation
from ..payloads import read_as
from ..replies import Unanswered
from ..settlement import REVERSED_SUFFIX, SettlementPage, SettlementRow
from .api import PAGE_SIZE, Api, M
from .objects import UNITS, Charge, Listing, Movement, Payout, Refund
from .refunds import coverage, owed


class BalanceTransaction(Struct):
    """Its own amount is in the balance's currency, so the amount is taken from the source."""

    id: str
    type: str
    source: dict[str, Any] | str | None = None


class ChargeRefund(Refund):
    charge: Charge | None = None


_REFUNDS = ("refund", "payment_refund")
_SOURCES: dict[str, type[Movement]] = {
    "charge": Charge,
    "payment": Charge,
    "payout": Payout,
    **dict.fromkeys(_REFUNDS, ChargeRefund),
}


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
    rows = []
    for entry in page.data:
        for movement, status in (yield from _movements(api, entry)):
            if reference := movement.tag(api.settings.reference_key):
                amount = movement.amount_taken if isinstance(movement, Charge) else movement.amount
                money = UNITS.to_minor(amount, movement.currency), movement.currency.upper()
                is_return = isinstance(movement, Charge) and entry.type in _REFUNDS
                row_id = entry.id + REVERSED_SUFFIX if is_return else entry.id
                rows.append(SettlementRow(reference, status, *money, day, row_id))
    return SettlementPage(rows, page.data[-1].id if page.has_more else None)


def _movements(api: Api, entry: BalanceTransaction) -> Operation[list[tuple[Movement, Status]]]:
    """A debit, a refund or a payout enters the balance when it starts, and never again if it ends well."""
    if entry.type not in _SOURCES:
        return []
    source = _source(entry, _SOURCES[entry.type])
    if source.has_failed:
        return []
    own = [(source, Status.SUCCESS if source.status in ("succeeded", "paid") else Status.PROCESSING)]
    if not isinstance(source, ChargeRefund) or (charge := source.charge) is None:
        return own
    # A refund that copied its charge's metadata must not read as a second charge.
    if source.tag(api.settings.reference_key) == charge.tag(api.settings.reference_key):
        own = []
    status = yield from _emptied_by(api, source, charge)
    return [*own, (charge, status)] if status else own


def _emptied_by(api: Api, refund: Refund, charge: Charge) -> Operation[Status | None]:
    """Of the refunds that together return a charge, only the last speaks for it."""
    amount = owed(api, charge)
    if charge.amount_refunded < amount or not charge.tag(api.settings.reference_key):
        return None
    if refund.amount >= amount:
        return coverage([refund], amount)
    newest_first = yield from api.list_all("refunds", Refund, {"charge": charge.id})
    last = next((each.id for each in newest_first if not each.has_failed), None)
    return coverage(newest_first, amount) if last == refund.id else None


def _source(entry: BalanceTransaction, shape: type[M]) -> M:
    try:
        return msgspec.convert(entry.source, shape)
    except msgspec.ValidationError:
        raise Unanswered("a balance transaction's source is missing or not expanded") from None
