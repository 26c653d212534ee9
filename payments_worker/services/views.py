"""Payments and transactions as the API and the command line show them. A stored request is never shown."""

from datetime import datetime
from typing import Any

from msgspec import Struct, structs

from ..domain.decision import HistoryEntry
from ..domain.machines import ReversalReason
from ..domain.model import (
    DeclineClass,
    Kind,
    Origin,
    Payment,
    PaymentState,
    Source,
    State,
    TimeoutType,
    Transaction,
)
from ..domain.payment_state import next_action
from ..domain.work import next_action_at
from ..store import history, payments
from .core import Core


class TransactionView(Struct, kw_only=True):
    transaction_id: str
    payment_id: str
    attempt: int
    provider: str
    kind: Kind
    amount_minor: int
    currency: str
    state: State
    paid_minor: int
    returned_minor: int
    contested: bool
    version: int
    code: str | None
    decline_class: DeclineClass | None
    captured: bool | None
    focused: bool
    next_action_at: datetime | None
    reversal_reason: ReversalReason | None
    decided_by: Source | None
    origin: Origin
    timeout_type: TimeoutType | None
    sent_at: datetime
    reported_at: datetime
    expected_by: datetime | None
    closed_at: datetime | None
    duration_ms: int | None
    segment: str | None
    idempotency_key: str
    provider_reference: str | None
    merchant_id: str | None
    order_id: str | None
    original_transaction_id: str | None
    previous_transaction_id: str | None
    method_fingerprint: str | None
    renewal: bool
    lookup: dict[str, str] | None
    metadata: dict[str, Any] | None


class TransactionDetail(TransactionView, kw_only=True):
    history: list[HistoryEntry]


class PaymentView(Struct):
    payment_id: str
    state: PaymentState
    next_action: str
    cancelled_at: datetime | None
    transactions: list[TransactionView]


_SHARED_FIELDS = [
    name
    for name in TransactionView.__struct_fields__
    if name in Transaction.__struct_fields__ and name != "contested"
]


def transaction_view(transaction: Transaction) -> TransactionView:
    return TransactionView(
        transaction_id=transaction.id,
        next_action_at=next_action_at(transaction),
        reversal_reason=transaction.reversal_reason,
        contested=bool(transaction.contested),
        **{name: getattr(transaction, name) for name in _SHARED_FIELDS},
    )


def payment_view(payment: Payment) -> PaymentView:
    transactions = [transaction_view(each) for each in payment.transactions]
    return PaymentView(payment.id, payment.state, next_action(payment), payment.cancelled_at, transactions)


def find_payment(core: Core, payment_id: str) -> Payment | None:
    return payments.load(core.database, payment_ids=[payment_id]).get(payment_id)


def find_transaction(core: Core, transaction_id: str) -> TransactionDetail | None:
    for payment in payments.load(core.database, transaction_ids=[transaction_id]).values():
        if transaction := payment.find(transaction_id):
            entries = history.of_payment(core.database, payment.id)
            own = [entry for entry in entries if entry.transaction_id in (transaction_id, None)]
            return TransactionDetail(history=own, **structs.asdict(transaction_view(transaction)))
    return None
