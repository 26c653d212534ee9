"""Rules 4 to 6 and 13: a transaction's state follows from its books."""

from datetime import timedelta

from msgspec.structs import replace

from . import compensation, inquiries, lookups, operations, renewals, reversals, sends
from .books.balance import Balance, balance_of
from .books.entries import APPROVALS, Entry, Movement
from .cases import CaseReason
from .decision import Decision
from .events import EventType
from .evidence import Answer, Status
from .machines import InquiryPhase
from .model import DeclineClass, Source, State, Transaction
from .money import format_money

# Their word stands in for the provider's own, until that comes.
_STAND_INS = (Source.OPERATOR, Source.OPERATION)
# Each is open while the books show its cause.
CONDITIONS = (
    CaseReason.AMOUNT_MISMATCH,
    CaseReason.CURRENCY_MISMATCH,
    CaseReason.DUPLICATE,
    CaseReason.FAILED_AFTER_SUCCESS,
    CaseReason.CONTESTED,
)
_DOUBTS = {
    Movement.DENIED: (CaseReason.FAILED_AFTER_SUCCESS, "The provider says FAILED after a success."),
    Movement.DISPUTED: (CaseReason.CONTESTED, "The payment is disputed."),
    Movement.UNCONFIRMED: (CaseReason.CONTESTED, "The provider no longer confirms that it stands."),
}


def follow_books(decision: Decision, transaction: Transaction, source: Source, answer: Answer) -> Balance:
    """`answer` is what has just changed them."""
    balance, before = balance_of(transaction), replace(transaction)
    transaction.paid_minor, transaction.returned_minor = balance.paid_minor, balance.returned_minor
    transaction.captured = balance.captured if balance.state is State.SUCCESS else None
    transaction.taken_back, transaction.contested = balance.taken_back or None, balance.is_contested or None
    transaction.provider_reference = balance.reference or transaction.provider_reference
    if balance.state in (State.SUCCESS, State.FAILED, State.REVERSED):
        _follow_outcome(decision, transaction, balance.state, source, answer)
    elif transaction.decided_by is not Source.OPERATOR:
        _follow_unknown(decision, transaction, balance)
    if transaction.reversing or balance.times_paid > 1:
        reversals.follow_executions(decision, transaction, balance)
    _tell_amounts(decision, before, transaction)
    if transaction.contested or transaction.told.cases:
        _keep_cases(decision, transaction, balance)
    if transaction.original_transaction_id:
        operations.tell_charge(decision, before, transaction)
    return balance


def close(decision: Decision, transaction: Transaction, state: State, source: Source, answer: Answer) -> None:
    was_open = transaction.is_open
    transaction.state, transaction.closed_at, transaction.renew_at = state, decision.now, None
    sends.call_off(transaction)
    inquiries.drop_extra(transaction)
    _record_answer(decision, transaction, source, answer)
    inquiries.unfocus(decision, transaction, f"The answer came: {state}.")
    if state is State.SUCCESS:
        _succeed(decision, transaction, was_open)
        return
    if state is State.FAILED:
        reversals.drop_unsent(decision, transaction)
    decision.announce(EventType.FAILED if state is State.FAILED else EventType.REVERSED, transaction)
    if was_open:
        compensation.after_failure(decision, transaction)
        renewals.after_failure(decision, transaction)


def tell_doubt(decision: Decision, transaction: Transaction) -> None:
    """A standing rule, so that the gateway hears of a doubt after the success, however that was announced."""
    if transaction.stands and bool(transaction.contested) != transaction.told.contested:
        decision.announce(EventType.CONTESTED if transaction.contested else EventType.CONFIRMED, transaction)


def describe(transaction: Transaction, entry: Entry) -> str:
    found = format_money(entry.amount_minor or 0, entry.currency or transaction.currency)
    expected = format_money(transaction.amount_minor, transaction.currency)
    return f"{found} was {'paid' if entry.movement in APPROVALS else 'returned'}, but it is for {expected}."


def _follow_outcome(
    decision: Decision, transaction: Transaction, state: State, source: Source, answer: Answer
) -> None:
    was_operators = transaction.decided_by is Source.OPERATOR and source is not Source.OPERATOR
    if state is transaction.state:
        is_guess = transaction.decided_by in _STAND_INS or transaction.has_no_record
        if is_guess and source not in _STAND_INS and _bears_out(answer, state):
            _confirm(decision, transaction, source, answer)
        return
    # A reversal after a success does not say that there was none.
    if was_operators and (transaction.state, state) != (State.SUCCESS, State.REVERSED):
        detail = f"An operator resolved it as {transaction.state}; the provider says {state}."
        decision.open_case(transaction, CaseReason.OPERATOR_OVERRULED, detail)
    may_be_stale = was_operators and (transaction.state, state) == (State.REVERSED, State.SUCCESS)
    close(decision, transaction, state, source, answer)
    if may_be_stale:
        # This word may have left the provider before the refund that the operator made by hand.
        inquiries.start(decision, transaction, InquiryPhase.RECHECKING)
    if may_be_stale or (source is Source.OPERATION and state is State.SUCCESS):
        inquiries.ask_again(decision, transaction, decision.now)


