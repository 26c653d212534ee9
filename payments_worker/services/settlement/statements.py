"""A bank's statement as rows to stage."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from itertools import islice

from ...domain.model import Kind
from ...domain.money import AMOUNT_MINOR_MAX, EXPONENTS
from ...domain.settlement.days import period
from ...domain.settlement.rows import Effect
from ...files import FileError
from ...files.amounts import Amounts
from ...files.model import header_key
from ...files.statements import Booking
from ...settings.settlement import Layout
from ...store.settlement.known import Known
from ...store.settlement.staging import BATCH, Staged
from .reading import ID_LENGTH_MAX, LookUp
from .words import own_words

_PAID_OUT = (Kind.TRANSFER, Kind.REFUND)


class BankStatement:
    """A row's line is the payment's place in the statement.

    It has no row id: a bank gives one booking different references in a statement and in a notification.
    """

    dated_by_settlement = True

    def __init__(self, name: str, bookings: Iterable[Booking], layout: Layout, look_up: LookUp) -> None:
        self.name, self.count = name, 0
        self._bookings, self._look_up = bookings, look_up
        self._codes = own_words(layout.statuses)
        self._amounts = Amounts(".")
        self._days: set[date] = set()

    @property
    def days(self) -> set[date]:
        return period(self._days)

    def rows(self, progress: Callable[[int, int], None]) -> Iterator[Staged]:
        bookings = iter(self._bookings)
        while batch := list(islice(bookings, BATCH)):
            self._days.update(each.day for each in batch if each.day)
            ours = self._look_up({each.reference for each in batch if _can_be_ours(each.reference)})
            for booking in batch:
                self.count += 1
                if _can_be_ours(booking.reference):
                    yield from self._staged(booking, ours.get(booking.reference))

    def _staged(self, booking: Booking, known: Known | None) -> Iterator[Staged]:
        effect = self._codes.get(header_key(booking.code)) or _effect(booking, known)
        line, key = self.count, booking.reference
        if effect is Effect.UNKNOWN:
            way = "credit" if booking.is_credit else "debit"
            unclear = f"the code {booking.code[:40]!r}, on a {way} that is no marked return of {key!r},"
            yield line, key, effect, 0, "", None, unclear, False
        elif effect is not Effect.IGNORE:
            minor = self._minor(booking, line)
            yield (
                line,
                key,
                effect,
                minor if booking.is_credit else -minor,
                booking.currency,
                booking.day,
                None,
                False,
            )

    def _minor(self, booking: Booking, line: int) -> int:
        if booking.currency not in EXPONENTS:
            raise FileError("is not a currency", line, booking.currency)
        minor = self._amounts.minor(booking.amount, EXPONENTS[booking.currency], line)
        if not 0 <= minor <= AMOUNT_MINOR_MAX:
            raise FileError("is out of range for an amount", line, booking.amount)
        return minor


def _effect(booking: Booking, known: Known | None) -> Effect:
    """A debit pays a transfer and undoes a charge, so only our own record says which a booking does."""
    if known is None:
        return Effect.SUCCESS
    pays = booking.is_credit != (known.kind in _PAID_OUT)
    if booking.is_return:
        return Effect.TAKEN_BACK_RETURNED if pays else Effect.TAKEN_BACK
    # The other way and unmarked, it may be a return, a fee, or a stranger's payment with the same reference.
    return Effect.SUCCESS if pays else Effect.UNKNOWN


def _can_be_ours(reference: str) -> bool:
    return 0 < len(reference) <= ID_LENGTH_MAX and reference.isprintable()
