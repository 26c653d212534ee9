"""Stripe's errors. A code that is not named here is about our request or the account, not the payment."""

from collections.abc import Mapping

from msgspec import Struct

from ...domain.evidence import Answer
from ...domain.model import DeclineClass
from ..declines import MASTERCARD_ADVICE, decline_table, declined

DECLINES = decline_table(
    hard="""incorrect_number invalid_number lost_card pickup_card stolen_card revocation_of_authorization
        revocation_of_all_authorizations highest_risk_level transaction_not_allowed fraudulent
        merchant_blacklist invalid_account restricted_card stop_payment_order do_not_try_again
        account_closed account_frozen no_account invalid_account_number debit_not_authorized
        bank_account_restricted bank_account_unusable payment_method_bank_account_blocked""",
    customer_action="""authentication_required payment_intent_authentication_failure expired_card
        incorrect_cvc invalid_cvc incorrect_zip incorrect_address invalid_expiry_month invalid_expiry_year
        call_issuer refer_to_customer canceled payment_intent_action_required payment_intent_mandate_invalid
        payment_intent_payment_attempt_expired payment_method_customer_decline bank_account_unverified
        india_recurring_payment_mandate_canceled payment_intent_unexpected_state""",
)
_ADVICE = {"do_not_try_again": DeclineClass.HARD, "confirm_card_data": DeclineClass.CUSTOMER_ACTION}

REFUND_REFUSALS = frozenset({"charge_disputed", "refund_disputed_payment", "charge_not_refundable"})

# Definite for the request that gets one. An earlier request may have succeeded, and so have caused it.
REFUSALS = REFUND_REFUSALS | {
    "amount_too_large",
    "amount_too_small",
    "balance_insufficient",
    "bank_account_restricted",
    "bank_account_unusable",
    "bank_account_unverified",
    "capture_charge_authorization_expired",
    "capture_unauthorized_payment",
    "charge_already_captured",
    "charge_already_refunded",
    "charge_exceeds_source_limit",
    "charge_exceeds_transaction_limit",
    "charge_expired_for_capture",
    "instant_payouts_limit_exceeded",
    "instant_payouts_unsupported",
    "payment_intent_action_required",
    "payment_intent_mandate_invalid",
    "payment_intent_unexpected_state",
    "payment_method_bank_account_blocked",
    "payouts_limit_exceeded",
    "payouts_not_allowed",
}


class Identified(Struct):
    id: str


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
