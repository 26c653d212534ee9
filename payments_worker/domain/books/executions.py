"""What the entries come to for each payment in the provider's books."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from .entries import APPROVALS, RETURNS, Entry, Movement, Witness


class Execution(Struct, gc=False):
    reference: str | None
    separate: bool
    # It was approved for what we asked, or for what a person has accepted.
    matches: bool
    # What was taken, or is held while `captured` is false.
    paid_minor: int
    returned_minor: int
    captured: bool | None
    # Nothing is left of it.
    is_gone: bool
    # What is said of it in another amount or currency.
    wrong: list[Entry]

    @property
    def stands(self) -> bool:
        return self.matches and not self.is_gone


class Grouping(Struct, gc=False):
    by_execution: dict[str | None, list[Entry]]
    # Of several executions, these name none.
    loose: list[Entry]
    # All of a payment went back under an id that was never approved, and that may be another name for ours.
    has_stray_return: bool = False


def group(entries: Iterable[Entry], amount_minor: int) -> Grouping:
    """Entries name their execution only where the provider did, and not always by the same id."""
    named: dict[str | None, list[Entry]] = {}
    for entry in entries:
        named.setdefault(entry.execution, []).append(entry)
    if len(named) <= 1:
        return Grouping(named, [])
    loose, has_stray_return = named.pop(None, []), False
    approved = {key: own for key, own in named.items() if any(each.movement in APPROVALS for each in own)}
    unapproved = [entry for key, own in named.items() if key not in approved for entry in own]
    if not approved:
        reference = next((each.execution for each in unapproved if each.movement in RETURNS), None)
        return Grouping({reference: loose + unapproved}, [])
    for entry in unapproved:
        if entry.separate or not entry.counts:
            continue
        is_part = entry.amount_minor is not None and entry.amount_minor < amount_minor
        if entry.movement is Movement.GIVEN_BACK and not is_part:
            has_stray_return = True
        elif entry.movement not in (Movement.PROCESSING, Movement.DECLINED):
            loose.append(replace(entry, movement_id=entry.movement_id or entry.execution))
    if len(approved) == 1:
        return Grouping({key: own + loose for key, own in approved.items()}, [], has_stray_return)
    return Grouping(approved, loose, has_stray_return)


def execution_of(
    reference: str | None, entries: Sequence[Entry], amount_minor: int, currency: str
) -> Execution | None:
    """None while nothing shows that it was approved, or that it is over."""
    right: list[Entry] = []
    wrong: list[Entry] = []
    moves: list[Entry] = []
    for entry in entries:
        if entry.dismissed:
            continue
        if entry.movement not in APPROVALS:
            (moves if entry.currency is None else wrong).append(entry)
        elif entry.witness is Witness.OPERATOR or (entry.amount_minor, entry.currency) == (
            amount_minor,
            None,
        ):
            right.append(entry)
        else:
            wrong.append(entry)
    told = {each.movement for each in right}
    taken = amount_minor if Movement.TAKEN in told else 0
    if moves:
        taken = max(taken, _sum(moves, (Movement.CAPTURED,)))
    if wrong and (Movement.HELD in told or any(each.movement is Movement.CAPTURED for each in moves)):
        # Less than was held is a capture in part.
        parts = [each for each in wrong if _is_less(each, amount_minor)]
        taken = max([taken, *(each.amount_minor or 0 for each in parts)])
        wrong = [each for each in wrong if each not in parts]
    matches, separate = bool(right or taken), any(each.separate for each in entries)
    captured = True if taken or Movement.TAKEN in told else False if Movement.HELD in told else None
    paid = (taken or amount_minor) if matches else _largest(wrong)
    for entry in entries if right else ():
        if entry.witness is Witness.OPERATOR and entry in right:
            paid = entry.amount_minor or 0
        elif entry.movement is Movement.CAPTURED and taken:
            # An operator spoke of the hold, and this came after.
            paid = taken
    if not moves:
        return (
            Execution(reference, separate, matches, paid, 0, captured, False, wrong)
            if right or wrong
            else None
        )
    # What is let go beside a capture in part was never paid.
    returned, all_of_it = returned_by(moves, releases=not 0 < taken < amount_minor)
    if not matches and not any(each.movement in APPROVALS for each in wrong):
        if not all_of_it and returned < max(amount_minor, 1):
            return None
        was_paid = any(each.movement is Movement.TAKEN_BACK for each in moves)
        paid = returned or amount_minor * was_paid
        return Execution(reference, separate, False, paid, paid, None, True, [])
    is_gone = all_of_it or 0 < paid <= returned
    if is_gone:
        return Execution(reference, separate, matches, paid, paid, captured, True, [])
    return Execution(reference, separate, matches, paid, min(returned, paid), captured, False, wrong)


def returned_by(entries: Sequence[Entry], *, releases: bool = True) -> tuple[int, bool]:
    """How much has gone back, and whether all of it is said to have."""
    given = (Movement.GIVEN_BACK, Movement.RELEASED) if releases else (Movement.GIVEN_BACK,)
    returns = [each for each in in_force(entries) if each.movement in (*given, Movement.TAKEN_BACK)]
    parts = [each for each in returns if not each.is_total]
    in_parts = _sum(parts, given) + _sum(parts, (Movement.TAKEN_BACK,))
    totals = (each.amount_minor or 0 for each in returns if each.is_total)
    return max([in_parts, *totals]), any(each.amount_minor is None for each in returns)


def in_force(entries: Sequence[Entry]) -> list[Entry]:
    undone = {each.movement_id for each in entries if each.movement is Movement.RESTORED} - {None}
    return [each for each in entries if each.counts and each.movement_id not in undone]


def _sum(entries: Sequence[Entry], movements: tuple[Movement, ...]) -> int:
    """The most that any one witness tells of."""
    sums: dict[object, int] = {}
    for entry in in_force(entries):
        if entry.movement in movements:
            key = entry if entry.is_total else entry.witness
            sums[key] = sums.get(key, 0) + (entry.amount_minor or 0)
    return max(sums.values(), default=0)


def _is_less(entry: Entry, amount_minor: int) -> bool:
    is_taken = entry.movement in (Movement.TAKEN, Movement.APPROVED) and entry.currency is None
    return is_taken and (entry.amount_minor or 0) < amount_minor


def _largest(wrong: Sequence[Entry]) -> int:
    """Money in another currency has no amount in ours."""
    own = (each.amount_minor or 0 for each in wrong if each.movement in APPROVALS and each.currency is None)
    return max(own, default=0)
