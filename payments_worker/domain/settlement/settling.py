"""A report's rows enter a transaction's books, as any other evidence does, and can be taken out again."""

from msgspec.structs import replace

from .. import inquiries, outcomes, sends
from ..books.balance import balance_of
from ..books.entries import APPROVALS, DOUBTS, Entry, Movement, Witness
from ..books.listing import Listing
from ..cases import CaseReason
from ..commands import Settle, Unsettle
from ..decision import Action, Decision, Outcome
from ..evidence import Answer, Status
from ..learning import overrule_operator
from ..machines import ReversalReason
from ..model import Source, State, Transaction
from .findings import ExceptionKind, Finding, faults
from .rows import entries_of, merge

# A new row deserves a case even if a person has closed one like it.
_CASES = {kind: CaseReason(kind) for kind in ExceptionKind if kind.name in CaseReason.__members__}


def settle(decision: Decision, transaction: Transaction, command: Settle) -> None:
    if not command.rows:
        detail = "It succeeded, but no settlement report lists it, and the lag has passed."
        if transaction.state is State.SUCCESS and not transaction.listed:
            decision.open_case_once(transaction, CaseReason.MISSING, detail)
        return
    before = replace(transaction)
    arrived = entries_of(command.rows, transaction.kind, transaction.currency, command.run)
    transaction.books, merged = merge(transaction.books, arrived, transaction.amount_minor)
    transaction.listed = True
    lines = {id(entry): row.line for entry, row in zip(merged, command.rows, strict=True)}
    new = {id(entry) for entry, same in zip(merged, arrived, strict=True) if entry is same}
    listing = balance_of(transaction).listing or Listing((), transaction.amount_minor)
    found = [
        each
        for each in faults(listing, before.state, transaction.amount_minor, transaction.currency)
        if id(each[1]) in lines
        and not (each[0] is ExceptionKind.SETTLED_BUT_REVERSED and _is_refunded(transaction, listing))
    ]
    decision.reply.findings = tuple(_finding(transaction, *each, lines[id(each[1])]) for each in found)
    decision.allow_cases_again(
        transaction, *(_CASES[k] for k, entry, _ in found if k in _CASES and id(entry) in new)
    )
    opened_before = len(decision.cases_opened)
    # An old report must not undo what an operator has decided since, knowing of it.
    if new or transaction.is_open or any(each.corrected_in == command.run for each in transaction.books):
        _follow(decision, transaction, before, listing, f"listed in {command.source}")
    if any(entry.movement is Movement.RESTORED for entry in merged if id(entry) in new):
        detail = "Money that had gone back has come in again."
        decision.open_case(transaction, CaseReason.MOVEMENT_UNDONE, detail)
        # A row cannot take back what an earlier inquiry said had gone.
        inquiries.ask_again(decision, transaction, decision.now)
    explained = f"Explained by {command.source}."
    decision.end_condition(transaction, CaseReason.MISSING, explained)
    if not listing.standing:
        decision.end_condition(transaction, CaseReason.SETTLED_BUT_REVERSED, explained)
    for finding in decision.reply.findings:
        if finding.kind is ExceptionKind.SETTLED_BUT_REVERSED and transaction.state is State.REVERSED:
            decision.open_case_once(transaction, CaseReason.SETTLED_BUT_REVERSED, finding.detail)
        for case in decision.cases_opened[opened_before:]:
            if case.reason is _CASES.get(finding.kind) and " See line " not in case.detail:
                case.detail += f" See line {finding.line} of {command.source}."
    decision.reply.outcome = Outcome.APPLIED if transaction.state is not before.state else Outcome.NOTED


