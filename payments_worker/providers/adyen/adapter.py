"""Our reference is Adyen's `reference`. There is no inquiry: a webhook or a resend gives the outcome."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import Kind
from ...settings.values import reveal
from ...transport.messages import Operation, Reply, Request
from ..adapter import Adapter, Callback
from ..facts import TransactionFacts
from ..payloads import looked_up, post_json, read_as, read_error, reversal_key
from ..replies import http_error, segment
from .objects import DECLINES, UNITS, Amount, refused
from .settings import AdyenSettings
from .webhooks import REVERSAL_SUFFIX, read_webhook

_REFERENCE_LENGTH_MAX = 80
_KEY_IN_USE = "704"
_STILL_OPEN = {
    "Received",
    "Pending",
    "RedirectShopper",
    "IdentifyShopper",
    "ChallengeShopper",
    "PresentToShopper",
    # Some money is held, so it has not failed; the webhook says how much.
    "PartiallyAuthorised",
}


class Error(Struct, rename="camel"):
    error_code: str


class Result(Struct, rename="camel"):
    result_code: str
    psp_reference: str | None = None
    merchant_reference: str | None = None
    amount: Amount | None = None
    refusal_reason_code: str | None = None
    additional_data: dict[str, Any] = {}


class Receipt(Struct, rename="camel"):
    status: Literal["received"]
    psp_reference: str
    reference: str | None = None


class AdyenAdapter(Adapter):
    settings_class = AdyenSettings
    decline_table = DECLINES
    settings: AdyenSettings

    has_inquiry = False
    legal_reference = rf"[\x20-\x7e]{{1,{_REFERENCE_LENGTH_MAX - len(REVERSAL_SUFFIX)}}}"
    legal_key = r"[\x21-\x7e]{1,64}"

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        if transaction.kind is Kind.TRANSFER:
            return no_answer("the adyen adapter handles charges and refunds, not transfers")
        if request.get("merchantAccount") not in (None, self.settings.merchant_account):
            return no_answer("the stored request is for another merchant account than merchant_account")
        value = UNITS.to_provider(transaction.amount_minor, transaction.currency)
        body: dict[str, Any] = request | {
            "reference": transaction.id,
            "amount": {"currency": transaction.currency, "value": value},
        }
        if transaction.kind is Kind.CHARGE:
            reply = yield self._post("payments", transaction.idempotency_key, body)
            return self._outcome(transaction, request, reply) if reply.status == 200 else _error(reply)
        payment = body.pop("paymentPspReference", None) or looked_up(transaction, "psp_reference")
        if not payment:
            return no_answer("a refund needs paymentPspReference in its request, or lookup.psp_reference")
        reply = yield self._post(f"payments/{segment(payment)}/refunds", transaction.idempotency_key, body)
        return _receipt(reply, transaction.id) if reply.status == 201 else _error(reply)

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        reference = transaction.id + REVERSAL_SUFFIX
        body = {"reference": reference if len(reference) <= _REFERENCE_LENGTH_MAX else transaction.id}
        if transaction.provider_reference:
            # Adyen picks a cancel or a refund, by whether the payment has been captured.
            path = f"payments/{segment(transaction.provider_reference)}/reversals"
        else:
            path = "cancels"
            body["paymentReference"] = transaction.id
        # Every try has the same key: a second reversal would be refused, and that would look like a failure.
        reply = yield self._post(path, reversal_key(transaction, path), body)
        return _receipt(reply, body["reference"]) if reply.status == 201 else _error(reply)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Callback:
        return read_webhook(self.settings, body)

    def _post(self, path: str, key: str, body: Mapping[str, Any]) -> Request:
        settings = self.settings
        headers = {"X-API-Key": reveal(settings.api_key)[0]}
        body = {**body, "merchantAccount": settings.merchant_account}
        return post_json(f"{settings.base_url.rstrip('/')}/{path}", headers, key, body)

    def _outcome(self, transaction: TransactionFacts, request: Mapping[str, Any], reply: Reply) -> Answer:
        result = read_as(reply, Result)
        code, reference = result.result_code, result.psp_reference
        if result.merchant_reference not in (None, transaction.id):
            return no_answer("the reply is about another payment")
        if code == "Authorised":
            # The amount is optional in a reply; less than we asked for would be PartiallyAuthorised.
            amount_minor = result.amount.minor if result.amount else transaction.amount_minor
            currency = result.amount.currency if result.amount else transaction.currency
            captured = False if _delays_capture(request) else self.settings.captured
            return Answer(Status.SUCCESS, amount_minor, currency, reference, captured=captured)
        if code in ("Refused", "Error", "Cancelled"):
            refusal = code if code == "Cancelled" else result.refusal_reason_code or code
            return refused(refusal, result.additional_data, reference, self.settings.decline_codes)
        if code in _STILL_OPEN:
            return Answer(Status.PROCESSING, provider_reference=reference, code=code)
        return no_answer("a resultCode that we do not know")


def _delays_capture(request: Mapping[str, Any]) -> bool:
    manual = request.get("additionalData", {}).get("manualCapture") in (True, "true")
    return manual or bool(request.get("captureDelayHours"))


def _receipt(reply: Reply, reference: str) -> Answer:
    if read_as(reply, Receipt).reference not in (None, reference):
        return no_answer("the reply is about another request")
    return Answer(Status.PROCESSING, reason="received; a webhook will give the outcome")


def _error(reply: Reply) -> Answer:
    code = read_error(reply, Error).error_code
    if code == _KEY_IN_USE and reply.status in (409, 422):
        return Answer(Status.PROCESSING, code=code)
    return http_error(reply.status, code)
