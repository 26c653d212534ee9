"""The one entry point: (payment, commands, policy, now) gives a decision, with no I/O."""

from collections.abc import Sequence

from . import (
    accounts,
    attempts,
    inquiries,
    lookups,
    not_found,
    outcomes,
    renewals,
    reports,
    requests,
    resolutions,
    reversals,
    sends,
    work,
)
from .cases import CaseReason
from .commands import (
    AskControl,
    Begin,
    Cancel,
    Command,
    HoldBack,
    OpenAttempt,
    Redrive,
    Release,
    Report,
    Resolve,
    Settle,
    Unsettle,
)
from .decision import Action, Context, Decision, Outcome, Reply
from .events import TransactionData, is_only_its_transaction, payment_event
from .evidence import Evidence
from .learning import apply_evidence
from .machines import Hold
from .model import Origin, Payment, Source, Transaction
from .payment_state import derive_state
from .policy import Method, Mode
from .settlement import settling

# These hold after every decision. Each acts if its time has come, or else says when that will be.
_STANDING_RULES = (
    lookups.keep_current,
    sends.keep_safe,
    reversals.give_up,
    reversals.track,
    outcomes.tell_doubt,
    inquiries.watch,
    sends.watch_unrecorded,
    renewals.renew,
    accounts.await_account,
    requests.erase,
)


def decide(payment: Payment, commands: Sequence[Command], context: Context) -> Decision:
    """The commands are taken in order, as of one instant. Each gets one of `Decision.replies`."""
    decision = Decision(payment, context)
    for command in commands:
        decision.replies.append(Reply())
        if isinstance(command, Evidence):
            _learn(decision, command)
        elif isinstance(command, Report):
            reports.accept_report(decision, command)
        elif isinstance(command, OpenAttempt):
            attempts.open_for_checkout(decision, command)
        elif isinstance(command, Cancel):
            _cancel(decision, command)
        elif transaction := _subject(decision, command.transaction_id):
            _act_on(decision, transaction, command)
    _uphold_rules(decision)
    _write_payment_state(decision, commands)
    return decision


def methods_needed(payment: Payment, commands: Sequence[Command]) -> list[Method]:
    """The methods whose record `decide` must be given, because it may open an attempt on them."""
    methods = [
        (each.merchant_id or "", each.method_fingerprint)
        for each in payment.transactions
        if each.method_fingerprint and (each.sealed_alternates or each.renewal)
    ]
    for command in commands:
        if isinstance(command, OpenAttempt) and command.method_fingerprint:
            methods.append((command.merchant_id or "", command.method_fingerprint))
    return methods


def _act_on(decision: Decision, transaction: Transaction, command: Command) -> None:
    """A `Review` has nothing of its own to do."""
    match command:
        case Begin():
            _begin(decision, transaction)
        case Redrive() if command.version not in (None, transaction.version):
            decision.answer(Outcome.CONFLICT, resolutions.what_changed(transaction))
        case Redrive():
            _redrive(decision, transaction, command)
        case Resolve():
            resolutions.resolve(decision, transaction, command)
        case Settle():
            settling.settle(decision, transaction, command)
        case Unsettle():
            settling.unsettle(decision, transaction, command)
        case AskControl():
            inquiries.ask_as_control(decision, transaction)
        case HoldBack() if command.hold is Hold.BRAKE:
            reversals.brake(decision, transaction)
        case HoldBack():
            lookups.hold_back(decision, transaction, command.hold)
        case Release():
            _release(decision, transaction, command)


def _subject(decision: Decision, transaction_id: str) -> Transaction | None:
    transaction = decision.reply.transaction = decision.payment.find(transaction_id)
    if transaction is None:
        decision.answer(Outcome.UNKNOWN, f"there is no transaction {transaction_id}")
    return transaction


