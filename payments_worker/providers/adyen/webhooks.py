"""Adyen's standard webhooks, which stand in for the inquiry that it does not have."""

import hmac
from base64 import b64encode
from typing import Any

from msgspec import Struct, field

from ...domain.evidence import Answer, Status
from ...domain.model import DeclineClass
from ...settings.values import reveal
from ..adapter import BadSignature, Callback
from ..cancels import refund_refused
from ..payloads import read_callback_as
from ..replies import Unanswered
from .objects import REFUSAL_CODES, Amount, refused
from .settings import AdyenSettings

# Ends the reference of our reversals, to tell their webhooks from those of the gateway's refunds.
REVERSAL_SUFFIX = "/pw-undo"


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
    def signed_text(self) -> bytes:
        fields = (
            self.psp_reference,
            self.original_reference or "",
            self.merchant_account_code,
            self.merchant_reference or "",
            f"{self.amount.value}:{self.amount.currency}" if self.amount else ":",
            self.event_code,
            self.success,
        )
        return ":".join(fields).encode()


class Envelope(Struct):
    item: Item = field(name="NotificationRequestItem")


class Webhook(Struct, rename="camel"):
    notification_items: list[Envelope]


def read_webhook(settings: AdyenSettings, body: bytes) -> Callback:
    items = [envelope.item for envelope in read_callback_as(body, Webhook).notification_items]
    keys = [bytes.fromhex(secret) for secret in reveal(settings.callback_secret)]
    if not items or not all(_is_signed(item, keys) for item in items):
        raise BadSignature
    answers = [
        (item.merchant_reference.removesuffix(REVERSAL_SUFFIX), answer)
        for item in items
        # A company's webhook carries all its merchant accounts, whose references may collide.
        if item.merchant_reference and item.merchant_account_code == settings.merchant_account
        if (answer := _answer(item, settings))
    ]
    return Callback(answers, b"[accepted]")


def _is_signed(item: Item, keys: list[bytes]) -> bool:
    given = str(item.additional_data.get("hmacSignature")).encode()
    expected = (b64encode(hmac.digest(key, item.signed_text, "sha256")) for key in keys)
    return any(hmac.compare_digest(given, each) for each in expected)


def _answer(item: Item, settings: AdyenSettings) -> Answer | None:
    event, payment = item.event_code, item.original_reference or None
    is_our_reversal = (item.merchant_reference or "").endswith(REVERSAL_SUFFIX)
    match event, item.success:
        case "AUTHORISATION", "true":
            return _success(item, settings.captured)
        case "AUTHORISATION", "false":
            code = REFUSAL_CODES.get((item.reason or "").lower())
            return refused(code, item.additional_data, item.psp_reference, settings.decline_codes)
        case "CAPTURE_FAILED", "true":
            # The authorisation may still hold the customer's money, so this must not invite another attempt.
            return Answer(Status.FAILED, None, None, payment, event, DeclineClass.CUSTOMER_ACTION)
        # A cancel that names no payment found none, and the payment may yet arrive.
        case "TECHNICAL_CANCEL" | "CANCELLATION" | "CANCEL_OR_REFUND", "true" if payment:
            return Answer(Status.REVERSED, provider_reference=payment, code=event)
        case "TECHNICAL_CANCEL" | "CANCEL_OR_REFUND", "false":
            return Answer(Status.NOT_REVERSIBLE, provider_reference=payment, code=event)
        case "REFUND", "true" if not is_our_reversal:
            return _success(item, None)
        case ("REFUND", "false") | ("REFUND_FAILED" | "REFUNDED_REVERSED", "true"):
            return Answer(Status.NOT_REVERSIBLE, code=event) if is_our_reversal else refund_refused(event)
    return None


def _success(item: Item, captured: bool | None) -> Answer:
    if item.amount is None:
        return Answer(Status.HINT)
    try:
        amount_minor = item.amount.minor
    except Unanswered as error:
        # Refusing the webhook would hold up every one queued behind it.
        return Answer(Status.HINT, reason=str(error))
    return Answer(Status.SUCCESS, amount_minor, item.amount.currency, item.psp_reference, captured=captured)
