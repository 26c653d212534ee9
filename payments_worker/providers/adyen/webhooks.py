"""Adyen's standard webhooks, which stand in for the inquiry that it does not have."""

import hmac
from base64 import b64encode

from msgspec import Struct, field

from ...domain.evidence import Answer, Status
from ...settings.values import reveal
from ..adapter import BadSignature, Callback
from ..payloads import read_callback_as
from ..replies import Unanswered
from .events import REVERSAL_SUFFIX, Item, read_event
from .settings import AdyenSettings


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
        for answer in _answers(item, settings)
    ]
    return Callback(answers, b"[accepted]")


def _is_signed(item: Item, keys: list[bytes]) -> bool:
    given = str(item.additional_data.get("hmacSignature")).encode()
    fields = (
        item.psp_reference,
        item.original_reference or "",
        item.merchant_account_code,
        item.merchant_reference or "",
        f"{item.amount.value}:{item.amount.currency}" if item.amount else ":",
        item.event_code,
        item.success,
    )
    expected = (b64encode(hmac.digest(key, ":".join(fields).encode(), "sha256")) for key in keys)
    return any(hmac.compare_digest(given, each) for each in expected)


def _answers(item: Item, settings: AdyenSettings) -> list[Answer]:
    try:
        return read_event(item, settings)
    except Unanswered as error:
        # Refusing the webhook would hold up every one queued behind it.
        return [Answer(Status.HINT, reason=str(error))]
