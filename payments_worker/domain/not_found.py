"""Rules 3, 8 and 17: what follows from "not found"."""

from datetime import datetime

from . import inquiries, lookups, outcomes, sends
from .commands import Release
from .decision import Action, Decision
from .evidence import Answer, Status
from .machines import Hold, InquiryPhase
from .model import NO_RECORD, Kind, Source, State, Transaction

# A second one of these takes no more than was held, or can be taken back.
_SAFE_TO_REPEAT = (Kind.CHARGE, Kind.CAPTURE, Kind.VOID)


def record(decision: Decision, transaction: Transaction, began_at: datetime) -> None:
    second_in_a_row = inquiries.note_not_found(transaction, began_at, sends.quiet_since(transaction))
    if transaction.state is not State.TIMEOUT or transaction.acknowledged:
        return
    closes = second_in_a_row and _may_close(decision, transaction, began_at)
    if closes or sends.would_resend(decision, transaction, began_at):
        lookups.wait(decision, transaction, closes=closes)


def release(decision: Decision, transaction: Transaction, command: Release) -> None:
    doubting, began_at = transaction.doubting, transaction.inquiring.not_found_at
    if doubting is None or doubting.since > command.heard_by:
        return
    lookups.stop_waiting(transaction)
    was_doubted = command.doubted_until is not None and (began_at or doubting.since) <= command.doubted_until
    if doubting.hold is not Hold.CONTROL or was_doubted:
        source = Source.OPERATOR if command.actor else Source.WORKER
        reason = command.reason or "the look-up works, so we ask afresh"
        decision.note(transaction, Action.RELEASED, reason, source, command.actor)
        inquiries.forget_not_found(transaction)
        inquiries.start(decision, transaction, InquiryPhase.ASKING)
    elif began_at and doubting.closes and _may_close(decision, transaction, began_at):
        entry = decision.note(
            transaction, Action.BELIEVED, "the provider has no record of it", Source.INQUIRY
        )
        entry.status, entry.previous_state, entry.state = Status.NOT_FOUND, transaction.state, State.FAILED
        outcomes.close(
            decision, transaction, State.FAILED, Source.INQUIRY, Answer(Status.FAILED, code=NO_RECORD)
        )
    elif began_at and sends.would_resend(decision, transaction, began_at):
        sends.plan(transaction, decision.now)


def _may_close(decision: Decision, transaction: Transaction, began_at: datetime) -> bool:
    policy = decision.policy.of(transaction)
    is_final = policy.not_found_is_final and not transaction.sending.without_end
    return (
        began_at >= sends.quiet_since(transaction) + policy.not_found_after
        and not policy.is_forgotten(transaction, decision.now)
        and not transaction.contested
        and (transaction.kind in _SAFE_TO_REPEAT or is_final)
    )
