"""A report's rows, and how they join what earlier reports said about the same transaction."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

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


class Role(StrEnum):
    """What a row means for the transaction that it names."""

    PAID = "paid"
    RETURNED = "returned"
    RESTORED = "restored"
    FAILED = "failed"


class Row(Struct, gc=False):
    line: int
    effect: Effect
    # Signed, as written.
    amount_minor: int
    currency: str
    day: date | None = None
    row_id: str | None = None


class Entry(Struct, gc=False):
    """A row as it is remembered."""

    role: Role
    amount_minor: int
    currency: str
    day: date | None = None
    row_id: str | None = None
    # A later report gave this row again, with the right amount.
    corrected: bool = False
    # Where it stands in the report at hand, if it does, and whether no earlier one had it.
    line: int | None = None
    is_new: bool = False


def entries_of(rows: Sequence[Row], kind: Kind, amount_minor: int) -> list[Entry]:
    """One report's rows about a transaction of this kind and amount."""
    roles = map(_role_in_charge, rows) if kind is Kind.CHARGE else _roles_in_payout(rows, kind)
    return [
        Entry(
            role,
            amount_minor if row.effect is Effect.REVERSED_IN_FULL else abs(row.amount_minor),
            row.currency,
            row.day,
            row.row_id,
            line=row.line,
            is_new=True,
        )
        for row, role in zip(rows, roles, strict=True)
    ]


def _role_in_charge(row: Row) -> Role:
    if row.effect is Effect.FAILED:
        return Role.FAILED
    if row.effect is Effect.REFUND_RETURNED:
        return Role.RESTORED
    return Role.PAID if row.effect is Effect.SUCCESS and row.amount_minor >= 0 else Role.RETURNED


def _roles_in_payout(rows: Sequence[Row], kind: Kind) -> Iterator[Role]:
    """Reports write money going out with either sign, so the first such row sets the direction."""
    own = (Effect.SUCCESS, Effect.REFUND) if kind is Kind.REFUND else (Effect.SUCCESS,)
    first = next((row for row in rows if row.effect in own), None)
    if first is None and kind is Kind.REFUND:
        # To many providers, a refund is a cancel that takes money out.
        first = next((row for row in rows if row.effect is Effect.REVERSED and row.amount_minor < 0), None)
        own = (Effect.REVERSED,)
    for row in rows:
        if row.effect in (Effect.FAILED, Effect.REFUND_RETURNED):
            yield Role.FAILED
        elif first and row.effect in own and (row.amount_minor < 0) == (first.amount_minor < 0):
            yield Role.PAID
        else:
            yield Role.RETURNED


# A key for the known entry and one for the new; they are the same row if both have one and it is equal.
_Key = Callable[[Entry], object]
_LIKENESSES: tuple[tuple[_Key, _Key], ...] = (
    (lambda old: old.row_id, lambda new: new.row_id),
    (lambda old: not old.row_id and old.day, lambda new: new.day),
    (lambda old: old.day, lambda new: not new.row_id and new.day),
    (lambda old: not old.row_id and not old.day, lambda new: True),
    (lambda old: not old.row_id, lambda new: not new.day),
    (lambda old: not old.day, lambda new: not new.row_id),
    (lambda old: True, lambda new: not new.row_id and not new.day),
)


def merge(known: Sequence[Entry], arrived: Sequence[Entry], amount_minor: int, currency: str) -> list[Entry]:
    """All that is now known. Each known row stands for one arrived row at most: identical rows are two."""
    if not known:
        return list(arrived)
    books, new = [replace(each) for each in known], [replace(each) for each in arrived]
    for old, same in _pairs(books, new, lambda each: (each.role, each.amount_minor, each.currency)):
        old.line, old.day, old.row_id = same.line, old.day or same.day, old.row_id or same.row_id
        same.is_new = False
    new = [each for each in new if each.is_new]

    right = (amount_minor, currency)
    dropped = [each for each in books if each.role is Role.PAID and each.line is None and not each.corrected]
    wrong = [each for each in dropped if (each.amount_minor, each.currency) != right]
    corrections = [each for each in new if (each.amount_minor, each.currency) == right]
    for old, _ in _pairs(wrong, corrections, lambda each: each.role):
        old.corrected = True
    return books + new


def _pairs(known: list[Entry], arrived: list[Entry], facts: _Key) -> Iterator[tuple[Entry, Entry]]:
    """Rows with equal facts that neither id nor day tells apart, the surest pairs first."""
    paired: set[int] = set()
    for old_key, new_key in _LIKENESSES:
        waiting: dict[object, deque[Entry]] = defaultdict(deque)
        for old in known:
            if id(old) not in paired and (key := old_key(old)):
                waiting[facts(old), key].append(old)
        for new in arrived if waiting else ():
            if id(new) not in paired and (candidates := waiting.get((facts(new), new_key(new)))):
                old = candidates.popleft()
                paired.update((id(old), id(new)))
                yield old, new
