"""Our reference is in the metadata of a PaymentIntent, a refund or a payout."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

from msgspec.structs import replace

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import Kind, State
from ...transport.messages import Operation, Reply
from ..adapter import Adapter, Callback
from ..facts import TransactionFacts
from ..movements import as_separate, operation_refused
from ..payloads import looked_up, read_as, read_error
from ..replies import http_error, segment
from ..settlement import SettlementPage
from .api import Api, form_fields
from .balance import balance_page
from .charges import charge_answer
from .errors import DECLINES, REFUSALS, ErrorBody
from .finding import checked, confirm_arrived, find_intents, find_payouts, find_refunds, read_intent
from .holds import HOLD_KINDS, inquire_hold, send_hold
from .objects import UNITS, Intent, Payout, Refund
from .reversal import reverse_charge
from .settings import StripeSettings
from .webhooks import read_webhook

Found = Intent | Refund | Payout

_FOUND_BY: dict[Kind, Callable[[Api, TransactionFacts], Operation[Sequence[Found]]]] = {
    Kind.CHARGE: find_intents,
    Kind.REFUND: find_refunds,
    Kind.TRANSFER: find_payouts,
}
_CREATED_BY: dict[Kind, tuple[str, type[Found]]] = {
    Kind.CHARGE: ("payment_intents", Intent),
    Kind.REFUND: ("refunds", Refund),
    Kind.TRANSFER: ("payouts", Payout),
}
# Of several objects under one reference, the one that speaks first.
_PRECEDENCE = (Status.NO_ANSWER, Status.SUCCESS, Status.PROCESSING, Status.RETURNED, Status.REVERSED)


class StripeAdapter(Adapter):
    settings_class = StripeSettings
    decline_table = DECLINES
    settings: StripeSettings

    legal_reference = r"[\x21-\x7e]{1,200}"
    legal_key = r"[\x21-\x7e]{1,255}"
    requests_per_operation = 4
    shared_lookup_keys = ("customer",)
    account_lookup_keys = ("account",)

    def inquire(self, transaction: TransactionFacts) -> Operation[Answer]:
        return self._look_up(transaction, has_arrived=False)

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        api, form = self._api(transaction), dict(form_fields(request))
        if transaction.kind in HOLD_KINDS:
            sent = yield from send_hold(api, transaction, form)
            return sent if isinstance(sent, Answer) else (yield from self._after_error(transaction, sent))
        path, shape = _CREATED_BY[transaction.kind]
        if intent_id := _intent_to_confirm(transaction):
            # A confirm takes no amount or metadata, so what it would charge is checked beforehand.
            intent = yield from read_intent(api, transaction, intent_id)
            if intent.money() != (transaction.amount_minor, transaction.currency):
                return no_answer("lookup.payment_intent is for another amount")
            path = f"{path}/{segment(intent_id)}/confirm"
        else:
            form |= self._stamp(transaction, form)
        reply = yield api.post(path, transaction.idempotency_key, form)
        if reply.status != 200:
            return (yield from self._after_error(transaction, reply))
        if not _is_replayed(reply):
            answer = checked(api, transaction, read_as(reply, shape)).answer(self.settings.decline_codes)
            return as_separate(answer) if transaction.kind is Kind.CHARGE else answer
        # A stored reply is a snapshot: only the object tells the truth.
        if transaction.kind is Kind.CHARGE:
            intent = yield from read_intent(api, transaction, read_as(reply, Intent).id)
            return (yield from _intent_answer(api, transaction, intent, has_arrived=True))
        answer = yield from self._look_up(transaction, has_arrived=True)
        return _stored(reply) if answer.status is Status.NOT_FOUND else answer

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        return as_separate((yield from reverse_charge(self._api(transaction), transaction)))

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Callback:
        return read_webhook(self.settings, headers.get("stripe-signature", ""), body)

    def settlement_page(self, day: date, cursor: str | None) -> Operation[SettlementPage]:
        return balance_page(Api(self.settings), day, cursor)

    def _api(self, transaction: TransactionFacts) -> Api:
        return Api(self.settings, looked_up(transaction, "account"))

    def _look_up(self, transaction: TransactionFacts, *, has_arrived: bool) -> Operation[Answer]:
        api = self._api(transaction)
        if transaction.kind in HOLD_KINDS:
            return (yield from inquire_hold(api, transaction))
        answers = []
        for found in (yield from _FOUND_BY[transaction.kind](api, transaction)):
            if isinstance(found, Intent):
                answers.append((yield from _intent_answer(api, transaction, found, has_arrived=has_arrived)))
            elif isinstance(found, Payout) and _has_bounced(transaction, found):
                answers.append(Answer(Status.RETURNED, provider_reference=found.id, code=found.failure_code))
            else:
                answers.append(found.answer(self.settings.decline_codes))
        return _together(answers)

    def _stamp(self, transaction: TransactionFacts, form: Mapping[str, str]) -> dict[str, str]:
        stamp = {
            "amount": str(UNITS.to_provider(transaction.amount_minor, transaction.currency)),
            f"metadata[{self.settings.reference_key}]": transaction.id,
        }
        # A resend must equal the original, so the gateway's own spelling of the currency stays.
        if transaction.kind is not Kind.REFUND and form.get("currency", "").upper() != transaction.currency:
            stamp["currency"] = transaction.currency.lower()
        is_renewal = transaction.kind is Kind.CHARGE and transaction.renewal and transaction.attempt > 1
        if is_renewal and "confirm" not in form:
            # The stored request was a confirm, and this attempt needs a PaymentIntent of its own.
            customer = form.get("customer") or looked_up(transaction, "customer")
            stamp |= {"confirm": "true"} | ({"customer": customer} if customer else {})
        return stamp

    def _after_error(self, transaction: TransactionFacts, reply: Reply) -> Operation[Answer]:
        error = read_error(reply, ErrorBody).error
        is_replayed, is_refusal = _is_replayed(reply), reply.status == 400 and error.code in REFUSALS
        if is_replayed or is_refusal:
            answer = yield from self._look_up(transaction, has_arrived=is_replayed)
            if answer.status is not Status.NOT_FOUND and not answer.awaits_send:
                return answer
        if is_replayed and reply.status >= 500:
            return _stored(reply)
        # An idempotency_error means that our request differs from one that Stripe did receive.
        if error.code == "idempotency_key_in_use" or error.type == "idempotency_error":
            return Answer(Status.PROCESSING, code=error.code or error.type)
        is_decline = reply.status == 402 and (error.type == "card_error" or error.code == "card_declined")
        if not (is_decline or is_refusal):
            return http_error(reply.status, error.code)
        if transaction.kind not in (Kind.CHARGE, Kind.TRANSFER):
            return operation_refused(error.decline_code or error.code)
        intent_id = error.payment_intent.id if error.payment_intent else None
        return error.as_decline(self.settings.decline_codes, intent_id)


def _intent_answer(
    api: Api, transaction: TransactionFacts, intent: Intent, *, has_arrived: bool
) -> Operation[Answer]:
    answer = as_separate((yield from charge_answer(api, transaction, intent)))
    if intent.id != _intent_to_confirm(transaction):
        return answer
    if answer.status is Status.PROCESSING:
        answer.awaits_send = intent.status in ("requires_confirmation", "requires_payment_method")
    # A declined PaymentIntent can be confirmed again, and keeps its last error until it is.
    may_be_earlier = answer.status is Status.FAILED and intent.status != "canceled" and not has_arrived
    if may_be_earlier and not (yield from confirm_arrived(api, transaction)):
        return Answer(Status.NOT_FOUND, reason="the PaymentIntent's decline was of an earlier confirm")
    return answer


def _together(answers: Sequence[Answer]) -> Answer:
    """All the objects that moved money or still may, else any that failed."""
    ranked = [each for status in _PRECEDENCE for each in answers if each.status is status]
    if not ranked:
        return answers[0] if answers else Answer(Status.NOT_FOUND)
    further = [part for each in ranked[1:] for part in (replace(each, others=()), *each.others)]
    first = ranked[0]
    return first if first.status is Status.NO_ANSWER else replace(first, others=(*first.others, *further))


def _has_bounced(transaction: TransactionFacts, payout: Payout) -> bool:
    """A payout that is paid can still fail, and then shows no trace of having been paid."""
    was_paid = transaction.state in (State.SUCCESS, State.REVERSED)
    return was_paid and payout.has_failed and transaction.provider_reference in (None, payout.id)


def _stored(reply: Reply) -> Answer:
    # Stripe began the work and may yet finish it, so "not found" must never close this transaction.
    return Answer(Status.PROCESSING, reason=f"Stripe has stored an HTTP {reply.status} under this key")


def _intent_to_confirm(transaction: TransactionFacts) -> str | None:
    """Set where the request that timed out was the confirm of an existing PaymentIntent."""
    return looked_up(transaction, "payment_intent") if transaction.kind is Kind.CHARGE else None


def _is_replayed(reply: Reply) -> bool:
    return reply.headers.get("idempotent-replayed") == "true"
