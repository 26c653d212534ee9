"""Rules 1 and 3 to 6: what one piece of evidence does to its transaction."""

from datetime import timedelta

from . import compensation, renewals, reversals, schedule, sends
from .cases import CaseClosing, CaseReason
from .decision import Action, Decision, Outcome
from .events import EventType
from .evidence import Answer, Evidence, Status
from .model import NO_RECORD, DeclineClass, Kind, Source, State, Transaction

_RANKS = {
    State.PENDING: 0,
    State.TIMEOUT: 0,
    State.PROCESSING: 1,
    State.FAILED: 2,
    State.SUCCESS: 3,
    State.REVERSED: 4,
}
_OUTCOMES = {Status.FAILED: State.FAILED, Status.SUCCESS: State.SUCCESS, Status.REVERSED: State.REVERSED}
_SENDS = (Source.SEND, Source.RESEND)


def apply_evidence(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    answer, source, previous_state = evidence.answer, evidence.source, transaction.state
    entry = decision.note(transaction, Action.EVIDENCE, answer.reason, source, evidence.actor)
    entry.status, entry.code, entry.duration_ms = answer.status, answer.code, evidence.duration_ms
    decision.outcome = Outcome.NOTED

    if source is Source.INQUIRY:
        schedule.spend_inquiry(decision, transaction, evidence)
    elif source in _SENDS:
        sends.record_end(decision, transaction, evidence)
    elif source is Source.REVERSAL:
        reversals.record_end(decision, transaction, evidence)

    known_reference = transaction.provider_reference
    _interpret(decision, transaction, evidence, _trusted_status(evidence))

    if source is Source.INQUIRY:
        sends.after_inquiry(decision, transaction, evidence)
    if transaction.provider_reference != known_reference:
        entry.provider_reference = transaction.provider_reference
    entry.reason = entry.reason or decision.detail
    if transaction.state is not previous_state:
        entry.previous_state, entry.state = previous_state, transaction.state
        decision.outcome = Outcome.APPLIED
    elif source in _SENDS and previous_state is State.PENDING:
        sends.time_out_first_send(decision, transaction, answer)


def _trusted_status(evidence: Evidence) -> Status:
    status, source = evidence.answer.status, evidence.source
    if source is Source.INQUIRY or source is Source.OPERATOR:
        # An inquiry that set off another would never stop.
        return Status.NO_ANSWER if status is Status.HINT else status
    if status is Status.NOT_FOUND:
        return Status.NO_ANSWER
    if source in _SENDS:
        return Status.HINT if status is Status.REVERSED else status
    # Rule 10: a success that we cannot match only triggers an inquiry.
    if status is Status.SUCCESS and evidence.answer.amount_minor is None:
        status = Status.HINT
    # A reversal has its check planned. Asking at once would repeat it at once, too.
    undecided = source is Source.REVERSAL and status in (Status.PROCESSING, Status.HINT)
    return Status.NO_ANSWER if undecided else status


def _interpret(decision: Decision, transaction: Transaction, evidence: Evidence, status: Status) -> None:
    progress = transaction.progress
    if status is Status.NOT_FOUND:
        _not_found(decision, transaction, evidence)
        return
    if evidence.source is Source.INQUIRY:
        progress.not_found_at = None
    if status is Status.HINT:
        schedule.ask_again(decision, transaction, decision.now)
    elif status is Status.NOT_REVERSIBLE:
        reversals.record_refusal(decision, transaction, evidence.answer)
    elif status is Status.PROCESSING:
        _processing(decision, transaction, evidence.answer)
    elif status is not Status.NO_ANSWER and not _mismatch(decision, transaction, evidence.answer):
        _outcome(decision, transaction, evidence, _OUTCOMES[status])


def _not_found(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    """Rule 3."""
    policy, progress = decision.policy.of(transaction), transaction.progress
    began_at = evidence.began_at or decision.now
    quiet_since = sends.quiet_since(transaction)
    second_in_a_row = progress.not_found_at is not None and progress.not_found_at < began_at
    progress.not_found_at = began_at if began_at >= quiet_since else None
    can_be_taken_back = transaction.kind is Kind.CHARGE
    if (
        transaction.state is State.TIMEOUT
        and second_in_a_row
        and began_at >= quiet_since + policy.not_found_after
        and not policy.is_forgotten(transaction, decision.now)
        and not progress.acknowledged
        and (can_be_taken_back or (policy.not_found_is_final and not progress.sends_without_end))
    ):
        decision.detail = "the provider has no record of it"
        _close(decision, transaction, evidence, State.FAILED, Answer(Status.FAILED, code=NO_RECORD))


def _processing(decision: Decision, transaction: Transaction, answer: Answer) -> None:
    _acknowledge(transaction, answer)
    if transaction.state is State.TIMEOUT:
        transaction.state = State.PROCESSING
    elif transaction.state is State.PENDING or transaction.has_no_record:
        schedule.reopen(decision, transaction, State.PROCESSING)
    elif not transaction.is_open:
        decision.detail = "stale"


def _mismatch(decision: Decision, transaction: Transaction, answer: Answer) -> bool:
    """Rule 4."""
    if answer.status is not Status.SUCCESS:
        return False
    if answer.currency not in (None, transaction.currency):
        reason = CaseReason.CURRENCY_MISMATCH
    elif answer.amount_minor not in (None, transaction.amount_minor):
        reason = CaseReason.AMOUNT_MISMATCH
    else:
        return False
    decision.detail = (
        f"A success for {answer.amount_minor} {answer.currency or transaction.currency}, but we were told of "
        f"{transaction.amount_minor} {transaction.currency} (minor units)."
    )
    _acknowledge(transaction, answer)
    transaction.progress.contested = True
    decision.open_case_once(transaction, reason, decision.detail)
    return True


def _outcome(decision: Decision, transaction: Transaction, evidence: Evidence, state: State) -> None:
    """Rule 5."""
    by_operator = evidence.source is Source.OPERATOR
    overrules = transaction.decided_by is Source.OPERATOR and not by_operator
    returned = state is State.FAILED and transaction.state is State.SUCCESS
    if state is transaction.state:
        _confirm(decision, transaction, evidence)
    elif overrules:
        detail = f"An operator resolved it as {transaction.state}; the provider says {state}."
        decision.open_case(transaction, CaseReason.OPERATOR_OVERRULED, detail)
        may_be_stale = transaction.state is State.REVERSED and state is State.SUCCESS
        _close(decision, transaction, evidence, state, evidence.answer)
        if may_be_stale:
            # This word may have left the provider before the refund that the operator made by hand.
            schedule.start_rechecks(decision, transaction)
            schedule.ask_again(decision, transaction, decision.now)
    elif _RANKS[state] > _RANKS[transaction.state] or (
        returned and by_operator and transaction.progress.contested
    ):
        _close(decision, transaction, evidence, state, evidence.answer)
    elif returned and not by_operator:
        transaction.progress.contested = True
        decision.detail = f"The provider says FAILED (code {evidence.answer.code}) after a success."
        decision.open_case_once(transaction, CaseReason.FAILED_AFTER_SUCCESS, decision.detail)
    else:
        decision.detail = f"stale: evidence only moves up, and it is already {transaction.state}"
        if by_operator:
            decision.detail += "; re-drive it to ask the provider, or after a refund resolve it as REVERSED"


def _confirm(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    """The same outcome again. The provider's own word replaces a guess, and ends the rechecks."""
    decision.outcome = Outcome.REPEATED
    if evidence.source is Source.OPERATOR:
        if transaction.state is State.SUCCESS:
            reversals.keep_on_request(decision, transaction)
        return
    answer = evidence.answer
    _acknowledge(transaction, answer)
    transaction.captured = answer.captured or transaction.captured
    if transaction.decided_by is Source.OPERATOR or transaction.has_no_record:
        _record_answer(decision, transaction, evidence.source, answer)
        if transaction.decline_class is not DeclineClass.SOFT:
            transaction.progress.renew_at = None
        if transaction.stands:
            reversals.judge_success(decision, transaction, late=False)


def _close(
    decision: Decision, transaction: Transaction, evidence: Evidence, state: State, answer: Answer
) -> None:
    source, progress = evidence.source, transaction.progress
    was_open, late = transaction.is_open, transaction.state is State.FAILED
    transaction.state, transaction.closed_at = state, decision.now
    progress.send_at = progress.renew_at = progress.extra_inquiry_at = None
    _record_answer(decision, transaction, source, answer)
    _close_cases(decision, transaction, evidence)
    if source is Source.OPERATOR or transaction.has_no_record:
        schedule.start_rechecks(decision, transaction)
    else:
        _acknowledge(transaction, answer)

    # Only a success that was announced and then returned still counts as having paid.
    progress.announced_success &= state is State.REVERSED
    if state is State.SUCCESS:
        if late:
            decision.open_case(transaction, CaseReason.LATE_SUCCESS, "It succeeded after we had said FAILED.")
        if not was_open:
            reversals.start_afresh(decision, transaction)
        reversals.judge_success(decision, transaction, late=late)
        return
    decision.announce(EventType.FAILED if state is State.FAILED else EventType.REVERSED, transaction)
    if source is Source.OPERATOR:
        # The resolution closed them. Should the provider go on saying that money moved, a person must know.
        decision.allow_cases_again(transaction, (CaseReason.AMOUNT_MISMATCH, CaseReason.CURRENCY_MISMATCH))
    if was_open:
        compensation.after_failure(decision, transaction)
        renewals.after_failure(decision, transaction)


def _record_answer(decision: Decision, transaction: Transaction, source: Source, answer: Answer) -> None:
    failed = transaction.state is State.FAILED
    transaction.decided_by, transaction.code = source, answer.code
    transaction.decline_class = (answer.decline_class or DeclineClass.SOFT) if failed else None
    transaction.captured = answer.captured if transaction.state is State.SUCCESS else None
    transaction.progress.inquire_at = None
    if failed and answer.retry_after_seconds:
        transaction.progress.retry_not_before = decision.now + timedelta(seconds=answer.retry_after_seconds)


def _close_cases(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    """The focused case, and no other, closes itself. An operator's resolution answers them all."""
    if evidence.source is Source.OPERATOR:
        reason, resolution = None, f"Resolved as {transaction.state}: {evidence.answer.reason}"
    elif transaction.focused:
        reason, resolution = CaseReason.FOCUSED, f"The answer came: {transaction.state}."
    else:
        return
    transaction.focused = False
    decision.cases_closed.append(
        CaseClosing(transaction_id=transaction.id, reason=reason, resolution=resolution, actor=evidence.actor)
    )


def _acknowledge(transaction: Transaction, answer: Answer) -> None:
    transaction.progress.acknowledged = True
    transaction.progress.send_at = None
    transaction.provider_reference = transaction.provider_reference or answer.provider_reference
