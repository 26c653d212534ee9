"""A day's balance transactions, as settlement rows."""

from collections.abc import Iterator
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
from .objects import Charge, Listing, Movement


class BalanceTransaction(Struct):
    """Its own amount is in the balance's currency, so the amount is taken from the source."""

    id: str
    type: str
    reporting_category: str | None = None
    source: dict[str, Any] | str | None = None


class OfCharge(Movement):
    """A refund or a dispute."""

    charge: Charge | None = None
    # The entry that booked a refund.
    balance_transaction: str | None = None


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
    reader = _Reader(api.settings.reference_key, day)
    rows = [row for entry in page.data for row in reader.rows(entry)]
    return SettlementPage(rows, page.data[-1].id if page.has_more else None)


class _Reader:
    """A debit, a refund or a payout enters the balance when it starts, and never again if it ends well."""

    def __init__(self, reference_key: str, day: date) -> None:
        self._key, self._day = reference_key, day

    def rows(self, entry: BalanceTransaction) -> Iterator[SettlementRow]:
        match entry.type, entry.reporting_category:
            case "charge" | "payment", _:
                charge = _source(entry, Charge)
                yield from self._own(charge, charge.amount_taken, entry.id)
            case "payout", _:
                payout = _source(entry, Movement)
                yield from self._own(payout, payout.amount, entry.id)
            case "payout_failure" | "payout_cancel", _:
                yield from self._failure(_source(entry, Movement), entry.id)
            case _, "partial_capture_reversal":
                # The part of a hold that was let go was never taken.
                return
            case "refund" | "payment_refund", _:
                yield from self._refund(_source(entry, OfCharge), entry.id)
            case ("refund_failure", _) | ("adjustment", "refund_failure"):
                refund = _source(entry, OfCharge)
                if self._has_own_reference(refund):
                    yield from self._failure(refund, entry.id)
                # Its own day left it out if it had failed by then. With both rows, it counts as nothing.
                if refund.balance_transaction:
                    yield from self._back(refund, Status.REVERSED, refund.balance_transaction)
                    yield from self._back(refund, Status.REVERSED, entry.id, undone=True)
            case "adjustment", "dispute" | "dispute_reversal":
                undone = entry.reporting_category == "dispute_reversal"
                yield from self._back(_source(entry, OfCharge), Status.RETURNED, entry.id, undone=undone)
            case "payment_reversal", _ if isinstance(entry.source, dict):
                source = _source(entry, OfCharge)
                charge = source.charge or _source(entry, Charge)
                if reference := charge.tag(self._key):
                    yield SettlementRow(reference, Status.RETURNED, *source.money(), self._day, entry.id)

    def _own(self, source: Movement, amount: int, row_id: str) -> Iterator[SettlementRow]:
        if (reference := source.tag(self._key)) and not source.has_failed:
            status = Status.SUCCESS if source.status in ("succeeded", "paid") else Status.PROCESSING
            yield SettlementRow(reference, status, *source.money(amount), self._day, row_id)

    def _failure(self, source: Movement, row_id: str) -> Iterator[SettlementRow]:
        if reference := source.tag(self._key):
            yield SettlementRow(reference, Status.FAILED, *source.money(), self._day, row_id)

    def _has_own_reference(self, refund: OfCharge) -> bool:
        """A refund that copied its charge's metadata must not read as that charge."""
        return refund.charge is None or refund.tag(self._key) != refund.charge.tag(self._key)

    def _refund(self, refund: OfCharge, row_id: str) -> Iterator[SettlementRow]:
        if self._has_own_reference(refund):
            yield from self._own(refund, refund.amount, row_id)
        if not refund.has_failed:
            status = Status.REVERSED if refund.status == "succeeded" else Status.PROCESSING
            yield from self._back(refund, status, row_id)

    def _back(
        self, source: OfCharge, status: Status, row_id: str, *, undone: bool = False
    ) -> Iterator[SettlementRow]:
        if source.charge and (reference := source.charge.tag(self._key)):
            # Exchange rates can make a dispute larger than its charge.
            money = source.money(min(source.amount, source.charge.amount_taken))
            is_part = status is not Status.RETURNED
            yield SettlementRow(
                reference, status, *money, self._day, row_id + REVERSED_SUFFIX, is_part, undone
            )


def _source(entry: BalanceTransaction, shape: type[M]) -> M:
    try:
        return msgspec.convert(entry.source, shape)
    except msgspec.ValidationError:
        raise Unanswered("a balance transaction's source is missing or not expanded") from None
