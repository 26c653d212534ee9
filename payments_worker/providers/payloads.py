"""What adapters share in writing requests and reading replies."""

from base64 import b64encode
from collections.abc import Mapping
from decimal import Decimal
from hashlib import sha256
from typing import Any, TypeVar

import msgspec

from ..domain.money import EXPONENTS
from ..transport.messages import Reply, Request
from .adapter import UnreadableCallback
from .facts import TransactionFacts
from .replies import Unanswered

T = TypeVar("T")

FORM = "application/x-www-form-urlencoded"

encode_json = msgspec.json.Encoder(decimal_format="number").encode


def read_as(reply: Reply, shape: type[T]) -> T:
    """The body of a successful reply."""
    if reply.status not in (200, 201):
        raise Unanswered(f"HTTP {reply.status}")
    return read_error(reply, shape)


def read_error(reply: Reply, shape: type[T]) -> T:
    """The body of a reply, whatever its HTTP status."""
    try:
        return msgspec.json.decode(reply.body, type=shape)
    except (ValueError, RecursionError):
        raise Unanswered(f"HTTP {reply.status} with a body that is not in the provider's format") from None


def read_callback_as(body: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (ValueError, RecursionError):
        raise UnreadableCallback("the body is not a webhook in this provider's JSON format") from None


def post_json(url: str, headers: Mapping[str, str], key: str, body: Mapping[str, Any]) -> Request:
    headers = {**headers, "Content-Type": "application/json", "Idempotency-Key": key}
    return Request("POST", url, headers, encode_json(body))


def basic_authorization(username: str, password: str = "") -> str:
    return "Basic " + b64encode(f"{username}:{password}".encode()).decode()


def looked_up(transaction: TransactionFacts, key: str) -> str | None:
    return (transaction.lookup or {}).get(key)


def reversal_key(transaction: TransactionFacts, purpose: object) -> str:
    """An idempotency key that every provider accepts, and that no request of the gateway's has."""
    return "pw-undo-" + sha256(f"{purpose}\n{transaction.id}".encode()).hexdigest()[:48]


class Units:
    """Converts amounts for a provider that gives some currencies other decimals than ISO 4217 does."""

    def __init__(self, **decimals: int) -> None:
        self._shifts = {currency: theirs - EXPONENTS[currency] for currency, theirs in decimals.items()}
        self.differs = any(self._shifts.values())

    def to_provider(self, amount_minor: int, currency: str) -> int:
        return _shifted(amount_minor, self._shifts.get(currency, 0))

    def to_minor(self, amount: int, currency: str) -> int:
        return _shifted(amount, -self._shifts.get(currency.upper(), 0))


def _shifted(amount: int, places: int) -> int:
    shifted = Decimal(amount).scaleb(places)
    if shifted != int(shifted):
        raise Unanswered("the amount has a fraction that either the provider or ISO 4217 does not allow")
    return int(shifted)
