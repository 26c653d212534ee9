"""Rule 2: when we ask, and which call is due."""

from datetime import datetime, timedelta
from typing import NamedTuple
from zlib import crc32

from .cases import CaseReason
from .decision import Action, Decision
from .events import EventType
from .evidence import Evidence, Status
from .model import Progress, Queue, Source, State, Transaction
from .policy import ProviderPolicy

JITTER_MAX = 0.1


class Work(NamedTuple):
    """What is still to do about a transaction. The work table holds exactly this."""

    queue: Queue
    due_at: datetime | None
    review_at: datetime | None
    reported_at: datetime
    state: State


def work_of(transaction: Transaction) -> Work | None:
    """Every open transaction has work, even with nothing due, so that none is ever lost from sight."""
    progress = transaction.progress
    due_at = next_call_at(progress)
    if due_at or progress.review_at or transaction.is_open:
        return Work(
            queue_of(transaction), due_at, progress.review_at, transaction.reported_at, transaction.state
        )
    return None


def queue_of(transaction: Transaction) -> Queue:
    return Queue.FOCUSED if transaction.focused else Queue.INQUIRY


def next_call_at(progress: Progress) -> datetime | None:
    due_at = None
    for at in (progress.inquire_at, progress.extra_inquiry_at, progress.send_at, progress.reverse_at):
        if at and (due_at is None or at < due_at):
            due_at = at
    return max(due_at, progress.busy_until) if due_at and progress.busy_until else due_at


def next_action_at(transaction: Transaction) -> datetime | None:
    progress = transaction.progress
    return (
        next_call_at(progress) or progress.renew_at or (progress.review_at if transaction.is_open else None)
    )


def checked_since(transaction: Transaction) -> datetime:
    return max(transaction.reported_at, transaction.progress.first_inquiry_at or transaction.reported_at)


def is_due(at: datetime | None, now: datetime) -> bool:
    return at is not None and at <= now


def inquiry_is_due(progress: Progress, now: datetime) -> bool:
    return is_due(progress.inquire_at, now) or is_due(progress.extra_inquiry_at, now)


def only_inquiry_is_due(progress: Progress, now: datetime) -> bool:
    """Anything else needs a decision before its call."""
    moves_money = is_due(progress.send_at, now) or is_due(progress.reverse_at, now)
    return not moves_money and inquiry_is_due(progress, now)


def with_jitter(delay: timedelta, transaction: Transaction, count: int) -> timedelta:
    """Spreads a storm's inquiries. A hash in place of a random number keeps decisions repeatable."""
    fraction = crc32(f"{count}{transaction.id}".encode()) / 2**32
    return delay * (1 + JITTER_MAX * fraction)


def backoff(policy: ProviderPolicy, transaction: Transaction, count: int) -> timedelta:
    """The wait after `count` calls: the inquiry delays, then the focused ones, of which the last repeats."""
    delays = policy.inquiry_delays + policy.focused_delays
    return with_jitter(delays[min(count, len(delays) - 1)], transaction, count)


def start_inquiries(decision: Decision, transaction: Transaction) -> None:
    transaction.progress.inquiries = 0
    _plan_inquiry(decision, transaction)


def start_rechecks(decision: Decision, transaction: Transaction) -> None:
    transaction.progress.rechecks = 0
    _plan_recheck(decision, transaction)


def ask_again(decision: Decision, transaction: Transaction, at: datetime) -> None:
    if decision.policy.of(transaction).has_inquiry:
        transaction.progress.extra_inquiry_at = at


def spend_inquiry(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    """Only the inquiry that was due is spent, so a late answer from a lost lease moves nothing."""
    progress, answer, began_at = transaction.progress, evidence.answer, evidence.began_at or decision.now
    scheduled, extra = is_due(progress.inquire_at, began_at), is_due(progress.extra_inquiry_at, began_at)
    progress.unanswered = answer.status is Status.NO_ANSWER
    held_until = None
    if answer.status is Status.NO_ANSWER and answer.retry_after_seconds is not None:
        held_until = decision.now + timedelta(seconds=max(answer.retry_after_seconds, 1))
    if extra:
        progress.extra_inquiry_at = held_until
    if not scheduled:
        return
    progress.inquire_at = held_until
    if held_until:
        return
    if transaction.is_open:
        progress.inquiries += 1
        _plan_inquiry(decision, transaction)
    else:
        progress.rechecks += 1
        _plan_recheck(decision, transaction)
        if progress.inquire_at is None and _leaves_doubt(decision, transaction, answer.status):
            detail = f"The last recheck got {answer.status}, so {transaction.state} is not confirmed."
            decision.open_case(transaction, CaseReason.RECHECK_UNANSWERED, detail)


def focus(decision: Decision, transaction: Transaction) -> datetime | None:
    if transaction.focused or transaction.state not in (State.TIMEOUT, State.PROCESSING):
        return None
    focus_at = checked_since(transaction) + decision.policy.of(transaction).focus_after
    if decision.now < focus_at:
        return focus_at
    transaction.focused = True
    if transaction.progress.inquire_at is None:
        _plan_inquiry(decision, transaction)
    asked = transaction.progress.inquiries
    detail = f"Still unknown after {asked} {'inquiry' if asked == 1 else 'inquiries'}."
    decision.note(transaction, Action.FOCUSED, detail)
    decision.announce(EventType.FOCUSED, transaction)
    decision.open_case(transaction, CaseReason.FOCUSED, detail)
    return None


def start_checking(decision: Decision, transaction: Transaction, state: State) -> None:
    """From here on, finding out is our job."""
    transaction.state, transaction.reported_at = state, decision.now
    start_inquiries(decision, transaction)
    decision.announce(EventType.CHECKING, transaction)


def reopen(decision: Decision, transaction: Transaction, state: State) -> None:
    transaction.code = transaction.decline_class = transaction.decided_by = transaction.closed_at = None
    transaction.progress.renew_at = None
    start_checking(decision, transaction, state)


def time_out(
    decision: Decision, transaction: Transaction, reason: str, source: Source = Source.WORKER
) -> None:
    start_checking(decision, transaction, State.TIMEOUT)
    decision.note(transaction, Action.TIMED_OUT, reason, source).previous_state = State.PENDING


def _plan_inquiry(decision: Decision, transaction: Transaction) -> None:
    policy, progress = decision.policy.of(transaction), transaction.progress
    at = decision.now + backoff(policy, transaction, progress.inquiries)
    in_schedule = progress.inquiries < len(policy.inquiry_delays)
    in_focus = transaction.focused and not policy.is_forgotten(transaction, at)
    progress.inquire_at = at if policy.has_inquiry and (in_schedule or in_focus) else None


def _plan_recheck(decision: Decision, transaction: Transaction) -> None:
    policy, progress = decision.policy.of(transaction), transaction.progress
    if policy.has_inquiry and progress.rechecks < len(policy.recheck_delays):
        delay = with_jitter(policy.recheck_delays[progress.rechecks], transaction, progress.rechecks)
        at = decision.now + delay
        # Past the horizon, a not-found would pass for a confirmation that it is not.
        if not (progress.rechecks and _forgotten_since_closing(policy, transaction, at)):
            progress.inquire_at = at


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
