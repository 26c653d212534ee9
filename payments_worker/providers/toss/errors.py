"""Toss's error codes. One that is not named here says nothing of the payment."""

from ...domain.evidence import Answer, NoAnswerCause
from ...domain.model import DeclineClass
from ...transport.messages import Reply
from ..declines import decline_table
from ..replies import http_error


def _codes(text: str) -> frozenset[str]:
    return frozenset(text.split())


NOT_FOUND = _codes("NOT_FOUND_PAYMENT NOT_FOUND")
BAD_CREDENTIAL = _codes("UNAUTHORIZED_KEY INVALID_API_KEY INCORRECT_BASIC_AUTH_FORMAT INSECURE_KEY_USAGE")
KEY_IN_USE = _codes("IDEMPOTENT_REQUEST_PROCESSING ALREADY_PROCESSING_REQUEST")
ALREADY_SENT = _codes("ALREADY_PROCESSED_PAYMENT DUPLICATED_ORDER_ID")
ALREADY_CANCELLED = _codes("ALREADY_CANCELED_PAYMENT ALREADY_REFUND_PAYMENT")
CANCEL_REFUSED = _codes(
    """NOT_CANCELABLE_PAYMENT NOT_CANCELABLE_PAYMENT_FOR_DORMANT_USER NOT_CANCELABLE_AMOUNT
    EXCEED_MAX_REFUND_DUE EXCEED_CANCEL_LIMIT EXCEED_CANCEL_AMOUNT_DISCOUNT_AMOUNT REFUND_REJECTED
    NOT_ALLOWED_PARTIAL_REFUND NOT_ALLOWED_PARTIAL_REFUND_WAITING_DEPOSIT NOT_MATCHES_REFUNDABLE_AMOUNT
    INVALID_REFUND_ACCOUNT_INFO INVALID_REFUND_ACCOUNT_NUMBER INVALID_BANK FORBIDDEN_BANK_REFUND_REQUEST"""
)

# The card company's or the bank's own answer about this order.
ISSUER_DECLINES = decline_table(
    hard="INVALID_STOPPED_CARD INVALID_CARD_LOST_OR_STOLEN INVALID_CARD_NUMBER",
    customer_action="""INVALID_CARD_EXPIRATION INVALID_PASSWORD INVALID_REJECT_CARD EXCEED_MAX_AUTH_COUNT
        FDS_ERROR EXPIRED""",
) | dict.fromkeys(
    _codes(
        """REJECT_CARD_PAYMENT REJECT_ACCOUNT_PAYMENT REJECT_CARD_COMPANY NOT_AVAILABLE_BANK
        NOT_AVAILABLE_PAYMENT EXCEED_MAX_DAILY_PAYMENT_COUNT EXCEED_MAX_ONE_DAY_AMOUNT"""
    ),
    DeclineClass.SOFT,
)

# Definite for the request that gets one. An earlier request may have paid the order, and so have caused it.
_CHARGE_REFUSALS = decline_table(
    customer_action="""ALREADY_REMOVED_BILLING_KEY NOT_FOUND_BILLING INVALID_BILL_KEY_REQUEST
        INVALID_BILLING_AUTH NOT_MATCHES_CUSTOMER_KEY NOT_FOUND_PAYMENT_SESSION PAY_PROCESS_ABORTED
        INVALID_AUTHORIZE_AUTH INVALID_CARD_PASSWORD INVALID_CARD_IDENTITY INVALID_BIRTH_DAY_FORMAT
        INVALID_ACCOUNT_INFO_RE_REGISTER REJECT_TOSSPAY_INVALID_ACCOUNT RESTRICTED_TRANSFER_ACCOUNT
        NOT_ALLOWED_POINT_USE NOT_SUPPORTED_CARD_TYPE EXCEED_MAX_CARD_INSTALLMENT_PLAN
        INVALID_CARD_INSTALLMENT_PLAN NOT_SUPPORTED_INSTALLMENT_PLAN_CARD_OR_MERCHANT
        NOT_SUPPORTED_MONTHLY_INSTALLMENT_PLAN""",
) | dict.fromkeys(
    _codes(
        """BELOW_MINIMUM_AMOUNT EXCEED_MAX_AMOUNT EXCEED_MAX_PAYMENT_AMOUNT EXCEED_MAX_ONE_DAY_WITHDRAW_AMOUNT
        EXCEED_MAX_ONE_TIME_WITHDRAW_AMOUNT NOT_SUPPORTED_METHOD NOT_REGISTERED_CARD_COMPANY
        NOT_REGISTERED_BUSINESS NOT_FOUND_TERMINAL_ID INVALID_UNREGISTERED_SUBMALL"""
    ),
    DeclineClass.SOFT,
)

DECLINES = ISSUER_DECLINES | _CHARGE_REFUSALS


def unanswered(reply: Reply, code: str) -> Answer:
    answer = http_error(reply.status, code)
    answer.credential_refused = code in BAD_CREDENTIAL
    if code == "FORBIDDEN_CONSECUTIVE_REQUEST":
        answer.cause, answer.reason = NoAnswerCause.RATE_LIMITED, "asked too often"
        answer.retry_after_seconds = 1
    return answer


def is_fault(reply: Reply, code: str) -> bool:
    """The error is about Toss or our use of it, so a look-up would add nothing."""
    # PROVIDER_ERROR is a fault between Toss and the card company, although it comes as a 400.
    faults = {"PROVIDER_ERROR", "FORBIDDEN_CONSECUTIVE_REQUEST", *BAD_CREDENTIAL}
    return not 400 <= reply.status < 500 or reply.status == 401 or code in faults
