"""Rules 2 and 15: when we ask, and when waiting has gone on too long."""

from datetime import datetime, timedelta
from zlib import crc32

from .cases import CaseReason
from .decision import Action, Decision
from .events import EventType
from .evidence import Answer, Evidence, Status
from .machines import InquiryPhase, ReversalPhase
from .model import Source, State, Transaction
from .policy import ProviderPolicy
from .work import is_due

JITTER_MAX = 0.1


def checked_since(transaction: Transaction) -> datetime:
    return max(transaction.reported_at, transaction.inquiring.first_at or transaction.reported_at)


def overdue_at(policy: ProviderPolicy, transaction: Transaction) -> datetime:
    """When a pending payment should have ended."""
    expected_by = transaction.expected_by or transaction.inquiring.expected_by
    return expected_by or transaction.sent_at + policy.pending_within


def with_jitter(delay: timedelta, transaction: Transaction, count: int) -> timedelta:
    """Spreads a storm's inquiries. A hash in place of a random number keeps decisions repeatable."""
    fraction = crc32(f"{count}{transaction.id}".encode()) / 2**32
    return delay * (1 + JITTER_MAX * fraction)


def backoff(policy: ProviderPolicy, transaction: Transaction, count: int) -> timedelta:
    """The wait after `count` calls: the inquiry delays, then the focused ones, of which the last repeats."""
    delays = policy.inquiry_delays + policy.focused_delays
    return with_jitter(delays[min(count, len(delays) - 1)], transaction, count)


def start(decision: Decision, transaction: Transaction, phase: InquiryPhase, *, spent: int = 0) -> None:
    transaction.inquiring.phase, transaction.inquiring.count = phase, spent
    _plan(decision, transaction)


def stop(transaction: Transaction) -> None:
    inquiring = transaction.inquiring
    inquiring.phase, inquiring.due_at, inquiring.count = InquiryPhase.IDLE, None, 0
    inquiring.is_processing = False


def wait_for_turn(decision: Decision, transaction: Transaction, first_at: datetime) -> None:
    inquiring = transaction.inquiring
    if inquiring.due_at and first_at > decision.now:
        inquiring.first_at = first_at
        inquiring.due_at += first_at - decision.now


def ask_again(decision: Decision, transaction: Transaction, at: datetime) -> None:
    if decision.policy.of(transaction).has_inquiry:
        transaction.inquiring.extra_at = at


def drop_extra(transaction: Transaction) -> None:
    if not transaction.inquiring.is_control:
        transaction.inquiring.extra_at = None


def ask_as_control(decision: Decision, transaction: Transaction) -> None:
    """Others wait for this answer, so it goes ahead of any backlog."""
    transaction.inquiring.is_control = True
    ask_again(decision, transaction, min(transaction.sent_at, decision.now))


def forget_not_found(transaction: Transaction) -> None:
    transaction.inquiring.not_found_at = None


def note_not_found(transaction: Transaction, began_at: datetime, quiet_since: datetime) -> bool:
    """Gives whether the inquiry before it said the same."""
    earlier_at = transaction.inquiring.not_found_at
    transaction.inquiring.not_found_at = began_at if began_at >= quiet_since else None
    # About what is pending, it is likelier a blind look-up than news.
    transaction.inquiring.is_processing &= transaction.inquiring.phase is InquiryPhase.PENDING
    return earlier_at is not None and earlier_at < began_at


def note_processing(transaction: Transaction, answer: Answer) -> None:
    # A provider that waits for our request is not working on it.
    transaction.inquiring.is_processing = not answer.awaits_send
    if answer.expected_within_seconds is not None:
        within = timedelta(seconds=answer.expected_within_seconds)
        transaction.inquiring.expected_by = transaction.sent_at + within


def note_confirmation(transaction: Transaction, began_at: datetime | None) -> None:
    transaction.inquiring.confirmed_at = began_at
    if began_at and transaction.inquiring.phase is InquiryPhase.CONFIRMING:
        stop(transaction)


def keep_confirming(decision: Decision, transaction: Transaction, *, spent: int = 0) -> None:
    if transaction.inquiring.phase is not InquiryPhase.CONFIRMING:
        start(decision, transaction, InquiryPhase.CONFIRMING, spent=spent)


