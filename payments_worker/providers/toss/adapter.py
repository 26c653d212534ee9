"""Our reference is Toss's `orderId`."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from pydantic import Field

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import Kind
from ...domain.money import to_major
from ...settings.provider import ProviderSettings
from ...settings.values import Duration, PositiveDuration, Secrets, WebAddress, reveal
from ...transport.messages import Operation, Reply, Request
from ..adapter import Adapter, Callback
from ..cancels import CANCEL_KINDS, REVERSAL_REASON, marked, operation_answer
from ..facts import TransactionFacts
from ..movements import operation_refused
from ..payloads import (
    basic_authorization,
    looked_up,
    post_json,
    read_as,
    read_callback_as,
    read_error,
    reversal_key,
)
from ..replies import Unanswered, segment
from ..settlement import SettlementPage
from . import errors
from .errors import DECLINES, unanswered
from .objects import KOREA, Error, Payment, Settlement, Webhook

SETTLEMENT_PAGE_SIZE = 500


class TossSettings(ProviderSettings):
    api_key: Secrets = Field(min_length=1)
    base_url: WebAddress = "https://api.tosspayments.com"
    timezone: ZoneInfo = KOREA
    # Billing charges and settlement lists can take 60 s.
    read_timeout: PositiveDuration = timedelta(seconds=65)
    rate_limit: str | None = "20/s"
    # A look-up may not see an unconfirmed payment, and that can be confirmed for ten minutes.
    not_found_after: Duration = timedelta(minutes=12)
    idempotency_window: PositiveDuration | None = timedelta(days=14)


class TossAdapter(Adapter):
    settings_class = TossSettings
    decline_table = DECLINES
    settings: TossSettings

    legal_reference = r"[A-Za-z0-9_=-]{6,64}"
    legal_key = r"[\x21-\x7e]{1,300}"
    requests_per_operation = 3

    def __init__(self, settings: TossSettings) -> None:
        super().__init__(settings)
        self._url = settings.base_url.rstrip("/") + "/v1"
        self._headers = {"Authorization": basic_authorization(reveal(settings.api_key)[0])}

    def inquire(self, transaction: TransactionFacts) -> Operation[Answer]:
        payment = yield from self._find(transaction)
        return payment if isinstance(payment, Answer) else self._answer(transaction, payment)

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        amount = to_major(transaction.amount_minor, transaction.currency)
        body = dict(request)
        order_id = self._order_id(transaction)
        if transaction.kind in CANCEL_KINDS:
            payment_key = body.pop("paymentKey", None) or looked_up(transaction, "payment_key")
            if not payment_key:
                return no_answer("a cancel needs paymentKey in its request, or lookup.payment_key")
            path = f"payments/{segment(payment_key)}/cancel"
            body |= {"cancelAmount": amount, "cancelReason": marked(body.get("cancelReason"), transaction)}
        else:
            billing_key = body.pop("billingKey", None)
            if not billing_key and "paymentKey" not in body:
                return no_answer("the stored request needs paymentKey or billingKey")
            if billing_key and transaction.currency != "KRW":
                return no_answer("a billing key is charged in KRW only")
            path = f"billing/{segment(billing_key)}" if billing_key else "payments/confirm"
            body |= {"orderId": order_id, "amount": amount}
        reply = yield post_json(f"{self._url}/{path}", self._headers, transaction.idempotency_key, body)
        if reply.status == 200:
            return self._answer(transaction, self._read(transaction, reply))
        return (yield from self._after_failed_send(transaction, reply))

    def _after_failed_send(self, transaction: TransactionFacts, reply: Reply) -> Operation[Answer]:
        code = read_error(reply, Error).code
        if errors.is_fault(reply, code):
            return unanswered(reply, code)
        if code in errors.KEY_IN_USE:
            return Answer(Status.PROCESSING, code=code)
        is_charge = transaction.kind is Kind.CHARGE
        if is_charge and code in errors.ISSUER_DECLINES:
            return self.read_decline(code, None)
        # Any other error may be about this request alone. The payment says what became of the first.
        answer = yield from self.inquire(transaction)
        if answer.status is not Status.NOT_FOUND and not answer.awaits_send:
            return answer
        if code in errors.ALREADY_SENT:
            return Answer(Status.PROCESSING, code=code)
        if is_charge and (code in DECLINES or code in self.settings.decline_codes):
            return self.read_decline(code, None)
        if not is_charge and code in errors.CANCEL_REFUSED | errors.ALREADY_CANCELLED:
            return operation_refused(code)
        return unanswered(reply, code)

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        payment = yield from self._find(transaction)
        if isinstance(payment, Answer):
            return payment
        if reversal := _reversal_answer(payment):
            return reversal
        if payment.status not in ("DONE", "PARTIAL_CANCELED", "WAITING_FOR_DEPOSIT"):
            return no_answer("the payment is not approved, so there is nothing to cancel")
        if payment.virtual_account and payment.status != "WAITING_FOR_DEPOSIT":
            return Answer(Status.NOT_REVERSIBLE, reason="a deposit's refund needs the customer's account")
        # A payment can be cancelled in full only once, so each try can have a key that holds no stored error.
        key = reversal_key(transaction, transaction.reversals_sent)
        url = f"{self._url}/payments/{segment(payment.payment_key)}/cancel"
        reply = yield post_json(url, self._headers, key, {"cancelReason": REVERSAL_REASON})
        if reply.status == 200:
            reversal = _reversal_answer(self._read(transaction, reply))
            return reversal or no_answer("the payment still stands after its cancel")
        return (yield from self._after_failed_reversal(transaction, payment.payment_key, reply))

    def _after_failed_reversal(
        self, transaction: TransactionFacts, key: str, reply: Reply
    ) -> Operation[Answer]:
        code = read_error(reply, Error).code
        if errors.is_fault(reply, code):
            return unanswered(reply, code)
        if code in errors.ALREADY_CANCELLED:
            return Answer(Status.REVERSED, provider_reference=key, code=code)
        # A payment that was just emptied in parts is refused as NOT_CANCELABLE_AMOUNT.
        payment = yield from self._find(transaction)
        if isinstance(payment, Payment) and (reversal := _reversal_answer(payment)):
            return reversal
        if code in errors.CANCEL_REFUSED:
            return Answer(Status.NOT_REVERSIBLE, code=code)
        return unanswered(reply, code)

    def read_decline(self, code: str | None, advice_code: str | None) -> Answer:
        # Toss's other errors, PROVIDER_ERROR above all, do not say whether money moved.
        if code in DECLINES or code in self.settings.decline_codes:
            return super().read_decline(code, advice_code)
        return Answer(Status.HINT, code=code)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Callback:
        """Payment webhooks are unsigned, so nothing in one is believed but that it is worth asking."""
        webhook = read_callback_as(body, Webhook)
        order_id = (webhook.data or webhook).order_id
        if order_id and re.fullmatch(self.legal_reference, order_id):
            return Callback([(order_id, Answer(Status.HINT))])
        return Callback([])

    def settlement_page(self, day: date, cursor: str | None) -> Operation[SettlementPage]:
        page = int(cursor or 1)
        query = {"startDate": day, "endDate": day, "dateType": "soldDate", "page": page}
        url = f"{self._url}/settlements?{urlencode(query | {'size': SETTLEMENT_PAGE_SIZE})}"
        settlements = read_as((yield Request("GET", url, self._headers)), list[Settlement])
        rows = [row for settlement in settlements for row in settlement.rows()]
        # Only an empty page proves the end: Toss does not say how many it put on a full one.
        return SettlementPage(rows, str(page + 1) if settlements else None)

    def _find(self, transaction: TransactionFacts) -> Operation[Payment | Answer]:
        """A charge's payment, or the one that a cancel returns; else why there is none."""
        order_id = self._order_id(transaction)
        payment_key = looked_up(transaction, "payment_key")
        if transaction.kind is Kind.CHARGE:
            payment_key = payment_key or transaction.provider_reference
        # A look-up by order may miss a payment that is not approved yet, so the key goes first.
        paths = [segment(payment_key)] if payment_key else []
        if order_id:
            paths.append(f"orders/{order_id}")
        for path in paths:
            reply = yield Request("GET", f"{self._url}/payments/{path}", self._headers)
            if reply.status == 200:
                return self._read(transaction, reply)
            code = read_error(reply, Error).code
            if reply.status != 404 or code not in errors.NOT_FOUND:
                return unanswered(reply, code)
        if transaction.kind in CANCEL_KINDS:
            return no_answer("no payment to cancel under original_transaction_id or lookup.payment_key")
        return Answer(Status.NOT_FOUND)

    def _order_id(self, transaction: TransactionFacts) -> str | None:
        if transaction.kind not in (Kind.CHARGE, *CANCEL_KINDS):
            raise Unanswered(f"the toss adapter handles charges, refunds and voids, not a {transaction.kind}")
        order_id = transaction.id if transaction.kind is Kind.CHARGE else transaction.original_transaction_id
        if order_id is not None and not re.fullmatch(self.legal_reference, order_id):
            raise Unanswered("the charge's id cannot be a Toss orderId: report it under its orderId")
        return order_id

    def _read(self, transaction: TransactionFacts, reply: Reply) -> Payment:
        payment = read_as(reply, Payment)
        # Toss replays a key's first reply without comparing bodies, so it can be another order's.
        if self._order_id(transaction) not in (None, payment.order_id):
            raise Unanswered("the reply is about another order")
        return payment

    def _answer(self, transaction: TransactionFacts, payment: Payment) -> Answer:
        if transaction.kind in CANCEL_KINDS:
            return operation_answer(transaction, payment.all_cancels)
        return payment.answer(transaction, self.settings.decline_codes)


def _reversal_answer(payment: Payment) -> Answer | None:
    if payment.is_being_cancelled:
        return Answer(Status.PROCESSING, provider_reference=payment.payment_key)
    return Answer(Status.REVERSED, provider_reference=payment.payment_key) if payment.is_emptied else None
