"""The state and the amounts that follow from the books, whatever the order in which their entries came."""

from collections.abc import Sequence

from msgspec import Struct

from ..model import State, Transaction
from .entries import APPROVALS, DOUBTS, RETURNS, Entry, Movement, Witness
from .executions import Execution, execution_of, group, in_force, returned_by
from .listing import Listing

_OUTCOMES = APPROVALS | RETURNS | {Movement.DECLINED}


class Balance(Struct, gc=False):
    executions: list[Execution]
    # What is said of it in another amount or currency.
    wrong: list[Entry]
    # None where the books do not tell.
    state: State | None = None
    paid_minor: int = 0
    returned_minor: int = 0
    captured: bool | None = None
    taken_back: bool = False
    # Of the execution that matters most.
    reference: str | None = None
    # How many payments stand. Above one is a double charge.
    times_paid: int = 0
    # Of a success: DISPUTED, DENIED or UNCONFIRMED.
    doubt: Movement | None = None
    listing: Listing | None = None

    @property
    def is_contested(self) -> bool:
        return bool(self.wrong or self.doubt or self.times_paid > 1)

    @property
    def standing(self) -> list[Execution]:
        return [each for each in self.executions if each.stands]


def balance_of(transaction: Transaction) -> Balance:
    asked = transaction.amount_minor
    told: list[Entry] = []
    rows: list[Entry] = []
    for entry in transaction.books:
        (rows if entry.witness is Witness.SETTLEMENT else told).append(entry)
    grouping, balance = group(told, asked), Balance([], [])
    for reference, entries in grouping.by_execution.items():
        if execution := execution_of(reference, entries, asked, transaction.currency):
            balance.executions.append(execution)
            balance.wrong += execution.wrong
    each_minor = _add_executions(balance, grouping.loose) or asked
    if rows:
        _add_rows(balance, rows, told, asked)
    _count_payments(balance, each_minor)
    _add_mismatches(balance)
    if len(told) > 1 or rows or not balance.times_paid:
        _add_doubts(balance, told, grouping.has_stray_return)
    balance.state = _state(balance, told)
    balance.reference = _reference(balance, told)
    return balance


def _add_executions(balance: Balance, loose: Sequence[Entry]) -> int:
    """Gives what one payment comes to."""
    each_minor = 0
    for execution in balance.executions:
        if execution.matches or execution.is_gone:
            balance.paid_minor += execution.paid_minor
            balance.returned_minor += execution.returned_minor
            each_minor = max(each_minor, execution.paid_minor)
        if execution.stands:
            balance.times_paid += 1
            balance.captured = balance.captured or execution.captured
    if loose:
        returned, all_of_one = returned_by(loose)
        by_operator = any(each.witness is Witness.OPERATOR and each.movement in RETURNS for each in loose)
        whole = balance.paid_minor if by_operator else each_minor * all_of_one
        balance.returned_minor = max(balance.returned_minor, returned, whole)
    return each_minor


def _add_rows(balance: Balance, rows: Sequence[Entry], told: Sequence[Entry], asked: int) -> None:
    was_held = any(each.movement in (Movement.HELD, Movement.CAPTURED) for each in told)
    accepted = (each.amount_minor or 0 for each in told if _is_accepted(each))
    listing = balance.listing = Listing(rows, asked, hold_minor=max([asked * was_held, *accepted]))
    balance.wrong += listing.wrong
    balance.taken_back = listing.taken_back
    # Rows come days later, and those of the return may be in a report still to come.
    is_over = bool(balance.executions) and all(each.is_gone for each in balance.executions)
    if is_over and len(listing.right) > len(balance.executions):
        # A dispute or a return is of one payment, and says nothing of another that only the rows show.
        is_over = all(each.movement is not Movement.TAKEN_BACK for each in told)
    if not balance.executions:
        # Only the rows show that it was paid, so what is said to have gone back is of their payment.
        balance.returned_minor = returned_by([each for each in told if each.currency is None])[0]
    if listing.right and balance.captured is False:
        balance.paid_minor, balance.returned_minor = listing.paid_minor, 0
    balance.paid_minor = (
        max(balance.paid_minor, listing.paid_minor) or listing.returned_minor * listing.is_reversed
    )
    balance.returned_minor = (
        balance.paid_minor if is_over else max(balance.returned_minor, listing.returned_minor)
    )
    if listing.standing and not is_over:
        balance.times_paid, balance.captured = max(balance.times_paid, len(listing.standing)), True


def _count_payments(balance: Balance, each_minor: int) -> None:
    """Money that went back with no execution named still leaves fewer payments standing."""
    if balance.returned_minor:
        balance.returned_minor = min(balance.returned_minor, balance.paid_minor)
        left = balance.paid_minor - balance.returned_minor
        balance.times_paid = min(balance.times_paid, -(-left // each_minor) if each_minor else 0)


def _add_mismatches(balance: Balance) -> None:
    """Money of another amount is no success, but it has moved."""
    for execution in balance.executions:
        if not (execution.matches or execution.is_gone):
            balance.paid_minor += execution.paid_minor
            balance.returned_minor += execution.returned_minor
    if balance.listing and not balance.paid_minor:
        balance.paid_minor = sum(each.amount_minor or 0 for each in balance.listing.paid if not each.currency)
        balance.returned_minor = min(balance.listing.returned_minor, balance.paid_minor)


def _add_doubts(balance: Balance, told: Sequence[Entry], has_stray_return: bool) -> None:
    movements = {each.movement for each in in_force(told)}
    balance.taken_back |= Movement.TAKEN_BACK in movements
    if not balance.times_paid:
        return
    if Movement.DISPUTED in movements:
        balance.doubt = Movement.DISPUTED
    elif Movement.DENIED in movements or (balance.listing and balance.listing.last_failure):
        balance.doubt = Movement.DENIED
    elif movements & DOUBTS or has_stray_return:
        balance.doubt = Movement.UNCONFIRMED


def _state(balance: Balance, told: Sequence[Entry]) -> State | None:
    if balance.times_paid:
        return State.SUCCESS
    if any(each.movement in APPROVALS for each in balance.wrong):
        return None
    listing = balance.listing
    is_reversed = bool(balance.executions or (listing and (listing.is_reversed or listing.right)))
    running = _running(told)
    if is_reversed and not any(each.separate for each in running):
        return State.REVERSED
    if listing and listing.last_failure:
        return State.FAILED
    if running or any(each.movement in RETURNS for each in in_force(told)):
        return State.PROCESSING
    return State.FAILED if any(each.movement is Movement.DECLINED for each in told) else None


def _running(told: Sequence[Entry]) -> list[Entry]:
    """An outcome ends its own execution. One that names none, and a wait that names none, fit any other."""
    ended = {each.execution for each in told if each.movement in _OUTCOMES}
    return [
        each
        for each in told
        if each.movement is Movement.PROCESSING
        and each.counts
        and not (ended and (each.execution is None or ended & {each.execution, None}))
    ]


def _reference(balance: Balance, told: Sequence[Entry]) -> str | None:
    for execution in sorted(balance.executions, key=lambda each: (each.is_gone, not each.matches)):
        if execution.reference:
            return execution.reference
    if balance.executions:
        return None
    return next((each.execution for each in (*_running(told), *told) if each.execution), None)


def _is_accepted(entry: Entry) -> bool:
    return entry.witness is Witness.OPERATOR and entry.movement in APPROVALS
