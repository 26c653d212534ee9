"""Our reference is PortOne's `paymentId`."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import Kind
from ...settings.values import reveal
from ...transport.messages import Operation, Reply, Request
from ...transport.webhooks import is_signed
from ..adapter import Adapter, BadSignature, Callback
from ..cancels import CANCEL_KINDS, REVERSAL_REASON, marked, operation_answer
from ..facts import TransactionFacts
from ..movements import operation_refused
from ..payloads import looked_up, post_json, read_as, read_callback_as, read_error, reversal_key
from ..replies import Unanswered, http_error, segment
from .errors import (
    ALREADY_SENT,
    CHARGE_REFUSALS,
    DECLINES,
    KEY_IN_USE,
    OPERATION_REFUSALS,
    REVERSAL_REFUSALS,
    is_fault,
)
from .objects import Cancelled, Closed, Error, Payment, Webhook
from .settings import PortOneSettings

_REVERSAL_STATUSES = {Status.SUCCESS: Status.REVERSED, Status.FAILED: Status.NOT_REVERSIBLE}


class PortOneAdapter(Adapter):
    settings_class = PortOneSettings
    decline_table = DECLINES
    settings: PortOneSettings

    # Smartro, KCP, KPN and Payletter take only letters and digits, and Smartro cuts an id after 40.
    legal_reference = r"[A-Za-z0-9]{6,40}"
    legal_key = r"[\x21\x23-\x5b\x5d-\x7e]{16,256}"
    requests_per_operation = 3
    account_lookup_keys = ("store_id",)

    def __init__(self, settings: PortOneSettings) -> None:
        super().__init__(settings)
        self._headers = {"Authorization": f"PortOne {reveal(settings.api_key)[0]}"}

    def inquire(self, transaction: TransactionFacts) -> Operation[Answer]:
        payment = yield from self._find(transaction)
        if transaction.kind is Kind.CHARGE:
            if payment is None:
                return Answer(Status.NOT_FOUND)
            return payment.answer(transaction, self.settings.decline_codes)
        if payment is None:
            return no_answer("the payment in original_transaction_id was not found")
        if transaction.kind in CANCEL_KINDS:
            return operation_answer(transaction, payment.cancels)
        reason = "a payment does not show its capture, so only a resend can tell"
        return Answer(Status.PROCESSING, None, None, payment.transaction_id, awaits_send=True, reason=reason)

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        if transaction.kind is Kind.CAPTURE:
            return (yield from self._capture(transaction, request))
        action, stamp = _action(transaction, request)
        reply = yield self._post(transaction, action, transaction.idempotency_key, request | stamp)
        if reply.status != 200:
            return (yield from self._after_failed_send(transaction, reply))
        # The reply names neither the payment nor its currency, and a replayed one may be stale.
        answer = yield from self.inquire(transaction)
        return (
            no_answer("accepted, but not found afterwards") if answer.status is Status.NOT_FOUND else answer
        )

    def _capture(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        # A capture takes no amount, so what it would take is checked beforehand.
        payment = yield from self._find(transaction)
        if not payment or (payment.amount.total, payment.currency) != (
            transaction.amount_minor,
            transaction.currency,
        ):
            return no_answer("PortOne captures only a whole payment, and found none of this amount")
        reply = yield self._post(transaction, "capture", transaction.idempotency_key, request)
        if reply.status != 200:
            return (yield from self._after_failed_send(transaction, reply))
        read_as(reply, dict[str, Any])
        return payment.success()

    def _after_failed_send(self, transaction: TransactionFacts, reply: Reply) -> Operation[Answer]:
        code = read_error(reply, Error).type
        if code == KEY_IN_USE:
            return Answer(Status.PROCESSING, code=code)
        if is_fault(reply, code):
            return http_error(reply.status, code)
        answer = yield from self.inquire(transaction)
        if answer.status is not Status.NOT_FOUND and not answer.awaits_send:
            return answer
        if transaction.kind is Kind.CHARGE and code in CHARGE_REFUSALS:
            return self.read_decline(code, None)
        if transaction.kind is not Kind.CHARGE and code in OPERATION_REFUSALS:
            return operation_refused(code)
        if code in ALREADY_SENT:
            return Answer(Status.PROCESSING, code=code)
        return http_error(reply.status, code)

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        payment = yield from self._find(transaction)
        if payment is None:
            return Answer(Status.NOT_FOUND)
        if reversal := self._reversal_answer(transaction, payment):
            return reversal
        reference = payment.transaction_id
        # A payment can be cancelled in full only once, so each try can have a key that holds no stored error.
        key = reversal_key(transaction, transaction.reversals_sent)
        if payment.status == "VIRTUAL_ACCOUNT_ISSUED":
            reply = yield self._post(transaction, f"virtual-account/close{self._query(transaction)}", key, {})
            if reply.status == 200:
                read_as(reply, Closed)
                return Answer(Status.REVERSED, provider_reference=reference)
        else:
            body = {"reason": REVERSAL_REASON, **self._store(transaction)}
            reply = yield self._post(transaction, "cancel", key, body)
            if reply.status == 200:
                outcome = read_as(reply, Cancelled).cancellation.outcome
                return Answer(_REVERSAL_STATUSES.get(outcome, outcome), provider_reference=reference)
        return (yield from self._after_failed_reversal(transaction, reference, reply))

    def _after_failed_reversal(
        self, transaction: TransactionFacts, reference: str, reply: Reply
    ) -> Operation[Answer]:
        code = read_error(reply, Error).type
        if code == "PAYMENT_ALREADY_CANCELLED":
            return Answer(Status.REVERSED, provider_reference=reference, code=code)
        if not is_fault(reply, code):
            payment = yield from self._find(transaction)
            if payment and (reversal := self._reversal_answer(transaction, payment)):
                return reversal
        if code in REVERSAL_REFUSALS:
            return Answer(Status.NOT_REVERSIBLE, code=code)
        return http_error(reply.status, code)

    def _reversal_answer(self, transaction: TransactionFacts, payment: Payment) -> Answer | None:
        """None while there is something to cancel."""
        if payment.is_being_cancelled:
            return Answer(Status.PROCESSING, provider_reference=payment.transaction_id)
        if payment.status != "CANCELLED":
            return None
        answer = payment.answer(transaction, {})
        if answer.status is Status.RETURNED:
            return answer
        return Answer(Status.REVERSED, provider_reference=payment.transaction_id)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Callback:
        """Webhooks have no amount, and a failure may be an earlier try's, so each is only a hint."""
        if not is_signed(reveal(self.settings.callback_secret), headers, body):
            raise BadSignature
        webhook = read_callback_as(body, Webhook)
        payment_id = (webhook.data or webhook).payment_id
        return Callback([(payment_id, Answer(Status.HINT))] if payment_id else [])

    def _find(self, transaction: TransactionFacts) -> Operation[Payment | None]:
        """A charge's payment, or the one that an operation is about."""
        reply = yield Request("GET", self._payment_url(transaction) + self._query(transaction), self._headers)
        if reply.status == 404 and read_error(reply, Error).type == "PAYMENT_NOT_FOUND":
            return None
        payment = read_as(reply, Payment)
        if payment.id != _payment_id(transaction):
            raise Unanswered("the reply is about another payment")
        if payment.channel and payment.channel.type == "TEST" and not self.settings.accept_test_channels:
            raise Unanswered("it went through a test channel; outside production, set accept_test_channels")
        return payment

    def _post(self, transaction: TransactionFacts, action: str, key: str, body: Mapping[str, Any]) -> Request:
        # PortOne wants the key in double quotes; the gateway may have reported it with or without them.
        quoted = '"' + key.strip('"') + '"'
        return post_json(f"{self._payment_url(transaction)}/{action}", self._headers, quoted, body)

    def _payment_url(self, transaction: TransactionFacts) -> str:
        return f"{self.settings.base_url.rstrip('/')}/payments/{segment(_payment_id(transaction))}"

    def _query(self, transaction: TransactionFacts) -> str:
        return f"?{urlencode(self._store(transaction))}".removesuffix("?")

    def _store(self, transaction: TransactionFacts) -> dict[str, str]:
        store_id = looked_up(transaction, "store_id") or self.settings.store_id
        return {"storeId": store_id} if store_id else {}


def _action(transaction: TransactionFacts, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Where the stored request goes, and what we add to it."""
    total, currency = transaction.amount_minor, transaction.currency
    if transaction.kind in CANCEL_KINDS:
        return "cancel", {"amount": total, "reason": marked(request.get("reason"), transaction)}
    if "paymentToken" in request:
        # PortOne refuses the confirm unless these are the payment's.
        return "confirm", {"totalAmount": total, "currency": currency}
    return "billing-key", {"amount": {**request.get("amount", {}), "total": total}, "currency": currency}


def _payment_id(transaction: TransactionFacts) -> str:
    if transaction.kind is Kind.CHARGE:
        return transaction.id
    if transaction.kind is Kind.TRANSFER:
        raise Unanswered("the portone adapter handles charges and their operations, not transfers")
    if transaction.original_transaction_id is None:
        raise Unanswered(f"a {transaction.kind} needs original_transaction_id")
    return transaction.original_transaction_id