def _learn(decision: Decision, evidence: Evidence) -> None:
    if evidence.payment_id and decision.payment.find(evidence.transaction_id) is None:
        reports.adopt(decision, evidence)
    transaction = _subject(decision, evidence.transaction_id)
    if transaction is None:
        return
    # The answer to a call of ours is recorded in any case, as it ends that call.
    kind = evidence.kind or (None if evidence.began_at else evidence.answer.kind)
    if evidence.provider not in (None, transaction.provider):
        decision.answer(Outcome.CONFLICT, f"{transaction.id} is a transaction of another provider")
    elif evidence.merchant_id not in (None, transaction.merchant_id):
        decision.answer(Outcome.CONFLICT, f"{transaction.id} is not a transaction of that merchant")
    elif kind not in (None, transaction.kind):
        decision.answer(Outcome.CONFLICT, f"{transaction.id} is a {transaction.kind}, not a {kind}")
    else:
        apply_evidence(decision, transaction, evidence)


def _cancel(decision: Decision, cancel: Cancel) -> None:
    payment = decision.payment
    if payment.cancelled_at:
        decision.answer(Outcome.REPEATED)
        return
    payment.cancelled_at = decision.now
    source = Source.OPERATOR if cancel.actor else Source.GATEWAY
    decision.note(None, Action.CANCELLED, cancel.reason, source, cancel.actor)
    for transaction in payment.attempts:
        if transaction.stands:
            reversals.judge_success(decision, transaction, late=False)


def _redrive(decision: Decision, transaction: Transaction, redrive: Redrive) -> None:
    """Rule 12. An inquiry that is already due, or under way, is the one asked for."""
    decision.note(transaction, Action.REDRIVEN, redrive.reason, Source.OPERATOR, redrive.actor)
    decision.close_case(transaction, CaseReason.UNREADABLE, "It can be read again.", redrive.actor)
    reversals.start_afresh(decision, transaction)
    if not decision.policy.of(transaction).has_inquiry:
        detail = f"{transaction.provider} has no inquiry; a callback or settlement must tell"
        decision.answer(Outcome.NOTED, detail)
    elif work.inquiry_is_due(transaction, decision.now):
        decision.answer(Outcome.REPEATED, "an inquiry is already due")
    else:
        inquiries.ask_again(decision, transaction, decision.now)


def _release(decision: Decision, transaction: Transaction, release: Release) -> None:
    lookups.keep_current(decision, transaction)
    held = work.held_by(transaction)
    if held is None or held.hold is not release.hold:
        decision.answer(Outcome.REPEATED, "it is no longer held")
    elif held.hold in (Hold.PERMIT, Hold.BRAKE):
        reversals.permit(decision, transaction, release)
    else:
        not_found.release(decision, transaction, release)


def _begin(decision: Decision, transaction: Transaction) -> None:
    # Time has passed since the call was planned, so the rules get the last word first.
    _uphold_rules(decision)
    intent, reversing, now = transaction.intent, transaction.reversing, decision.now
    if decision.policy.of(transaction).mode is not Mode.ACTIVE or (intent and now < intent.until):
        return
    if work.awaits_account(transaction):
        return
    if work.is_due(transaction.sending.due_at, now):
        sends.begin(decision, transaction)
    elif reversing and work.is_due(reversing.due_at, now):
        reversals.begin(decision, transaction, reversing)


def _uphold_rules(decision: Decision) -> None:
    # A rule may open an attempt, which this loop then reaches too.
    for transaction in decision.payment.transactions:
        review_at = None
        for rule in _STANDING_RULES:
            at = rule(decision, transaction)
            if at and (review_at is None or at < review_at):
                review_at = at
        transaction.review_at = review_at


def _write_payment_state(decision: Decision, commands: Sequence[Command]) -> None:
    """Rule 11. Each event carries the payment's state as the decision left it."""
    payment = decision.payment
    previous_state, payment.state = payment.state, derive_state(payment, decision.policy.attempt_budget)
    for event in decision.events:
        if isinstance(event.data, TransactionData):
            event.data.payment_state = payment.state
    if payment.state is previous_state or is_only_its_transaction(payment):
        return
    if not all(isinstance(each, Report) and each.origin is Origin.IMPORT for each in commands):
        decision.events.append(payment_event(payment, decision.now))
