"""A decision: the payment as it should now be, and all that must be written with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from .cases import CaseClosing, CaseReason, NewCase
from .events import Event, EventType
from .evidence import Status
from .model import Payment, Source, State, Transaction
from .policy import Method, MethodUse, Policy


class Outcome(StrEnum):
    APPLIED = "applied"
    # We knew that already.
    REPEATED = "repeated"
    # Kept in the history; the state stays.
    NOTED = "noted"
    # The same id, with other facts.
    CONFLICT = "conflict"
    REFUSED = "refused"
    UNKNOWN = "unknown"
    # No decision was written: someone else holds the lock, or this one row cannot be handled.
    LOCKED = "locked"
    ERROR = "error"


class Action(StrEnum):
    """What a line of history tells of."""

    REPORTED = "reported"
    OPENED = "opened"
    TIMED_OUT = "timed_out"
    EVIDENCE = "evidence"
    INTENT = "intent"
    FOCUSED = "focused"
    REDRIVEN = "redriven"
    CANCELLED = "cancelled"
    PLANNED = "planned"
    WITHDRAWN = "withdrawn"
    # What we would have done, were the provider not in observe mode.
    OBSERVED = "observed"


class HistoryEntry(Struct, omit_defaults=True, gc=False):
    payment_id: str
    transaction_id: str | None
    at: datetime
    action: Action
    source: Source
    state: State | None
    reason: str | None = None
    actor: str | None = None
    # Only where the state changed.
    previous_state: State | None = None
    status: Status | None = None
    code: str | None = None
    provider_reference: str | None = None
    duration_ms: int | None = None


@dataclass(frozen=True, slots=True)
class Context:
    policy: Policy
    now: datetime
    methods: Mapping[Method, MethodUse] = field(default_factory=dict)


class Decision:
    """The rules change a copy of the payment, and note the rest here."""

    __slots__ = (
        "announcements",
        "call",
        "cases_closed",
        "cases_opened",
        "detail",
        "events",
        "history",
        "methods",
        "now",
        "outcome",
        "payment",
        "policy",
        "transaction",
    )

    def __init__(self, payment: Payment, context: Context) -> None:
        copies = [replace(each, progress=replace(each.progress)) for each in payment.transactions]
        self.payment = replace(payment, transactions=copies)
        self.policy = context.policy
        self.now = context.now
        self.methods = context.methods
        self.history: list[HistoryEntry] = []
        self.announcements: list[tuple[EventType, Transaction, State]] = []
        self.events: list[Event] = []
        self.cases_opened: list[NewCase] = []
        self.cases_closed: list[CaseClosing] = []
        # The reply to whoever asked.
        self.outcome = Outcome.APPLIED
        self.detail: str | None = None
        self.transaction: Transaction | None = None
        # The call that moves money, which may be made once this decision is committed.
        self.call: Source | None = None

    def reply(self, outcome: Outcome, detail: str | None = None) -> None:
        self.outcome, self.detail = outcome, detail

    def note(
        self,
        transaction: Transaction | None,
        action: Action,
        reason: str | None = None,
        source: Source = Source.WORKER,
        actor: str | None = None,
    ) -> HistoryEntry:
        subject, state = (transaction.id, transaction.state) if transaction else (None, None)
        entry = HistoryEntry(self.payment.id, subject, self.now, action, source, state, reason, actor)
        self.history.append(entry)
        return entry

    def announce(self, event_type: EventType, transaction: Transaction) -> None:
        self.announcements.append((event_type, transaction, transaction.state))

    def open_case(self, transaction: Transaction, reason: CaseReason, detail: str) -> None:
        self.cases_opened.append(
            NewCase(
                reason=reason,
                transaction_id=transaction.id,
                payment_id=self.payment.id,
                provider=transaction.provider,
                detail=detail,
            )
        )

    def open_case_once(self, transaction: Transaction, reason: CaseReason, detail: str) -> None:
        """For a condition that lasts: the case must stay closed once a person has dealt with it."""
        if reason not in transaction.progress.cases_raised:
            transaction.progress.cases_raised += (reason,)
            self.open_case(transaction, reason, detail)

    def allow_cases_again(self, transaction: Transaction, reasons: tuple[CaseReason, ...]) -> None:
        progress = transaction.progress
        progress.cases_raised = tuple(each for each in progress.cases_raised if each not in reasons)

    def method_use(self, merchant_id: str | None, fingerprint: str | None) -> MethodUse:
        return self.methods.get((merchant_id or "", fingerprint or ""), _UNUSED)


_UNUSED = MethodUse()
