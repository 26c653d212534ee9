"""Events as payments-worker delivers them."""

import uuid
from datetime import datetime, timezone
from typing import Any

from payments_worker.client.wire import Json, to_json

# For each type: the transaction's state, and its payment's.
TRANSACTION_EVENTS = {
    "transaction.checking": ("TIMEOUT", "blocked"),
    "transaction.focused": ("TIMEOUT", "blocked"),
    "transaction.pending": ("PROCESSING", "blocked"),
    "transaction.succeeded": ("SUCCESS", "authorised"),
    "transaction.captured": ("SUCCESS", "authorised"),
    "transaction.partly_returned": ("SUCCESS", "authorised"),
    "transaction.contested": ("SUCCESS", "authorised"),
    "transaction.confirmed": ("SUCCESS", "authorised"),
    "transaction.failed": ("FAILED", "open"),
    "transaction.reversing": ("SUCCESS", "blocked"),
    "transaction.reversed": ("REVERSED", "failed"),
}
NEXT_ACTIONS = {
    "open": "attempt",
    "attempting": "wait",
    "blocked": "wait",
    "authorised": "none",
    "cancelled": "none",
    "awaiting_customer": "ask_customer",
    "needs_new_method": "ask_for_new_method",
    "failed": "ask_for_new_method",
}


def signed_event(
    event: str | Json, secret: str, *, sequence: int = 1, **data: Any
) -> tuple[bytes, dict[str, str]]:
    """The body and headers of a delivery, to post to your endpoint.

    `event` is a whole event, or a type such as "transaction.succeeded". A type gets plausible `data`,
    which your keywords replace.
    """
    from standardwebhooks.webhooks import Webhook

    whole = new_event(event, sequence, data) if isinstance(event, str) else event
    body, now = to_json(whole), datetime.now(timezone.utc)
    return body.encode(), {
        "content-type": "application/json",
        "webhook-id": whole["id"],
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(whole["id"], now, body),
    }


def amounts(state: str, amount_minor: int) -> Json:
    paid_minor = amount_minor if state in ("SUCCESS", "REVERSED") else 0
    return {"paid_minor": paid_minor, "returned_minor": paid_minor if state == "REVERSED" else 0}


def new_event(event_type: str, sequence: int, data: Json) -> Json:
    usual: Json = {"transaction_id": "p_1:1", "payment_id": data.get("transaction_id", "p_1")}
    subject, _, state = event_type.partition(".")
    if event_type in TRANSACTION_EVENTS:
        usual["state"], usual["payment_state"] = TRANSACTION_EVENTS[event_type]
        usual |= {"provider": "van_a", "kind": "charge", "amount_minor": 4990, "currency": "EUR"}
        usual |= data
        usual |= amounts(usual["state"], usual["amount_minor"])
    elif subject == "payment" and state in NEXT_ACTIONS:
        usual |= {"state": state, "next_action": NEXT_ACTIONS[state]}
    else:
        known = ", ".join([*TRANSACTION_EVENTS, *(f"payment.{each}" for each in NEXT_ACTIONS)])
        raise ValueError(f"{event_type!r} is not a type of event; those are: {known}")
    return {
        "id": f"evt_{uuid.uuid4().hex}",
        "type": event_type,
        "sequence": sequence,
        "created_at": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "data": usual | data,
    }
