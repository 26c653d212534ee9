"""Payments and their transactions."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from .books.entries import Books
from .machines import Doubting, Inquiring, Intent, ReversalReason, Reversing, Sending, Told


class State(StrEnum):
    PENDING = "PENDING"
    TIMEOUT = "TIMEOUT"
    PROCESSING = "PROCESSING"
    SUCCESS = "SUCCESS"
    FAILED = "FAILED"
    REVERSED = "REVERSED"


OPEN_STATES = frozenset({State.PENDING, State.TIMEOUT, State.PROCESSING})

# Codes of our own, for a transaction that failed without the provider declining it.
NO_RECORD = "no_record"
NOT_SENT = "not_sent"


class PaymentState(StrEnum):
    OPEN = "open"
    ATTEMPTING = "attempting"
    AUTHORISED = "authorised"
    AWAITING_CUSTOMER = "awaiting_customer"
    NEEDS_NEW_METHOD = "needs_new_method"
    BLOCKED = "blocked"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Kind(StrEnum):
    CHARGE = "charge"
    TRANSFER = "transfer"
    CAPTURE = "capture"
    VOID = "void"
    REFUND = "refund"


# Rule 14: these work on an earlier charge, and are no attempts at a payment.
OPERATIONS = frozenset({Kind.CAPTURE, Kind.VOID, Kind.REFUND})


class TimeoutType(StrEnum):
    CONNECTION = "connection"
    READ = "read"
    SOCKET = "socket"


class DeclineClass(StrEnum):
    SOFT = "soft"
    HARD = "hard"
    CUSTOMER_ACTION = "customer_action"


class Source(StrEnum):
    """Where evidence, or a line of history, came from."""

    INQUIRY = "inquiry"
    CALLBACK = "callback"
    SEND = "send"
    RESEND = "resend"
    REVERSAL = "reversal"
    GATEWAY = "gateway"
    SETTLEMENT = "settlement"
    OPERATOR = "operator"
    # A capture, void or refund of this charge.
    OPERATION = "operation"
    WORKER = "worker"


class Origin(StrEnum):
    """How a transaction came to be ours."""

    REPORT = "report"
    IMPORT = "import"
    EVIDENCE = "evidence"
    CHECKOUT = "checkout"
    COMPENSATION = "compensation"
    RENEWAL = "renewal"


class Queue(StrEnum):
    INTAKE = "payments.intake"
    INQUIRY = "payments.inquiry"
    FOCUSED = "payments.focused"
    EVENTS = "payments.events"
    MAINTENANCE = "payments.maintenance"


class Transaction(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One request to one provider under one idempotency key."""

    id: str
    payment_id: str
    attempt: int
    provider: str
    kind: Kind
    amount_minor: int
    currency: str
    idempotency_key: str
    # Rule 19: we were told the key, or chose it. Otherwise it is only the default.
    key_is_known: bool
    origin: Origin
    sent_at: datetime
    # When it became ours to find out: the report, or the end of a send that got no answer.
    reported_at: datetime
    renewal: bool
    timeout_type: TimeoutType | None = None
    duration_ms: int | None = None
    segment: str | None = None
    merchant_id: str | None = None
    order_id: str | None = None
    original_transaction_id: str | None = None
    previous_transaction_id: str | None = None
    method_fingerprint: str | None = None
    expected_by: datetime | None = None
    lookup: dict[str, str] | None = None
    metadata: dict[str, Any] | None = None
    traceparent: str | None = None
    # The Idempotency-Key under which the gate opened it.
    opening_key: str | None = None
    # The payment that its report named, where that is not its own.
    reported_payment_id: str | None = None
    # The hook has reported it; or it was found in the gateway's table, whose row may say less.
    reported: bool | None = None
    polled: bool | None = None
    # Encrypted, and opaque to the rules.
    sealed_request: str | None = None
    sealed_alternates: dict[str, str] | None = None

    # The books, and what follows from them.
    books: Books
    state: State
    paid_minor: int
    returned_minor: int
    captured: bool | None = None
    taken_back: bool | None = None
    # The provider has contradicted itself or us about this transaction, so nothing automatic builds on it.
    contested: bool | None = None
    # A settlement report has listed it.
    listed: bool | None = None
    code: str | None = None
    decline_class: DeclineClass | None = None
    provider_reference: str | None = None
    decided_by: Source | None = None
    resolved_by: str | None = None
    closed_at: datetime | None = None
    # Rule 20: it grows with each outcome, amount and case.
    version: int

    inquiring: Inquiring
    sending: Sending
    reversing: Reversing | None = None
    intent: Intent | None = None
    doubting: Doubting | None = None
    told: Told
    focused: bool
    # The provider has shown that it has it.
    acknowledged: bool | None = None
    gave_up: bool | None = None
    # Inquiries in a row that got no answer.
    unanswered: int | None = None
    # The decline's advice: no new attempt on this method before then.
    retry_not_before: datetime | None = None
    renew_at: datetime | None = None
    # When the sweep must next look, for the rules that only time sets off.
    review_at: datetime | None = None

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def is_operation(self) -> bool:
        return self.kind in OPERATIONS

    @property
    def has_no_record(self) -> bool:
        return self.code == NO_RECORD and self.decided_by is Source.INQUIRY

    @property
    def stands(self) -> bool:
        """A success that we are not going to reverse."""
        return self.state is State.SUCCESS and (self.reversing is None or self.reversing.is_partial)

    @property
    def reversal_reason(self) -> ReversalReason | None:
        if self.taken_back and (self.state is State.REVERSED or self.stands):
            return ReversalReason.RETURNED
        return self.reversing.reason if self.reversing and not self.reversing.is_partial else None


# Far above what one payment needs. It bounds the work that a payment id used for everything can cause.
TRANSACTIONS_MAX = 250


class Payment(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What is owed, to be paid exactly once. Its amount is that of its first attempt."""

    id: str
    # Guards the write; 0 for a payment that is not stored yet.
    version: int = 0
    state: PaymentState = PaymentState.OPEN
    last_sequence: int = 0
    cancelled_at: datetime | None = None
    transactions: list[Transaction] = field(default_factory=list)

    @property
    def attempts(self) -> list[Transaction]:
        """An operation that shares an id with a charge's payment has no say in it."""
        return [each for each in self.transactions if each.kind not in OPERATIONS] or self.transactions

    def find(self, transaction_id: str | None) -> Transaction | None:
        for transaction in self.transactions:
            if transaction.id == transaction_id:
                return transaction
        return None

    def others(self, transaction: Transaction) -> list[Transaction]:
        """The other attempts at the same thing."""
        if transaction.kind in OPERATIONS:
            return []
        return [each for each in self.transactions if each is not transaction and each.kind not in OPERATIONS]

    def add(self, transaction_id: str, now: datetime, **fields: Any) -> Transaction:
        transaction = Transaction(
            id=transaction_id,
            payment_id=self.id,
            attempt=len(self.transactions) + 1,
            sent_at=now,
            reported_at=now,
            books=(),
            state=State.PENDING,
            paid_minor=0,
            returned_minor=0,
            version=1,
            inquiring=Inquiring(),
            sending=Sending(),
            told=Told(),
            focused=False,
            **fields,
        )
        self.transactions.append(transaction)
        return transaction
