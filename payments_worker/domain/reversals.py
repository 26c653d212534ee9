"""Rules 6 and 7: which successes must be undone, and tracking that to confirmation."""

from datetime import datetime, timedelta

from . import schedule
from .cases import CaseReason
from .decision import Action, Decision, Outcome
from .events import EventType
from .evidence import Answer, Evidence, Status
from .intents import commit_intent, end_intent
from .model import Kind, Origin, ReversalReason, Source, State, Transaction
from .policy import Mode

# How often work that waits for a provider's mode to change looks again.
MODE_POLL = timedelta(seconds=30)

_TROUBLES = (CaseReason.PAID_TWICE, CaseReason.REVERSAL_IMPOSSIBLE, CaseReason.REVERSAL_UNCONFIRMED)


def judge_success(decision: Decision, transaction: Transaction, *, late: bool) -> None:
    """Keep the success or commit its reversal, and tell the gateway which."""
    progress = transaction.progress
    if progress.reversal is ReversalReason.GIVE_UP and not progress.reversals_sent:
        _withdraw(decision, transaction, "it succeeded before we gave it up")
    if progress.reversal is None and (reason := _reason_to_reverse(decision, transaction, late)):
        _commit(decision, transaction, reason)
    if progress.reversal:
        decision.announce(EventType.REVERSING, transaction)
    elif not progress.announced_success:
        progress.announced_success = True
        decision.announce(EventType.SUCCEEDED, transaction)


def begin(decision: Decision, transaction: Transaction) -> None:
    progress = transaction.progress
    progress.reverse_at = None
    progress.reversals_sent += 1
    commit_intent(decision, transaction, Source.REVERSAL)
    # Should this worker die, the next one inquires first.
    _check_at(decision, transaction, progress.busy_until or decision.now)


def record_end(decision: Decision, transaction: Transaction, evidence: Evidence) -> None:
    if evidence.answer.status is Status.PROCESSING:
        transaction.progress.reversal_accepted = True
    if end_intent(transaction, evidence) and _is_tracked(transaction):
        _check_later(decision, transaction)


def record_refusal(decision: Decision, transaction: Transaction, answer: Answer) -> None:
    progress = transaction.progress
    if transaction.state is State.REVERSED and progress.reversal:
        detail = "The provider says that the reversal failed, after it had confirmed it."
        decision.open_case_once(transaction, CaseReason.REVERSAL_REFUSED, detail)
    if not _is_tracked(transaction):
        return
    # With the provider's own id, a re-drive can refund what could not be cancelled.
    transaction.provider_reference = transaction.provider_reference or answer.provider_reference
    detail = f"The provider refused the reversal ({progress.reversal}), code {answer.code or 'none'}."
    decision.open_case(transaction, CaseReason.REVERSAL_REFUSED, detail)
    progress.reverse_at = progress.extra_inquiry_at = None
    progress.reversal_accepted = False
    # What it refuses may be only a second reversal, after a first whose answer was lost.
    may_be_reversed = progress.reversals_sent > 1
    if may_be_reversed:
        schedule.ask_again(decision, transaction, decision.now)
    if transaction.is_open and not may_be_reversed:
        # It was not given up after all, so a success that comes now stands.
        progress.reversal, progress.reversals_sent = None, 0
    else:
        progress.reversal_refused = True


def start_afresh(decision: Decision, transaction: Transaction) -> None:
    """After a re-drive, or a success that we had taken for closed: a reversal gets a new try and new time."""
    progress = transaction.progress
    if transaction.state is not State.SUCCESS:
        return
    # A person may have closed the earlier cases, and must hear of it if the trouble comes back.
    decision.allow_cases_again(transaction, _TROUBLES)
    if progress.reversal:
        progress.reversal_refused = progress.reversal_accepted = False
        progress.reversal_committed_at, progress.reversal_checks = decision.now, 0


