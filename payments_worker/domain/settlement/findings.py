"""Where a provider's report disagrees with us."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from ..books.entries import Entry, Movement
from ..books.listing import Listing
from ..model import State
from ..money import format_money


class ExceptionKind(StrEnum):
    AMOUNT_MISMATCH = "amount_mismatch"
    CURRENCY_MISMATCH = "currency_mismatch"
    DUPLICATE = "duplicate"
    SETTLED_BUT_FAILED = "settled_but_failed"
    SETTLED_BUT_REVERSED = "settled_but_reversed"
    FAILED_AFTER_SUCCESS = "failed_after_success"
    MISSING = "missing"
    NOT_IN_LEDGER = "not_in_ledger"


class Finding(Struct, kw_only=True, gc=False):
    """An exception. A missing transaction has no line, and one that only a ledger knows has no payment."""

    kind: ExceptionKind
    transaction_id: str
    payment_id: str | None = None
    line: int | None
    amount_minor: int
    currency: str
    detail: str
    # Its place among the exceptions of a stored run, from 1.
    number: int = 0


Fault = tuple[ExceptionKind, Entry, str]


def faults(listing: Listing, state: State, amount_minor: int, currency: str) -> Iterator[Fault]:
    """The rows that do not fit a transaction that was in this state."""
    expected = format_money(amount_minor, currency)
    for entry in listing.wrong:
        kind = ExceptionKind.CURRENCY_MISMATCH if entry.currency else ExceptionKind.AMOUNT_MISMATCH
        found = format_money(entry.amount_minor or 0, entry.currency or currency)
        verb = "paid" if entry.movement is Movement.TAKEN else "returned"
        yield kind, entry, f"{found} was {verb}, but it is for {expected}."
    for entry in listing.standing[1:]:
        yield ExceptionKind.DUPLICATE, entry, f"{expected} was paid {len(listing.standing)} times."
    failure = listing.last_failure
    if listing.standing and state is State.FAILED and not failure:
        yield (
            ExceptionKind.SETTLED_BUT_FAILED,
            listing.standing[0],
            f"{expected} was paid, but it was FAILED.",
        )
    if listing.standing and state is State.REVERSED:
        detail = f"{expected} was paid and no row returns it, but it is REVERSED."
        yield ExceptionKind.SETTLED_BUT_REVERSED, listing.standing[0], detail
    if failure and not listing.is_reversed and (state is State.SUCCESS or listing.standing):
        yield ExceptionKind.FAILED_AFTER_SUCCESS, failure, "The provider lists it as failed after a success."
