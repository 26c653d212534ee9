"""Rules 9 and 12: a new, linked attempt through another provider."""

from . import attempts
from .cases import CaseReason
from .decision import Action, Decision
from .machines import InquiryPhase, ReversalReason
from .model import DeclineClass, Kind, Origin, Source, State, Transaction
from .policy import Mode


def after_failure(decision: Decision, failed: Transaction) -> None:
    if failed.origin is Origin.COMPENSATION and not decision.payment.cancelled_at and not _is_paid(decision):
        detail = (
            f"The compensation of {failed.previous_transaction_id} ended {failed.state}, code {failed.code}."
        )
        decision.open_case(failed, CaseReason.COMPENSATION_FAILED, detail)
    if not failed.sealed_alternates or not is_safely_closed(decision, failed):
        return
    policy = decision.policy.of(failed)
    provider = _choose_provider(decision, failed)
    if provider is None or decision.now >= decision.payment.attempts[0].sent_at + policy.resend_within:
        return
    request = attempts.follow_up(failed, Origin.COMPENSATION)
    if reason := attempts.refusal(decision, request):
        decision.note(failed, Action.WITHDRAWN, f"no compensation: {reason}")
    elif Mode.OBSERVE in (policy.mode, decision.policy.providers[provider].mode):
        decision.note(failed, Action.OBSERVED, f"would compensate through {provider}")
    else:
        request.sealed_alternates = dict(failed.sealed_alternates)
        request.sealed_request = request.sealed_alternates.pop(provider)
        attempts.open_attempt(decision, request, provider)


def is_safely_closed(decision: Decision, failed: Transaction) -> bool:
    """Whether we may pay again by ourselves on the strength of this failure."""
    reversing = failed.reversing
    gave_up = failed.state is State.REVERSED and reversing and reversing.reason is ReversalReason.GIVE_UP
    if not (failed.decline_class is DeclineClass.SOFT or (gave_up and reversing and reversing.sent)):
        return False
    # Rule 14. And reconciliation only updates records.
    if failed.is_operation or failed.decided_by is Source.SETTLEMENT:
        return False
    is_guess = failed.has_no_record or failed.decided_by is Source.OPERATOR
    if failed.inquiring.phase is InquiryPhase.RECHECKING and not is_guess:
        # The provider itself says that it may yet succeed.
        return False
    return not any(
        each.contested or (each.decided_by is Source.OPERATOR and each.kind is not Kind.CHARGE)
        for each in decision.payment.attempts
    )


def _choose_provider(decision: Decision, failed: Transaction) -> str | None:
    """The healthiest that is untried and has a request of its own; the configured order breaks ties."""
    providers, tried = decision.policy.providers, {each.provider for each in decision.payment.transactions}
    candidates = [
        name
        for name in decision.policy.of(failed).compensate_with
        if name in (failed.sealed_alternates or ())
        and name not in tried
        and providers[name].mode is not Mode.PAUSED
        and providers[name].serves(failed.merchant_id)
    ]
    return max(candidates, key=lambda name: providers[name].health, default=None)


def _is_paid(decision: Decision) -> bool:
    return any(each.stands for each in decision.payment.attempts)
