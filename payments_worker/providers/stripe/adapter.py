"""Our reference is in the metadata of a PaymentIntent, a refund or a payout."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import Kind
from ...transport.messages import Operation, Reply
from ..adapter import Adapter, Callback
from ..facts import TransactionFacts
from ..payloads import looked_up, read_as, read_error
from ..replies import Unanswered, http_error, segment
from ..settlement import SettlementPage
from .api import Api, form_fields
from .balance import balance_page
from .finding import checked, find_intents, find_payouts, find_refunds, read_intent
from .objects import DECLINES, UNITS, ErrorBody, Intent, Payout, Refund
from .refunds import refund_status
from .reversal import reverse_intent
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


class StripeAdapter(Adapter):
    settings_class = StripeSettings
    decline_table = DECLINES
    settings: StripeSettings

    legal_reference = r"[\x21-\x7e]{1,200}"
    legal_key = r"[\x21-\x7e]{1,255}"
    requests_per_operation = 4

    def inquire(self, transaction: TransactionFacts) -> Operation[Answer]:
        found = self._the_one((yield from _FOUND_BY[transaction.kind](self._api(transaction), transaction)))
        return (yield from self._answer(transaction, found)) if found else Answer(Status.NOT_FOUND)

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        api = self._api(transaction)
        path, shape = _CREATED_BY[transaction.kind]
        form = dict(form_fields(request))
        if intent_id := _intent_to_confirm(transaction):
            # A confirm takes no amount or metadata, so what it would charge is checked beforehand.
            intent = yield from read_intent(api, transaction, intent_id)
            asked = intent.success()
            if (asked.amount_minor, asked.currency) != (transaction.amount_minor, transaction.currency):
                return no_answer("lookup.payment_intent is for another amount")
            path = f"{path}/{segment(intent_id)}/confirm"
        else:
            form |= self._stamp(transaction, form)
        reply = yield api.post(path, transaction.idempotency_key, form)
        if _is_replayed(reply):
            # A stored reply is a snapshot, and a stored 500 never changes: only the object tells the truth.
            return (yield from self._after_replay(transaction, reply))
        if reply.status == 200:
            return checked(api, transaction, read_as(reply, shape)).answer(self.settings.decline_codes)
        return self._error_answer(reply)

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        api = self._api(transaction)
        intent = self._the_one((yield from find_intents(api, transaction)))
        if isinstance(intent, Intent):
            return (yield from reverse_intent(api, transaction, intent))
        return Answer(Status.NOT_FOUND)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Callback:
        return read_webhook(self.settings, headers.get("stripe-signature", ""), body)

    def settlement_page(self, day: date, cursor: str | None) -> Operation[SettlementPage]:
        return balance_page(Api(self.settings), day, cursor)

    def _api(self, transaction: TransactionFacts) -> Api:
        return Api(self.settings, looked_up(transaction, "account"))

    def _the_one(self, found: Sequence[Found]) -> Found | None:
        """The object that moved money or still may, else any that failed."""
        standing = [each for each in found if not each.has_failed]
        if len(standing) > 1:
            raise Unanswered("several of Stripe's objects carry this reference: it may have been paid twice")
        return next(iter(standing or found), None)

    def _answer(self, transaction: TransactionFacts, found: Found) -> Operation[Answer]:
        answer = found.answer(self.settings.decline_codes)
        if not isinstance(found, Intent):
            return answer
        if found.status == "succeeded":
            is_reversed = (yield from refund_status(self._api(transaction), found)) is Status.REVERSED
        else:
            is_reversed = found.status == "canceled" and transaction.is_being_reversed
        if is_reversed:
            return Answer(Status.REVERSED, provider_reference=found.id)
        if _intent_to_confirm(transaction) and answer.status is Status.PROCESSING:
            answer.awaits_send = found.status in ("requires_confirmation", "requires_payment_method")
        return answer

    def _stamp(self, transaction: TransactionFacts, form: Mapping[str, str]) -> dict[str, str]:
        stamp = {
            "amount": str(UNITS.to_provider(transaction.amount_minor, transaction.currency)),
            f"metadata[{self.settings.reference_key}]": transaction.id,
        }
        # A resend must equal the original, so the gateway's own spelling of the currency stays.
        if transaction.kind is not Kind.REFUND and form.get("currency", "").upper() != transaction.currency:
            stamp["currency"] = transaction.currency.lower()
        return stamp

    def _after_replay(self, transaction: TransactionFacts, reply: Reply) -> Operation[Answer]:
        if reply.status == 200 and transaction.kind is Kind.CHARGE:
            intent = yield from read_intent(self._api(transaction), transaction, read_as(reply, Intent).id)
            return (yield from self._answer(transaction, intent))
        answer = yield from self.inquire(transaction)
        if answer.status is not Status.NOT_FOUND:
            return answer
        if 400 <= reply.status < 500:
            return self._error_answer(reply)
        # Stripe began the work and may yet finish it, so "not found" must never close this transaction.
        return Answer(Status.PROCESSING, reason=f"Stripe has stored an HTTP {reply.status} under this key")

    def _error_answer(self, reply: Reply) -> Answer:
        error = read_error(reply, ErrorBody).error
        # An idempotency_error means that our request differs from one that Stripe did receive.
        if error.code == "idempotency_key_in_use" or error.type == "idempotency_error":
            return Answer(Status.PROCESSING, code=error.code or error.type)
        if reply.status == 402 and (error.type == "card_error" or error.code == "card_declined"):
            intent_id = error.payment_intent.id if error.payment_intent else None
            return error.as_decline(self.settings.decline_codes, intent_id)
        return http_error(reply.status, error.code)


def _intent_to_confirm(transaction: TransactionFacts) -> str | None:
    """Set where the request that timed out was the confirm of an existing PaymentIntent."""
    return looked_up(transaction, "payment_intent") if transaction.kind is Kind.CHARGE else None


def _is_replayed(reply: Reply) -> bool:
    return reply.headers.get("idempotent-replayed") == "true"
