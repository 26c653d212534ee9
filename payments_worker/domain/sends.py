"""Rules 7 and 8: sending a stored request, only where it cannot pay twice."""

from datetime import datetime, timedelta

from . import schedule
from .cases import CaseReason
from .decision import Action, Decision
from .events import EventType
from .evidence import Answer, Evidence, Status
from .intents import commit_intent, end_intent
from .model import NOT_SENT, DeclineClass, Origin, Source, State, TimeoutType, Transaction
from .policy import Mode, ProviderPolicy, timeout_factor

OUR_ATTEMPTS = (Origin.COMPENSATION, Origin.RENEWAL)

# Time for the gateway to report, once its own call must have ended.
_REPORT_GRACE = timedelta(seconds=5)


def begin(decision: Decision, transaction: Transaction) -> None:
    """`keep_safe` has just had its say, so the send may go."""
    progress = transaction.progress
    first = transaction.state is State.PENDING
    if first:
        transaction.sent_at = decision.now
    else:
        progress.resends += 1
    progress.send_at = None
    progress.sends += 1
    progress.sends_without_end += 1
    progress.not_found_at = None
    commit_intent(decision, transaction, Source.SEND if first else Source.RESEND)
    # Until an end is recorded, the deadline stands in for it.
    progress.send_ended_at = progress.busy_until


