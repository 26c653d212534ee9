"""PortOne's error types. One that is not named here says nothing of the payment."""

from ...domain.model import DeclineClass
from ...transport.messages import Reply
from ..declines import decline_table

# These errors are definite for the request that gets one. A look-up says what became of an earlier one.
CHARGE_REFUSALS = decline_table(
    customer_action="""BILLING_KEY_NOT_FOUND BILLING_KEY_ALREADY_DELETED INVALID_PAYMENT_TOKEN
        PROMOTION_PAY_METHOD_DOES_NOT_MATCH"""
) | dict.fromkeys(
    [
        "MAX_TRANSACTION_COUNT_REACHED",
        "CHANNEL_NOT_FOUND",
        "DISCOUNT_AMOUNT_EXCEEDS_TOTAL_AMOUNT",
        "SUM_OF_PARTS_EXCEEDS_TOTAL_AMOUNT",
    ],
    DeclineClass.SOFT,
)
ALREADY_SENT = ("ALREADY_PAID", "PAYMENT_SCHEDULE_ALREADY_EXISTS")
KEY_IN_USE = "IDEMPOTENCY_OUTSTANDING_REQUEST"
# For a decline that the gateway passes on. These others do not say whether money moved.
DECLINES = CHARGE_REFUSALS | dict.fromkeys(["PG_PROVIDER", KEY_IN_USE, *ALREADY_SENT])
OPERATION_REFUSALS = {
    "PAYMENT_NOT_PAID",
    "PAYMENT_ALREADY_CANCELLED",
    "MAX_CANCEL_COUNT_REACHED",
    "CANCELLABLE_AMOUNT_CONSISTENCY_BROKEN",
    "CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT",
    "CANCEL_TAX_AMOUNT_EXCEEDS_CANCELLABLE_TAX_AMOUNT",
    "CANCEL_TAX_FREE_AMOUNT_EXCEEDS_CANCELLABLE_TAX_FREE_AMOUNT",
    "SUM_OF_PARTS_EXCEEDS_CANCEL_AMOUNT",
    "NEGATIVE_PROMOTION_ADJUSTED_CANCEL_AMOUNT",
    "PROMOTION_DISCOUNT_RETAIN_OPTION_SHOULD_NOT_BE_CHANGED",
}
# Our reversal would be the same each time. But what is not paid yet may be paid by the next try.
REVERSAL_REFUSALS = (OPERATION_REFUSALS | {"INVALID_REQUEST", "FORBIDDEN"}) - {"PAYMENT_NOT_PAID"}


def is_fault(reply: Reply, code: str) -> bool:
    """The error is about PortOne or our secret, so a look-up would add nothing."""
    # PG_PROVIDER is a 502 for a plain decline and for a fault alike: the payment tells them apart.
    return code != "PG_PROVIDER" and (reply.status == 401 or not 400 <= reply.status < 500)
