"""Rules 7, 8 and 19: sending a stored request, only where it cannot pay twice."""

from datetime import datetime, timedelta

from . import inquiries
from .cases import CaseReason
from .decision import Action, Decision
from .events import EventType
from .evidence import Answer, Evidence
from .intents import commit_intent, end_intent
from .machines import InquiryPhase, SendPhase
from .model import NOT_SENT, DeclineClass, Origin, Source, State, TimeoutType, Transaction
from .payment_state import was_paid_and_given_back
from .policy import POLL, Mode, ProviderPolicy, timeout_factor
from .work import is_due

OUR_ATTEMPTS = (Origin.COMPENSATION, Origin.RENEWAL)
# Time for the gateway to report, once its own call must have ended.
_REPORT_GRACE = timedelta(seconds=5)


def plan(transaction: Transaction, at: datetime) -> None:
    """`keep_safe` has the last word."""
    transaction.sending.phase, transaction.sending.due_at = SendPhase.PLANNED, at


def call_off(transaction: Transaction) -> None:
    transaction.sending.phase, transaction.sending.due_at = SendPhase.IDLE, None


def begin(decision: Decision, transaction: Transaction) -> None:
    """`keep_safe` has just had its say, so the send may go."""
    sending, first = transaction.sending, transaction.state is State.PENDING
    if first:
        transaction.sent_at = decision.now
    else:
        sending.resends += 1
    sending.sends += 1
    sending.without_end += 1
    # Until an end is recorded, the deadline stands in for it.
    note_request(transaction, commit_intent(decision, transaction, Source.SEND if first else Source.RESEND))


def note_request(transaction: Transaction, ended_at: datetime) -> None:
    """A request may have been on its way until then, so what we concluded before no longer holds."""
    call_off(transaction)
    inquiries.forget_not_found(transaction)
    transaction.sending.ended_at = max(ended_at, transaction.sending.ended_at or ended_at)


