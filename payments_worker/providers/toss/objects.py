"""What Toss sends, and what it means. Amounts are in major units."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import DeclineClass
from ...domain.money import AMOUNT_MINOR_MAX, to_minor
from ..cancels import Cancel, reference_in, returns_of
from ..declines import declined
from ..deposits import awaited_deposit, never_deposited, redeposits
from ..facts import TransactionFacts
from ..movements import after_returns
from ..replies import Unanswered
from ..settlement import REVERSED_SUFFIX, SettlementRow
from .errors import DECLINES

KOREA = ZoneInfo("Asia/Seoul")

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

    @property
    def status(self) -> Status:
        return _CANCEL_STATUSES.get(self.cancel_status or "DONE", Status.PROCESSING)


class VirtualAccount(Struct, rename="camel"):
    due_date: datetime | None = None
    expired: bool = False

    @property
    def due_at(self) -> datetime | None:
        return self.due_date and self.due_date.replace(tzinfo=self.due_date.tzinfo or KOREA)


class Payment(Struct, rename="camel"):
    payment_key: str
    order_id: str
    status: str
    total_amount: Decimal
    currency: str
    balance_amount: Decimal | None = None
    approved_at: str | None = None
    cancels: list[TossCancel] | None = None
    failure: Error | None = None
    virtual_account: VirtualAccount | None = None

    @property
    def all_cancels(self) -> list[Cancel]:
        return [
            Cancel(
                each.transaction_key,
                each.cancel_reason,
                each.status,
                _minor(each.cancel_amount, self.currency),
                self.currency,
                self.payment_key,
            )
            for each in self.cancels or ()
        ]

    @property
    def is_being_cancelled(self) -> bool:
        return any(cancel.status is Status.PROCESSING for cancel in self.cancels or ())

    @property
    def is_emptied(self) -> bool:
        """After a partial cancel the status stays PARTIAL_CANCELED, even with nothing left."""
        cancels = self.cancels or ()
        done = [cancel.cancel_amount for cancel in cancels if cancel.status is Status.SUCCESS]
        shows_nothing = self.status == "CANCELED" or (
            self.status == "PARTIAL_CANCELED" and self.balance_amount == 0
        )
        return shows_nothing and (len(done) == len(cancels) or sum(done) >= self.total_amount)

    def answer(self, charge: TransactionFacts, overrides: Mapping[str, DeclineClass]) -> Answer:
        key, account = self.payment_key, self.virtual_account
        match self.status:
            case "CANCELED" if account and not self.approved_at:
                return never_deposited(charge, key, self.status)
            case "DONE" | "PARTIAL_CANCELED" | "CANCELED":
                amount_minor = _minor(self.total_amount, self.currency)
                success = Answer(Status.SUCCESS, amount_minor, self.currency, key, captured=True)
                is_funded = account and self.status == "DONE"
                returns = redeposits(charge, key) if is_funded else returns_of(self.all_cancels)
                return after_returns(success, returns, is_emptied=self.is_emptied)
            case "WAITING_FOR_DEPOSIT":
                account = account or VirtualAccount()
                return awaited_deposit(charge, key, self.status, account.due_at, has_expired=account.expired)
            case "READY" | "IN_PROGRESS":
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
    virtual_account: dict[str, Any] | None = None

    def rows(self) -> Iterator[SettlementRow]:
        amount_minor, key, cancel = _minor(self.amount, self.currency), self.transaction_key, self.cancel
        # A cancel's amount may come with either sign.
        facts = abs(amount_minor), self.currency, self.sold_date
        if cancel is None:
            if amount_minor < 0 and self.virtual_account is None:
                raise Unanswered("a settlement row is negative, yet names no cancel")
            # Only the withdrawal of a deposit takes money back with no cancel.
            status = Status.RETURNED if amount_minor < 0 else Status.SUCCESS
            yield SettlementRow(self.order_id, status, *facts, key)
        elif cancel.status is not Status.FAILED:
            if operation_id := reference_in(cancel.cancel_reason):
                yield SettlementRow(operation_id, cancel.status, *facts, key)
            status = Status.REVERSED if cancel.status is Status.SUCCESS else cancel.status
            yield SettlementRow(self.order_id, status, *facts, key + REVERSED_SUFFIX, is_part=True)
