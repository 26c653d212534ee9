"""Undoes a PaymentIntent: a cancel until it is captured, a refund afterwards."""

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import State
from ...transport.messages import Operation
from ..facts import TransactionFacts
from ..payloads import read_as, read_error, reversal_key
from ..replies import segment
from .api import Api
from .charges import charge_answer, refund_status
from .errors import REFUND_REFUSALS, ErrorBody
from .finding import checked, find_intents, read_intent
from .objects import REVERSES, Intent, Refund


def reverse_charge(api: Api, transaction: TransactionFacts) -> Operation[Answer]:
    """Undoes the PaymentIntent in `provider_reference`. If that never paid, it undoes the one that did."""
    intents = yield from find_intents(api, transaction)
    standing = [each for each in intents if not each.has_failed]
    if len(standing) > 1:
        return no_answer("several PaymentIntents carry this reference, and none was named")
    if not intents:
        return Answer(Status.NOT_FOUND)
    return (yield from _reverse_intent(api, transaction, (standing or intents)[0]))


def _reverse_intent(api: Api, transaction: TransactionFacts, intent: Intent) -> Operation[Answer]:
    if transaction.state is State.SUCCESS and intent.has_failed:
        return no_answer("the PaymentIntent that we found is not the one that succeeded")
    # Stripe returns no more than it took, so each try can have a key that holds no stored 500.
    try_number = transaction.reversals_sent
    if intent.status not in ("succeeded", "canceled"):
        key = reversal_key(transaction, f"cancel {try_number}")
        reply = yield api.post(f"payment_intents/{segment(intent.id)}/cancel", key, {})
        if reply.status == 400:
            # It may have been captured or cancelled since we read it.
            intent = yield from read_intent(api, transaction, intent.id)
        else:
            intent = checked(api, transaction, read_as(reply, Intent))
    if not intent.is_captured:
        if intent.status == "canceled":
            return Answer(Status.REVERSED, provider_reference=intent.id)
        return no_answer("Stripe cannot cancel it in its present state")
    if intent.charge and intent.charge.disputed:
        answer = yield from charge_answer(api, transaction, intent)
        if answer.status is Status.RETURNED:
            return answer
    if status := (yield from refund_status(api, intent)):
        return Answer(status, provider_reference=intent.id)
    return (yield from _refund(api, transaction, intent, reversal_key(transaction, f"refund {try_number}")))


def _refund(api: Api, transaction: TransactionFacts, intent: Intent, key: str) -> Operation[Answer]:
    form = {"payment_intent": intent.id, f"metadata[{REVERSES}]": transaction.id}
    # Without these, the connected account keeps its share or pays our fee, for a charge that is gone.
    if intent.transfer_data:
        form["reverse_transfer"] = "true"
    if intent.application_fee_amount:
        form["refund_application_fee"] = "true"
    reply = yield api.post("refunds", key, form)
    if reply.status == 200:
        refund = read_as(reply, Refund)
        if refund.tag(REVERSES) != transaction.id:
            return no_answer("the reply is about another refund")
        if refund.has_failed:
            return Answer(Status.NOT_REVERSIBLE, code=refund.failure_reason or refund.status)
        if refund.amount == intent.amount:
            status = Status.REVERSED if refund.status == "succeeded" else Status.PROCESSING
            return Answer(status, provider_reference=intent.id)
    elif (code := read_error(reply, ErrorBody).error.code) != "charge_already_refunded":
        status = Status.NOT_REVERSIBLE if code in REFUND_REFUSALS else Status.NO_ANSWER
        return Answer(status, code=code, reason=f"HTTP {reply.status}")
    # Someone else's refund covers some or all of it, and may still be pending.
    intent = yield from read_intent(api, transaction, intent.id)
    if covered := (yield from refund_status(api, intent)):
        return Answer(covered, provider_reference=intent.id)
    return no_answer("the refunds do not add up to the charge")
