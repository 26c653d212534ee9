"""Comparing a report with the gateway's own export, for the rows that are not ours."""

from collections.abc import Iterable, Sequence

from ..books.entries import Movement
from ..books.listing import Listing
from ..model import Kind, State
from .findings import ExceptionKind, Fault, Finding, faults
from .rows import Effect, Row, entries_of


def compare(transaction_id: str, ledger: Sequence[Row], rows: Sequence[Row]) -> list[Finding]:
    """The gateway's own rows take the place of our record. Without `rows`, it is absent from the report."""
    final = [row for row in ledger if row.effect is not Effect.IGNORE]
    first = next((row for row in final if row.effect is Effect.SUCCESS), (final or ledger or rows)[0])
    amount_minor, currency = abs(first.amount_minor), first.currency
    is_refund = bool(ledger) and first.effect is Effect.SUCCESS and first.amount_minor < 0
    kind = Kind.REFUND if is_refund else Kind.CHARGE
    entries = entries_of(rows, kind, currency, 0)
    lines = {id(entry): row.line for entry, row in zip(entries, rows, strict=True)}

    def findings(found: Iterable[Fault]) -> list[Finding]:
        return [
            Finding(
                kind=fault,
                transaction_id=transaction_id,
                line=lines[id(entry)],
                amount_minor=amount_minor if entry.amount_minor is None else entry.amount_minor,
                currency=entry.currency or currency,
                detail=detail,
            )
            for fault, entry, detail in found
        ]

    if not ledger:
        moved = (each for each in entries if each.movement is not Movement.DECLINED)
        return findings(
            (ExceptionKind.NOT_IN_LEDGER, each, "The gateway's ledger does not have it.") for each in moved
        )
    recorded = Listing(entries_of(final, kind, currency, 0), amount_minor)
    state = State.FAILED if recorded.failed else State.TIMEOUT
    state = State.REVERSED if recorded.is_reversed else State.SUCCESS if recorded.standing else state
    if not rows:
        absent = Finding(
            kind=ExceptionKind.MISSING,
            transaction_id=transaction_id,
            line=None,
            amount_minor=amount_minor,
            currency=currency,
            detail=f"Line {first.line} of the ledger has it as paid, but the report does not list it.",
        )
        return [absent] if state is State.SUCCESS else []
    settled = Listing(entries, amount_minor)
    found = list(faults(settled, state, amount_minor, currency))
    if state is State.SUCCESS and settled.is_reversed:
        detail = "It was returned in full, but the ledger has it as paid."
        found.append((ExceptionKind.NOT_IN_LEDGER, settled.returns[-1], detail))
    elif state is State.TIMEOUT and settled.standing:
        detail = "It was paid, but the ledger has no outcome for it."
        found.append((ExceptionKind.NOT_IN_LEDGER, settled.standing[0], detail))
    return findings(found)
