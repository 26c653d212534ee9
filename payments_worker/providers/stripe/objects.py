"""Stripe's objects, and what their states mean."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Generic, TypeVar

from msgspec import Struct

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import DeclineClass
from ..declines import declined
from ..movements import operation_refused
from ..payloads import Units
from .errors import DECLINES, Error

T = TypeVar("T")

UNITS = Units(ISK=2, UGX=2, MGA=0)

# The metadata key that marks a refund as our reversal of the transaction that it names.
REVERSES = "payments_worker_reverses"

# How long we let a bank debit stay in processing, weekends and holidays included.
_DEBIT_DAYS = {"sepa_debit": 21, "bacs_debit": 12, "acss_debit": 10, "us_bank_account": 8, "au_becs_debit": 7}
# A payout's arrival date is the start of a day, and an estimate.
_PAYOUT_MARGIN = timedelta(days=2)


class Listing(Struct, Generic[T]):
    data: list[T]
    has_more: bool


class Movement(Struct):
    """What PaymentIntents, charges, refunds, disputes and payouts have in common."""

    id: str
    amount: int
    currency: str
    status: str
    metadata: dict[str, str] | None = None
    created: int = 0

    def tag(self, key: str) -> str | None:
        return (self.metadata or {}).get(key)

    @property
    def has_failed(self) -> bool:
        return self.status in ("failed", "canceled")

    def money(self, amount: int | None = None) -> tuple[int, str]:
        return UNITS.to_minor(self.amount if amount is None else amount, self.currency), self.currency.upper()

    def processing(self) -> Answer:
        return Answer(Status.PROCESSING, provider_reference=self.id, code=self.status)


class MethodDetails(Struct):
    type: str | None = None


class Charge(Movement):
    amount_captured: int | None = None
    # Counts refunds that are still pending.
    amount_refunded: int = 0
    disputed: bool = False
    payment_method_details: MethodDetails | None = None

    @property
    def amount_taken(self) -> int:
        return self.amount_captured or self.amount


class Intent(Movement):
    amount_capturable: int | None = None
    amount_received: int | None = None
    application_fee_amount: int | None = None
    transfer_data: dict[str, Any] | None = None
    last_payment_error: Error | None = None
    latest_charge: str | Charge | None = None

    @property
    def charge(self) -> Charge | None:
        return self.latest_charge if isinstance(self.latest_charge, Charge) else None

    @property
    def has_failed(self) -> bool:
        return self.answer({}).status is Status.FAILED

    @property
    def is_captured(self) -> bool:
        """A cancel between several captures lets go only of what was still held."""
        return self.status == "succeeded" or (self.status == "canceled" and bool(self.amount_received))

    @property
    def amount_uncaptured(self) -> int:
        return self.amount - (self.amount_received or 0)

    def answer(self, overrides: Mapping[str, DeclineClass]) -> Answer:
        """Its own state; a refund or a dispute leaves that as it was."""
        received = self.amount_received or 0
        if self.is_captured:
            answer = Answer(Status.SUCCESS, *self.money(), self.id, captured=True)
            answer.paid_minor = self.money(received)[0] if received not in (0, self.amount) else None
            return answer
        match self.status:
            case "requires_capture":
                approved = self.money(self.amount_capturable + received if self.amount_capturable else None)
                return Answer(Status.SUCCESS, *approved, self.id, captured=False)
            case "requires_payment_method" if self.last_payment_error:
                return self.last_payment_error.as_decline(overrides, self.id)
            case "requires_payment_method" | "requires_confirmation" | "requires_action" | "processing":
                return self.processing()
            case "canceled" if self.charge and self.charge.status == "succeeded":
                return Answer(Status.REVERSED, provider_reference=self.id)
            case "canceled":
                return declined(self.status, overrides, table=DECLINES, provider_reference=self.id)
        return no_answer("a status that we do not know")

    def processing(self) -> Answer:
        answer = super().processing()
        details = self.charge.payment_method_details if self.charge else None
        if self.status == "processing" and details and details.type in _DEBIT_DAYS:
            answer.expected_within_seconds = timedelta(days=_DEBIT_DAYS[details.type]).total_seconds()
        return answer


class Refund(Movement):
    payment_intent: str | None = None
    failure_reason: str | None = None

    def answer(self, overrides: Mapping[str, DeclineClass]) -> Answer:
        match self.status:
            case "succeeded":
                return Answer(Status.SUCCESS, *self.money(), self.payment_intent, movement_id=self.id)
            case "pending" | "requires_action":
                return self.processing()
            case "failed" | "canceled":
                return operation_refused(self.failure_reason or self.status, self.payment_intent, self.id)
        return no_answer("a status that we do not know")

    def processing(self) -> Answer:
        return Answer(Status.PROCESSING, None, None, self.payment_intent, self.status, movement_id=self.id)

    def as_return(self) -> Answer:
        """What it says of its charge, once it has ended."""
        return Answer(
            Status.REVERSED, *self.money(), self.payment_intent, movement_id=self.id, undone=self.has_failed
        )


class BalanceChange(Struct):
    amount: int


class Dispute(Movement):
    """Also a bank's return of a debit that had succeeded, which is lost from the start."""

    balance_transactions: list[BalanceChange] = []

    @property
    def is_open(self) -> bool:
        return self.status not in ("won", "lost", "warning_closed", "prevented")

    @property
    def is_lost(self) -> bool:
        # One that is prevented was either blocked, or settled by paying the customer.
        was_paid_out = sum(each.amount for each in self.balance_transactions) < 0
        return self.status == "lost" or (self.status == "prevented" and was_paid_out)

    def as_return(self, intent_id: str) -> Answer:
        return Answer(Status.RETURNED, *self.money(), intent_id, movement_id=self.id, undone=not self.is_lost)


class Payout(Movement):
    failure_code: str | None = None
    arrival_date: int | None = None
    reversed_by: str | None = None

    def answer(self, overrides: Mapping[str, DeclineClass]) -> Answer:
        match self.status:
            case "paid" if self.reversed_by:
                return Answer(Status.REVERSED, provider_reference=self.id)
            case "paid":
                return Answer(Status.SUCCESS, *self.money(), self.id)
            case "pending" | "in_transit":
                return self.processing()
            case "failed" | "canceled":
                code = self.failure_code or self.status
                return declined(code, overrides, table=DECLINES, provider_reference=self.id)
        return no_answer("a status that we do not know")

    def processing(self) -> Answer:
        answer = super().processing()
        if self.arrival_date:
            answer.expected_within_seconds = self.arrival_date - self.created + _PAYOUT_MARGIN.total_seconds()
        return answer


class EventRequest(Struct):
    idempotency_key: str | None = None


class PastEvent(Struct):
    id: str
    request: EventRequest | None = None
