"""Stripe's events."""

import hmac
import re
import time
from collections.abc import Iterable

from msgspec import Raw, Struct

from ...domain.evidence import Answer, Status
from ...settings.values import reveal
from ..adapter import BadSignature, Callback
from ..payloads import read_callback_as
from ..replies import Unanswered
from .objects import REVERSES, Intent, Movement, Payout, Refund
from .settings import StripeSettings

_TOLERANCE_SECONDS = 300
_SUBJECTS: dict[str, type[Movement]] = {
    "payment_intent": Intent,
    "refund": Refund,
    "charge.refund": Refund,
    "payout": Payout,
}


class Data(Struct):
    object: Raw


class Event(Struct):
    type: str
    data: Data
    livemode: bool | None = None
    account: str | None = None


def is_signed(secrets: Iterable[str], header: str, body: bytes, now: float) -> bool:
    timestamp = re.search(r"(?:^|,)t=([0-9]{1,12})(?:,|$)", header)
    if not timestamp or abs(now - int(timestamp[1])) > _TOLERANCE_SECONDS:
        return False
    signed = timestamp[1].encode() + b"." + body
    expected = [hmac.digest(secret.encode(), signed, "sha256").hex() for secret in secrets]
    given = re.findall(r"(?:^|,)v1=([0-9a-f]{64})(?=,|$)", header)
    return any(hmac.compare_digest(ours, theirs) for ours in expected for theirs in given)


def read_webhook(settings: StripeSettings, signature: str, body: bytes) -> Callback:
    if not is_signed(reveal(settings.callback_secret), signature, body, time.time()):
        raise BadSignature
    event = read_callback_as(body, Event)
    # An endpoint for connected accounts gets their test events too.
    if event.livemode is False and "_live_" in reveal(settings.api_key)[0]:
        return Callback([])
    if (found := _subject(event)) is None:
        return Callback([])
    reversed_id = found.tag(REVERSES)
    reference = reversed_id or found.tag(settings.reference_key)
    if not reference:
        return Callback([])
    # Another account can write any reference into its own metadata.
    if event.account not in (None, settings.account):
        return Callback([(reference, Answer(Status.HINT))])
    answers = [_of_reversal(found)] if reversed_id else _answers(found, settings)
    return Callback([(reference, answer) for answer in answers])


def _subject(event: Event) -> Movement | None:
    shape = Movement if event.type == "charge.refunded" else _SUBJECTS.get(event.type.rpartition(".")[0])
    return read_callback_as(event.data.object, shape) if shape else None


def _of_reversal(refund: Movement) -> Answer:
    if refund.has_failed:
        return Answer(Status.NOT_REVERSIBLE, code=refund.status)
    # Only an inquiry can see whether the charge's refunds now add up.
    return Answer(Status.HINT)


def _answers(found: Movement, settings: StripeSettings) -> list[Answer]:
    """Events come in any order, so only a state that cannot change is believed. Of any other, we ask."""
    hint = Answer(Status.HINT)
    if not isinstance(found, Intent | Refund | Payout):
        return [hint]
    try:
        answer = found.answer(settings.decline_codes)
    except Unanswered as error:
        return [Answer(Status.HINT, reason=str(error))]
    if isinstance(found, Intent):
        # A declined PaymentIntent can be confirmed again.
        return [answer if answer.status is Status.SUCCESS else hint]
    # A refund or a payout can fail after it has succeeded. Passing on its id spares the inquiry a list.
    return [answer] if answer.status is Status.FAILED else [found.processing(), hint]
