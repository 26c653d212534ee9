"""What Toss sends, and what it means. Amounts are in major units."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

from msgspec import Struct

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import DeclineClass
from ...domain.money import AMOUNT_MINOR_MAX, to_minor
from ..cancels import Cancel, reference_in
from ..declines import decline_table, declined
from ..replies import Unanswered
from ..settlement import REVERSED_SUFFIX, SettlementRow

# The soft ones are listed too: in a reply to a send, only a code named here is known to be a decline.
DECLINES = decline_table(
    hard="INVALID_STOPPED_CARD INVALID_CARD_LOST_OR_STOLEN INVALID_CARD_NUMBER",
    customer_action="""INVALID_CARD_EXPIRATION INVALID_PASSWORD INVALID_REJECT_CARD EXCEED_MAX_AUTH_COUNT
        FDS_ERROR EXPIRED""",
) | dict.fromkeys(
    [
        "REJECT_CARD_PAYMENT",
        "REJECT_ACCOUNT_PAYMENT",
        "REJECT_CARD_COMPANY",
        "NOT_AVAILABLE_BANK",
        "NOT_AVAILABLE_PAYMENT",
        "EXCEED_MAX_DAILY_PAYMENT_COUNT",
        "EXCEED_MAX_ONE_DAY_AMOUNT",
    ],
    DeclineClass.SOFT,
)

_CANCEL_STATUSES = {"DONE": Status.SUCCESS, "ABORTED": Status.FAILED}


def _minor(amount: Decimal, currency: str) -> int:
    with suppress(KeyError, ValueError, ArithmeticError):
        # Checked first, because writing out a number such as 1e999999 would stall the process.
        if abs(amount) <= AMOUNT_MINOR_MAX:
            return to_minor(amount, currency)
    raise Unanswered("an amount is out of range, or is not one that ISO 4217 allows in its currency")


class Error(Struct):
    code: str


class TossCancel(Struct, rename="camel"):
    transaction_key: str
    cancel_amount: Decimal
    cancel_reason: str = ""
    # Only foreign wallets cancel asynchronously.
    cancel_status: str | None = None
    # What was left of the payment afterwards.
    refundable_amount: Decimal | None = None

    @property
    def status(self) -> Status:
        return _CANCEL_STATUSES.get(self.cancel_status or "DONE", Status.PROCESSING)


class Payment(Struct, rename="camel"):
    payment_key: str
    order_id: str
    status: str
    total_amount: Decimal
    currency: str
    cancels: list[TossCancel] | None = None
    failure: Error | None = None
    virtual_account: dict[str, Any] | None = None

    @property
    def all_cancels(self) -> list[Cancel]:
        currency = self.currency
        return [
            Cancel(c.transaction_key, c.cancel_reason, c.status, _minor(c.cancel_amount, currency), currency)
            for c in self.cancels or ()
        ]

    @property
    def is_being_cancelled(self) -> bool:
        return any(cancel.status is Status.PROCESSING for cancel in self.cancels or ())

    @property
    def is_returned(self) -> bool:
        cancels = self.cancels or ()
        done = [cancel.cancel_amount for cancel in cancels if cancel.status is Status.SUCCESS]
        return self.status == "CANCELED" and (len(done) == len(cancels) or sum(done) >= self.total_amount)

    def answer(self, overrides: Mapping[str, DeclineClass]) -> Answer:
        key = self.payment_key
        match self.status:
            case "CANCELED" if self.is_returned:
                return Answer(Status.REVERSED, provider_reference=key)
            case "DONE" | "PARTIAL_CANCELED" | "CANCELED":
                amount_minor = _minor(self.total_amount, self.currency)
                return Answer(Status.SUCCESS, amount_minor, self.currency, key, captured=True)
            case "READY" | "IN_PROGRESS" | "WAITING_FOR_DEPOSIT":
                awaits_send = self.status == "IN_PROGRESS"
                return Answer(Status.PROCESSING, None, None, key, self.status, awaits_send=awaits_send)
            case "ABORTED" | "EXPIRED":
                code = self.failure.code if self.failure and self.status == "ABORTED" else self.status
                return declined(code, overrides, table=DECLINES, provider_reference=key)
        return no_answer("a status that we do not know")


class Order(Struct, rename="camel"):
    order_id: str | None = None


class Webhook(Order, rename="camel"):
    """A deposit's webhook names the order at the top; the others, under `data`."""

    data: Order | None = None


class Settlement(Struct, rename="camel"):
    transaction_key: str
    order_id: str
    amount: Decimal
    currency: str
    sold_date: date
    cancel: TossCancel | None = None

    def rows(self) -> Iterator[SettlementRow]:
        amount_minor, key, cancel = _minor(self.amount, self.currency), self.transaction_key, self.cancel
        # A cancel's amount may come with either sign.
        facts = abs(amount_minor), self.currency, self.sold_date
        if cancel is None:
            if amount_minor < 0:
                raise Unanswered("a settlement row is negative, yet names no cancel")
            yield SettlementRow(self.order_id, Status.SUCCESS, *facts, key)
        elif cancel.status is not Status.FAILED:
            if refund_id := reference_in(cancel.cancel_reason):
                yield SettlementRow(refund_id, cancel.status, *facts, key)
            if cancel.refundable_amount == 0:
                status = Status.REVERSED if cancel.status is Status.SUCCESS else cancel.status
                yield SettlementRow(self.order_id, status, *facts, key + REVERSED_SUFFIX)
