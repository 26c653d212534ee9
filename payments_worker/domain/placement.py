"""Which payment a report is about, and whether it tells of the transaction that we have."""

from msgspec.structs import replace

from .commands import Report
from .decision import Action, Decision
from .events import is_only_its_transaction
from .model import Origin, Payment, Source, Transaction
from .reversals import judge_success


def difference(known: Transaction, report: Report) -> str | None:
    for name in ("amount_minor", "currency", "provider", "kind"):
        if getattr(known, name) != getattr(report, name):
            return name
    # We linked an opened attempt to its payment ourselves, so its report need not name it.
    # Nor need a polled row and the hook's report both name it.
    by_hook = known.origin is report.origin is Origin.REPORT and not (known.progress.polled or report.polled)
    implied = known.id if by_hook else known.payment_id
    named = report.payment_id or implied
    return None if named in (known.payment_id, known.progress.reported_payment_id) else "payment_id"


def belongs_elsewhere(report: Report, payment_kind: str | None) -> bool:
    """A refund that names the payment it returns is still a payment of its own."""
    return payment_kind not in (None, report.kind)


def moves_out_of(payment: Payment, report: Report) -> bool:
    """Of a polled row and the hook's report, only the later one names the payment.

    Left on its own, the transaction would escape that payment's cancel and its other attempts.
    """
    if report.payment_id in (None, payment.id) or not is_only_its_transaction(payment):
        return False
    (known,) = payment.transactions
    one_of_each = known.progress.reported if report.polled else not known.progress.reported
    same = known.id == report.transaction_id and not difference(known, replace(report, payment_id=known.id))
    return same and one_of_each and (report.polled or known.progress.polled)


def move_in(decision: Decision, moved: Transaction) -> None:
    payment = decision.payment
    progress = replace(moved.progress, polled=True)
    transaction = replace(
        moved, payment_id=payment.id, attempt=len(payment.transactions) + 1, progress=progress
    )
    payment.transactions.append(transaction)
    decision.note(transaction, Action.REPORTED, f"it belongs to the payment {payment.id}", Source.GATEWAY)
    if transaction.stands and (
        payment.cancelled_at or any(each.stands for each in payment.others(transaction))
    ):
        judge_success(decision, transaction, late=False)