def spend(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    """Only the inquiry that was due is spent, so a late answer from a lost lease moves nothing."""
    inquiring, answer, began_at = transaction.inquiring, evidence.answer, evidence.began_at or decision.now
    held_until = None
    if answer.status in (Status.NO_ANSWER, Status.HINT):
        wait_seconds = (
            evidence.again_in_seconds if answer.retry_after_seconds is None else answer.retry_after_seconds
        )
        if wait_seconds is not None:
            held_until = decision.now + timedelta(seconds=max(wait_seconds, 1))
        spent = (transaction.unanswered or 0) + (held_until is None)
        transaction.unanswered = max(spent, 1)
        inquiring.is_processing &= inquiring.phase is InquiryPhase.PENDING
    else:
        transaction.unanswered = None
    if is_due(inquiring.extra_at, began_at):
        inquiring.extra_at = held_until
        inquiring.is_control &= held_until is not None
    if not is_due(inquiring.due_at, began_at):
        return
    inquiring.due_at = held_until
    if held_until:
        return
    inquiring.count += 1
    _plan(decision, transaction)
    is_last_recheck = inquiring.phase is InquiryPhase.RECHECKING and inquiring.due_at is None
    if is_last_recheck and _leaves_doubt(decision, transaction, answer.status):
        detail = f"The last recheck got {answer.status}, so {transaction.state} is not confirmed."
        decision.open_case(transaction, CaseReason.RECHECK_UNANSWERED, detail)


def watch(decision: Decision, transaction: Transaction) -> datetime | None:
    """Once the usual inquiries have ended, it is pending or else focused."""
    if transaction.state not in (State.TIMEOUT, State.PROCESSING):
        return None
    policy, inquiring, reversing = (
        decision.policy.of(transaction),
        transaction.inquiring,
        transaction.reversing,
    )
    focus_at = checked_since(transaction) + policy.focus_after
    if reversing and reversing.phase is ReversalPhase.ACCEPTED:
        focus_at = max(focus_at, reversing.committed_at + policy.pending_within)
    elif inquiring.is_processing and not transaction.contested and not reversing:
        due_by = overdue_at(policy, transaction)
        has_ended = decision.now >= focus_at or inquiring.count >= len(policy.inquiry_delays)
        if has_ended and decision.now < due_by:
            _pend(decision, transaction, due_by)
            return due_by
    if inquiring.phase is InquiryPhase.PENDING:
        inquiring.phase = InquiryPhase.ASKING
    if transaction.focused:
        return None
    if decision.now < focus_at:
        return focus_at
    _focus(decision, transaction)
    return None


def unfocus(decision: Decision, transaction: Transaction, resolution: str) -> None:
    if transaction.focused:
        transaction.focused = False
        decision.close_case(transaction, CaseReason.FOCUSED, resolution)


def start_checking(decision: Decision, transaction: Transaction, state: State) -> None:
    """From here on, finding out is our job."""
    transaction.state, transaction.reported_at = state, decision.now
    start(decision, transaction, InquiryPhase.ASKING)
    decision.announce(EventType.CHECKING, transaction)


def reopen(decision: Decision, transaction: Transaction, state: State) -> None:
    transaction.code = transaction.decline_class = transaction.decided_by = transaction.closed_at = None
    transaction.renew_at = None
    start_checking(decision, transaction, state)


def time_out(
    decision: Decision, transaction: Transaction, reason: str, source: Source = Source.WORKER
) -> None:
    start_checking(decision, transaction, State.TIMEOUT)
    decision.note(transaction, Action.TIMED_OUT, reason, source).previous_state = State.PENDING


def _pend(decision: Decision, transaction: Transaction, due_by: datetime) -> None:
    inquiring = transaction.inquiring
    if inquiring.phase is InquiryPhase.PENDING:
        return
    inquiring.phase = InquiryPhase.PENDING
    unfocus(decision, transaction, "The provider has it, and it is pending.")
    if inquiring.due_at is None:
        _plan(decision, transaction)
    decision.note(transaction, Action.PENDING, f"expected by {due_by:%Y-%m-%dT%H:%M:%SZ}")
    if not transaction.told.pending:
        decision.announce(EventType.PENDING, transaction)


def _focus(decision: Decision, transaction: Transaction) -> None:
    inquiring = transaction.inquiring
    transaction.focused = True
    if inquiring.due_at is None:
        _plan(decision, transaction)
    detail = f"Still unknown after {inquiring.count} {'inquiry' if inquiring.count == 1 else 'inquiries'}."
    if inquiring.is_processing and not transaction.contested and not transaction.reversing:
        due_by = overdue_at(decision.policy.of(transaction), transaction)
        detail = f"The provider is still processing it. It should have ended by {due_by:%Y-%m-%dT%H:%M:%SZ}."
    decision.note(transaction, Action.FOCUSED, detail)
    decision.announce(EventType.FOCUSED, transaction)
    decision.open_case(transaction, CaseReason.FOCUSED, detail)


def _plan(decision: Decision, transaction: Transaction) -> None:
    policy, inquiring = decision.policy.of(transaction), transaction.inquiring
    inquiring.due_at = None
    if not policy.has_inquiry or inquiring.phase is InquiryPhase.IDLE:
        return
    if inquiring.phase is InquiryPhase.RECHECKING:
        inquiring.due_at = _next_recheck_at(policy, transaction, decision.now)
        return
    at = decision.now + backoff(policy, transaction, inquiring.count)
    if inquiring.phase is InquiryPhase.PENDING or inquiring.count < len(policy.inquiry_delays):
        inquiring.due_at = at
    elif transaction.focused or inquiring.phase is InquiryPhase.CONFIRMING:
        # A provider that is still working on it has not forgotten it.
        since = overdue_at(policy, transaction) if inquiring.is_processing else transaction.sent_at
        inquiring.due_at = at if at < since + policy.lookup_horizon else None


def _next_recheck_at(policy: ProviderPolicy, transaction: Transaction, now: datetime) -> datetime | None:
    count = transaction.inquiring.count
    if count >= len(policy.recheck_delays):
        return None
    at = now + with_jitter(policy.recheck_delays[count], transaction, count)
    # Past the horizon, a not-found would pass for a confirmation that it is not.
    return None if count and _forgotten_since_closing(policy, transaction, at) else at


def _forgotten_since_closing(policy: ProviderPolicy, transaction: Transaction, at: datetime) -> bool:
    """An operator who resolves what is forgotten already knows that no recheck can confirm it."""
    closed_at = transaction.closed_at or at
    return policy.is_forgotten(transaction, at) and not policy.is_forgotten(transaction, closed_at)


def _leaves_doubt(decision: Decision, transaction: Transaction, status: Status) -> bool:
    if status is Status.NOT_FOUND:
        forgotten = _forgotten_since_closing(decision.policy.of(transaction), transaction, decision.now)
        return transaction.state is State.SUCCESS or forgotten
    if status is Status.PROCESSING:
        return not transaction.has_no_record
    return status in (Status.NO_ANSWER, Status.HINT)
