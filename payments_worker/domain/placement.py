"""Which payment a command is about. Reports, evidence and attempts are all placed here."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .commands import Cancel, Command, OpenAttempt, Report
from .events import is_only_its_transaction
from .evidence import Evidence
from .model import OPERATIONS, Kind, Origin, Payment, Transaction


class Placement(NamedTuple):
    payment_id: str
    # The payment that was only this transaction, until a report named the one that it belongs to.
    leaves: Payment | None = None


def ids_to_read(command: Command) -> tuple[list[str], list[str]]:
    """The ids of the payments, and of the transactions, whose records `place` needs."""
    if isinstance(command, (OpenAttempt, Cancel)):
        return [command.payment_id], []
    named = [command.payment_id] if isinstance(command, (Report, Evidence)) and command.payment_id else []
    return named + [command.transaction_id] * isinstance(command, Report), [command.transaction_id]


def place(commands: Iterable[Command], known: Mapping[str, Payment]) -> list[Placement | None]:
    """None for a command about a transaction that we do not know, and that cannot make it known."""
    owners = {each.id: payment.id for payment in known.values() for each in payment.transactions}
    kinds = {key: first.kind for key, payment in known.items() for first in payment.attempts[:1]}
    placements: list[Placement | None] = []
    for command in commands:
        if isinstance(command, (OpenAttempt, Cancel)):
            placements.append(Placement(command.payment_id))
            continue
        placement = _place(command.transaction_id, command, known, owners, kinds)
        placements.append(placement)
        # A later command of this batch may name the same transaction under another payment.
        if placement:
            owners[command.transaction_id] = placement.payment_id
        if (
            placement
            and isinstance(command, Report)
            and kinds.get(placement.payment_id, Kind.VOID) in OPERATIONS
        ):
            kinds[placement.payment_id] = command.kind
    return placements


def difference(known: Transaction, report: Report) -> str | None:
    """The field by which a report is about another transaction than the one that has its id."""
    for name in ("amount_minor", "currency", "provider", "kind"):
        if getattr(known, name) != getattr(report, name):
            return name
    if known.merchant_id and report.merchant_id and known.merchant_id != report.merchant_id:
        return "merchant_id"
    # We linked an opened attempt to its payment ourselves, so its report need not name it.
    # Nor need a polled row and the hook's report both name it.
    by_hook = known.origin is report.origin is Origin.REPORT and not (known.polled or report.polled)
    named = report.payment_id or (known.id if by_hook else known.payment_id)
    if known.is_operation and not by_hook and known.payment_id == known.id:
        return None
    return None if named in (known.payment_id, known.reported_payment_id) else "payment_id"


def _place(
    transaction_id: str,
    command: Command,
    known: Mapping[str, Payment],
    owners: Mapping[str, str],
    kinds: Mapping[str, Kind],
) -> Placement | None:
    owner = owners.get(transaction_id)
    if isinstance(command, Report):
        named = command.payment_id if _may_join(command.kind, kinds.get(command.payment_id or "")) else None
        if named and owner and owner in known and _is_named_late(known[owner], command):
            return Placement(named, known[owner])
        return Placement(owner or named or transaction_id)
    if owner is None and isinstance(command, Evidence) and command.payment_id:
        if command.payment_id not in known and not (command.attempt and command.attempt.opens_payment):
            return None
        payment_kind = kinds.get(command.payment_id)
        kind = command.kind or command.answer.kind or payment_kind or Kind.CHARGE
        return Placement(command.payment_id) if _may_join(kind, payment_kind) else None
    return Placement(owner) if owner else None


def _may_join(kind: Kind, payment_kind: Kind | None) -> bool:
    """Rule 14: an operation is a payment of its own, whatever payment it names."""
    return kind not in OPERATIONS and (payment_kind in (None, kind) or payment_kind in OPERATIONS)


def _is_named_late(payment: Payment, report: Report) -> bool:
    """Of a polled row and the hook's report, only the later one names the payment.

    Left on its own, the transaction would escape that payment's cancel and its other attempts.
    """
    if report.payment_id == payment.id or not is_only_its_transaction(payment):
        return False
    (known,) = payment.transactions
    one_of_each = bool(known.reported) == report.polled and (report.polled or known.polled)
    return (
        bool(one_of_each) and known.id == report.transaction_id and difference(known, report) == "payment_id"
    )