def record_end(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    progress = transaction.progress
    progress.sends_without_end = max(progress.sends_without_end - 1, 0)
    # What we concluded while it was under way no longer holds.
    progress.not_found_at = progress.send_at = None
    if _may_have_outlived_its_key(decision, transaction, evidence):
        detail = "A send of ours ended so late that it may have arrived after its idempotency key expired."
        decision.open_case(transaction, CaseReason.SEND_UNRECORDED, detail)
    if end_intent(transaction, evidence):
        progress.send_ended_at = decision.now
    else:
        progress.send_ended_at = max(decision.now, progress.send_ended_at or decision.now)
    if transaction.has_no_record:
        # It left after we had stopped expecting it, so the rechecks so far prove nothing.
        schedule.start_rechecks(decision, transaction)


def time_out_first_send(decision: Decision, transaction: Transaction, answer: Answer) -> None:
    transaction.timeout_type = answer.timeout_type or TimeoutType.SOCKET
    schedule.time_out(decision, transaction, "our send got no answer", Source.SEND)
    if answer.timeout_type is TimeoutType.CONNECTION:
        transaction.progress.send_at = decision.now


def quiet_since(transaction: Transaction) -> datetime:
    """The last moment at which a request may have been on its way out."""
    return max(transaction.reported_at, transaction.progress.send_ended_at or transaction.reported_at)


def after_inquiry(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    answer, progress = evidence.answer, transaction.progress
    found_nothing = answer.status is Status.NOT_FOUND and transaction.state is State.TIMEOUT
    if not (found_nothing or answer.awaits_send) or not _may_resend(decision, transaction):
        return
    resend_after = decision.policy.of(transaction).resend_after
    quiet_until = quiet_since(transaction) + resend_after
    if (evidence.began_at or decision.now) >= quiet_until:
        progress.send_at = decision.now
    elif not schedule.is_due(progress.inquire_at, quiet_until + resend_after / 2):
        # The resend needs a not-found from after the quiet period, and the schedule has none near.
        schedule.ask_again(decision, transaction, progress.extra_inquiry_at or quiet_until)


def keep_safe(decision: Decision, transaction: Transaction) -> datetime | None:
    """Plan the resend that stands in for an inquiry, and call off any send that is no longer safe."""
    progress = transaction.progress
    if transaction.state is State.PENDING:
        return _watch_pending(decision, transaction)
    if not transaction.sealed_request and progress.send_at is None:
        return None
    policy = decision.policy.of(transaction)
    if not _may_resend(decision, transaction):
        progress.send_at = None
    elif progress.send_at is None and not policy.has_inquiry:
        progress.send_at = quiet_since(transaction) + policy.resend_after
    if policy.mode is Mode.OBSERVE and schedule.is_due(progress.send_at, decision.now):
        progress.send_at = None
        progress.resends += 1
        progress.send_ended_at = progress.send_ended_at if policy.has_inquiry else decision.now
        decision.note(transaction, Action.OBSERVED, "would resend")
    return None


def watch_unrecorded(decision: Decision, transaction: Transaction) -> datetime | None:
    """A frozen worker may still make its send, and after the key has expired that would be a new payment."""
    progress = transaction.progress
    if not progress.sends_without_end:
        return None
    if progress.acknowledged and progress.sends == 1 and transaction.origin in OUR_ATTEMPTS:
        # The provider has it, and there was no other. After a resend, it may have the original instead.
        return None
    policy, ended_by = decision.policy.of(transaction), quiet_since(transaction)
    alarm_at = max(policy.key_expires_at(transaction) or ended_by + policy.focus_after, ended_by)
    if decision.now < alarm_at:
        return alarm_at
    detail = "A send of ours has no recorded end, and its idempotency key no longer protects it."
    decision.open_case_once(transaction, CaseReason.SEND_UNRECORDED, detail)
    return None


def erase_requests(decision: Decision, transaction: Transaction) -> datetime | None:
    """A stored request lives only while it can still be sent."""
    if not (transaction.sealed_request or transaction.sealed_alternates):
        return None
    policy, progress = decision.policy.of(transaction), transaction.progress
    window_ends_at = transaction.sent_at + policy.resend_within
    pending = transaction.state is State.PENDING
    in_window = transaction.is_open and decision.now < window_ends_at and not decision.payment.cancelled_at
    if not (pending or in_window):
        transaction.sealed_alternates = None

    horizon = transaction.sent_at + policy.lookup_horizon
    may_renew = (
        transaction.renewal
        and transaction.is_open
        and decision.now < horizon
        and len(decision.payment.transactions) <= len(decision.policy.renewal_delays)
        and not decision.payment.cancelled_at
    )
    resend_until = _resend_until(decision, transaction) if in_window and transaction.sealed_request else None
    may_resend = resend_until is not None and decision.now < resend_until
    # The worker reads the request from the decision that commits its intent.
    about_to_send = decision.call is not None
    if not (pending or may_resend or may_renew or progress.renew_at or about_to_send):
        transaction.sealed_request = None

    if may_resend:
        return resend_until
    if in_window and (transaction.sealed_request or transaction.sealed_alternates):
        return window_ends_at
    return horizon if may_renew and transaction.sealed_request else None


def _may_resend(decision: Decision, transaction: Transaction) -> bool:
    if not transaction.is_open or transaction.sealed_request is None:
        return False
    until = _resend_until(decision, transaction)
    return until is not None and decision.now < until and _is_only_chance(decision, transaction)


def _resend_until(decision: Decision, transaction: Transaction) -> datetime | None:
    policy, progress = decision.policy.of(transaction), transaction.progress
    key_holds_until = _key_holds_until(policy, transaction)
    if key_holds_until is None or progress.resends >= policy.resend_limit:
        return None
    if progress.contested or progress.gave_up:
        return None
    return min(key_holds_until, transaction.sent_at + policy.resend_within)


def _key_holds_until(policy: ProviderPolicy, transaction: Transaction) -> datetime | None:
    """The key must outlive the request's journey, which goes on after we have stopped waiting."""
    key_expires_at = policy.key_expires_at(transaction)
    journey = max(policy.call_deadline * timeout_factor(transaction), policy.not_found_after)
    margin = min(journey, (policy.idempotency_window or journey) / 2)
    return key_expires_at and key_expires_at - margin


def _may_have_outlived_its_key(decision: Decision, transaction: Transaction, evidence: Evidence) -> bool:
    """A worker that froze and went on again may have sent at any time up to now."""
    progress, now = transaction.progress, decision.now
    if not progress.resends or evidence.answer.timeout_type is TimeoutType.CONNECTION:
        return False
    if evidence.began_at == progress.busy_since and not schedule.is_due(progress.busy_until, now):
        return False
    return schedule.is_due(_key_holds_until(decision.policy.of(transaction), transaction), now)


def _is_only_chance(decision: Decision, transaction: Transaction) -> bool:
    """Another attempt that is open may yet succeed, so it blocks a send as a success does."""
    return not decision.payment.cancelled_at and not any(
        other.is_open or other.state is State.SUCCESS or other.progress.announced_success
        for other in decision.payment.others(transaction)
    )


def _watch_pending(decision: Decision, transaction: Transaction) -> datetime | None:
    policy, progress = decision.policy.of(transaction), transaction.progress
    if transaction.origin in OUR_ATTEMPTS and not progress.sends:
        return _watch_unsent(decision, transaction)
    overdue_at = progress.busy_until or transaction.sent_at + policy.call_deadline + _REPORT_GRACE
    if decision.now < overdue_at:
        return overdue_at
    transaction.timeout_type = TimeoutType.SOCKET
    schedule.time_out(decision, transaction, "whoever was sending it never said how it ended")
    return keep_safe(decision, transaction)


def _watch_unsent(decision: Decision, transaction: Transaction) -> datetime | None:
    """With no intent committed it cannot have left, so it can fail without asking anyone."""
    policy = decision.policy.of(transaction)
    # Turning resends off with a short resend_within must not turn renewals off too.
    patience = max(policy.resend_within, policy.focus_after) if transaction.renewal else policy.resend_within
    expires_at = transaction.sent_at + patience
    if not _is_only_chance(decision, transaction):
        reason = "the payment no longer needs it"
    elif policy.mode is Mode.OBSERVE or decision.now >= expires_at:
        reason = "it could not be sent in time"
        origin = transaction.origin
        decision.open_case(
            transaction, CaseReason.COMPENSATION_FAILED, f"This {origin} could not be sent in time."
        )
    else:
        return expires_at
    transaction.state, transaction.closed_at = State.FAILED, decision.now
    transaction.code, transaction.decline_class = NOT_SENT, DeclineClass.SOFT
    transaction.decided_by, transaction.progress.send_at = Source.WORKER, None
    decision.note(transaction, Action.WITHDRAWN, reason).previous_state = State.PENDING
    decision.announce(EventType.FAILED, transaction)
    return None
