"""Everything but evidence that can be put to `decide`."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from .evidence import Evidence
from .model import Kind, Origin, TimeoutType, Transaction


class Report(Struct, kw_only=True, gc=False):
    """The gateway got no answer."""

    transaction_id: str
    provider: str
    amount_minor: int
    currency: str
    timeout_type: TimeoutType
    sent_at: datetime
    payment_id: str | None = None
    kind: Kind = Kind.CHARGE
    origin: Origin = Origin.REPORT
    idempotency_key: str | None = None
    duration_ms: int | None = None
    segment: str | None = None
    merchant_id: str | None = None
    order_id: str | None = None
    provider_reference: str | None = None
    original_transaction_id: str | None = None
    method_fingerprint: str | None = None
    renewal: bool = False
    lookup: dict[str, str] | None = None
    metadata: dict[str, Any] | None = None
    sealed_request: str | None = None
    sealed_alternates: dict[str, str] | None = None
    # For a backlog: when its turn comes.
    first_inquiry_at: datetime | None = None
    # A row of the gateway's table, which the hook's report may yet complete.
    polled: bool = False
    # The transaction as recorded before its payment was named: see `placement.moves_out_of`.
    moved: Transaction | None = None


class OpenAttempt(Struct, kw_only=True):
    payment_id: str
    amount_minor: int
    currency: str
    method_fingerprint: str | None
    provider: str | None = None
    kind: Kind = Kind.CHARGE
    origin: Origin = Origin.CHECKOUT
    # The caller's Idempotency-Key: the same one gets the same attempt.
    opening_key: str | None = None
    merchant_id: str | None = None
    order_id: str | None = None
    original_transaction_id: str | None = None
    previous_transaction_id: str | None = None
    renewal: bool = False
    lookup: dict[str, str] | None = None
    metadata: dict[str, Any] | None = None
    sealed_request: str | None = None
    sealed_alternates: dict[str, str] | None = None


class Cancel(Struct):
    payment_id: str
    actor: str | None = None
    reason: str | None = None


class Redrive(Struct):
    transaction_id: str
    actor: str | None = None
    reason: str | None = None


class Begin(Struct):
    """A worker is about to make the call that moves money, if one is still due."""

    transaction_id: str


class Review(Struct):
    """Time has passed."""

    transaction_id: str


Command = Evidence | Report | OpenAttempt | Cancel | Redrive | Begin | Review
