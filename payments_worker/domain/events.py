"""The messages owed to the gateway."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct

from .machines import ReversalReason
from .model import DeclineClass, Kind, Payment, PaymentState, Source, State, Transaction
from .payment_state import next_action


class EventType(StrEnum):
    CHECKING = "transaction.checking"
    SUCCEEDED = "transaction.succeeded"
    FAILED = "transaction.failed"
    REVERSING = "transaction.reversing"
    REVERSED = "transaction.reversed"
    FOCUSED = "transaction.focused"
    PENDING = "transaction.pending"
    CAPTURED = "transaction.captured"
    PARTLY_RETURNED = "transaction.partly_returned"
    CONTESTED = "transaction.contested"
    # It is no longer contested.
    CONFIRMED = "transaction.confirmed"


class TransactionData(Struct, omit_defaults=True, gc=False):
    transaction_id: str
    payment_id: str
    state: State
    payment_state: PaymentState
    provider: str
    kind: Kind
    amount_minor: int
    currency: str
    paid_minor: int
    returned_minor: int
    code: str | None = None
    decline_class: DeclineClass | None = None
    provider_reference: str | None = None
    captured: bool | None = None
    source: Source | None = None
    reversal_reason: ReversalReason | None = None
    previous_transaction_id: str | None = None
    original_transaction_id: str | None = None
    merchant_id: str | None = None
    order_id: str | None = None
    metadata: dict[str, Any] | None = None


class PaymentData(Struct, omit_defaults=True, gc=False):
    transaction_id: str | None
    payment_id: str
    state: PaymentState
    next_action: str
    metadata: dict[str, Any] | None = None


class Event(Struct, gc=False):
    payment_id: str
    sequence: int
    type: str
    created_at: datetime
    data: TransactionData | PaymentData


def transaction_event(
    payment: Payment, event_type: EventType, transaction: Transaction, now: datetime
) -> Event:
    data = TransactionData(
        transaction.id,
        payment.id,
        transaction.state,
        payment.state,
        transaction.provider,
        transaction.kind,
        transaction.amount_minor,
        transaction.currency,
        transaction.paid_minor,
        transaction.returned_minor,
        transaction.code,
        transaction.decline_class,
        transaction.provider_reference,
        transaction.captured,
        transaction.decided_by,
        transaction.reversal_reason,
        transaction.previous_transaction_id,
        transaction.original_transaction_id,
        transaction.merchant_id,
        transaction.order_id,
        transaction.metadata,
    )
    return _next_event(payment, event_type, data, now)


def payment_event(payment: Payment, now: datetime) -> Event:
    data = PaymentData(None, payment.id, payment.state, next_action(payment))
    if attempts := payment.attempts:
        subject = next((each for each in attempts if each.stands), attempts[-1])
        data.transaction_id, data.metadata = subject.id, subject.metadata
    return _next_event(payment, f"payment.{payment.state}", data, now)


def is_only_its_transaction(payment: Payment) -> bool:
    """The gateway never named this payment, so an event about it would only repeat the transaction's."""
    if len(payment.transactions) != 1 or payment.cancelled_at:
        return False
    (transaction,) = payment.transactions
    return transaction.id == payment.id and not transaction.renewal


def _next_event(payment: Payment, name: str, data: TransactionData | PaymentData, now: datetime) -> Event:
    payment.last_sequence += 1
    return Event(payment.id, payment.last_sequence, name, now, data)
