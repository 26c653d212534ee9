"""Everything but evidence that can be put to `decide`."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from .evidence import Evidence
from .machines import Hold
from .model import Kind, Origin, State, TimeoutType, Transaction
from .settlement.rows import Row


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
    expected_by: datetime | None = None
    traceparent: str | None = None
    renewal: bool = False
    lookup: dict[str, str] | None = None
    metadata: dict[str, Any] | None = None
    sealed_request: str | None = None
    sealed_alternates: dict[str, str] | None = None
    # For a backlog: when its turn comes.
    first_inquiry_at: datetime | None = None
    # A row of the gateway's table, which the hook's report may yet complete.
    polled: bool = False
    # The transaction as recorded before its payment was named: see `placement.Placement`.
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
    traceparent: str | None = None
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
    version: int | None = None


class Begin(Struct):
    """A worker is about to make the call that moves money, if one is still due."""

    transaction_id: str


class Review(Struct):
    """Time has passed."""

    transaction_id: str


class Resolve(Struct):
    """An operator's word on the outcome."""

    transaction_id: str
    state: State
    actor: str
    reason: str
    # Rule 20: the version that they were shown.
    version: int | None = None
    # For SUCCESS. Absent, it is what the books show, or else what was asked.
    paid_minor: int | None = None


class AskControl(Struct):
    """Rule 17: ask about this transaction, to see whether the look-up works."""

    transaction_id: str


class HoldBack(Struct):
    """Rules 17 and 18: what it waited for was refused."""

    transaction_id: str
    hold: Hold


class Release(Struct):
    """Rules 17 and 18: what it waited for was granted, or an operator lets it go."""

    transaction_id: str
    hold: Hold
    # Only a not-found from before this is believed.
    heard_by: datetime
    # One from before this may have come from a look-up that did not work.
    doubted_until: datetime | None = None
    actor: str | None = None
    reason: str | None = None


class Settle(Struct):
    """One report's rows about the transaction. With none, it should have been listed and is not."""

    transaction_id: str
    run: int
    # The report's name.
    source: str
    rows: list[Row]


class Unsettle(Struct):
    """A report should never have been imported."""

    transaction_id: str
    run: int
    actor: str
    reason: str


Command = (
    Evidence
    | Report
    | OpenAttempt
    | Cancel
    | Redrive
    | Begin
    | Review
    | Resolve
    | AskControl
    | HoldBack
    | Release
    | Settle
    | Unsettle
)


def transaction_id_of(command: Command) -> str | None:
    return None if isinstance(command, (OpenAttempt, Cancel)) else command.transaction_id
