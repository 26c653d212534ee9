"""Captures and voids. Neither makes an object of its own, so each is read from its PaymentIntent."""

from collections.abc import Mapping

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import Kind
from ...transport.messages import Operation, Reply
from ..facts import TransactionFacts
from ..movements import operation_refused
from ..payloads import read_as
from ..replies import Unanswered, segment
from .api import Api
from .finding import find_operated_intent
from .objects import UNITS, Intent

HOLD_KINDS = (Kind.CAPTURE, Kind.VOID)

_NOT_HELD = ("requires_payment_method", "requires_confirmation", "requires_action", "processing")


def inquire_hold(api: Api, operation: TransactionFacts) -> Operation[Answer]:
    intent = yield from find_operated_intent(api, operation)
    if intent.status not in ("succeeded", "canceled", "requires_capture", *_NOT_HELD):
        return no_answer("a status that we do not know")
    return _void_answer(intent) if operation.kind is Kind.VOID else _capture_answer(intent)


def send_hold(api: Api, operation: TransactionFacts, form: Mapping[str, str]) -> Operation[Answer | Reply]:
    """The reply itself, if it is an error."""
    intent = yield from find_operated_intent(api, operation)
    amount = UNITS.to_provider(operation.amount_minor, operation.currency)
    is_void = operation.kind is Kind.VOID
    is_part_of_hold = intent.status == "requires_capture" and amount != intent.amount_uncaptured
    if intent.currency.upper() != operation.currency or (is_void and is_part_of_hold):
        return no_answer("the PaymentIntent holds another amount")
    # A resend must equal the original, which may have left the amount out to capture it all.
    if not is_void and ("amount_to_capture" in form or amount != intent.amount):
        form = {**form, "amount_to_capture": str(amount)}
    path = f"payment_intents/{segment(intent.id)}/{'cancel' if is_void else 'capture'}"
    reply = yield api.post(path, operation.idempotency_key, form)
    if reply.status != 200:
        return reply
    after = read_as(reply, Intent)
    if after.id != intent.id:
        raise Unanswered("the reply is about another PaymentIntent")
    if is_void:
        return _void_answer(after)
    # The PaymentIntent shows only the total of its captures, but this reply is to ours.
    return _done(after, amount) if after.is_captured or after.amount_received else after.processing()


def _capture_answer(intent: Intent) -> Answer:
    if intent.status == "succeeded":
        return _done(intent, intent.amount_received or intent.amount)
    if intent.amount_received:
        reason = "it is captured in parts, so only a resend can tell whether this is one"
        return Answer(Status.PROCESSING, provider_reference=intent.id, awaits_send=True, reason=reason)
    if intent.status == "canceled":
        return operation_refused(intent.status, intent.id)
    return intent.processing() if intent.status == "processing" else Answer(Status.NOT_FOUND)


def _void_answer(intent: Intent) -> Answer:
    if intent.status == "canceled":
        return _done(intent, intent.amount_uncaptured)
    if intent.status == "succeeded":
        return operation_refused("charge_already_captured", intent.id)
    return Answer(Status.NOT_FOUND)


def _done(intent: Intent, amount: int) -> Answer:
    return Answer(Status.SUCCESS, *intent.money(amount), intent.id)