def keep_on_request(decision: Decision, transaction: Transaction) -> None:
    """An operator accepts a success whose reversal has stopped, and that would block its payment for good."""
    payment = decision.payment
    stopped = transaction.progress.reversal_refused or _lost_its_twin(decision, transaction)
    if stopped and not payment.cancelled_at and not any(each.stands for each in payment.transactions):
        _withdraw(decision, transaction, "an operator has accepted the success")
        judge_success(decision, transaction, late=False)
        decision.outcome = Outcome.APPLIED


def give_up(decision: Decision, transaction: Transaction) -> datetime | None:
    """For providers that want a network cancel once the inquiries have run out."""
    policy, progress = decision.policy.of(transaction), transaction.progress
    if policy.give_up_within is None or progress.gave_up or progress.contested:
        return None
    if transaction.state not in (State.TIMEOUT, State.PROCESSING) or transaction.origin is Origin.IMPORT:
        return None
    if transaction.kind is not Kind.CHARGE:
        return None
    deadline = transaction.sent_at + policy.give_up_within
    # Inquiries can be held back or not exist; the deadline does not wait for them.
    scheduled_end = transaction.reported_at + sum(policy.inquiry_delays, timedelta())
    latest = deadline - min(2 * policy.call_deadline + MODE_POLL, policy.give_up_within / 4)
    give_up_at = latest if policy.has_inquiry else min(scheduled_end, latest)
    if progress.inquiries < len(policy.inquiry_delays) and decision.now < give_up_at:
        return give_up_at
    progress.gave_up, progress.send_at = True, None
    if policy.mode is Mode.OBSERVE:
        decision.note(transaction, Action.OBSERVED, "would give up by reversal")
    else:
        _commit(decision, transaction, ReversalReason.GIVE_UP)
    return None


def track(decision: Decision, transaction: Transaction) -> datetime | None:
    """See that a committed reversal always has a next step, until it is confirmed or a person has it."""
    progress = transaction.progress
    if progress.reversal is None:
        return None
    orphaned = _lost_its_twin(decision, transaction)
    if orphaned and not progress.reversals_sent:
        _withdraw(decision, transaction, "the payment's other success no longer stands")
        judge_success(decision, transaction, late=False)
    if not _is_tracked(transaction) or progress.reversal_committed_at is None:
        progress.reverse_at = None
        return None
    policy = decision.policy.of(transaction)
    if policy.mode is Mode.OBSERVE:
        return _withhold(decision, transaction)
    if progress.reversal_withheld:
        progress.reversal_withheld, progress.reversal_committed_at = False, decision.now

    if _missed_deadline(decision, transaction):
        return None
    idle = progress.reverse_at is None and progress.extra_inquiry_at is None
    in_time = decision.now < progress.reversal_committed_at + policy.lookup_horizon
    if idle and in_time:
        if progress.reversal_accepted or orphaned:
            _check_later(decision, transaction)
        else:
            progress.reverse_at = decision.now
    if orphaned or not in_time:
        # What has left may still land, but sending an orphan's reversal again would be our own mistake.
        progress.reverse_at = None

    overdue_at = progress.reversal_committed_at + policy.focus_after
    if decision.now < overdue_at:
        return overdue_at
    detail = f"The reversal ({progress.reversal}) is not confirmed after {progress.reversals_sent} tries."
    decision.open_case_once(transaction, CaseReason.REVERSAL_UNCONFIRMED, detail)
    return None


def _reason_to_reverse(decision: Decision, transaction: Transaction, late: bool) -> ReversalReason | None:
    if decision.payment.cancelled_at:
        return ReversalReason.CANCELLED
    if rivals := [other for other in decision.payment.others(transaction) if other.stands]:
        if transaction.origin is not Origin.IMPORT and _has_sure_twin(decision, transaction):
            return ReversalReason.DUPLICATE
        detail = f"{rivals[0].id} succeeded too, and it is not safe to reverse either without a person."
        decision.open_case_once(transaction, CaseReason.PAID_TWICE, detail)
        return None
    if (
        late
        and decision.policy.of(transaction).reverse_late_success
        and transaction.origin is not Origin.IMPORT
    ):
        return ReversalReason.LATE
    return None


