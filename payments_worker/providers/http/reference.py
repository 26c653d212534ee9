"""The reference protocol, written as a mapping."""

from typing import Any

from .mapping import ANY_STATUS, CallMapping, HttpSettings, ReplyMapping

REFERENCE_REPLY = ReplyMapping(
    status="status",
    reference="transaction_id",
    amount="amount_minor",
    amount_unit="minor",
    currency="currency",
    provider_reference="provider_reference",
    code="code",
    advice_code="advice_code",
    captured="captured",
    paid="paid_minor",
    returned="returned_minor",
    disputed="disputed",
    kind="kind",
    statuses={
        "SUCCESS": "SUCCESS",
        "FAILED": "FAILED",
        "PROCESSING": "PROCESSING",
        "REVERSED": "REVERSED",
        "RETURNED": "RETURNED",
    },
    errors={404: {"NOT_FOUND": "NOT_FOUND"}},
)

_SENT: dict[str, Any] = {
    name: f"{{{name}}}" for name in ("transaction_id", "kind", "amount_minor", "currency", "request")
} | {"original_transaction_id": "{original_transaction_id:optional}"}

_CALLS = {
    "inquiry": CallMapping(method="GET", path="/transactions/{transaction_id}"),
    "send": CallMapping(
        method="POST",
        path="/transactions",
        headers={"Idempotency-Key": "{idempotency_key}"},
        body=_SENT,
        reply=ReplyMapping(errors={409: {ANY_STATUS: "PROCESSING"}}),
    ),
    "reversal": CallMapping(
        method="POST",
        path="/transactions/{transaction_id}/reversal",
        reply=ReplyMapping(errors={**REFERENCE_REPLY.errors, 422: {"NOT_REVERSIBLE": "NOT_REVERSIBLE"}}),
    ),
}
_ADDRESSED_REVERSAL = _CALLS["reversal"].model_copy(
    update={"body": {"provider_reference": "{provider_reference:optional}"}}
)


def reference_calls(settings: HttpSettings) -> dict[str, CallMapping]:
    return _CALLS | ({"reversal": _ADDRESSED_REVERSAL} if settings.separate_references else {})
