"""Rule 17: a not-found waits until the look-up is shown to work."""

from datetime import datetime

from msgspec.structs import replace

from .decision import Action, ControlAnswer, ControlRank, Decision, Lookup
from .evidence import Evidence, Status
from .machines import Doubting, Hold
from .model import Source, State, Transaction

_WHY = {
    Hold.BLIND: "the look-up does not find a transaction that it should, so its not-found is no answer",
    Hold.NO_CONTROL: "too many in a row were not found, and nothing shows that the look-up works",
}


def lookup_of(decision: Decision, transaction: Transaction) -> Lookup:
    account = decision.policy.of(transaction).account_of(transaction)
    return Lookup(transaction.provider, account, transaction.kind)


def offer_control(decision: Decision, transaction: Transaction) -> None:
    """The provider has it, so a look-up that works will find it."""
    if not decision.policy.of(transaction).has_inquiry or transaction.decided_by is Source.OPERATOR:
        return
    is_success, is_ours = transaction.state is State.SUCCESS, transaction.sending.sends > 0
    if is_success or not is_ours:
        rank = ControlRank.SENT_BY_US if is_ours else ControlRank.SUCCESS if is_success else ControlRank.FOUND
        decision.controls[lookup_of(decision, transaction), rank] = transaction.id


def record_control(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    status, began_at = evidence.answer.status, evidence.began_at or decision.now
    if status in (Status.NO_ANSWER, Status.HINT):
        return
    found = status is not Status.NOT_FOUND
    is_blind = not found and should_be_found(decision, transaction, began_at)
    decision.control_answers.append(
        ControlAnswer(lookup_of(decision, transaction), began_at, found, is_blind)
    )


def should_be_found(decision: Decision, transaction: Transaction, at: datetime) -> bool:
    """A look-up can lag behind a callback, and forgets in the end."""
    policy = decision.policy.of(transaction)
    return not policy.is_forgotten(transaction, at) and (
        transaction.decided_by is Source.INQUIRY or at >= visible_by(decision, transaction)
    )


def visible_by(decision: Decision, transaction: Transaction) -> datetime:
    last_sent_at = max(transaction.sent_at, transaction.sending.ended_at or transaction.sent_at)
    return last_sent_at + decision.policy.of(transaction).not_found_after


def wait(decision: Decision, transaction: Transaction, *, closes: bool) -> None:
    earlier = transaction.doubting
    if earlier is None or earlier.hold is Hold.CONTROL:
        account = decision.policy.of(transaction).account_of(transaction)
        transaction.doubting = Doubting(Hold.CONTROL, decision.now, account, closes)


def hold_back(decision: Decision, transaction: Transaction, hold: Hold) -> None:
    if transaction.doubting and transaction.doubting.hold is not hold:
        transaction.doubting = replace(transaction.doubting, hold=hold, closes=False)
        decision.note(transaction, Action.HELD, _WHY[hold])


def stop_waiting(transaction: Transaction) -> None:
    transaction.doubting = None


def keep_current(decision: Decision, transaction: Transaction) -> None:
    """A standing rule: the wait ends with what it was about."""
    doubting = transaction.doubting
    if doubting is None:
        return
    is_superseded = doubting.hold is Hold.CONTROL and transaction.inquiring.not_found_at is None
    if is_superseded or transaction.state is not State.TIMEOUT or transaction.acknowledged:
        stop_waiting(transaction)
