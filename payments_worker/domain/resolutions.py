"""Rules 12 and 20: an operator's word on an outcome."""

from . import outcomes, reversals
from .books.balance import Balance, balance_of
from .books.entering import dismissing, without
from .books.entries import APPROVALS, DOUBTS, Books, Entry, Movement, Witness
from .cases import ABOUT_THE_OUTCOME, CaseReason
from .commands import Resolve
from .decision import Action, Decision, Outcome
from .evidence import Answer, Status
from .model import Source, State, Transaction
from .money import format_money


def resolve(decision: Decision, transaction: Transaction, command: Resolve) -> None:
    state, previous_state, balance = command.state, transaction.state, balance_of(transaction)
    if command.version not in (None, transaction.version):
        decision.answer(Outcome.CONFLICT, what_changed(transaction))
        return
    entry = decision.note(transaction, Action.EVIDENCE, command.reason, Source.OPERATOR, command.actor)
    entry.status = Status(state)
    if reason := _refusal(transaction, state):
        decision.answer(Outcome.NOTED, reason)
        return
    books = (
        transaction.books
        if state is previous_state is not State.SUCCESS
        else _books(transaction, balance, command)
    )
    if state is previous_state and books == transaction.books:
        is_kept = state is State.SUCCESS and reversals.keep_on_request(decision, transaction)
        decision.answer(Outcome.APPLIED if is_kept else Outcome.REPEATED)
        return
    # First, so that what the resolution itself leads to stays open.
    for each in ABOUT_THE_OUTCOME:
        decision.close_case(transaction, each, f"Resolved as {state}: {command.reason}", command.actor)
    transaction.books, transaction.resolved_by, transaction.focused = books, command.actor, False
    # Should the provider go on saying otherwise, a person must know.
    decision.allow_cases_again(transaction, *outcomes.CONDITIONS, CaseReason.MOVEMENT_UNDONE)
    transaction.version += 1
    outcomes.follow_books(decision, transaction, Source.OPERATOR, Answer(Status(state)))
    if state is previous_state:
        # Whatever the provider has said, it now stands on this word.
        transaction.decided_by = Source.OPERATOR
        reversals.keep_on_request(decision, transaction)
    else:
        entry.previous_state, entry.state = previous_state, transaction.state
    if state is State.SUCCESS and transaction.paid_minor != transaction.amount_minor:
        decision.reply.detail = f"for {format_money(transaction.paid_minor, transaction.currency)}"


def _refusal(transaction: Transaction, state: State) -> str | None:
    if transaction.state is State.SUCCESS and state is State.FAILED and not transaction.contested:
        return (
            "it is already SUCCESS; re-drive it to ask the provider, or after a refund resolve it as REVERSED"
        )
    was_undone = CaseReason.MOVEMENT_UNDONE in transaction.told.cases and state is State.SUCCESS
    if transaction.state is State.REVERSED and state is not State.REVERSED and not was_undone:
        return "it is already REVERSED; re-drive it to ask the provider"
    return None


def what_changed(transaction: Transaction) -> str:
    if transaction.decided_by is Source.OPERATOR and transaction.resolved_by:
        return f"left alone: {transaction.resolved_by} has resolved it as {transaction.state}"
    paid = format_money(transaction.paid_minor, transaction.currency)
    now = f"{transaction.state}, with {paid} paid" if transaction.paid_minor else transaction.state
    return f"left alone: an outcome, an amount or a case has come since you looked; it is {now}"


def _books(transaction: Transaction, balance: Balance, command: Resolve) -> Books:
    """The operator has seen all that is in them, so what contradicts the resolution no longer counts."""
    if command.state is State.FAILED:
        rows = without(transaction.books, lambda each: each.witness is not Witness.SETTLEMENT)
        return (*dismissing(rows, lambda each: True), Entry(Movement.DECLINED, witness=Witness.OPERATOR))
    failure = balance.listing.last_failure if balance.listing else None
    books = without(transaction.books, lambda each: each.movement in DOUBTS)
    books = without(books, lambda each: each.witness is Witness.OPERATOR and each.movement not in APPROVALS)
    books = dismissing(
        books, lambda each: each in (*balance.wrong, failure) or each.movement is Movement.DISPUTED
    )
    is_paid, paid_minor = balance.state in (State.SUCCESS, State.REVERSED), command.paid_minor
    if command.state is State.REVERSED:
        books += (Entry(Movement.GIVEN_BACK, witness=Witness.OPERATOR),)
        paid_minor = None if is_paid else balance.paid_minor or None
    elif balance.state is State.REVERSED:
        books = dismissing(books, lambda each: each.movement not in APPROVALS)
    elif not is_paid and paid_minor is None:
        paid_minor = balance.paid_minor or transaction.amount_minor
    if paid_minor is None or (is_paid and balance.times_paid <= 1 and paid_minor == balance.paid_minor):
        return books
    # One payment of that amount, whatever other ids it goes by.
    kept = balance.reference
    books = without(books, lambda each: each.witness is Witness.OPERATOR and each.movement in APPROVALS)
    books = dismissing(books, lambda each: each.movement in APPROVALS and not _is_of(each, kept))
    return (*books, Entry(Movement.APPROVED, paid_minor, execution=kept, witness=Witness.OPERATOR))


def _is_of(entry: Entry, execution: str | None) -> bool:
    return entry.witness is not Witness.SETTLEMENT and entry.execution in (None, execution)
