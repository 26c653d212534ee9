"""Our reference is PortOne's `paymentId`."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from pydantic import Field

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import DeclineClass, Kind
from ...settings.events import WebhookSecrets
from ...settings.provider import ProviderSettings
from ...settings.values import Duration, PositiveDuration, Secrets, WebAddress, reveal
from ...transport.messages import Operation, Reply, Request
from ...transport.webhooks import is_signed
from ..adapter import Adapter, BadSignature, Callback
from ..cancels import REVERSAL_REASON, marked, refund_answer, refund_refused
from ..declines import decline_table
from ..facts import TransactionFacts
from ..payloads import looked_up, post_json, read_as, read_callback_as, read_error, reversal_key
from ..replies import Unanswered, http_error, segment
from .objects import Cancelled, Error, Payment, Webhook

_DEAD_BILLING_KEY = {"BILLING_KEY_NOT_FOUND", "BILLING_KEY_ALREADY_DELETED"}
_REFUND_REFUSED = {
    "PAYMENT_ALREADY_CANCELLED",
    "CANCELLABLE_AMOUNT_CONSISTENCY_BROKEN",
    "CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT",
}
_REVERSAL_STATUSES = {Status.SUCCESS: Status.REVERSED, Status.FAILED: Status.NOT_REVERSIBLE}


class PortOneSettings(ProviderSettings):
    api_key: Secrets = Field(min_length=1)
    base_url: WebAddress = "https://api.portone.io"
    callback_secret: WebhookSecrets = ()
    store_id: str | None = None
    # Test and live channels share one API secret, and a customer's browser can pick the channel.
    accept_test_channels: bool = False
    timezone: ZoneInfo = ZoneInfo("Asia/Seoul")
    read_timeout: PositiveDuration = timedelta(seconds=65)
    rate_limit: str | None = "20/s"
    not_found_after: Duration = timedelta(minutes=7)
    # PortOne promises three hours.
    idempotency_window: PositiveDuration | None = timedelta(hours=2)


class PortOneAdapter(Adapter):
    settings_class = PortOneSettings
    decline_table = decline_table()
    settings: PortOneSettings

    # The underlying gateways limit a paymentId further than PortOne does, so this is narrow.
    legal_reference = r"[A-Za-z0-9_-]{6,40}"
    legal_key = r"[\x21\x23-\x5b\x5d-\x7e]{16,256}"
    requests_per_operation = 2

    def __init__(self, settings: PortOneSettings) -> None:
        super().__init__(settings)
        self._headers = {"Authorization": f"PortOne {reveal(settings.api_key)[0]}"}

    def inquire(self, transaction: TransactionFacts) -> Operation[Answer]:
        payment = yield from self._find(transaction)
        if transaction.kind is Kind.CHARGE:
            return payment.answer(self.settings.decline_codes) if payment else Answer(Status.NOT_FOUND)
        if payment is None:
            return no_answer("the refunded payment was not found")
        return refund_answer(transaction, payment.cancels)

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        if transaction.kind is Kind.REFUND:
            action = "cancel"
            stamp = {"amount": transaction.amount_minor, "reason": marked(request.get("reason"), transaction)}
        else:
            action = "billing-key"
            amount = {**request.get("amount", {}), "total": transaction.amount_minor}
            stamp = {"amount": amount, "currency": transaction.currency}
        reply = yield self._post(transaction, action, transaction.idempotency_key, request | stamp)
        if reply.status != 200:
            return (yield from self._after_failed_send(transaction, reply))
        # The reply names neither the payment nor its currency, and a replayed one may be stale.
        answer = yield from self.inquire(transaction)
        return (
            no_answer("accepted, but not found afterwards") if answer.status is Status.NOT_FOUND else answer
        )

    def _after_failed_send(self, transaction: TransactionFacts, reply: Reply) -> Operation[Answer]:
        code = read_error(reply, Error).type
        if code == "IDEMPOTENCY_OUTSTANDING_REQUEST":
            return Answer(Status.PROCESSING, code=code)
        # PG_PROVIDER is a 502 for a plain decline and for a fault alike: the payment tells them apart.
        if code not in {"PG_PROVIDER", "ALREADY_PAID", *_DEAD_BILLING_KEY, *_REFUND_REFUSED}:
            return http_error(reply.status, code)
        answer = yield from self.inquire(transaction)
        if answer.status is not Status.NOT_FOUND:
            return answer
        if code in _DEAD_BILLING_KEY:
            return Answer(Status.FAILED, code=code, decline_class=DeclineClass.CUSTOMER_ACTION)
        if code in _REFUND_REFUSED:
            return refund_refused(code)
        return (
            Answer(Status.PROCESSING, code=code) if code == "ALREADY_PAID" else http_error(reply.status, code)
        )

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        payment = yield from self._find(transaction)
        if payment is None:
            return Answer(Status.NOT_FOUND)
        if payment.is_being_cancelled:
            return Answer(Status.PROCESSING, provider_reference=payment.transaction_id)
        if payment.status == "CANCELLED":
            return Answer(Status.REVERSED, provider_reference=payment.transaction_id)
        # A payment can be cancelled in full only once, so each try can have a key that holds no stored error.
        key = reversal_key(transaction, transaction.reversals_sent)
        body = {"reason": REVERSAL_REASON, **self._store(transaction)}
        reply = yield self._post(transaction, "cancel", key, body)
        if reply.status == 200:
            outcome = read_as(reply, Cancelled).cancellation.outcome
            return Answer(_REVERSAL_STATUSES.get(outcome, outcome), provider_reference=payment.transaction_id)
        code = read_error(reply, Error).type
        if code == "PAYMENT_ALREADY_CANCELLED":
            return Answer(Status.REVERSED, provider_reference=payment.transaction_id, code=code)
        return http_error(reply.status, code)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Callback:
        """Webhooks have no amount, and a failure may be an earlier try's, so each is only a hint."""
        if not is_signed(reveal(self.settings.callback_secret), headers, body):
            raise BadSignature
        webhook = read_callback_as(body, Webhook)
        payment_id = (webhook.data or webhook).payment_id
        return Callback([(payment_id, Answer(Status.HINT))] if payment_id else [])

    def _find(self, transaction: TransactionFacts) -> Operation[Payment | None]:
        """A charge's payment, or the one that a refund returns."""
        url = f"{self._payment_url(transaction)}?{urlencode(self._store(transaction))}".removesuffix("?")
        reply = yield Request("GET", url, self._headers)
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

    def _store(self, transaction: TransactionFacts) -> dict[str, str]:
        store_id = looked_up(transaction, "store_id") or self.settings.store_id
        return {"storeId": store_id} if store_id else {}


def _payment_id(transaction: TransactionFacts) -> str:
    if transaction.kind is Kind.CHARGE:
        return transaction.id
    if transaction.kind is Kind.TRANSFER:
        raise Unanswered("the portone adapter handles charges and refunds, not transfers")
    if transaction.original_transaction_id is None:
        raise Unanswered("a refund needs original_transaction_id")
    return transaction.original_transaction_id
