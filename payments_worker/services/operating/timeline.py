"""One payment's story in plain words: what happened, and what happens next. All of it is plain text."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from ...domain.decision import Action, Decision, HistoryEntry
from ...domain.events import Event, TransactionData
from ...domain.evidence import Status
from ...domain.inquiries import checked_since, overdue_at
from ...domain.machines import Hold, InquiryPhase
from ...domain.model import Payment, Source, State, Transaction
from ...domain.monitoring.breaker import BreakerState, breaker_state
from ...domain.policy import Mode, Policy
from ...domain.work import held_by, reversal_due_at
from ...store import cases, events, history, redelivery
from ..core import Core
from . import standing

_SOURCES = {
    Source.INQUIRY: "Inquiry",
    Source.CALLBACK: "Callback",
    Source.SEND: "Send",
    Source.RESEND: "Resend",
    Source.REVERSAL: "Reversal",
    Source.GATEWAY: "The gateway",
    Source.SETTLEMENT: "The settlement file",
    Source.OPERATION: "An operation on it",
}
_ANSWERS = {
    Status.SUCCESS: "it succeeded",
    Status.FAILED: "it failed",
    Status.PROCESSING: "still processing",
    Status.REVERSED: "money went back",
    Status.RETURNED: "money was taken back",
    Status.NOT_FOUND: "not found",
    Status.NO_ANSWER: "no answer",
    Status.HINT: "something has changed, so we ask",
    Status.NOT_REVERSIBLE: "it cannot be reversed",
}
_ACTIONS = {
    Action.REPORTED: "Reported by the gateway",
    Action.OPENED: "Attempt opened",
    Action.TIMED_OUT: "Timed out",
    Action.FOCUSED: "Moved to the focused queue",
    Action.REDRIVEN: "Re-driven",
    Action.CANCELLED: "Payment cancelled",
    Action.PLANNED: "Planned",
    Action.WITHDRAWN: "Called off",
    Action.PENDING: "Pending at the provider",
    Action.HELD: "Held",
    Action.RELEASED: "Released",
    Action.BELIEVED: "Not found, and believed",
    Action.OBSERVED: "Held back by observe mode",
}
_RELEASE = "`payments-worker providers release {provider}`"
_HOLDS = {
    Hold.CONTROL: "Act on the not-found, once a control shows that the look-up works",
    Hold.BLIND: f"Ask afresh, once the look-up works again or after {_RELEASE}",
    Hold.NO_CONTROL: f"Ask afresh, once anything is found at {{provider}} or after {_RELEASE}",
    Hold.PERMIT: "{reverse}, once the brake has counted it",
    Hold.BRAKE: f"{{reverse}}, after {_RELEASE}",
}


class Line(Struct):
    at: datetime
    kind: Literal["history", "event", "case"]
    transaction_id: str | None
    text: str
    # Only where this line changed the transaction's state.
    state: State | None = None


class Step(Struct):
    """Something still to come. With no time, it waits for somebody else."""

    at: datetime | None
    transaction_id: str | None
    text: str


class Timeline(Struct):
    # Both oldest first. With no steps, nothing more will happen by itself.
    lines: list[Line]
    steps: list[Step]
    cases: list[cases.Case]


def of_payment(core: Core, payment: Payment) -> Timeline:
    database, now = core.database, core.clock.now()
    policy = core.policies.current(now)
    own_cases, delivery = cases.of_payment(database, payment.id), redelivery.of_payment(database, payment.id)
    lines = [_history_line(each) for each in history.of_payment(database, payment.id)]
    lines += [_event_line(each, delivery) for each in events.of_payment(database, payment.id)]
    lines += [line for each in own_cases for line in _case_lines(each)]
    steps = [step for each in payment.transactions for step in _steps(each, policy, now)]
    if delivery.due_at:
        failure = f" (last try: {delivery.last_error})" if delivery.last_error else ""
        steps.append(Step(delivery.due_at, None, f"Deliver the waiting events to the gateway{failure}"))
    lines.sort(key=lambda line: line.at)
    steps.sort(key=lambda step: (step.at is None, step.at))
    return Timeline(lines, steps, own_cases)


def describe(entry: HistoryEntry) -> str:
    if entry.action is Action.INTENT:
        return f"{_SOURCES[entry.source]} committed, about to go out"
    if entry.action is not Action.EVIDENCE:
        text = _ACTIONS.get(entry.action, entry.action) + (f" by {entry.actor}" if entry.actor else "")
    elif entry.source is Source.OPERATOR:
        verb = "resolved" if entry.previous_state else "asked to resolve"
        text = f"{entry.actor} {verb} it as {entry.status}"
    else:
        answer = _ANSWERS[entry.status or Status.NO_ANSWER]
        text = f"{_SOURCES.get(entry.source, entry.source)}: {answer}"
    facts = [
        entry.reason,
        entry.code and f"code {entry.code}",
        entry.provider_reference and f"reference {entry.provider_reference}",
        None if entry.duration_ms is None else f"{entry.duration_ms:,} ms",
    ]
    return f"{text} ({', '.join(filter(None, facts))})" if any(facts) else text


def effects(decision: Decision) -> list[str]:
    return [
        *(f"History: {describe(each)}" for each in decision.history),
        *(f"The gateway is told: {each.type}{_amounts_told(each)}" for each in decision.events),
        *(f"A case opens: {each.detail}" for each in decision.cases_opened),
        *(["Its open cases, if any, close"] if decision.cases_closed else []),
        f"The payment is then {decision.payment.state.replace('_', ' ')}",
    ]


def _amounts_told(event: Event) -> str:
    moved = standing.amounts(event.data) if isinstance(event.data, TransactionData) else None
    return f" ({moved})" if moved else ""


def _history_line(entry: HistoryEntry) -> Line:
    changed = entry.previous_state or entry.action in (Action.REPORTED, Action.OPENED)
    return Line(entry.at, "history", entry.transaction_id, describe(entry), entry.state if changed else None)


def _event_line(event: events.StoredEvent, delivery: redelivery.PushProgress) -> Line:
    text = f"Event for the gateway: {event.type}"
    if event.sequence in delivery.given_up:
        text += f" (never delivered: {delivery.given_up[event.sequence]})"
    elif delivery.next_sequence and event.sequence >= delivery.next_sequence:
        text += " (not delivered yet)"
    return Line(event.created_at, "event", msgspec.json.decode(event.data).get("transaction_id"), text)


def _case_lines(case: cases.Case) -> Iterator[Line]:
    name = f"{'Emergency case' if case.emergency else 'Case'} {case.id} ({case.reason})"
    yield Line(case.opened_at, "case", case.transaction_id, f"{name} opened: {case.detail}")
    if case.closed_at:
        by = f" by {case.actor}" if case.actor else ""
        yield Line(case.closed_at, "case", case.transaction_id, f"{name} closed{by}: {case.resolution}")


def _steps(transaction: Transaction, policy: Policy, now: datetime) -> list[Step]:
    provider, own, reversing = transaction.provider, policy.of(transaction), transaction.reversing
    inquiring, reverse = transaction.inquiring, f"Reverse it ({reversing and reversing.reason})"
    calls = [
        (inquiring.extra_at, f"Ask {provider}, outside the schedule", False),
        (inquiring.due_at, f"{'Ask' if transaction.is_open else 'Recheck with'} {provider}", False),
        (
            transaction.sending.due_at,
            f"{'Send' if transaction.state is State.PENDING else 'Resend'} it",
            True,
        ),
        (reversal_due_at(transaction), reverse, True),
        (transaction.renew_at, "Try the renewal again", True),
    ]
    planned: list[tuple[datetime | None, str]] = []
    for at, text, moves_money in calls:
        if at and provider not in policy.providers:
            planned.append((None, f"{text}, once {provider} is configured again"))
        elif at and (own.mode is Mode.PAUSED or (own.mode is Mode.OBSERVE and moves_money)):
            planned.append((None, f"{text}, if {provider} is made active (its mode is {own.mode})"))
        elif at and breaker_state(own.breaker, now) is BreakerState.OPEN:
            planned.append((at, f"{text}; its breaker is open, so only a few calls go until it answers"))
        elif at:
            planned.append((at, text))
    if transaction.intent:
        planned.append(
            (transaction.intent.until, "Ask what became of the call under way, unless it has answered")
        )
    if reversing and reversing.withheld and transaction.state is not State.REVERSED:
        planned.append((None, f"{reverse}, once {provider} is made active"))
    elif held := held_by(transaction):
        planned.append((None, _HOLDS[held.hold].format(provider=provider, reverse=reverse)))
    elif reversing and not reversing.sent and not reversing.due_at and transaction.state is State.SUCCESS:
        planned.append((None, f"{reverse}, once an inquiry has confirmed the success that we keep"))
    if transaction.state is State.PENDING and not planned:
        planned.append((transaction.review_at, "Start asking, unless the gateway has told us the outcome"))
    elif inquiring.phase is InquiryPhase.PENDING:
        planned.append((overdue_at(own, transaction), "Open a case, if it is still pending"))
    elif transaction.is_open and not transaction.focused:
        planned.append((checked_since(transaction) + own.focus_after, "Open a case, if it is still unknown"))
    elif transaction.is_open and not planned:
        planned.append(
            (None, "No inquiry is planned: it waits for a callback, a settlement file or a person")
        )
    return [Step(at, transaction.id, text) for at, text in planned]
