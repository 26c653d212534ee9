"""Taking a transaction on. A report is a fact: it is recorded whatever the payment's state."""

from typing import NamedTuple

from . import placement
from .commands import Report
from .decision import Action, Decision, Outcome
from .evidence import Evidence
from .model import Kind, Origin, Progress, Source, State, TimeoutType, Transaction
from .schedule import reopen, start_checking, start_inquiries


class Owed(NamedTuple):
    kind: Kind
    amount_minor: int
    currency: str


def accept_report(decision: Decision, report: Report) -> None:
    if report.moved:
        placement.move_in(decision, report.moved)
    known = decision.transaction = decision.payment.find(report.transaction_id)
    if known and (difference := placement.difference(known, report)):
        decision.reply(Outcome.CONFLICT, f"{known.id} is already recorded with another {difference}")
        return
    if known and (known.progress.reported or (known.progress.polled and report.polled)):
        decision.reply(Outcome.REPEATED)
        return
    transaction = known or _add(decision, report.transaction_id, report.provider, report, report.origin)
    decision.transaction = transaction
    if not known and report.payment_id not in (None, transaction.payment_id):
        transaction.progress.reported_payment_id = report.payment_id
    previous_state = transaction.state
    if known and previous_state is not State.PENDING and not known.progress.polled:
        _count_from_report(decision, known, report)
    _fill_in(transaction, report)
    if previous_state is State.PENDING:
        if report.origin is Origin.IMPORT:
            # The customer has long gone, so "still checking" would only confuse.
            transaction.state = State.TIMEOUT
            start_inquiries(decision, transaction)
            _wait_for_turn(decision, transaction, report)
        else:
            start_checking(decision, transaction, State.TIMEOUT)
    progress = transaction.progress
    is_news = previous_state is State.PENDING or (progress.polled and not progress.acknowledged)
    if is_news and report.timeout_type is TimeoutType.CONNECTION and transaction.sealed_request:
        progress.send_at = decision.now
    reason = f"{report.timeout_type} timeout" + (", found in the gateway's table" if report.polled else "")
    entry = decision.note(transaction, Action.REPORTED, reason, Source.GATEWAY)
    entry.duration_ms, entry.provider_reference = report.duration_ms, report.provider_reference
    if known and previous_state is not transaction.state:
        entry.previous_state = previous_state


def adopt(decision: Decision, evidence: Evidence) -> None:
    """The gateway tells of an attempt that it made without us."""
    payment, answer = decision.payment, evidence.answer
    if evidence.payment_id != payment.id or not evidence.provider:
        return
    first = next(iter(payment.transactions), None)
    if first:
        owed = Owed(first.kind, first.amount_minor, first.currency)
    elif payment.cancelled_at and answer.amount_minor is not None and answer.currency:
        # We know only its cancel, and no report will come for an attempt that was answered.
        owed = Owed(evidence.kind, answer.amount_minor, answer.currency)
    else:
        return
    transaction = _add(decision, evidence.transaction_id, evidence.provider, owed, Origin.EVIDENCE)
    if first:
        transaction.merchant_id, transaction.order_id = first.merchant_id, first.order_id
    decision.note(transaction, Action.OPENED, "an attempt that the gateway made itself", evidence.source)


def _count_from_report(decision: Decision, known: Transaction, report: Report) -> None:
    """Rule 3. We took the attempt for lapsed, but the gateway may have sent it only just now."""
    progress = known.progress
    progress.send_ended_at = max(decision.now, progress.send_ended_at or decision.now)
    progress.not_found_at = progress.send_at = None
    seen_by = min(report.sent_at, decision.now) + decision.policy.of(known).not_found_after
    if known.has_no_record and known.closed_at and known.closed_at < seen_by:
        reopen(decision, known, State.TIMEOUT)


def _wait_for_turn(decision: Decision, transaction: Transaction, report: Report) -> None:
    progress = transaction.progress
    if progress.inquire_at and report.first_inquiry_at and report.first_inquiry_at > decision.now:
        progress.first_inquiry_at = report.first_inquiry_at
        progress.inquire_at += report.first_inquiry_at - decision.now


def _add(
    decision: Decision, transaction_id: str, provider: str, owed: Report | Owed, origin: Origin
) -> Transaction:
    payment = decision.payment
    transaction = Transaction(
        id=transaction_id,
        payment_id=payment.id,
        attempt=len(payment.transactions) + 1,
        provider=provider,
        kind=owed.kind,
        amount_minor=owed.amount_minor,
        currency=owed.currency,
        idempotency_key=transaction_id,
        origin=origin,
        sent_at=decision.now,
        reported_at=decision.now,
        state=State.PENDING,
        progress=Progress(),
        focused=False,
        renewal=False,
    )
    payment.transactions.append(transaction)
    return transaction


def _fill_in(transaction: Transaction, report: Report) -> None:
    transaction.progress.polled |= report.polled
    transaction.progress.reported |= not report.polled
    transaction.timeout_type = report.timeout_type
    # The earlier time is the safe one: keys and look-ups expire counted from it.
    transaction.sent_at = min(transaction.sent_at, report.sent_at)
    for name in _OPTIONAL_FIELDS:
        if value := getattr(report, name):
            setattr(transaction, name, value)
    if report.provider_reference:
        # Only the provider can have issued it.
        transaction.progress.acknowledged = True


_OPTIONAL_FIELDS = (
    "idempotency_key",
    "duration_ms",
    "segment",
    "merchant_id",
    "order_id",
    "provider_reference",
    "original_transaction_id",
    "method_fingerprint",
    "renewal",
    "lookup",
    "metadata",
    "sealed_request",
    "sealed_alternates",
)
