"""Entering what a provider said in the books."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from ..evidence import Answer, Status
from ..model import Transaction
from .entries import APPROVALS, DOUBTS, RETURNS, Books, Entry, Movement, Witness

_APPROVALS = {True: Movement.TAKEN, False: Movement.HELD, None: Movement.APPROVED}


def enter(transaction: Transaction, answer: Answer, *, is_snapshot: bool) -> None:
    """In a snapshot, such as an inquiry's answer, an amount that went back is all so far."""
    books = transaction.books
    if answer.undone:
        # A total may have counted it.
        books = without(books, lambda each: _is_summary(each) and _may_be_about(each, answer))
    if answer.disputed is False or answer.status is Status.RETURNED:
        ended = (answer.movement_id, None)
        books = without(
            books,
            lambda each: (
                each.movement is Movement.DISPUTED
                and _may_be_about(each, answer)
                and (answer.movement_id is None or each.movement_id in ended)
            ),
        )
    transaction.books = add(books, entries_of(transaction, answer, is_snapshot=is_snapshot))


def entries_of(transaction: Transaction, answer: Answer, *, is_snapshot: bool = False) -> Iterator[Entry]:
    status, amount, movement_id = answer.status, answer.amount_minor, answer.movement_id
    currency = None if answer.currency == transaction.currency else answer.currency
    execution, separate = answer.provider_reference, answer.separate

    def entry(movement: Movement, amount_minor: int | None = None, *, is_total: bool = False) -> Entry:
        own_id, unit = None if is_total else movement_id, None if amount_minor is None else currency
        return Entry(movement, amount_minor, unit, execution, separate, Witness.PROVIDER, own_id, is_total)

    if answer.undone:
        yield entry(Movement.RESTORED)
    elif status is Status.PROCESSING:
        yield entry(Movement.PROCESSING)
    elif status is Status.FAILED:
        yield entry(Movement.DECLINED)
    elif status is Status.SUCCESS and movement_id and answer.disputed is None:
        yield entry(Movement.CAPTURED, amount)
    elif status is not Status.HINT:
        is_return, so_far = status is not Status.SUCCESS, answer.returned_minor
        if not is_return or (so_far and amount == transaction.amount_minor):
            approval = Movement.HELD if answer.paid_minor is not None else _APPROVALS[answer.captured]
            approved = transaction.amount_minor if amount is None else amount
            yield Entry(approval, approved, currency, execution, separate)
            if answer.paid_minor:
                yield entry(Movement.CAPTURED, answer.paid_minor, is_total=True)
        back = Movement.RELEASED if answer.captured is False else Movement.GIVEN_BACK
        back = Movement.TAKEN_BACK if status is Status.RETURNED else back
        if so_far:
            yield entry(back, so_far, is_total=True)
        elif is_return:
            # With a total of 0, it was called off before any money moved.
            part = None if so_far == 0 else amount or None
            yield entry(back, part, is_total=is_snapshot and part is not None and not movement_id)
    if answer.disputed:
        yield entry(Movement.DISPUTED)
    elif answer.disputed is False and movement_id:
        yield replace(entry(Movement.DISPUTED), dismissed=True)


def enter_operation(transaction: Transaction, answer: Answer) -> None:
    """The operation's present amounts replace those that it had."""
    witness, own_id = Witness.OPERATION, answer.movement_id
    books = without(transaction.books, lambda each: (each.witness, each.movement_id) == (witness, own_id))
    parts = [replace(each, undone=False) for each in (answer, *answer.others) if each.amount_minor]
    entries = (replace(entry, witness=witness) for each in parts for entry in entries_of(transaction, each))
    transaction.books = add(books, entries)


def enter_emptied(transaction: Transaction) -> None:
    """Nothing is left under our reference, whatever ids its executions had."""
    executions = {each.execution: each.separate for each in transaction.books if each.movement in APPROVALS}
    ended = (Entry(Movement.GIVEN_BACK, None, None, *each) for each in (executions or {None: False}).items())
    transaction.books = add(transaction.books, ended)


def enter_confirmation(transaction: Transaction, answer: Answer) -> None:
    """An inquiry that began after all that we knew says that it stands: that settles what contradicted it."""
    if len(transaction.books) <= 1:
        return
    confirmed = next(entries_of(transaction, answer))
    approved = {each.execution for each in transaction.books if each.movement in APPROVALS}

    def is_superseded(entry: Entry) -> bool:
        if entry.witness is not Witness.PROVIDER or entry.dismissed:
            return False
        if entry.movement in APPROVALS:
            differs = (entry.amount_minor, entry.currency) != (confirmed.amount_minor, confirmed.currency)
            is_wrong = (entry.amount_minor, entry.currency) != (transaction.amount_minor, None)
            return differs and is_wrong and _may_be_about(entry, answer)
        is_whole = entry.amount_minor is None or entry.amount_minor >= transaction.amount_minor
        is_stray = entry.execution is not None and entry.execution not in approved and not entry.separate
        return entry.movement is Movement.GIVEN_BACK and is_whole and is_stray

    books = without(transaction.books, lambda each: each.movement in DOUBTS)
    transaction.books = dismissing(books, is_superseded)


def drop_denial_of_another(transaction: Transaction) -> None:
    """A refusal that came while the success had no id yet may turn out to be of another execution."""
    books = transaction.books
    if any(each.movement is Movement.DENIED for each in books):
        approved = {each.execution for each in books if each.movement in APPROVALS} | {None}
        if not any(each.movement is Movement.DECLINED and each.execution in approved for each in books):
            transaction.books = without(books, lambda each: each.movement is Movement.DENIED)


def enter_last_refusal(transaction: Transaction) -> None:
    """An inquiry says that it failed, so what was said to be processing was it, under another id."""
    transaction.books = dismissing(
        transaction.books, lambda each: each.movement is Movement.PROCESSING and not each.separate
    )


def add(books: Books, entries: Iterable[Entry]) -> Books:
    for entry in entries:
        if not books:
            books = (entry,)
        elif entry.is_total:
            line = replace(entry, amount_minor=None)
            earlier = [each for each in books if replace(each, amount_minor=None) == line]
            if all((each.amount_minor or 0) < (entry.amount_minor or 0) for each in earlier):
                books = (*without(books, earlier.__contains__), entry)
        elif entry not in books and replace(entry, dismissed=True) not in books:
            books = (*books, entry)
    return books


def without(books: Books, unwanted: Callable[[Entry], bool]) -> Books:
    return tuple(each for each in books if not unwanted(each))


def dismissing(books: Books, unwanted: Callable[[Entry], bool]) -> Books:
    return tuple(replace(each, dismissed=True) if unwanted(each) else each for each in books)


def _is_summary(entry: Entry) -> bool:
    is_return = entry.movement in RETURNS and entry.witness is Witness.PROVIDER
    return is_return and (entry.is_total or entry.movement_id is None)


def _may_be_about(entry: Entry, answer: Answer) -> bool:
    return answer.provider_reference is None or entry.execution in (None, answer.provider_reference)