def _bears_out(answer: Answer, state: State) -> bool:
    if state is State.REVERSED:
        return answer.status in (Status.REVERSED, Status.RETURNED)
    return answer.status is Status(state) and answer.movement_id is None


def _follow_unknown(decision: Decision, transaction: Transaction, balance: Balance) -> None:
    if balance.state is State.PROCESSING and transaction.state is State.TIMEOUT:
        transaction.state = State.PROCESSING
        transaction.version += 1
    elif balance.state is State.PROCESSING and transaction.state is not State.PROCESSING:
        reversals.drop_unsent(decision, transaction)
        inquiries.reopen(decision, transaction, State.PROCESSING)
    elif transaction.decided_by in (Source.SETTLEMENT, Source.OPERATION) and not balance.executions:
        # What closed it has been withdrawn.
        reversals.drop_unsent(decision, transaction)
        inquiries.reopen(decision, transaction, State.TIMEOUT)


def _confirm(decision: Decision, transaction: Transaction, source: Source, answer: Answer) -> None:
    """The provider's own word replaces a guess, and ends the rechecks."""
    _record_answer(decision, transaction, source, answer)
    if not compensation.is_safely_closed(decision, transaction):
        transaction.renew_at = None
    if transaction.stands:
        lookups.offer_control(decision, transaction)
        reversals.judge_success(decision, transaction, late=False)


def _succeed(decision: Decision, transaction: Transaction, was_open: bool) -> None:
    late = transaction.told.failed
    transaction.told = replace(transaction.told, succeeded=False) if not was_open else transaction.told
    if late:
        decision.open_case(transaction, CaseReason.LATE_SUCCESS, "It succeeded after we had said FAILED.")
    if not was_open:
        reversals.start_afresh(decision, transaction)
    lookups.offer_control(decision, transaction)
    reversals.judge_success(decision, transaction, late=late)


def _record_answer(decision: Decision, transaction: Transaction, source: Source, answer: Answer) -> None:
    failed = transaction.state is State.FAILED
    transaction.decided_by, transaction.code = source, answer.code
    transaction.decline_class = (answer.decline_class or DeclineClass.SOFT) if failed else None
    if failed and answer.retry_after_seconds:
        transaction.retry_not_before = decision.now + timedelta(seconds=answer.retry_after_seconds)
    if source is Source.OPERATOR or transaction.has_no_record or (failed and answer.may_still_succeed):
        inquiries.stop(transaction)
        inquiries.start(decision, transaction, InquiryPhase.RECHECKING)
    else:
        inquiries.stop(transaction)


def _tell_amounts(decision: Decision, before: Transaction, after: Transaction) -> None:
    """A change of state has its own event, which carries them."""
    paid, returned = after.paid_minor - before.paid_minor, after.returned_minor - before.returned_minor
    if after.taken_back and (returned > 0 or not before.taken_back):
        left = format_money(after.paid_minor - after.returned_minor, after.currency)
        detail = f"Money was taken back after it had succeeded. {left} is left."
        decision.open_case(after, CaseReason.RETURNED, detail)
    was_captured = before.captured is False and after.captured is True
    if not (paid or returned or was_captured) or after.state is not before.state:
        return
    after.version += 1
    if after.state is not State.SUCCESS:
        return
    if was_captured or (paid and not returned and not after.contested and not after.told.contested):
        decision.announce(EventType.CAPTURED, after)
    elif returned:
        decision.announce(EventType.PARTLY_RETURNED, after)
    elif after.contested and after.told.contested and after.stands:
        decision.announce(EventType.CONTESTED, after)


def _keep_cases(decision: Decision, transaction: Transaction, balance: Balance) -> None:
    causes = {
        CaseReason.CURRENCY_MISMATCH if entry.currency else CaseReason.AMOUNT_MISMATCH: describe(
            transaction, entry
        )
        for entry in reversed(balance.wrong)
    }
    if balance.doubt:
        causes.update([_DOUBTS[balance.doubt]])
    reversing = transaction.reversing
    if balance.times_paid > 1 and not (reversing and reversing.is_partial):
        ids = ", ".join(each.reference for each in balance.standing if each.reference)
        paid = format_money(transaction.amount_minor, transaction.currency)
        causes[CaseReason.DUPLICATE] = f"{paid} was paid {balance.times_paid} times" + (
            f" ({ids})." if ids else "."
        )
    for reason in CONDITIONS:
        if reason in causes:
            decision.open_case_once(transaction, reason, causes[reason])
        else:
            decision.end_condition(transaction, reason, "The provider's books no longer show it.")
