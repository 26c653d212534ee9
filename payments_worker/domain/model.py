"""Payments and their transactions."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct, field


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
    WORKER = "worker"


class Origin(StrEnum):
    """How a transaction came to be ours."""

    REPORT = "report"
    IMPORT = "import"
    EVIDENCE = "evidence"
    CHECKOUT = "checkout"
    COMPENSATION = "compensation"
    RENEWAL = "renewal"


class ReversalReason(StrEnum):
    DUPLICATE = "duplicate"
    CANCELLED = "cancelled"
    LATE = "late"
    GIVE_UP = "give_up"


class Queue(StrEnum):
    INTAKE = "payments.intake"
    INQUIRY = "payments.inquiry"
    FOCUSED = "payments.focused"
    EVENTS = "payments.events"
    MAINTENANCE = "payments.maintenance"


class Progress(Struct, omit_defaults=True, gc=False):
    """What the rules remember about a transaction between decisions. Stored as one JSON value."""

    inquire_at: datetime | None = None
    inquiries: int = 0
    # A backlog's transactions wait their turn, and the time to focus counts from it.
    first_inquiry_at: datetime | None = None
    # A re-drive or a hint asks outside the schedule, and spends none of it.
    extra_inquiry_at: datetime | None = None
    # When the last inquiry began, if it found nothing.
    not_found_at: datetime | None = None
    # The last inquiry got no answer, so another failure is no news about the provider.
    unanswered: bool = False
    acknowledged: bool = False
    rechecks: int = 0

    send_at: datetime | None = None
    sends: int = 0
    resends: int = 0
    sends_without_end: int = 0
    send_ended_at: datetime | None = None
    # A call that moves money is under way: until its deadline, nobody else calls about this transaction.
    busy_since: datetime | None = None
    busy_until: datetime | None = None

    reversal: ReversalReason | None = None
    reversal_committed_at: datetime | None = None
    reverse_at: datetime | None = None
    reversals_sent: int = 0
    reversal_checks: int = 0
    reversal_accepted: bool = False
    reversal_refused: bool = False
    reversal_withheld: bool = False
    gave_up: bool = False

    # The decline's advice: no new attempt on this method before then.
    retry_not_before: datetime | None = None
    renew_at: datetime | None = None

    # When the sweep must next look, for the rules that only time sets off.
    review_at: datetime | None = None

    reported: bool = False
    # Found in the gateway's table, whose row may say less than the hook's report.
    polled: bool = False
    announced_success: bool = False
    # The provider has contradicted itself or us about this transaction, so nothing automatic builds on it.
    contested: bool = False
    cases_raised: tuple[str, ...] = ()
    opening_key: str | None = None
    reported_payment_id: str | None = None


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
    origin: Origin
    sent_at: datetime
    # When it became ours to find out: the report, or the end of a send that got no answer.
    reported_at: datetime
    state: State
    progress: Progress
    focused: bool
    renewal: bool

    timeout_type: TimeoutType | None = None
    duration_ms: int | None = None
    segment: str | None = None
    merchant_id: str | None = None
    order_id: str | None = None
    original_transaction_id: str | None = None
    previous_transaction_id: str | None = None
    method_fingerprint: str | None = None
    lookup: dict[str, str] | None = None
    metadata: dict[str, Any] | None = None
    # Encrypted, and opaque to the rules.
    sealed_request: str | None = None
    sealed_alternates: dict[str, str] | None = None

    code: str | None = None
    decline_class: DeclineClass | None = None
    provider_reference: str | None = None
    captured: bool | None = None
    decided_by: Source | None = None
    closed_at: datetime | None = None

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def has_no_record(self) -> bool:
        return self.code == NO_RECORD and self.decided_by is Source.INQUIRY

    @property
    def stands(self) -> bool:
        """A success that we are not going to reverse."""
        return self.state is State.SUCCESS and self.progress.reversal is None


class Payment(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What is owed, to be paid exactly once. Its amount is that of its first transaction."""

    id: str
    # Guards the write; 0 for a payment that is not stored yet.
    version: int = 0
    state: PaymentState = PaymentState.OPEN
    last_sequence: int = 0
    cancelled_at: datetime | None = None
    transactions: list[Transaction] = field(default_factory=list)

    def find(self, transaction_id: str | None) -> Transaction | None:
        for transaction in self.transactions:
            if transaction.id == transaction_id:
                return transaction
        return None

    def others(self, transaction: Transaction) -> list[Transaction]:
        return [other for other in self.transactions if other is not transaction]
