"""A decision: the payment as it should now be, and all that must be written with it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum, StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from .cases import CaseClosing, CaseReason, NewCase
from .events import Event, EventType, transaction_event
from .evidence import Evidence, Status
from .model import Kind, Payment, Source, State, Transaction
from .policy import Method, MethodUse, Policy
from .settlement.findings import Finding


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
    PENDING = "pending"
    # Rules 17 and 18.
    HELD = "held"
    RELEASED = "released"
    # A not-found that has closed it.
    BELIEVED = "believed"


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


class Lookup(NamedTuple):
    """Rule 17: what one control can vouch for."""

    provider: str
    account: str
    kind: Kind


class ControlRank(IntEnum):
    """The lowest is asked. What we sent ourselves is in whatever account our key leads to, so it is last."""

    SUCCESS = 0
    FOUND = 1
    SENT_BY_US = 2


class ControlAnswer(Struct, gc=False):
    lookup: Lookup
    began_at: datetime
    found: bool
    # It was not found, although it has been, or is old enough to be.
    is_blind: bool


class Reply(Struct, gc=False):
    """What became of one command."""

    outcome: Outcome = Outcome.APPLIED
    detail: str | None = None
    transaction: Transaction | None = None
    # The call that moves money, which may be made once the decision is committed.
    call: Source | None = None
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, slots=True)
class Context:
    policy: Policy
    now: datetime
    # Whether a stored request can be decrypted.
    can_unseal: Callable[[str], bool]
    methods: Mapping[Method, MethodUse] = field(default_factory=dict)


class Decision:
    """The rules change a copy of the payment, and note the rest here."""

    __slots__ = (
        "cases_closed",
        "cases_opened",
        "context",
        "control_answers",
        "controls",
        "events",
        "for_charges",
        "history",
        "now",
        "payment",
        "policy",
        "replies",
    )

    def __init__(self, payment: Payment, context: Context) -> None:
        self.payment = replace(payment, transactions=[copy_of(each) for each in payment.transactions])
        self.context, self.policy, self.now = context, context.policy, context.now
        # One for each command, in order.
        self.replies: list[Reply] = []
        self.history: list[HistoryEntry] = []
        self.events: list[Event] = []
        self.cases_opened: list[NewCase] = []
        self.cases_closed: list[CaseClosing] = []
        # Rule 14: what an operation means for its charge, which is another payment.
        self.for_charges: list[Evidence] = []
        # Rule 17: transactions that can now serve as controls, and what asking about one has shown.
        self.controls: dict[tuple[Lookup, ControlRank], str] = {}
        self.control_answers: list[ControlAnswer] = []

    @property
    def reply(self) -> Reply:
        """To the command at hand."""
        return self.replies[-1]

    def answer(self, outcome: Outcome, detail: str | None = None) -> None:
        self.reply.outcome, self.reply.detail = outcome, detail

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
        self.events.append(transaction_event(self.payment, event_type, transaction, self.now))
        transaction.version += 1
        if changes := _TOLD.get(event_type):
            transaction.told = replace(transaction.told, **changes)

    def open_case(self, transaction: Transaction, reason: CaseReason, detail: str) -> None:
        transaction.version += 1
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
        if reason not in transaction.told.cases:
            transaction.told = replace(transaction.told, cases=(*transaction.told.cases, reason))
            self.open_case(transaction, reason, detail)

    def allow_cases_again(self, transaction: Transaction, *reasons: CaseReason) -> None:
        if told := transaction.told.cases:
            transaction.told = replace(
                transaction.told, cases=tuple(each for each in told if each not in reasons)
            )

    def close_case(
        self, transaction: Transaction, reason: CaseReason, resolution: str, actor: str | None = None
    ) -> None:
        # Closings are written first, so one that this same decision opened is dropped instead.
        key = (transaction.id, reason)
        self.cases_opened = [each for each in self.cases_opened if (each.transaction_id, each.reason) != key]
        self.cases_closed.append(
            CaseClosing(transaction_id=transaction.id, reason=reason, resolution=resolution, actor=actor)
        )

    def end_condition(self, transaction: Transaction, reason: CaseReason, resolution: str) -> None:
        """The cause of a case that was opened once is gone."""
        if reason in transaction.told.cases:
            self.allow_cases_again(transaction, reason)
            self.close_case(transaction, reason, resolution)

    def method_use(self, merchant_id: str | None, fingerprint: str | None) -> MethodUse:
        return self.context.methods.get((merchant_id or "", fingerprint or ""), _UNUSED)


def copy_of(transaction: Transaction) -> Transaction:
    return replace(
        transaction,
        inquiring=replace(transaction.inquiring),
        sending=replace(transaction.sending),
        reversing=transaction.reversing and replace(transaction.reversing),
    )


_UNUSED = MethodUse()
_TOLD: dict[EventType, dict[str, bool]] = {
    EventType.SUCCEEDED: {"succeeded": True, "contested": False},
    EventType.CHECKING: {"succeeded": False},
    EventType.FAILED: {"succeeded": False, "failed": True},
    EventType.PENDING: {"pending": True},
    EventType.CONTESTED: {"contested": True},
    EventType.CONFIRMED: {"contested": False},
}
