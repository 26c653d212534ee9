"""What a transaction's settlement rows come to. A row names no execution, so equal rows are counted."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from .entries import Entry, Movement


class Listing:
    """The rows, set against the amount that was to be paid once."""

    def __init__(self, rows: Sequence[Entry], amount_minor: int, *, hold_minor: int = 0) -> None:
        """Up to `hold_minor`, rows of any amount are captures of one payment."""
        rows = [each for each in rows if each.counts]
        self.paid = [each for each in rows if each.movement is Movement.TAKEN]
        self.failed = [each for each in rows if each.movement is Movement.DECLINED]
        self.returns = [each for each in rows if each.movement in (Movement.GIVEN_BACK, Movement.TAKEN_BACK)]
        self.right = [each for each in self.paid if money(each) == (amount_minor, None)]
        self.wrong = [each for each in self.paid if money(each) != (amount_minor, None)]
        if not self.right and self.wrong and all(each.currency is None for each in self.wrong):
            in_parts = sum(each.amount_minor or 0 for each in self.wrong)
            if in_parts == amount_minor or in_parts <= hold_minor:
                self.right, self.wrong, amount_minor = self.wrong[-1:], [], in_parts
        self.paid_minor = amount_minor * len(self.right)
        returned, restored = self._returned(amount_minor), _total(rows, Movement.RESTORED)
        self.returned_minor = max(returned - restored, 0)
        self.taken_back = _total(self.returns, Movement.TAKEN_BACK) > restored
        times_returned = self.returned_minor // amount_minor if amount_minor else len(self.returns)
        # The payments that have not gone back in full.
        self.standing = self.right[: max(len(self.right) - times_returned, 0)]
        # A return alone is enough: its charge may be in a report that we never saw.
        self.is_reversed = times_returned > 0 and not self.standing and not self.wrong

    def _returned(self, amount_minor: int) -> int:
        """A return that cannot be of this payment joins the wrong rows."""
        returns = self.returns
        if self.right and self.wrong:
            self.wrong, returns = _without(self.wrong, returns), _without(returns, self.wrong)
        most, in_parts, so_far = amount_minor * max(len(self.right), 1), 0, 0
        for entry in returns:
            amount = amount_minor if entry.amount_minor is None else entry.amount_minor
            if entry.currency or amount > most:
                self.wrong.append(entry)
            elif entry.is_total:
                so_far = max(so_far, amount)
            else:
                in_parts += amount
        return max(in_parts, so_far)

    @property
    def last_failure(self) -> Entry | None:
        """A failure that is the last word, and not a decline that a success then made good."""
        if not self.paid:
            return self.failed[-1] if self.failed else None
        last_day = max(each.day or date.max for each in self.paid)
        last_run = max(each.runs[:1] for each in self.paid)
        for entry in self.failed:
            by_day = entry.day is not None and last_day not in (entry.day, date.max)
            if (entry.day or last_day) > last_day if by_day else entry.runs[:1] > last_run:
                return entry
        return None


def money(entry: Entry) -> tuple[int | None, str | None]:
    return entry.amount_minor, entry.currency


def _total(rows: Sequence[Entry], movement: Movement) -> int:
    return sum(each.amount_minor or 0 for each in rows if each.movement is movement)


def _without(entries: list[Entry], others: list[Entry]) -> list[Entry]:
    """Each of the others cancels one entry of the same amount."""
    left, kept = Counter(map(money, others)), []
    for entry in entries:
        left[money(entry)] -= 1
        if left[money(entry)] < 0:
            kept.append(entry)
    return kept
