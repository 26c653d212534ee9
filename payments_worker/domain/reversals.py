"""Rules 6, 7, 16 and 18: which successes must be undone, and tracking that to confirmation."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from . import duplicates, inquiries, sends
from .books.balance import Balance, balance_of
from .cases import CaseReason
from .commands import Release
from .decision import Action, Decision
from .events import EventType
from .evidence import Answer, Evidence, Status
from .intents import commit_intent, end_intent
from .machines import ReversalPhase, ReversalReason, Reversing
from .model import Kind, Origin, Source, State, Transaction
from .policy import POLL, Mode
from .work import is_due

_TROUBLES = (CaseReason.PAID_TWICE, CaseReason.REVERSAL_IMPOSSIBLE, CaseReason.REVERSAL_UNCONFIRMED)
# Rule 18: the gateway asked for a cancel, and a give-up has a deadline.
_OF_OUR_DECIDING = (ReversalReason.DUPLICATE, ReversalReason.LATE)


def judge_success(decision: Decision, transaction: Transaction, *, late: bool) -> None:
    """Keep the success or commit its reversal, and tell the gateway which."""
    reversing = transaction.reversing
    if reversing and reversing.reason is ReversalReason.GIVE_UP and not reversing.sent:
        _withdraw(decision, transaction, "it succeeded before we gave it up")
    if transaction.stands and (reason := _reason_to_reverse(decision, transaction, late)):
        _commit(decision, transaction, reason)
    if not transaction.stands:
        decision.announce(EventType.REVERSING, transaction)
    elif not transaction.told.succeeded:
        decision.announce(EventType.SUCCEEDED, transaction)


def follow_executions(decision: Decision, transaction: Transaction, balance: Balance) -> None:
    """Rule 13: a reversal undoes one execution at a time, and a second one under a success is a duplicate."""
    reversing, standing = transaction.reversing, {each.reference for each in balance.standing}
    if reversing and reversing.is_partial:
        if reversing.execution in standing and len(standing) > 1:
            return
        transaction.reversing = None
    elif reversing and reversing.execution not in standing and transaction.state is State.SUCCESS:
        if reversing.execution and reversing.phase is ReversalPhase.ACCEPTED and any(standing):
            start_afresh(decision, transaction)
        reversing.execution = transaction.provider_reference
    can_reverse = transaction.kind is Kind.CHARGE and decision.policy.of(transaction).has_reversal
    extra = duplicates.extra_execution(decision, transaction, balance)
    if extra and can_reverse and transaction.reversing is None:
        _commit(decision, transaction, ReversalReason.DUPLICATE, extra.reference)


def begin(decision: Decision, transaction: Transaction, reversing: Reversing) -> None:
    reversing.due_at = None
    reversing.sent += 1
    # Should this worker die, the next one inquires first.
    _check_at(decision, transaction, reversing, commit_intent(decision, transaction, Source.REVERSAL))


def record_end(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    is_in_time, reversing = end_intent(transaction, evidence), _tracked(transaction)
    if reversing and reversing.phase is ReversalPhase.SENDING and evidence.answer.status is Status.PROCESSING:
        reversing.phase = ReversalPhase.ACCEPTED
    if reversing and is_in_time:
        _check_later(decision, transaction, reversing)


def record_refusal(decision: Decision, transaction: Transaction, answer: Answer) -> None:
    if transaction.state is State.REVERSED and transaction.reversing:
        detail = "The provider says that the reversal failed, after it had confirmed it."
        decision.open_case_once(transaction, CaseReason.REVERSAL_REFUSED, detail)
    if (reversing := _tracked(transaction)) is None:
        return
    # With the provider's own id, a re-drive can refund what could not be cancelled.
    transaction.provider_reference = transaction.provider_reference or answer.provider_reference
    code = f", with the code {answer.code}" if answer.code else ""
    detail = f"The provider refused the reversal ({reversing.reason}){code}."
    decision.open_case(transaction, CaseReason.REVERSAL_REFUSED, detail)
    reversing.phase, reversing.due_at = ReversalPhase.REFUSED, None
    inquiries.drop_extra(transaction)
    # What it refuses may be only a second reversal, after a first whose answer was lost.
    if reversing.sent > 1:
        inquiries.ask_again(decision, transaction, decision.now)
    elif transaction.is_open:
        # It was not given up after all, so a success that comes now stands.
        transaction.reversing = None


def start_afresh(decision: Decision, transaction: Transaction) -> None:
    """After a re-drive, or a success that we had taken for closed: a reversal gets a new try and new time."""
    if transaction.state is not State.SUCCESS:
        return
    # A person may have closed the earlier cases, and must hear of it if the trouble comes back.
    decision.allow_cases_again(transaction, *_TROUBLES)
    if reversing := transaction.reversing:
        if reversing.phase in (ReversalPhase.ACCEPTED, ReversalPhase.REFUSED):
            reversing.phase = ReversalPhase.SENDING
        reversing.committed_at, reversing.checks = decision.now, 0


def drop_unsent(decision: Decision, transaction: Transaction) -> None:
    """The success that it was to undo has been taken back."""
    if transaction.reversing and not transaction.reversing.sent:
        _withdraw(decision, transaction, "it is no longer known to have succeeded")


def keep_on_request(decision: Decision, transaction: Transaction) -> bool:
    """An operator accepts a success whose reversal has stopped, or is held by the brake."""
    payment, reversing = decision.payment, transaction.reversing
    if reversing is None or payment.cancelled_at:
        return False
    stopped = reversing.phase is ReversalPhase.REFUSED or _is_orphaned(decision, transaction, reversing)
    is_paid = any(each.stands for each in payment.others(transaction))
    if reversing.phase is not ReversalPhase.BRAKED and (is_paid or not stopped):
        return False
    _withdraw(decision, transaction, "an operator has accepted the success")
    if not transaction.told.succeeded:
        decision.announce(EventType.SUCCEEDED, transaction)
    return True


def brake(decision: Decision, transaction: Transaction) -> None:
    if transaction.reversing and transaction.reversing.phase is ReversalPhase.AWAITING_PERMIT:
        transaction.reversing.phase = ReversalPhase.BRAKED
        decision.note(transaction, Action.HELD, "the brake on mass reversal")


def permit(decision: Decision, transaction: Transaction, release: Release) -> None:
    if reversing := transaction.reversing:
        if reversing.phase is ReversalPhase.BRAKED:
            reversing.committed_at = decision.now
            decision.note(transaction, Action.RELEASED, release.reason, Source.OPERATOR, release.actor)
        reversing.phase = ReversalPhase.SENDING


def give_up(decision: Decision, transaction: Transaction) -> datetime | None:
    """For providers that want a network cancel once the inquiries have run out."""
    if transaction.state not in (State.TIMEOUT, State.PROCESSING) or transaction.origin is Origin.IMPORT:
        return None
    policy = decision.policy.of(transaction)
    if policy.give_up_within is None or transaction.gave_up or transaction.contested:
        return None
    # Rule 15: what the provider is working on is not unknown.
    if transaction.kind is not Kind.CHARGE or transaction.inquiring.is_processing:
        return None
    deadline = transaction.sent_at + policy.give_up_within
    # Inquiries can be held back or not exist; the deadline does not wait for them.
    scheduled_end = transaction.reported_at + sum(policy.inquiry_delays, timedelta())
    latest = deadline - min(2 * policy.call_deadline + POLL, policy.give_up_within / 4)
    give_up_at = latest if policy.has_inquiry else min(scheduled_end, latest)
    doubting = transaction.doubting
    # A not-found that is about to close it leaves nothing to give up.
    is_closing = doubting is not None and doubting.closes
    if (transaction.inquiring.count < len(policy.inquiry_delays) or is_closing) and decision.now < give_up_at:
        return give_up_at
    transaction.gave_up = True
    sends.call_off(transaction)
    if policy.mode is Mode.OBSERVE:
        decision.note(transaction, Action.OBSERVED, "would give up by reversal")
    else:
        _commit(decision, transaction, ReversalReason.GIVE_UP)
    return None


def track(decision: Decision, transaction: Transaction) -> datetime | None:
    """See that a committed reversal always has a next step, until it is confirmed or a person has it."""
    if (reversing := transaction.reversing) is None:
        return None
    if reversing.phase in (ReversalPhase.AWAITING_PERMIT, ReversalPhase.BRAKED) and _is_cancelled(decision):
        reversing.phase, reversing.committed_at = ReversalPhase.SENDING, decision.now
    orphaned = _is_orphaned(decision, transaction, reversing)
    if orphaned and not reversing.sent:
        _withdraw(decision, transaction, "it is no longer sure to be a duplicate")
        if not reversing.is_partial:
            judge_success(decision, transaction, late=False)
        return track(decision, transaction)
    if not _tracked(transaction) or reversing.phase is ReversalPhase.BRAKED:
        reversing.due_at = None
        return None
    policy = decision.policy.of(transaction)
    if policy.mode is Mode.OBSERVE and reversing.phase is not ReversalPhase.ACCEPTED:
        return _withhold(decision, transaction, reversing)
    if reversing.withheld:
        reversing.withheld, reversing.committed_at = False, decision.now
    if _missed_deadline(decision, transaction, reversing):
        return None
    _plan_next_step(decision, transaction, reversing, orphaned)
    # Rule 15: an accepted reversal is pending.
    is_pending = reversing.phase is ReversalPhase.ACCEPTED
    overdue_at = reversing.committed_at + (policy.pending_within if is_pending else policy.focus_after)
    if decision.now < overdue_at:
        return overdue_at
    detail = f"The reversal ({reversing.reason}) is not confirmed after {reversing.sent} tries."
    if not reversing.sent and reversing.reason is ReversalReason.DUPLICATE:
        detail = (
            "The reversal (duplicate) has not gone out: the success that we keep has yet to be confirmed."
        )
    decision.open_case_once(transaction, CaseReason.REVERSAL_UNCONFIRMED, detail)
    return None


def _plan_next_step(
    decision: Decision, transaction: Transaction, reversing: Reversing, orphaned: bool
) -> None:
    policy = decision.policy.of(transaction)
    if reversing.phase is ReversalPhase.AWAITING_PERMIT:
        return
    pending_for = policy.pending_within * (reversing.phase is ReversalPhase.ACCEPTED)
    in_time = decision.now < reversing.committed_at + pending_for + policy.lookup_horizon
    if in_time and reversing.due_at is None and transaction.inquiring.extra_at is None:
        if reversing.phase is ReversalPhase.ACCEPTED or orphaned:
            _check_later(decision, transaction, reversing)
        else:
            # Ahead of any backlog, which would outlast the confirmation that it needs.
            reversing.due_at = reversing.committed_at
    # What has left may still land, but sending an orphan's reversal again would be our own mistake.
    if (
        orphaned
        or not in_time
        or (is_due(reversing.due_at, decision.now) and not _has_proof(decision, transaction, reversing))
    ):
        reversing.due_at = None


def _has_proof(decision: Decision, transaction: Transaction, reversing: Reversing) -> bool:
    """Rule 16. Asks about the success that we keep, unless an inquiry has just confirmed it."""
    if reversing.reason is not ReversalReason.DUPLICATE or _is_cancelled(decision):
        return True
    kept = transaction if reversing.is_partial else duplicates.sure_twin(decision, transaction)
    if kept is None or not decision.policy.of(kept).has_inquiry:
        return kept is not None
    confirmed_at = kept.inquiring.confirmed_at
    if confirmed_at and confirmed_at >= max(reversing.committed_at, decision.now - duplicates.CONFIRMED_FOR):
        return True
    inquiries.keep_confirming(decision, kept)
    return False


def _reason_to_reverse(decision: Decision, transaction: Transaction, late: bool) -> ReversalReason | None:
    payment = decision.payment
    if _is_cancelled(decision):
        return ReversalReason.CANCELLED
    if payment.cancelled_at:
        detail = (
            f"Its payment is cancelled, but of its attempts {duplicates.names_several_payments(payment)}."
        )
        decision.open_case_once(transaction, CaseReason.REVERSAL_IMPOSSIBLE, detail)
        return None
    if rival := next((other for other in payment.others(transaction) if other.stands), None):
        if duplicates.sure_twin(decision, transaction):
            return ReversalReason.DUPLICATE
        why = duplicates.doubt(decision, transaction, rival)
        detail = f"{rival.id} succeeded too. Neither is reversed without a person, because {why}."
        decision.open_case_once(transaction, CaseReason.PAID_TWICE, detail)
        return None
    may_reverse = transaction.origin is not Origin.IMPORT and not transaction.is_operation
    if late and may_reverse and decision.policy.of(transaction).reverse_late_success:
        return ReversalReason.LATE
    return None


def _is_cancelled(decision: Decision) -> bool:
    """A cancel of an id that names several payments does not say which of them is meant."""
    return bool(decision.payment.cancelled_at) and not duplicates.names_several_payments(decision.payment)


def _is_orphaned(decision: Decision, transaction: Transaction, reversing: Reversing) -> bool:
    """Reversing a duplicate whose twin has since been undone or doubted could leave the payment unpaid."""
    if reversing.reason is not ReversalReason.DUPLICATE or transaction.state is not State.SUCCESS:
        return False
    if reversing.is_partial:
        return duplicates.extra_execution(decision, transaction, balance_of(transaction)) is None
    return not _is_cancelled(decision) and duplicates.sure_twin(decision, transaction) is None


def _commit(
    decision: Decision, transaction: Transaction, reason: ReversalReason, extra: str | None = None
) -> None:
    if transaction.kind is not Kind.CHARGE or not decision.policy.of(transaction).has_reversal:
        detail = (
            f"It should be reversed ({reason}), but {transaction.provider} cannot undo a {transaction.kind}."
        )
        decision.open_case_once(transaction, CaseReason.REVERSAL_IMPOSSIBLE, detail)
        return
    phase = ReversalPhase.AWAITING_PERMIT if reason in _OF_OUR_DECIDING else ReversalPhase.SENDING
    execution = extra or transaction.provider_reference
    transaction.reversing = Reversing(
        reason, phase, decision.now, execution=execution, is_partial=bool(extra)
    )
    for each in decision.payment.transactions:
        inquiries.note_confirmation(each, None)
    decision.note(transaction, Action.PLANNED, f"reversal ({reason})" + (f" of {extra}" if extra else ""))


def _withdraw(decision: Decision, transaction: Transaction, reason: str) -> None:
    if not transaction.stands:
        # The gateway's last word from us may be "reversing", so the success must be announced afresh.
        transaction.told = replace(transaction.told, succeeded=False)
    transaction.reversing = None
    decision.note(transaction, Action.WITHDRAWN, f"no reversal: {reason}")


def _withhold(decision: Decision, transaction: Transaction, reversing: Reversing) -> datetime:
    reversing.due_at = None
    if not reversing.withheld:
        reversing.withheld = True
        decision.note(transaction, Action.OBSERVED, f"would reverse ({reversing.reason})")
        detail = f"The reversal ({reversing.reason}) goes out when {transaction.provider} is made active."
        decision.open_case(transaction, CaseReason.REVERSAL_WITHHELD, detail)
    return decision.now + POLL


def _missed_deadline(decision: Decision, transaction: Transaction, reversing: Reversing) -> bool:
    within = decision.policy.of(transaction).give_up_within
    if not transaction.is_open or reversing.phase is ReversalPhase.ACCEPTED or within is None:
        return False
    if decision.now < transaction.sent_at + within:
        return False
    reversing.due_at = None
    if not reversing.sent:
        _withdraw(decision, transaction, "the deadline has passed")
    detail = "The deadline for giving it up by reversal has passed, and it is still unknown."
    decision.open_case_once(transaction, CaseReason.REVERSAL_IMPOSSIBLE, detail)
    return True


def _tracked(transaction: Transaction) -> Reversing | None:
    reversing = transaction.reversing
    if reversing is None or transaction.state in (State.FAILED, State.REVERSED):
        return None
    return None if reversing.phase is ReversalPhase.REFUSED else reversing


def _check_later(decision: Decision, transaction: Transaction, reversing: Reversing) -> None:
    # Starting at the second delay keeps a failing reversal from being repeated at once.
    reversing.checks += 1
    wait = inquiries.backoff(decision.policy.of(transaction), transaction, reversing.checks)
    _check_at(decision, transaction, reversing, decision.now + wait)


def _check_at(decision: Decision, transaction: Transaction, reversing: Reversing, at: datetime) -> None:
    """Where there is no inquiry, repeating the reversal under its key is the only way to ask."""
    if decision.policy.of(transaction).has_inquiry:
        inquiries.ask_again(decision, transaction, at)
    else:
        reversing.due_at = None if reversing.phase is ReversalPhase.ACCEPTED else at
