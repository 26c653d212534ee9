"""A report's rows, and how they join what earlier reports said about the same transaction."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from ..books.entries import Books, Entry, Movement, Witness
from ..books.listing import money
from ..model import Kind


class Effect(StrEnum):
    """What a row's status word says."""

    SUCCESS = "success"
    REFUND = "refund"
    # A refund that had been booked has come back.
    REFUND_RETURNED = "refund_returned"
    REVERSED = "reversed"
    # A provider's API says that nothing is left of the charge, in however many parts it went back.
    REVERSED_IN_FULL = "reversed_in_full"
    # All that has gone back so far, from an export with one row for each payment.
    RETURNED_SO_FAR = "returned_so_far"
    # A bank's return, or a chargeback.
    TAKEN_BACK = "taken_back"
    # A chargeback that was won.
    TAKEN_BACK_RETURNED = "taken_back_returned"
    FAILED = "failed"
    IGNORE = "ignore"
    UNKNOWN = "unknown"


class Row(Struct, gc=False):
    line: int
    effect: Effect
    # Signed, as written.
    amount_minor: int
    currency: str
    day: date | None = None
    row_id: str | None = None


_IN_CHARGE = {
    Effect.FAILED: Movement.DECLINED,
    Effect.REFUND_RETURNED: Movement.RESTORED,
    Effect.TAKEN_BACK_RETURNED: Movement.RESTORED,
    Effect.TAKEN_BACK: Movement.TAKEN_BACK,
}


def entries_of(rows: Sequence[Row], kind: Kind, currency: str, run: int) -> list[Entry]:
    """One report's rows about a transaction of this kind and currency."""
    is_incoming = kind in (Kind.CHARGE, Kind.CAPTURE)
    movements = map(_movement_in_charge, rows) if is_incoming else _movements_in_payout(rows, kind)
    return [
        Entry(
            movement,
            None if row.effect is Effect.REVERSED_IN_FULL else abs(row.amount_minor),
            None if row.currency == currency else row.currency,
            witness=Witness.SETTLEMENT,
            movement_id=row.row_id,
            is_total=row.effect is Effect.RETURNED_SO_FAR,
            day=row.day,
            runs=(run,),
        )
        for row, movement in zip(rows, movements, strict=True)
    ]


def _movement_in_charge(row: Row) -> Movement:
    is_paid = row.effect is Effect.SUCCESS and row.amount_minor >= 0
    return _IN_CHARGE.get(row.effect, Movement.TAKEN if is_paid else Movement.GIVEN_BACK)


def _movements_in_payout(rows: Sequence[Row], kind: Kind) -> Iterator[Movement]:
    """Reports write money going out with either sign, so the first such row sets the direction."""
    own = (Effect.SUCCESS,) if kind is Kind.TRANSFER else (Effect.SUCCESS, Effect.REFUND)
    first = next((row for row in rows if row.effect in own), None)
    if first is None and kind is not Kind.TRANSFER:
        # To many providers, a refund is a cancel that takes money out.
        cancels = (row for row in rows if row.effect is Effect.REVERSED)
        first, own = (
            next((row for row in cancels if row.amount_minor < 0 or kind is Kind.VOID), None),
            (Effect.REVERSED,),
        )
    # Unlike a decline, a refund that came back is later than its payment, even on the same day.
    came_back = sum(row.effect is Effect.REFUND_RETURNED for row in rows)
    for row in rows:
        if row.effect in (Effect.FAILED, Effect.REFUND_RETURNED):
            yield Movement.DECLINED
        elif first and row.effect in own and (row.amount_minor < 0) == (first.amount_minor < 0):
            came_back -= 1
            yield Movement.TAKEN if came_back < 0 else Movement.DECLINED
        else:
            yield _IN_CHARGE.get(row.effect, Movement.GIVEN_BACK)


# A key for the known entry and one for the new; they are the same row if both have one and it is equal.
_Key = Callable[[Entry], object]
_LIKENESSES: tuple[tuple[_Key, _Key], ...] = (
    (lambda old: old.movement_id, lambda new: new.movement_id),
    (lambda old: not old.movement_id and old.day, lambda new: new.day),
    (lambda old: old.day, lambda new: not new.movement_id and new.day),
    (lambda old: not old.movement_id and not old.day, lambda new: True),
    (lambda old: not old.movement_id, lambda new: not new.day),
    (lambda old: not old.day, lambda new: not new.movement_id),
    (lambda old: True, lambda new: not new.movement_id and not new.day),
)


def merge(books: Books, arrived: Sequence[Entry], amount_minor: int) -> tuple[Books, list[Entry]]:
    """The books with these rows, and each row's entry there: the very one that arrived, if it is new.

    Each known row stands for one arrived row at most: identical rows are two.
    """
    merged, known = list(arrived), list(books)
    rows = {index: each for index, each in enumerate(books) if each.witness is Witness.SETTLEMENT}
    new = dict(enumerate(arrived))

    def facts(entry: Entry) -> object:
        # A chargeback may have been listed before as a plain return.
        movement = Movement.GIVEN_BACK if entry.movement is Movement.TAKEN_BACK else entry.movement
        return (
            movement,
            entry.is_total,
            amount_minor if entry.amount_minor is None else entry.amount_minor,
            entry.currency,
        )

    for index, position in list(_pairs(rows, new, facts)):
        old, same = rows.pop(index), new.pop(position)
        runs = old.runs if same.runs[0] in old.runs else old.runs + same.runs
        details = {"day": old.day or same.day, "movement_id": old.movement_id or same.movement_id}
        known[index] = merged[position] = replace(old, runs=runs, **details)
    wrong = {key: each for key, each in rows.items() if each.counts and _is_wrong(each, amount_minor)}
    corrections = {key: each for key, each in new.items() if not _is_wrong(each, amount_minor)}
    for index, position in _pairs(wrong, corrections, lambda each: each.movement):
        known[index] = replace(known[index], corrected_in=new[position].runs[0])
    # A right row that we already had corrects only itself in other units: any other may be a real one.
    misread = {
        key: each for key, each in wrong.items() if known[key].counts and _is_scaled(each, amount_minor)
    }
    again = {
        key: each for key, each in enumerate(arrived) if key not in new and not _is_wrong(each, amount_minor)
    }
    for index, position in _pairs(misread, again, lambda each: each.movement):
        known[index] = replace(known[index], corrected_in=arrived[position].runs[0])
    return (*known, *new.values()), merged


def _is_scaled(entry: Entry, amount_minor: int) -> bool:
    return str(entry.amount_minor).rstrip("0") == str(amount_minor).rstrip("0") and entry.currency is None


def _is_wrong(entry: Entry, amount_minor: int) -> bool:
    if entry.movement is Movement.TAKEN:
        return money(entry) != (amount_minor, None)
    return entry.currency is not None or (entry.amount_minor or 0) > amount_minor


def _pairs(known: dict[int, Entry], arrived: dict[int, Entry], facts: _Key) -> Iterator[tuple[int, int]]:
    """The keys of rows with equal facts that neither id nor day tells apart, the surest pairs first."""
    known, arrived = dict(known), dict(arrived)
    for old_key, new_key in _LIKENESSES if known else ():
        waiting: dict[object, deque[int]] = defaultdict(deque)
        for index, old in known.items():
            if key := old_key(old):
                waiting[facts(old), key].append(index)
        for position, new in list(arrived.items()) if waiting else ():
            if candidates := waiting.get((facts(new), new_key(new))):
                index = candidates.popleft()
                del known[index], arrived[position]
                yield index, position
