"""Taking a transaction on. A report is a fact: it is recorded whatever the payment's state."""

from msgspec.structs import replace

from . import inquiries, operations, placement, sends
from .commands import Report
from .decision import Action, Decision, Outcome, copy_of
from .evidence import Attempt, Evidence
from .machines import InquiryPhase
from .model import TRANSACTIONS_MAX, Kind, Origin, Source, State, TimeoutType, Transaction
from .reversals import judge_success


def accept_report(decision: Decision, report: Report) -> None:
    payment = decision.payment
    if report.moved:
        _move_in(decision, report.moved)
    known = decision.reply.transaction = payment.find(report.transaction_id)
    if known and (difference := placement.difference(known, report)):
        decision.answer(Outcome.CONFLICT, f"{known.id} is already recorded with another {difference}")
        return
    if known and (known.reported or (known.polled and report.polled)):
        decision.answer(Outcome.REPEATED)
        return
    if not known and len(payment.transactions) >= TRANSACTIONS_MAX:
        detail = f"payment_id: {payment.id} has {TRANSACTIONS_MAX} transactions already, which is the limit"
        decision.answer(Outcome.REFUSED, f"{detail}; give each payment an id of its own")
        return
    owed = report.kind, report.amount_minor, report.currency
    transaction = known or _add(decision, report.transaction_id, report.provider, report.origin, *owed)
    decision.reply.transaction = transaction
    if not known and report.payment_id not in (None, transaction.payment_id):
        transaction.reported_payment_id = report.payment_id
    previous_state, charge_id = transaction.state, transaction.original_transaction_id
    if known and previous_state is not State.PENDING and not known.polled:
        _count_from_report(decision, known, report)
    _fill_in(transaction, report)
    if known and charge_id is None:
        operations.tell_charge(decision, replace(known, state=State.PENDING), known)
    if previous_state is State.PENDING:
        _start(decision, transaction, report)
    is_news = previous_state is State.PENDING or (transaction.polled and not transaction.acknowledged)
    if is_news and report.timeout_type is TimeoutType.CONNECTION and transaction.sealed_request:
        sends.plan(transaction, decision.now)
    reason = f"{report.timeout_type} timeout" + (", found in the gateway's table" if report.polled else "")
    if transaction.sealed_request and not transaction.key_is_known:
        reason += "; no idempotency_key was given, so it is never resent"
    entry = decision.note(transaction, Action.REPORTED, reason, Source.GATEWAY)
    entry.duration_ms, entry.provider_reference = report.duration_ms, report.provider_reference
    if known and previous_state is not transaction.state:
        entry.previous_state = previous_state


def adopt(decision: Decision, evidence: Evidence) -> None:
    """The gateway tells of an attempt that it made without us. `placement` has checked its kind."""
    payment, answer, attempt = decision.payment, evidence.answer, evidence.attempt or Attempt()
    if (
        evidence.payment_id != payment.id
        or not evidence.provider
        or len(payment.transactions) >= TRANSACTIONS_MAX
    ):
        return
    first = next((each for each in payment.attempts if not each.is_operation), None)
    if first is None and not (payment.cancelled_at or attempt.opens_payment):
        return
    # Where we know only its cancel, no report will come for an attempt that was answered.
    owed = attempt if attempt.amount_minor is not None and attempt.currency else first or answer
    if owed.amount_minor is None or not owed.currency:
        return
    kind = first.kind if first else evidence.kind or Kind.CHARGE
    transaction = _add(
        decision,
        evidence.transaction_id,
        evidence.provider,
        Origin.EVIDENCE,
        kind,
        owed.amount_minor,
        owed.currency,
    )
    transaction.merchant_id = attempt.merchant_id or (first.merchant_id if first else None)
    transaction.order_id = attempt.order_id or (first.order_id if first else None)
    transaction.method_fingerprint, transaction.lookup = attempt.method_fingerprint, attempt.lookup
    transaction.idempotency_key = attempt.idempotency_key or transaction.idempotency_key
    transaction.metadata = attempt.metadata
    transaction.sent_at = min(attempt.sent_at or decision.now, decision.now)
    decision.note(transaction, Action.OPENED, "an attempt that the gateway made itself", evidence.source)


def _start(decision: Decision, transaction: Transaction, report: Report) -> None:
    if report.origin is not Origin.IMPORT:
        inquiries.start_checking(decision, transaction, State.TIMEOUT)
        return
    # The customer has long gone, so "still checking" would only confuse.
    transaction.state = State.TIMEOUT
    inquiries.start(decision, transaction, InquiryPhase.ASKING)
    inquiries.wait_for_turn(decision, transaction, report.first_inquiry_at or decision.now)


def _move_in(decision: Decision, moved: Transaction) -> None:
    payment = decision.payment
    transaction = replace(
        copy_of(moved), payment_id=payment.id, attempt=len(payment.transactions) + 1, polled=True
    )
    payment.transactions.append(transaction)
    decision.note(transaction, Action.REPORTED, f"it belongs to the payment {payment.id}", Source.GATEWAY)
    if transaction.stands and (
        payment.cancelled_at or any(each.stands for each in payment.others(transaction))
    ):
        judge_success(decision, transaction, late=False)


def _count_from_report(decision: Decision, known: Transaction, report: Report) -> None:
    """Rule 3. We took the attempt for lapsed, but the gateway may have sent it only just now."""
    sends.note_request(known, decision.now)
    seen_by = min(report.sent_at, decision.now) + decision.policy.of(known).not_found_after
    if known.has_no_record and known.closed_at and known.closed_at < seen_by:
        inquiries.reopen(decision, known, State.TIMEOUT)


def _add(
    decision: Decision,
    transaction_id: str,
    provider: str,
    origin: Origin,
    kind: Kind,
    amount_minor: int,
    currency: str,
) -> Transaction:
    return decision.payment.add(
        transaction_id,
        decision.now,
        provider=provider,
        kind=kind,
        amount_minor=amount_minor,
        currency=currency,
        idempotency_key=transaction_id,
        key_is_known=False,
        origin=origin,
        renewal=False,
    )


def _fill_in(transaction: Transaction, report: Report) -> None:
    setattr(transaction, "polled" if report.polled else "reported", True)
    transaction.timeout_type = report.timeout_type
    transaction.key_is_known |= report.idempotency_key is not None
    # The earlier time is the safe one: keys and look-ups expire counted from it.
    transaction.sent_at = min(transaction.sent_at, report.sent_at)
    for name in _OPTIONAL_FIELDS:
        if value := getattr(report, name):
            setattr(transaction, name, value)
    if report.provider_reference:
        # Only the provider can have issued it. What the books have named since is the better word.
        transaction.acknowledged = True
        transaction.provider_reference = transaction.provider_reference or report.provider_reference


_OPTIONAL_FIELDS = (
    "idempotency_key",
    "duration_ms",
    "segment",
    "merchant_id",
    "order_id",
    "original_transaction_id",
    "method_fingerprint",
    "expected_by",
    "renewal",
    "lookup",
    "metadata",
    "traceparent",
    "sealed_request",
    "sealed_alternates",
)