def record_end(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    sending = transaction.sending
    if not evidence.answer.may_still_leave:
        sending.without_end = max(sending.without_end - 1, 0)
    if _may_have_outlived_its_key(decision, transaction, evidence):
        detail = "A send of ours ended so late that it may have arrived after its idempotency key expired."
        decision.open_case(transaction, CaseReason.SEND_UNRECORDED, detail)
    if end_intent(transaction, evidence):
        sending.ended_at = None
    note_request(transaction, decision.now)
    if transaction.has_no_record:
        # It left after we had stopped expecting it, so the rechecks so far prove nothing.
        inquiries.start(decision, transaction, InquiryPhase.RECHECKING)


def time_out_first_send(decision: Decision, transaction: Transaction, answer: Answer) -> None:
    transaction.timeout_type = answer.timeout_type or TimeoutType.SOCKET
    inquiries.time_out(decision, transaction, "our send got no answer", Source.SEND)
    if answer.timeout_type is TimeoutType.CONNECTION:
        plan(transaction, decision.now)


def quiet_since(transaction: Transaction) -> datetime:
    """The last moment at which a request may have been on its way out."""
    return max(transaction.reported_at, transaction.sending.ended_at or transaction.reported_at)


def would_resend(decision: Decision, transaction: Transaction, began_at: datetime) -> bool:
    """Whether an inquiry that began then, and showed that the request never arrived, allows a resend."""
    if not may_resend(decision, transaction):
        return False
    resend_after = decision.policy.of(transaction).resend_after
    quiet_until = quiet_since(transaction) + resend_after
    if began_at < quiet_until and not is_due(transaction.inquiring.due_at, quiet_until + resend_after / 2):
        # The resend needs a not-found from after the quiet period, and the schedule has none near.
        inquiries.ask_again(decision, transaction, transaction.inquiring.extra_at or quiet_until)
    return began_at >= quiet_until


def keep_safe(decision: Decision, transaction: Transaction) -> datetime | None:
    """Plan the resend that stands in for an inquiry, and call off any send that is no longer safe."""
    sending = transaction.sending
    if transaction.state is State.PENDING:
        return _watch_pending(decision, transaction)
    if not transaction.sealed_request and sending.phase is SendPhase.IDLE:
        return None
    policy = decision.policy.of(transaction)
    if not may_resend(decision, transaction):
        call_off(transaction)
    elif sending.phase is SendPhase.IDLE and not policy.has_inquiry:
        plan(transaction, quiet_since(transaction) + policy.resend_after)
    if policy.mode is Mode.OBSERVE and is_due(sending.due_at, decision.now):
        call_off(transaction)
        sending.resends += 1
        sending.ended_at = sending.ended_at if policy.has_inquiry else decision.now
        decision.note(transaction, Action.OBSERVED, "would resend")
    return _await_key(decision, transaction)


def can_read_request(decision: Decision, transaction: Transaction) -> bool:
    """Asked before an attempt is opened or an intent committed, so that none is spent unsent."""
    sealed = transaction.sealed_request or ""
    if decision.context.can_unseal(sealed):
        decision.end_condition(transaction, CaseReason.SECRET_KEY_MISSING, "The key is back.")
        return True
    detail = (
        f"Its stored request is encrypted under the secret_key with the id {sealed.partition('.')[0]}, "
        "which is not configured or does not open it. Nothing is sent until that key is put back."
    )
    decision.open_case_once(transaction, CaseReason.SECRET_KEY_MISSING, detail)
    return False


def watch_unrecorded(decision: Decision, transaction: Transaction) -> datetime | None:
    """A frozen worker may still make its send, and after the key has expired that would be a new payment."""
    sending = transaction.sending
    if not sending.without_end:
        return None
    if transaction.acknowledged and sending.sends == 1 and transaction.origin in OUR_ATTEMPTS:
        # The provider has it, and there was no other. After a resend, it may have the original instead.
        return None
    policy, ended_by = decision.policy.of(transaction), quiet_since(transaction)
    alarm_at = max(policy.key_expires_at(transaction) or ended_by + policy.focus_after, ended_by)
    if decision.now < alarm_at:
        return alarm_at
    detail = "A send of ours has no recorded end, and its idempotency key no longer protects it."
    decision.open_case_once(transaction, CaseReason.SEND_UNRECORDED, detail)
    return None


def may_resend(decision: Decision, transaction: Transaction) -> bool:
    if not transaction.is_open or transaction.sealed_request is None:
        return False
    until = resend_until(decision, transaction)
    return until is not None and decision.now < until and is_only_chance(decision, transaction)


def resend_until(decision: Decision, transaction: Transaction) -> datetime | None:
    policy = decision.policy.of(transaction)
    key_holds_until = _key_holds_until(policy, transaction)
    if key_holds_until is None or transaction.sending.resends >= policy.resend_limit:
        return None
    if transaction.contested or transaction.gave_up or not transaction.key_is_known:
        return None
    return min(key_holds_until, transaction.sent_at + policy.resend_within)


def is_only_chance(decision: Decision, transaction: Transaction) -> bool:
    """Another attempt that is open may yet succeed, so it blocks a send as a success does."""
    return not decision.payment.cancelled_at and not any(
        other.is_open or other.state is State.SUCCESS or was_paid_and_given_back(other)
        for other in decision.payment.others(transaction)
    )


def _await_key(decision: Decision, transaction: Transaction) -> datetime | None:
    sending = transaction.sending
    if sending.phase is not SendPhase.AWAITING_KEY and not is_due(sending.due_at, decision.now):
        return None
    if not can_read_request(decision, transaction):
        sending.phase, sending.due_at = SendPhase.AWAITING_KEY, None
        return decision.now + POLL
    if sending.phase is SendPhase.AWAITING_KEY:
        plan(transaction, decision.now)
    return None


def _key_holds_until(policy: ProviderPolicy, transaction: Transaction) -> datetime | None:
    """The key must outlive the request's journey, which goes on after we have stopped waiting."""
    key_expires_at = policy.key_expires_at(transaction)
    journey = max(policy.call_deadline * timeout_factor(transaction), policy.not_found_after)
    margin = min(journey, (policy.idempotency_window or journey) / 2)
    return key_expires_at and key_expires_at - margin


def _may_have_outlived_its_key(decision: Decision, transaction: Transaction, evidence: Evidence) -> bool:
    """A worker that froze and went on again may have sent at any time up to now."""
    intent, now = transaction.intent, decision.now
    if not transaction.sending.resends or evidence.answer.timeout_type is TimeoutType.CONNECTION:
        return False
    if intent and evidence.began_at == intent.since and now < intent.until:
        return False
    return is_due(_key_holds_until(decision.policy.of(transaction), transaction), now)


def _watch_pending(decision: Decision, transaction: Transaction) -> datetime | None:
    policy, intent = decision.policy.of(transaction), transaction.intent
    if transaction.origin in OUR_ATTEMPTS and not transaction.sending.sends:
        return _watch_unsent(decision, transaction)
    overdue_at = intent.until if intent else transaction.sent_at + policy.call_deadline + _REPORT_GRACE
    if decision.now < overdue_at:
        return overdue_at
    transaction.timeout_type = TimeoutType.SOCKET
    inquiries.time_out(decision, transaction, "whoever was sending it never said how it ended")
    return keep_safe(decision, transaction)


def _watch_unsent(decision: Decision, transaction: Transaction) -> datetime | None:
    """With no intent committed it cannot have left, so it can fail without asking anyone."""
    policy = decision.policy.of(transaction)
    # Turning resends off with a short resend_within must not turn renewals off too.
    patience = max(policy.resend_within, policy.focus_after) if transaction.renewal else policy.resend_within
    if transaction.origin is Origin.RENEWAL and transaction.sending.phase is SendPhase.AWAITING_KEY:
        # No customer is waiting, so it is not spent on a fault of ours.
        transaction.sent_at = decision.now
    expires_at = transaction.sent_at + patience
    if not is_only_chance(decision, transaction):
        reason = "the payment no longer needs it"
    elif policy.mode is Mode.OBSERVE or decision.now >= expires_at:
        reason = "it could not be sent in time"
        detail = f"This {transaction.origin} could not be sent in time."
        decision.open_case(transaction, CaseReason.COMPENSATION_FAILED, detail)
    else:
        return min(expires_at, _await_key(decision, transaction) or expires_at)
    transaction.state, transaction.closed_at = State.FAILED, decision.now
    transaction.code, transaction.decline_class = NOT_SENT, DeclineClass.SOFT
    transaction.decided_by = Source.WORKER
    call_off(transaction)
    decision.note(transaction, Action.WITHDRAWN, reason).previous_state = State.PENDING
    decision.announce(EventType.FAILED, transaction)
    return None
