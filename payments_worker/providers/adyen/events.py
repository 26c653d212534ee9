"""What each of Adyen's events says.

A modification's webhook has the reference that its request had, or else the payment's. Nothing in it tells
which, so it gives one answer for an operation and one for a charge, and the one of the right kind applies.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ...domain.evidence import Answer, Status
from ...domain.model import DeclineClass, Kind
from ..movements import as_separate, operation_refused
from .objects import REFUSAL_CODES, Amount, refused
from .settings import AdyenSettings

# Ends the reference of our reversals, to tell their webhooks from those of the gateway's own requests.
REVERSAL_SUFFIX = "/pw-undo"

_OPERATIONS = {
    "CAPTURE": (Kind.CAPTURE,),
    "REFUND": (Kind.REFUND,),
    "CANCELLATION": (Kind.VOID,),
    "TECHNICAL_CANCEL": (Kind.VOID,),
    "CANCEL_OR_REFUND": (Kind.VOID, Kind.REFUND),
}
_LATE_FAILURES = {
    "CAPTURE_FAILED": Kind.CAPTURE,
    "REFUND_FAILED": Kind.REFUND,
    "REFUNDED_REVERSED": Kind.REFUND,
}
# A dispute's events share one pspReference. After a defence the issuer can go on, which is a second round.
_SECOND_ROUND = ":2"
_DISPUTE_OPENINGS = {
    "NOTIFICATION_OF_CHARGEBACK": "",
    "PREARBITRATION_OPEN": _SECOND_ROUND,
    "SCHEME_ARBITRATION": _SECOND_ROUND,
}
_DISPUTE_WINS = {
    "ISSUER_RESPONSE_TIMEFRAME_EXPIRED",
    "PREARBITRATION_WON",
    "PREARBITRATION_ISSUER_WITHDRAWN",
    "SCHEME_ARBITRATION_WON",
}


class Item(Struct, rename="camel"):
    event_code: str
    success: str
    psp_reference: str = ""
    original_reference: str | None = None
    merchant_account_code: str = ""
    merchant_reference: str | None = None
    amount: Amount | None = None
    reason: str | None = None
    additional_data: dict[str, Any] = {}

    @property
    def payment(self) -> str:
        """The payment's pspReference. An event that is no modification has it as its own."""
        return self.original_reference or self.psp_reference

    @property
    def is_our_reversal(self) -> bool:
        return (self.merchant_reference or "").endswith(REVERSAL_SUFFIX)

    def movement(self, status: Status, suffix: str = "") -> Answer:
        if self.amount is None:
            return Answer(Status.HINT, reason="the webhook has no amount")
        money = self.amount.minor, self.amount.currency
        return Answer(status, *money, self.payment, movement_id=self.psp_reference + suffix)


def read_event(item: Item, settings: AdyenSettings) -> list[Answer]:
    if item.success not in ("true", "false"):
        return []
    of_charge = _of_outcome(item, settings) or _of_modification(item, settings) or _of_dispute(item)
    answers = [as_separate(replace(each, kind=Kind.CHARGE)) for each in of_charge]
    return answers if item.is_our_reversal else answers + _of_operation(item)


def _of_outcome(item: Item, settings: AdyenSettings) -> list[Answer]:
    event = item.event_code
    match event, item.success:
        case "AUTHORISATION", "true":
            approval = item.movement(Status.SUCCESS)
            return [replace(approval, movement_id=None, captured=settings.captured)]
        case "AUTHORISATION", "false":
            code = REFUSAL_CODES.get((item.reason or "").lower())
            return [refused(code, item.additional_data, item.payment, settings.decline_codes)]
        case ("AUTORESCUE", "false") | ("CANCEL_AUTORESCUE" | "OFFER_CLOSED", "true"):
            # Not soft: Adyen has used up the retries, or the merchant or the customer gave up.
            decline_class = (
                DeclineClass.HARD if item.reason == "fraudDecline" else DeclineClass.CUSTOMER_ACTION
            )
            return [Answer(Status.FAILED, None, None, item.payment, event, decline_class)]
    return []


