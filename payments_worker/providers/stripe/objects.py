"""Stripe's objects, and what their states mean."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from msgspec import Struct

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import DeclineClass
from ..cancels import refund_refused
from ..declines import MASTERCARD_ADVICE, decline_table, declined
from ..payloads import Units

T = TypeVar("T")

UNITS = Units(ISK=2, UGX=2, MGA=0)

# The metadata key that marks a refund as our reversal of the transaction that it names.
REVERSES = "payments_worker_reverses"

DECLINES = decline_table(
    hard="""incorrect_number invalid_number lost_card pickup_card stolen_card revocation_of_authorization
        revocation_of_all_authorizations highest_risk_level transaction_not_allowed fraudulent
        merchant_blacklist invalid_account restricted_card stop_payment_order do_not_try_again
        account_closed account_frozen no_account invalid_account_number""",
    customer_action="""authentication_required payment_intent_authentication_failure expired_card
        incorrect_cvc invalid_cvc incorrect_zip call_issuer canceled""",
)
_ADVICE = {"do_not_try_again": DeclineClass.HARD, "confirm_card_data": DeclineClass.CUSTOMER_ACTION}


class Identified(Struct):
    id: str


class Listing(Struct, Generic[T]):
    data: list[T]
    has_more: bool


class Error(Struct):
    type: str | None = None
    code: str | None = None
    decline_code: str | None = None
    advice_code: str | None = None
    network_advice_code: str | None = None
    payment_intent: Identified | None = None

    def as_decline(self, overrides: Mapping[str, DeclineClass], intent_id: str | None) -> Answer:
        code = self.decline_code or self.code
        answer = declined(code, overrides, table=DECLINES, provider_reference=intent_id)
        # The network's advice code is Mastercard's only on Mastercard, so it may delay but never reclass.
        answer.retry_after_seconds = MASTERCARD_ADVICE.get(self.network_advice_code or "", (None, None))[1]
        if answer.decline_class is not DeclineClass.HARD:
            answer.decline_class = _ADVICE.get(self.advice_code or "", answer.decline_class)
        return answer


class ErrorBody(Struct):
    error: Error


class Movement(Struct):
    """What PaymentIntents, charges, refunds and payouts have in common."""

    id: str
    amount: int
    currency: str
    status: str
    metadata: dict[str, str] | None = None

    def tag(self, key: str) -> str | None:
        return (self.metadata or {}).get(key)

    @property
    def has_failed(self) -> bool:
        return self.status in ("failed", "canceled")

    def success(self, *, amount: int | None = None, captured: bool | None = None) -> Answer:
        amount_minor = UNITS.to_minor(amount or self.amount, self.currency)
        return Answer(Status.SUCCESS, amount_minor, self.currency.upper(), self.id, captured=captured)

    def processing(self) -> Answer:
        return Answer(Status.PROCESSING, provider_reference=self.id, code=self.status)


class Charge(Movement):
    amount_captured: int | None = None
    # Counts refunds that are still pending.
    amount_refunded: int = 0

    @property
    def amount_taken(self) -> int:
        return self.amount_captured or self.amount


class Intent(Movement):
    amount_capturable: int | None = None
    last_payment_error: Error | None = None
    latest_charge: str | Charge | None = None

    @property
    def charge(self) -> Charge | None:
        return self.latest_charge if isinstance(self.latest_charge, Charge) else None

    @property
    def has_failed(self) -> bool:
        return self.answer({}).status is Status.FAILED

    def answer(self, overrides: Mapping[str, DeclineClass]) -> Answer:
        """Its own state; a refund leaves that as it was."""
        match self.status:
            case "succeeded":
                return self.success(captured=True)
            case "requires_capture":
                return self.success(amount=self.amount_capturable, captured=False)
            case "requires_payment_method" if self.last_payment_error:
                return self.last_payment_error.as_decline(overrides, self.id)
            case "requires_payment_method" | "requires_confirmation" | "requires_action" | "processing":
                return self.processing()
            case "canceled" if self.charge and self.charge.status == "succeeded":
                return Answer(Status.REVERSED, provider_reference=self.id)
            case "canceled":
                return declined(self.status, overrides, table=DECLINES, provider_reference=self.id)
        return no_answer("a status that we do not know")


class Refund(Movement):
    failure_reason: str | None = None

    def answer(self, overrides: Mapping[str, DeclineClass]) -> Answer:
        match self.status:
            case "succeeded":
                return self.success()
            case "pending" | "requires_action":
                return self.processing()
            case "failed" | "canceled":
                return refund_refused(self.failure_reason or self.status, self.id)
        return no_answer("a status that we do not know")


class Payout(Movement):
    failure_code: str | None = None

    def answer(self, overrides: Mapping[str, DeclineClass]) -> Answer:
        match self.status:
            case "paid":
                return self.success()
            case "pending" | "in_transit":
                return self.processing()
            case "failed" | "canceled":
                code = self.failure_code or self.status
                return declined(code, overrides, table=DECLINES, provider_reference=self.id)
        return no_answer("a status that we do not know")
