"""Stripe's events."""

import hmac
import re
import time
from collections.abc import Iterable

from msgspec import Raw, Struct
from msgspec.structs import replace

from ...domain.evidence import Answer, Status
from ...domain.model import Kind
from ...settings.values import reveal
from ..adapter import BadSignature, Callback
from ..movements import as_separate
from ..payloads import read_callback_as
from ..replies import Unanswered
from .objects import REVERSES, Intent, Movement, Payout, Refund
from .settings import StripeSettings

_TOLERANCE_SECONDS = 300
# By the start of an event's type. A charge and a dispute only prompt an inquiry about the PaymentIntent.
_SUBJECTS: dict[str, tuple[type[Movement], Kind]] = {
    "payment_intent": (Intent, Kind.CHARGE),
    "charge": (Movement, Kind.CHARGE),
    "charge.dispute": (Movement, Kind.CHARGE),
    "refund": (Refund, Kind.REFUND),
    "charge.refund": (Refund, Kind.REFUND),
    "payout": (Payout, Kind.TRANSFER),
}
# The PaymentIntent's own event says the same.
_REPEATS = {"charge.succeeded", "charge.pending", "charge.captured"}


class Data(Struct):
    object: Raw = Raw()


class Event(Struct):
    type: str
    data: Data | None = None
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
    subject = _SUBJECTS.get(event.type.rpartition(".")[0])
    # A thin event has only its object's id, and so no reference of ours.
    if subject is None or event.type in _REPEATS or not (event.data and event.data.object):
        return Callback([])
    shape, kind = subject
    found = read_callback_as(event.data.object, shape)
    reversed_id = found.tag(REVERSES)
    reference = reversed_id or found.tag(settings.reference_key)
    if not reference:
        return Callback([])
    # Another account can write any reference into its own metadata.
    if event.account not in (None, settings.account):
        return Callback([(reference, Answer(Status.HINT))])
    if reversed_id:
        return Callback([(reference, replace(each, kind=Kind.CHARGE)) for each in _of_reversal(found)])
    return Callback([(reference, replace(each, kind=kind)) for each in _answers(found, settings)])


def _of_reversal(refund: Movement) -> list[Answer]:
    # Only an inquiry can see what the charge's refunds now add up to.
    refusals = [Answer(Status.NOT_REVERSIBLE, code=refund.status)] if refund.has_failed else []
    return [*refusals, Answer(Status.HINT)]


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
        return [as_separate(answer) if answer.status is Status.SUCCESS else hint]
    if isinstance(found, Refund) and found.has_failed:
        return [answer]
    # Either can fail after it has succeeded, and a payout that does is a return, not a decline.
    # Passing on the id spares the inquiry a long list.
    return [found.processing(), hint]