def _of_modification(item: Item, settings: AdyenSettings) -> list[Answer]:
    event = item.event_code
    refusal = Answer(Status.NOT_REVERSIBLE, provider_reference=item.original_reference or None, code=event)
    match event, item.success:
        case ("TECHNICAL_CANCEL" | "CANCEL_OR_REFUND", "false"):
            return [refusal]
        case "REFUND", "false" if item.is_our_reversal:
            return [refusal]
        case "EXPIRE", "true" if item.amount and item.amount.value:
            return [_release(item)]
        # A cancel that names no payment found none, and the payment may yet arrive.
        case _ if not item.original_reference:
            return []
        case "CAPTURE", "true":
            return [replace(item.movement(Status.SUCCESS), captured=True)]
        case "CAPTURE_FAILED", "true":
            undone = replace(item.movement(Status.SUCCESS), undone=True, code=event)
            if settings.captured is False:
                return [undone]
            # Its authorisation counted as taken. It may still hold the money, so this invites no new attempt.
            return [
                undone,
                Answer(Status.FAILED, None, None, item.payment, event, DeclineClass.CUSTOMER_ACTION),
            ]
        case "CANCELLATION" | "TECHNICAL_CANCEL", "true":
            return [_release(item)]
        case "CANCEL_OR_REFUND", "true":
            # It returns all that is left, whatever amount it shows.
            return [Answer(Status.REVERSED, None, None, item.payment, event, movement_id=item.psp_reference)]
        case "REFUND", "true":
            return [item.movement(Status.REVERSED)]
        case "REFUND_FAILED" | "REFUNDED_REVERSED", "true":
            undone = replace(item.movement(Status.REVERSED), undone=True, code=event)
            return [undone, refusal] if item.is_our_reversal else [undone]
    return []


def _release(item: Item) -> Answer:
    """What was still held is let go. Anything that was captured stays."""
    if item.amount is None or not item.amount.value:
        return Answer(Status.REVERSED, provider_reference=item.payment, code=item.event_code, captured=False)
    return replace(item.movement(Status.REVERSED), code=item.event_code, captured=False)


def _of_dispute(item: Item) -> list[Answer]:
    def dispute(suffix: str, *, is_open: bool) -> Answer:
        movement_id = item.psp_reference + suffix
        return Answer(Status.HINT, None, None, item.payment, event, disputed=is_open, movement_id=movement_id)

    event = item.event_code
    if item.success != "true":
        return []
    if event in _DISPUTE_OPENINGS:
        return [dispute(_DISPUTE_OPENINGS[event], is_open=True)]
    if event in _DISPUTE_WINS:
        return [dispute("", is_open=False), dispute(_SECOND_ROUND, is_open=False)]
    if event == "CHARGEBACK":
        return [item.movement(Status.RETURNED)]
    if event == "CHARGEBACK_REVERSED":
        return [replace(item.movement(Status.RETURNED), undone=True), dispute("", is_open=False)]
    if event == "SECOND_CHARGEBACK":
        return [item.movement(Status.RETURNED, _SECOND_ROUND), dispute(_SECOND_ROUND, is_open=False)]
    return []


def _of_operation(item: Item) -> list[Answer]:
    event, has_worked = item.event_code, item.success == "true"
    failure = operation_refused(event, item.original_reference or None, item.psp_reference)
    if event in _LATE_FAILURES and has_worked:
        return [replace(failure, kind=_LATE_FAILURES[event])]
    if event == "POSTPONED_REFUND" and has_worked:
        return [Answer(Status.PROCESSING, code=event, kind=Kind.REFUND)]
    if event not in _OPERATIONS or (has_worked and not item.original_reference):
        return []
    answer = item.movement(Status.SUCCESS) if has_worked else failure
    return [replace(answer, kind=kind) for kind in _OPERATIONS[event]]
