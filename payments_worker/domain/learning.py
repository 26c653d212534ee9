"""Rules 1, 10 and 13: how far each piece of evidence is believed, and what it enters in the books."""

from msgspec.structs import replace

from . import inquiries, lookups, not_found, operations, outcomes, reversals, sends
from .books import entering
from .books.balance import Balance, balance_of
from .books.entries import APPROVALS, DOUBTS, RETURNS, Entry, Movement, Witness
from .books.executions import in_force
from .cases import CaseReason
from .decision import Action, Decision, Outcome
from .evidence import Answer, Evidence, Status
from .model import Source, State, Transaction
from .money import format_money
from .work import is_due

_SENDS = (Source.SEND, Source.RESEND)
_RETURNS = (Status.REVERSED, Status.RETURNED)
_OUTCOMES = (Status.SUCCESS, Status.FAILED, *_RETURNS)


def apply_evidence(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    if transaction.is_operation and evidence.source is not Source.OPERATION:
        evidence = replace(evidence, answer=operations.in_own_books(evidence.answer))
    answer, source, before = evidence.answer, evidence.source, replace(transaction)
    entry = decision.note(transaction, Action.EVIDENCE, answer.reason, source)
    entry.status, entry.code, entry.duration_ms = answer.status, answer.code, evidence.duration_ms
    status, inquiring = _trusted_status(transaction, evidence), transaction.inquiring
    # Nothing has happened since the question was put, so the answer is the latest word.
    is_fresh = source is Source.INQUIRY and evidence.version == transaction.version
    is_control = inquiring.is_control and is_due(inquiring.extra_at, evidence.began_at or decision.now)
    if source is Source.INQUIRY:
        if is_control:
            entry.reason = entry.reason or "asked to see that the look-up works"
            lookups.record_control(decision, transaction, evidence)
        inquiries.spend(decision, transaction, evidence)
    elif source in _SENDS:
        sends.record_end(decision, transaction, evidence)
    elif source is Source.REVERSAL:
        reversals.record_end(decision, transaction, evidence)

    if status is Status.NOT_FOUND:
        not_found.record(decision, transaction, evidence.began_at or decision.now)
        if is_fresh and not is_control:
            _miss_success(decision, transaction, evidence)
    elif source is Source.INQUIRY:
        inquiries.forget_not_found(transaction)
        if answer.needs_replay and sends.would_resend(
            decision, transaction, evidence.began_at or decision.now
        ):
            sends.plan(transaction, decision.now)
    if status is Status.NOT_REVERSIBLE:
        reversals.record_refusal(decision, transaction, answer)
    elif status not in (Status.NO_ANSWER, Status.NOT_FOUND):
        _learn(decision, transaction, evidence, status, is_fresh)

    is_change = transaction.state is not before.state
    is_change |= (transaction.paid_minor, transaction.returned_minor) != (
        before.paid_minor,
        before.returned_minor,
    )
    if transaction.provider_reference != before.provider_reference or transaction.books != before.books:
        entry.provider_reference = answer.provider_reference
    if transaction.state is not before.state:
        entry.previous_state, entry.state = before.state, transaction.state
    elif source in _SENDS and before.state is State.PENDING:
        sends.time_out_first_send(decision, transaction, answer)
    elif is_change:
        entry.reason = entry.reason or _amounts(transaction)
    is_repeat = status in _OUTCOMES and not transaction.is_open and not transaction.contested
    decision.answer(Outcome.APPLIED if is_change else Outcome.REPEATED if is_repeat else Outcome.NOTED)


def overrule_operator(transaction: Transaction, answer: Answer, source: Source) -> None:
    """The provider has given an outcome that is news, so what an operator entered against it goes."""
    is_approved = any(
        each.movement in APPROVALS and each.witness is not Witness.OPERATOR for each in transaction.books
    )

    def is_overruled(entry: Entry) -> bool:
        if entry.witness is not Witness.OPERATOR:
            return False
        if entry.movement in APPROVALS:
            return answer.status is Status.FAILED
        # Every reversed charge was once paid, so its row overrules nobody.
        says_it_stands = answer.status is Status.SUCCESS and source is not Source.SETTLEMENT
        return says_it_stands or (answer.status is Status.FAILED and not is_approved)

    transaction.books = entering.without(transaction.books, is_overruled)


def _trusted_status(transaction: Transaction, evidence: Evidence) -> Status:
    status, source = evidence.answer.status, evidence.source
    if evidence.answer.kind not in (None, transaction.kind):
        return Status.NO_ANSWER
    if source is Source.INQUIRY:
        # An inquiry that set off another would never stop.
        return Status.NO_ANSWER if status is Status.HINT else status
    if status is Status.NOT_FOUND:
        return Status.NO_ANSWER
    if source in _SENDS:
        return Status.HINT if status in _RETURNS else status
    # Rule 10: a success that we cannot match only triggers an inquiry.
    if (
        status is Status.SUCCESS
        and evidence.answer.amount_minor is None
        and not evidence.answer.amount_optional
    ):
        status = Status.HINT
    # A reversal has its check planned. Asking at once would repeat it at once, too.
    undecided = source is Source.REVERSAL and status in (Status.PROCESSING, Status.HINT)
    return Status.NO_ANSWER if undecided else status


def _learn(
    decision: Decision, transaction: Transaction, evidence: Evidence, status: Status, is_fresh: bool
) -> None:
    answer, source, books = evidence.answer, evidence.source, transaction.books
    if status is Status.HINT:
        answer = Answer(status, provider_reference=answer.provider_reference, disputed=answer.disputed)
        answer.movement_id, answer.separate = evidence.answer.movement_id, evidence.answer.separate
        if transaction.state is State.PENDING and source not in _SENDS and not transaction.intent:
            inquiries.time_out(decision, transaction, "it was answered, but we were not told how", source)
        else:
            inquiries.ask_again(decision, transaction, decision.now)
        if answer.disputed is None:
            return
    stood, returned_before = transaction.state is State.SUCCESS, transaction.returned_minor
    if source is Source.OPERATION:
        entering.enter_operation(transaction, answer)
    else:
        _enter(decision, transaction, evidence, answer, is_fresh)
    if status is Status.PROCESSING and transaction.decided_by is Source.OPERATOR:
        return
    if stood and transaction.decided_by is not Source.OPERATOR:
        _weigh_against_success(decision, transaction, evidence, is_fresh)
    balance = outcomes.follow_books(decision, transaction, source, answer)
    if source is Source.INQUIRY:
        _after_inquiry(decision, transaction, evidence, balance)
    elif status is Status.PROCESSING and transaction.is_open:
        inquiries.note_processing(transaction, answer)
    if books and source is not Source.INQUIRY and transaction.books != books:
        _ask_if_unclear(decision, transaction, answer, balance, returned_before)
    if (
        source is not Source.INQUIRY
        and answer.returned_minor is not None
        and _shows_less_returned(transaction, answer)
    ):
        # It may only be late, or a refund may have failed.
        inquiries.ask_again(decision, transaction, transaction.inquiring.extra_at or decision.now)
    _watch_undoing(decision, transaction, answer, is_fresh)


def _enter(
    decision: Decision, transaction: Transaction, evidence: Evidence, answer: Answer, is_fresh: bool
) -> None:
    source, status = evidence.source, answer.status
    if status is not Status.HINT:
        transaction.acknowledged = True
        sends.call_off(transaction)
    if transaction.decided_by is Source.OPERATOR and status in _OUTCOMES:
        _replace_operators_word(decision, transaction, answer, source)
    if status is Status.REVERSED and _empties_it(transaction, evidence):
        entering.enter_emptied(transaction)
        return
    for each in (answer, *answer.others):
        entering.enter(transaction, each, is_snapshot=source is Source.INQUIRY)
    if source is Source.INQUIRY and status is Status.FAILED:
        entering.enter_last_refusal(transaction)
    elif is_fresh and status is Status.SUCCESS:
        entering.enter_confirmation(transaction, answer)
    elif status is Status.SUCCESS and answer.provider_reference:
        entering.drop_denial_of_another(transaction)


def _replace_operators_word(
    decision: Decision, transaction: Transaction, answer: Answer, source: Source
) -> None:
    overrule_operator(transaction, answer, source)
    if (
        answer.status is not Status.SUCCESS
        or answer.movement_id
        or answer.amount_minor != transaction.amount_minor
    ):
        return
    approval = next(entering.entries_of(transaction, answer))
    if approval.currency is None and approval not in transaction.books:
        if transaction.state is State.SUCCESS and transaction.paid_minor != (
            answer.paid_minor or answer.amount_minor
        ):
            detail = (
                f"An operator resolved it for {_amounts(transaction)}; the provider gives another amount."
            )
            decision.open_case(transaction, CaseReason.OPERATOR_OVERRULED, detail)
        transaction.books = entering.without(transaction.books, lambda each: each.witness is Witness.OPERATOR)


def _empties_it(transaction: Transaction, evidence: Evidence) -> bool:
    """A reversal by our reference undoes all that is under it, and its reply may bear an id of its own."""
    answer, reversing = evidence.answer, transaction.reversing
    # A row can be withdrawn, and then the reply's own amounts are all that we have.
    told = (each for each in transaction.books if each.witness is not Witness.SETTLEMENT)
    approved = {each.execution for each in told if each.movement in APPROVALS}
    amount_minor = answer.returned_minor or answer.amount_minor
    if not approved or answer.separate or answer.undone or answer.movement_id:
        return False
    if amount_minor and amount_minor < min(transaction.amount_minor, transaction.paid_minor):
        return False
    if reversing and reversing.is_partial:
        return False
    if evidence.source is Source.REVERSAL:
        return reversing is not None
    is_unnamed = answer.provider_reference is None and evidence.source is Source.INQUIRY
    is_ours = reversing is not None and reversing.sent > 0 and answer.provider_reference not in approved
    return is_unnamed or is_ours


def _weigh_against_success(
    decision: Decision, transaction: Transaction, evidence: Evidence, is_fresh: bool
) -> None:
    """Rule 13: the books keep the success, and the doubt beside it."""
    answer, reversing = evidence.answer, transaction.reversing
    if answer.status not in (Status.FAILED, Status.PROCESSING, *_RETURNS) or answer.undone:
        return
    if answer.status is Status.PROCESSING and reversing and reversing.sent:
        return
    standing = {each.reference for each in balance_of(transaction).standing} or {None}
    is_about_it = answer.provider_reference is None or bool(standing & {answer.provider_reference, None})
    if answer.status in _RETURNS and (
        is_about_it or 0 < (answer.amount_minor or 0) < transaction.amount_minor
    ):
        return
    # An inquiry that began before the success is no news. Any other word has no time to go by.
    if answer.status is Status.FAILED and is_about_it and (is_fresh or evidence.source is not Source.INQUIRY):
        transaction.books = entering.add(transaction.books, [Entry(Movement.DENIED)])
    elif (
        is_fresh
        and (is_about_it or not answer.separate)
        and all(each.status is not Status.SUCCESS for each in answer.others)
    ):
        transaction.books = entering.add(transaction.books, [Entry(Movement.UNCONFIRMED)])


def _miss_success(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    if transaction.state is not State.SUCCESS or transaction.decided_by is Source.OPERATOR:
        return
    began_at = evidence.began_at or decision.now
    if lookups.should_be_found(decision, transaction, began_at):
        transaction.books = entering.add(transaction.books, [Entry(Movement.UNCONFIRMED)])
        balance = outcomes.follow_books(decision, transaction, Source.INQUIRY, evidence.answer)
        _after_inquiry(decision, transaction, evidence, balance)
    elif (
        began_at < (visible_by := lookups.visible_by(decision, transaction))
        and not transaction.inquiring.extra_at
    ):
        inquiries.ask_again(decision, transaction, visible_by)


def _after_inquiry(
    decision: Decision, transaction: Transaction, evidence: Evidence, balance: Balance
) -> None:
    answer = evidence.answer
    if transaction.state is State.SUCCESS:
        if any(each.movement in DOUBTS for each in transaction.books):
            inquiries.keep_confirming(decision, transaction, spent=1)
        elif _shows_standing(answer, balance):
            inquiries.note_confirmation(transaction, evidence.began_at)
        return
    lookups.offer_control(decision, transaction)
    if answer.status is Status.PROCESSING and transaction.is_open:
        inquiries.note_processing(transaction, answer)
        if answer.awaits_send and sends.would_resend(
            decision, transaction, evidence.began_at or decision.now
        ):
            sends.plan(transaction, decision.now)


def _shows_standing(answer: Answer, balance: Balance) -> bool:
    """Of several executions, it must show the first, which is the one that we keep."""
    kept = balance.standing[0].reference if balance.times_paid > 1 and balance.standing else None
    return any(
        (each.status is Status.SUCCESS or (each.status in _RETURNS and not kept))
        and kept in (None, each.provider_reference)
        for each in (answer, *answer.others)
    )


def _ask_if_unclear(
    decision: Decision, transaction: Transaction, answer: Answer, balance: Balance, returned_before: int
) -> None:
    """Learning is free, and only an inquiry gives the whole picture."""
    # Two witnesses may be telling of one refund or of two.
    may_overlap = returned_before > 0 and answer.status in _RETURNS and answer.returned_minor is None
    is_unclear = may_overlap or answer.undone or len(balance.executions) > 1
    is_unclear |= balance.doubt in (Movement.DENIED, Movement.UNCONFIRMED)
    if transaction.is_open:
        is_unclear = answer.status is not Status.PROCESSING and not balance.wrong
    if is_unclear and transaction.state is not State.REVERSED and not transaction.inquiring.extra_at:
        inquiries.ask_again(decision, transaction, decision.now)


def _watch_undoing(decision: Decision, transaction: Transaction, answer: Answer, is_fresh: bool) -> None:
    """Rule 13. An inquiry that only shows less gone back may lag, so the books stay as they are."""
    if answer.undone or any(each.undone for each in answer.others):
        own_id = answer.movement_id
        detail = (
            f"A movement{f' ({own_id})' if own_id else ''} has been undone. Now: {_amounts(transaction)}."
        )
        decision.open_case_once(transaction, CaseReason.MOVEMENT_UNDONE, detail)
    elif is_fresh and _shows_less_returned(transaction, answer):
        detail = f"The provider now shows less gone back than it had told us: {_amounts(transaction)}."
        decision.open_case_once(transaction, CaseReason.MOVEMENT_UNDONE, detail)


def _shows_less_returned(transaction: Transaction, answer: Answer) -> bool:
    if answer.status is not Status.SUCCESS or not transaction.returned_minor:
        return False
    # Many providers show a refund only under its own id, so only their own word or report counts.
    returns = [
        transaction.paid_minor if each.amount_minor is None else each.amount_minor
        for each in in_force(transaction.books)
        if each.witness is Witness.PROVIDER and each.movement in RETURNS
        if each.execution in (None, answer.provider_reference)
    ]
    shown = answer.returned_minor
    if shown is not None and transaction.state is State.REVERSED and transaction.listed:
        returns.append(transaction.returned_minor)
    if shown is None and transaction.state is State.REVERSED and not answer.others:
        shown = 0
    return shown is not None and shown < max(returns, default=0)


def _amounts(transaction: Transaction) -> str:
    paid, returned = (
        format_money(each, transaction.currency)
        for each in (transaction.paid_minor, transaction.returned_minor)
    )
    paid += " held" if transaction.captured is False else " paid"
    return f"{paid}, {returned} returned" if transaction.returned_minor else paid
