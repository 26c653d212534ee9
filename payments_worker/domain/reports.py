"""Taking a transaction on. A report is a fact: it is recorded whatever the payment's state."""

from .commands import Report
from .decision import Action, Decision, Outcome
from .evidence import Evidence
from .model import Origin, Progress, Source, State, TimeoutType, Transaction
from .schedule import start_checking, start_inquiries


def accept_report(decision: Decision, report: Report) -> None:
    known = decision.transaction = decision.payment.find(report.transaction_id)
    if known and (difference := _difference(known, report)):
        decision.reply(Outcome.CONFLICT, f"{known.id} is already recorded with another {difference}")
        return
    if known and known.progress.reported:
        decision.reply(Outcome.REPEATED)
        return
    transaction = decision.transaction = known or _add(decision, report)
    _fill_in(transaction, report)
    previous_state = transaction.state
    if previous_state is State.PENDING:
        if report.origin is Origin.IMPORT:
            # The customer has long gone, so "still checking" would only confuse.
            transaction.state = State.TIMEOUT
            start_inquiries(decision, transaction)
        else:
            start_checking(decision, transaction, State.TIMEOUT)
        if report.timeout_type is TimeoutType.CONNECTION and transaction.sealed_request:
            transaction.progress.send_at = decision.now
    entry = decision.note(transaction, Action.REPORTED, f"{report.timeout_type} timeout", Source.GATEWAY)
    entry.duration_ms, entry.provider_reference = report.duration_ms, report.provider_reference
    if known and previous_state is not transaction.state:
        entry.previous_state = previous_state


def belongs_elsewhere(report: Report, payment_kind: str | None) -> bool:
    """A refund that names the payment it returns is still a payment of its own."""
    return payment_kind not in (None, report.kind)


def adopt(decision: Decision, evidence: Evidence) -> Transaction | None:
    """The gateway tells of an attempt that it made without us."""
    payment = decision.payment
    if evidence.payment_id != payment.id or not evidence.provider or not payment.transactions:
        return None
    first = payment.transactions[0]
    transaction = Transaction(
        id=evidence.transaction_id,
        payment_id=payment.id,
        attempt=len(payment.transactions) + 1,
        provider=evidence.provider,
        kind=first.kind,
        amount_minor=first.amount_minor,
        currency=first.currency,
        idempotency_key=evidence.transaction_id,
        origin=Origin.EVIDENCE,
        sent_at=decision.now,
        reported_at=decision.now,
        state=State.PENDING,
        progress=Progress(),
        focused=False,
        renewal=False,
        merchant_id=first.merchant_id,
        order_id=first.order_id,
    )
    payment.transactions.append(transaction)
    decision.note(transaction, Action.OPENED, "an attempt that the gateway made itself", evidence.source)
    return transaction


def _add(decision: Decision, report: Report) -> Transaction:
    payment = decision.payment
    transaction = Transaction(
        id=report.transaction_id,
        payment_id=payment.id,
        attempt=len(payment.transactions) + 1,
        provider=report.provider,
        kind=report.kind,
        amount_minor=report.amount_minor,
        currency=report.currency,
        idempotency_key=report.transaction_id,
        origin=report.origin,
        sent_at=decision.now,
        reported_at=decision.now,
        state=State.PENDING,
        progress=Progress(),
        focused=False,
        renewal=False,
    )
    if report.payment_id not in (None, payment.id):
        transaction.progress.reported_payment_id = report.payment_id
    payment.transactions.append(transaction)
    return transaction


def _fill_in(transaction: Transaction, report: Report) -> None:
    transaction.progress.reported = True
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


def _difference(known: Transaction, report: Report) -> str | None:
    for name in ("amount_minor", "currency", "provider", "kind"):
        if getattr(known, name) != getattr(report, name):
            return name
    # We linked an opened attempt to its payment ourselves, so its report need not name it.
    implied = (
        known.id if known.origin is Origin.REPORT and report.origin is Origin.REPORT else known.payment_id
    )
    named = report.payment_id or implied
    return None if named in (known.payment_id, known.progress.reported_payment_id) else "payment_id"
