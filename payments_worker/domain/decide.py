"""The one entry point: (payment, command, policy, now) gives a decision, with no I/O."""

from . import attempts, renewals, reports, reversals, schedule, sends
from .commands import Begin, Cancel, Command, OpenAttempt, Redrive, Report
from .decision import Action, Context, Decision, Outcome
from .events import is_only_its_transaction, payment_event, transaction_event
from .evidence import Evidence
from .model import Origin, Payment, Source, Transaction
from .payment_state import derive_state
from .policy import Method, Mode
from .transitions import apply_evidence

# These hold after every command. Each acts if its time has come, or else says when that will be.
_STANDING_RULES = (
    sends.keep_safe,
    reversals.give_up,
    reversals.track,
    schedule.focus,
    sends.watch_unrecorded,
    renewals.renew,
    sends.erase_requests,
)


def decide(payment: Payment, command: Command, context: Context) -> Decision:
    decision = Decision(payment, context)
    if isinstance(command, Evidence):
        _learn(decision, command)
    elif isinstance(command, Report):
        reports.accept_report(decision, command)
    elif isinstance(command, OpenAttempt):
        attempts.open_for_checkout(decision, command)
    elif isinstance(command, Cancel):
        _cancel(decision, command)
    elif transaction := _subject(decision, command.transaction_id):
        if isinstance(command, Redrive):
            _redrive(decision, transaction, command)
        elif isinstance(command, Begin):
            _begin(decision, transaction)
    _uphold_rules(decision)
    _tell(decision, quietly=isinstance(command, Report) and command.origin is Origin.IMPORT)
    return decision


def methods_needed(payment: Payment, command: Command) -> list[Method]:
    """The methods whose record `decide` must be given, because it may open an attempt on them."""
    methods = [
        (each.merchant_id or "", each.method_fingerprint)
        for each in payment.transactions
        if each.method_fingerprint and (each.sealed_alternates or each.renewal)
    ]
    if isinstance(command, OpenAttempt) and command.method_fingerprint:
        methods.append((command.merchant_id or "", command.method_fingerprint))
    return methods


def _subject(decision: Decision, transaction_id: str) -> Transaction | None:
    decision.transaction = decision.payment.find(transaction_id)
    if decision.transaction is None:
        decision.reply(Outcome.UNKNOWN, f"there is no transaction {transaction_id}")
    return decision.transaction


def _learn(decision: Decision, evidence: Evidence) -> None:
    if evidence.payment_id and decision.payment.find(evidence.transaction_id) is None:
        reports.adopt(decision, evidence)
    transaction = _subject(decision, evidence.transaction_id)
    if transaction is None:
        return
    if evidence.provider in (None, transaction.provider):
        apply_evidence(decision, transaction, evidence)
    else:
        decision.reply(Outcome.CONFLICT, f"{transaction.id} is a transaction of another provider")


def _cancel(decision: Decision, cancel: Cancel) -> None:
    payment = decision.payment
    if payment.cancelled_at:
        decision.reply(Outcome.REPEATED)
        return
    payment.cancelled_at = decision.now
    source = Source.OPERATOR if cancel.actor else Source.GATEWAY
    decision.note(None, Action.CANCELLED, cancel.reason, source, cancel.actor)
    for transaction in payment.transactions:
        if transaction.stands:
            reversals.judge_success(decision, transaction, late=False)


def _redrive(decision: Decision, transaction: Transaction, redrive: Redrive) -> None:
    """Rule 12. An inquiry that is already due, or under way, is the one asked for."""
    decision.note(transaction, Action.REDRIVEN, redrive.reason, Source.OPERATOR, redrive.actor)
    reversals.start_afresh(decision, transaction)
    if not decision.policy.of(transaction).has_inquiry:
        decision.reply(
            Outcome.NOTED, f"{transaction.provider} has no inquiry; a callback or settlement must tell"
        )
    elif schedule.inquiry_is_due(transaction.progress, decision.now):
        decision.reply(Outcome.REPEATED, "an inquiry is already due")
    else:
        schedule.ask_again(decision, transaction, decision.now)


def _begin(decision: Decision, transaction: Transaction) -> None:
    # Time has passed since the call was planned, so the rules get the last word first.
    _uphold_rules(decision)
    progress, now = transaction.progress, decision.now
    if decision.policy.of(transaction).mode is not Mode.ACTIVE or (
        progress.busy_until and now < progress.busy_until
    ):
        return
    if schedule.is_due(progress.send_at, now):
        sends.begin(decision, transaction)
    elif schedule.is_due(progress.reverse_at, now):
        reversals.begin(decision, transaction)


def _uphold_rules(decision: Decision) -> None:
    # A rule may open an attempt, which this loop then reaches too.
    for transaction in decision.payment.transactions:
        review_at = None
        for rule in _STANDING_RULES:
            at = rule(decision, transaction)
            if at and (review_at is None or at < review_at):
                review_at = at
        transaction.progress.review_at = review_at


def _tell(decision: Decision, *, quietly: bool) -> None:
    """Rule 11. Events come last, so that each carries the payment's state as the decision left it."""
    payment, now = decision.payment, decision.now
    previous_state, payment.state = payment.state, derive_state(payment, decision.policy.attempt_budget)
    for event_type, transaction, state in decision.announcements:
        decision.events.append(transaction_event(payment, event_type, transaction, state, now))
    if payment.state is not previous_state and not is_only_its_transaction(payment) and not quietly:
        decision.events.append(payment_event(payment, now))
