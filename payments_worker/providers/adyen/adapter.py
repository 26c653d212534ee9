"""Our reference is Adyen's `reference`. There is no inquiry: a webhook or a resend gives the outcome."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import DeclineClass, Kind, State
from ...settings.values import reveal
from ...transport.messages import Operation, Reply, Request
from ..adapter import Adapter, Callback
from ..facts import TransactionFacts
from ..movements import operation_refused
from ..payloads import looked_up, post_json, read_as, read_error, reversal_key
from ..replies import http_error, segment
from .events import REVERSAL_SUFFIX
from .objects import DECLINES, UNITS, Amount, refused
from .settings import AdyenSettings
from .webhooks import read_webhook

_REFERENCE_LENGTH_MAX = 80
_KEY_IN_USE = "704"
# The card's number, its variant or its code is invalid, or the stored method is gone.
_BAD_METHOD = {"101", "102", "103", "800", "803"}
_OPERATION_PATHS = {Kind.CAPTURE: "captures", Kind.VOID: "cancels", Kind.REFUND: "refunds"}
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
            return no_answer("the adyen adapter handles charges and their operations, not transfers")
        if request.get("merchantAccount") not in (None, self.settings.merchant_account):
            return no_answer("the stored request is for another merchant account than merchant_account")
        value = UNITS.to_provider(transaction.amount_minor, transaction.currency)
        body: dict[str, Any] = request | {
            "reference": transaction.id,
            "amount": {"currency": transaction.currency, "value": value},
        }
        if transaction.kind is Kind.CHARGE:
            reply = yield self._post("payments", transaction.idempotency_key, body)
            if reply.status != 200:
                return _send_error(transaction, reply)
            return self._outcome(transaction, request, reply)
        payment = body.pop("paymentPspReference", None) or looked_up(transaction, "psp_reference")
        if not payment:
            kind = transaction.kind
            return no_answer(f"a {kind} needs paymentPspReference in its request, or lookup.psp_reference")
        if transaction.kind is Kind.VOID:
            del body["amount"]
        path = f"payments/{segment(payment)}/{_OPERATION_PATHS[transaction.kind]}"
        reply = yield self._post(path, transaction.idempotency_key, body)
        return _receipt(reply, transaction.id) if reply.status == 201 else _send_error(transaction, reply)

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
        if reply.status == 201:
            return _receipt(reply, body["reference"])
        answer = _error(reply)
        return Answer(Status.NOT_REVERSIBLE, code=answer.code) if _is_rejection(reply, answer) else answer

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
            return Answer(Status.SUCCESS, amount_minor, currency, reference, captured=captured, separate=True)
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


def _send_error(transaction: TransactionFacts, reply: Reply) -> Answer:
    error = _error(reply)
    if not _is_rejection(reply, error):
        return error
    if transaction.kind is not Kind.CHARGE:
        answer = operation_refused(error.code)
    elif error.code in _BAD_METHOD:
        return Answer(Status.FAILED, code=error.code, decline_class=DeclineClass.CUSTOMER_ACTION)
    else:
        answer = Answer(Status.FAILED, code=error.code, decline_class=DeclineClass.SOFT)
    # The stored request may lack something that the original had, and the original may have been accepted.
    answer.may_still_succeed = transaction.state is not State.PENDING
    return answer


def _is_rejection(reply: Reply, error: Answer) -> bool:
    """Adyen read the request, did nothing, and would do the same again."""
    is_transient = reply.headers.get("transient-error") == "true"
    return reply.status == 422 and error.status is Status.NO_ANSWER and not is_transient


def _error(reply: Reply) -> Answer:
    code = read_error(reply, Error).error_code
    if code == _KEY_IN_USE and reply.status in (409, 422):
        return Answer(Status.PROCESSING, code=code)
    return http_error(reply.status, code)
