"""What is still to do about a transaction, which follows from its state."""

from datetime import datetime
from typing import NamedTuple

from .cases import CaseReason
from .machines import Hold, ReversalPhase
from .model import Kind, Queue, State, Transaction

_REVERSAL_HOLDS = {ReversalPhase.AWAITING_PERMIT: Hold.PERMIT, ReversalPhase.BRAKED: Hold.BRAKE}


class Held(NamedTuple):
    hold: Hold
    since: datetime
    # Of a not-found: the look-up that must be shown to work.
    account: str | None = None
    kind: Kind | None = None


class Work(NamedTuple):
    """The work table holds exactly this."""

    queue: Queue
    due_at: datetime | None
    review_at: datetime | None
    reported_at: datetime
    state: State
    held: Held | None


def work_of(transaction: Transaction) -> Work | None:
    """Every open transaction has work, even with nothing due, so that none is ever lost from sight."""
    due_at, held, review_at = next_call_at(transaction), held_by(transaction), transaction.review_at
    if due_at or review_at or held or transaction.is_open:
        return Work(
            queue_of(transaction), due_at, review_at, transaction.reported_at, transaction.state, held
        )
    return None


def queue_of(transaction: Transaction) -> Queue:
    return Queue.FOCUSED if transaction.focused else Queue.INQUIRY


def held_by(transaction: Transaction) -> Held | None:
    if doubting := transaction.doubting:
        return Held(doubting.hold, doubting.since, doubting.account, transaction.kind)
    reversing = transaction.reversing
    if reversing and not reversing.withheld and transaction.state is State.SUCCESS:
        hold = _REVERSAL_HOLDS.get(reversing.phase)
        return Held(hold, reversing.committed_at) if hold else None
    return None


def awaits_account(transaction: Transaction) -> bool:
    return CaseReason.NO_ACCOUNT in transaction.told.cases


def next_call_at(transaction: Transaction) -> datetime | None:
    return None if awaits_account(transaction) else planned_call_at(transaction)


def planned_call_at(transaction: Transaction) -> datetime | None:
    due_at, inquiring, intent = None, transaction.inquiring, transaction.intent
    for at in (
        inquiring.due_at,
        inquiring.extra_at,
        transaction.sending.due_at,
        reversal_due_at(transaction),
    ):
        if at and (due_at is None or at < due_at):
            due_at = at
    return max(due_at, intent.until) if due_at and intent else due_at


def next_action_at(transaction: Transaction) -> datetime | None:
    review_at = transaction.review_at if transaction.is_open else None
    return next_call_at(transaction) or transaction.renew_at or review_at


def reversal_due_at(transaction: Transaction) -> datetime | None:
    return transaction.reversing.due_at if transaction.reversing else None


def is_due(at: datetime | None, now: datetime) -> bool:
    return at is not None and at <= now


def inquiry_is_due(transaction: Transaction, now: datetime) -> bool:
    return is_due(transaction.inquiring.due_at, now) or is_due(transaction.inquiring.extra_at, now)


def only_inquiry_is_due(transaction: Transaction, now: datetime) -> bool:
    """Anything else needs a decision before its call."""
    moves_money = is_due(transaction.sending.due_at, now) or is_due(reversal_due_at(transaction), now)
    return not moves_money and inquiry_is_due(transaction, now)