def unsettle(decision: Decision, transaction: Transaction, command: Unsettle) -> None:
    """The reply's detail says what cannot be taken back."""
    before, run = replace(transaction), command.run
    kept = [
        replace(
            each,
            runs=tuple(other for other in each.runs if other != run),
            corrected_in=None if each.corrected_in == run else each.corrected_in,
        )
        for each in transaction.books
        if each.runs != (run,)
    ]
    if tuple(kept) == transaction.books:
        # The report may have been what found it missing.
        decision.end_condition(transaction, CaseReason.MISSING, f"Run {run} was undone.")
        decision.answer(Outcome.REPEATED)
        return
    is_changed = len(kept) < len(transaction.books)
    if not any(each.movement in APPROVALS for each in kept):
        # A doubt goes with the success that it was about.
        kept = [each for each in kept if each.movement not in DOUBTS]
    transaction.books = tuple(kept)
    if not is_changed:
        decision.answer(Outcome.NOTED, "another report lists the same rows")
        return
    transaction.listed = any(each.witness is Witness.SETTLEMENT for each in kept) or None
    # The rows may have been all that showed that the provider has it.
    transaction.acknowledged = bool(kept or transaction.provider_reference) or None
    reason = f"the rows of settlement run {run}: {command.reason}"
    entry = decision.note(transaction, Action.WITHDRAWN, reason, Source.OPERATOR, command.actor)
    lasting = _lasting_effects(decision, transaction)
    balance = outcomes.follow_books(decision, transaction, Source.SETTLEMENT, Answer(Status.HINT))
    if not (balance.listing and balance.listing.standing):
        decision.end_condition(transaction, CaseReason.SETTLED_BUT_REVERSED, f"Run {run} was undone.")
    if before.taken_back and not transaction.taken_back:
        decision.close_case(transaction, CaseReason.RETURNED, f"Run {run} was undone.")
    if not transaction.inquiring.due_at:
        inquiries.ask_again(decision, transaction, decision.now)
    if transaction.state is before.state:
        decision.answer(Outcome.NOTED)
        return
    entry.previous_state, entry.state = before.state, transaction.state
    decision.answer(Outcome.APPLIED, "; ".join([f"the gateway had been told {before.state}", *lasting]))


def _is_refunded(transaction: Transaction, listing: Listing) -> bool:
    """A refund that we know of has a row of its own, or is found missing by itself."""
    refunds = [each for each in transaction.books if each.witness is Witness.OPERATION]
    refunded = sum(each.amount_minor or 0 for each in refunds if each.movement is Movement.GIVEN_BACK)
    return refunded > 0 and refunded + listing.returned_minor >= listing.paid_minor


def _follow(
    decision: Decision, transaction: Transaction, before: Transaction, listing: Listing, reason: str
) -> None:
    status = Status.REVERSED if listing.is_reversed else Status.SUCCESS if listing.paid else Status.HINT
    answer = Answer(Status.FAILED if listing.last_failure and not listing.is_reversed else status)
    transaction.acknowledged = True
    sends.call_off(transaction)
    if transaction.decided_by is Source.OPERATOR:
        overrule_operator(transaction, answer, Source.SETTLEMENT)
    if not listing.right:
        # Rows of another amount confirm nothing.
        answer.status = Status.HINT if answer.status is Status.SUCCESS else answer.status
    position, entry = (
        len(decision.history),
        decision.note(transaction, Action.EVIDENCE, reason, Source.SETTLEMENT),
    )
    entry.status = Status.SUCCESS if answer.status is Status.HINT and listing.paid else answer.status
    outcomes.follow_books(decision, transaction, Source.SETTLEMENT, answer)
    if transaction.state is not before.state:
        entry.previous_state, entry.state = before.state, transaction.state
    elif (transaction.version, transaction.decided_by) == (before.version, before.decided_by):
        # A row that only repeats what we know would add a line for every success.
        del decision.history[position]


def _lasting_effects(decision: Decision, transaction: Transaction) -> list[str]:
    effects = []
    for each in decision.payment.attempts:
        reversing = each.reversing
        if (
            reversing
            and reversing.sent
            and (each is transaction or reversing.reason is ReversalReason.DUPLICATE)
        ):
            effects.append(f"the reversal of {each.id} has been sent")
        if transaction.state is State.FAILED and each.attempt > transaction.attempt:
            effects.append(f"the attempt {each.id} has been made")
    return effects


def _finding(transaction: Transaction, kind: ExceptionKind, entry: Entry, detail: str, line: int) -> Finding:
    return Finding(
        kind=kind,
        transaction_id=transaction.id,
        payment_id=transaction.payment_id,
        line=line,
        amount_minor=transaction.amount_minor if entry.amount_minor is None else entry.amount_minor,
        currency=entry.currency or transaction.currency,
        detail=detail,
    )