def _has_sure_twin(decision: Decision, transaction: Transaction) -> bool:
    """Rule 12: an operator's word never reverses another attempt. Nor does a doubtful or unequal success."""
    return any(
        other.stands
        and other.decided_by is not Source.OPERATOR
        and not other.progress.contested
        and (other.amount_minor, other.currency) == (transaction.amount_minor, transaction.currency)
        for other in decision.payment.others(transaction)
    )


def _lost_its_twin(decision: Decision, transaction: Transaction) -> bool:
    """Reversing a duplicate whose twin has since been undone would leave the payment unpaid."""
    progress = transaction.progress
    return (
        progress.reversal is ReversalReason.DUPLICATE
        and transaction.state is State.SUCCESS
        and not decision.payment.cancelled_at
        and not _has_sure_twin(decision, transaction)
    )


def _commit(decision: Decision, transaction: Transaction, reason: ReversalReason) -> None:
    if transaction.kind is not Kind.CHARGE or not decision.policy.of(transaction).has_reversal:
        detail = (
            f"It should be reversed ({reason}), but {transaction.provider} cannot undo a {transaction.kind}."
        )
        decision.open_case_once(transaction, CaseReason.REVERSAL_IMPOSSIBLE, detail)
        return
    transaction.progress.reversal, transaction.progress.reversal_committed_at = reason, decision.now
    decision.note(transaction, Action.PLANNED, f"reversal ({reason})")


def _withdraw(decision: Decision, transaction: Transaction, reason: str) -> None:
    progress = transaction.progress
    progress.reversal = progress.reversal_committed_at = progress.reverse_at = None
    # The gateway's last word from us may be "reversing", so the success must be announced afresh.
    progress.reversal_withheld = progress.announced_success = False
    progress.reversal_refused = progress.reversal_accepted = False
    decision.note(transaction, Action.WITHDRAWN, f"no reversal: {reason}")


def _withhold(decision: Decision, transaction: Transaction) -> datetime:
    progress = transaction.progress
    progress.reverse_at = None
    if not progress.reversal_withheld:
        progress.reversal_withheld = True
        decision.note(transaction, Action.OBSERVED, f"would reverse ({progress.reversal})")
        detail = f"The reversal ({progress.reversal}) goes out when {transaction.provider} is made active."
        decision.open_case(transaction, CaseReason.REVERSAL_WITHHELD, detail)
    return decision.now + MODE_POLL


def _missed_deadline(decision: Decision, transaction: Transaction) -> bool:
    within, progress = decision.policy.of(transaction).give_up_within, transaction.progress
    if not transaction.is_open or progress.reversal_accepted or within is None:
        return False
    if decision.now < transaction.sent_at + within:
        return False
    progress.reverse_at = None
    if not progress.reversals_sent:
        _withdraw(decision, transaction, "the deadline has passed")
    detail = "The deadline for giving it up by reversal has passed, and it is still unknown."
    decision.open_case_once(transaction, CaseReason.REVERSAL_IMPOSSIBLE, detail)
    return True


def _is_tracked(transaction: Transaction) -> bool:
    progress = transaction.progress
    return (
        progress.reversal is not None
        and not progress.reversal_refused
        and transaction.state not in (State.FAILED, State.REVERSED)
    )


def _check_later(decision: Decision, transaction: Transaction) -> None:
    progress = transaction.progress
    # Starting at the second delay keeps a failing reversal from being repeated at once.
    progress.reversal_checks += 1
    wait = schedule.backoff(decision.policy.of(transaction), transaction, progress.reversal_checks)
    _check_at(decision, transaction, decision.now + wait)


def _check_at(decision: Decision, transaction: Transaction, at: datetime) -> None:
    """Where there is no inquiry, repeating the reversal under its key is the only way to ask."""
    progress = transaction.progress
    if decision.policy.of(transaction).has_inquiry:
        progress.extra_inquiry_at = at
    else:
        progress.reverse_at = None if progress.reversal_accepted else at
