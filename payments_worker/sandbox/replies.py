"""What the sandbox can answer."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from payments_worker.sandbox.ledger import Execution

_JSON = {"Content-Type": "application/json"}


class Response(Struct, frozen=True):
    """After `delay_seconds`, either this reply is sent or, if `dropped`, the connection is closed."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    delay_seconds: float = 0
    dropped: bool = False


def json_reply(status: int, body: object) -> Response:
    return Response(status, _JSON, msgspec.json.encode(body))


def refusal(status: int, reason: str) -> Response:
    return json_reply(status, {"error": reason})


def describe(execution: Execution) -> dict[str, object]:
    """The body of an inquiry's reply, and of a callback."""
    body: dict[str, object] = {
        "transaction_id": execution.transaction_id,
        "status": execution.status,
        "amount_minor": execution.amount_minor,
        "currency": execution.currency,
        "provider_reference": execution.provider_reference,
        "code": execution.code,
        "kind": execution.kind,
        "returned_minor": execution.returned_minor,
    }
    if execution.kind == "charge" and execution.paid_minor:
        body["captured"] = execution.captured
    if 0 < execution.paid_minor < execution.amount_minor:
        body["paid_minor"] = execution.paid_minor
    if execution.disputed is not None:
        body["disputed"] = execution.disputed
    if execution.original_transaction_id:
        body["original_transaction_id"] = execution.original_transaction_id
    if execution.advice_code:
        body["advice_code"] = execution.advice_code
    return body


def found(execution: Execution | None) -> Response:
    return json_reply(200, describe(execution)) if execution else NOT_FOUND


def silence(seconds: float) -> Response:
    return Response(0, {}, b"", seconds, dropped=True)


def rate_limited(retry_after_seconds: int) -> Response:
    return Response(429, {**_JSON, "Retry-After": str(retry_after_seconds)}, b'{"error":"too many requests"}')


def delayed(response: Response, seconds: float) -> Response:
    return msgspec.structs.replace(response, delay_seconds=response.delay_seconds + seconds)


NOT_FOUND = json_reply(404, {"status": "NOT_FOUND"})
NOT_REVERSIBLE = json_reply(422, {"status": "NOT_REVERSIBLE"})
KEY_IN_USE = refusal(409, "a request with this Idempotency-Key is still running")
KEY_MISUSED = refusal(422, "this Idempotency-Key was used for another request")
UNAUTHORIZED = Response(401, {**_JSON, "WWW-Authenticate": "Bearer"}, b'{"error":"wrong or missing API key"}')
NO_ROUTE = refusal(404, "no such route")
UNAVAILABLE = refusal(503, "service unavailable")
INTERNAL_ERROR = refusal(500, "internal error")
GARBAGE = Response(200, _JSON, b'{"status": "SUCC\xff\x00')
PROXY_PAGE = Response(404, {"Content-Type": "text/html"}, b"<html><body><h1>404 Not Found</h1></body></html>")
DONE = Response(204, {}, b"")
