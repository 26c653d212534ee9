"""What an adapter is told about the transaction that it works on."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from ..domain.model import Kind, State, Transaction


class TransactionFacts(Struct, gc=False):
    id: str
    payment_id: str
    provider: str
    kind: Kind
    amount_minor: int
    currency: str
    idempotency_key: str
    sent_at: datetime
    reported_at: datetime
    state: State
    attempt: int = 1
    merchant_id: str | None = None
    order_id: str | None = None
    original_transaction_id: str | None = None
    lookup: dict[str, str] | None = None
    metadata: dict[str, Any] | None = None
    renewal: bool = False
    # The provider's id of the execution that matters: for `reverse`, the one to undo.
    provider_reference: str | None = None
    # When our last send ended, and whether one of ours has no recorded end and so may leave at any time.
    send_ended_at: datetime | None = None
    has_unended_send: bool = False
    is_being_reversed: bool = False
    # Counts the one that is being made.
    reversals_sent: int = 0
    # What our books say has gone back.
    returned_minor: int = 0


def facts_of(transaction: Transaction) -> TransactionFacts:
    reversing = transaction.reversing
    return TransactionFacts(
        transaction.id,
        transaction.payment_id,
        transaction.provider,
        transaction.kind,
        transaction.amount_minor,
        transaction.currency,
        transaction.idempotency_key,
        transaction.sent_at,
        transaction.reported_at,
        transaction.state,
        transaction.attempt,
        transaction.merchant_id,
        transaction.order_id,
        transaction.original_transaction_id,
        transaction.lookup,
        transaction.metadata,
        transaction.renewal,
        reversing.execution if reversing and reversing.is_partial else transaction.provider_reference,
        transaction.sending.ended_at,
        transaction.sending.without_end > 0,
        reversing is not None and not reversing.is_partial,
        reversing.sent if reversing else 0,
        transaction.returned_minor,
    )
