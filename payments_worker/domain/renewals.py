"""A renewal has no customer waiting, so its soft declines are tried again over days."""

from datetime import datetime, timedelta

from . import attempts, sends
from .compensation import is_safely_closed
from .decision import Action, Decision
from .model import DeclineClass, Origin, Transaction
from .policy import POLL, Mode


def after_failure(decision: Decision, failed: Transaction) -> None:
    transactions, delays = decision.payment.attempts, decision.policy.renewal_delays
    if not (failed.renewal and failed.sealed_request) or failed is not transactions[-1]:
        return
    if len(transactions) > len(delays) or not is_safely_closed(decision, failed):
        return
    delay = timedelta(
        seconds=decision.policy.merchant_delay_seconds(failed.merchant_id) if failed.merchant_id else 0
    )
    renew_at = (failed.retry_not_before or decision.now + delays[len(transactions) - 1]) + delay
    failed.renew_at = renew_at
    decision.note(failed, Action.PLANNED, f"renewal at {renew_at:%Y-%m-%dT%H:%M:%SZ}")


def renew(decision: Decision, failed: Transaction) -> datetime | None:
    if failed.renew_at is None:
        return None
    if decision.payment.cancelled_at or any(each.stands for each in decision.payment.attempts):
        failed.renew_at = None
        return None
    if decision.now < failed.renew_at:
        return failed.renew_at
    if wait_until := _must_wait_until(decision, failed):
        failed.renew_at = wait_until
        return wait_until

    if not (
        decision.policy.of(failed).serves(failed.merchant_id) and sends.can_read_request(decision, failed)
    ):
        return decision.now + POLL
    failed.renew_at = None
    policy = decision.policy.of(failed)
    request = attempts.follow_up(failed, Origin.RENEWAL, policy.shared_lookup_keys)
    reason = attempts.refusal(decision, request)
    if policy.new_attempts_lack:
        reason = f"{failed.provider} could not be asked about a new attempt: {policy.new_attempts_lack}"
    if decision.method_use(failed.merchant_id, failed.method_fingerprint).declined_hard:
        failed.decline_class = DeclineClass.HARD
    if reason or not is_safely_closed(decision, failed):
        decision.note(failed, Action.WITHDRAWN, f"no renewal: {reason or 'the failure is in doubt'}")
    elif policy.mode is Mode.OBSERVE:
        decision.note(failed, Action.OBSERVED, "would renew")
    else:
        attempts.open_attempt(decision, request, failed.provider)
    return None


def _must_wait_until(decision: Decision, failed: Transaction) -> datetime | None:
    use = decision.method_use(failed.merchant_id, failed.method_fingerprint)
    if use.declined_hard:
        return None
    if decision.policy.of(failed).mode is Mode.PAUSED or _awaits_an_outcome(decision):
        return decision.now + POLL
    if use.retry_not_before and decision.now < use.retry_not_before:
        return use.retry_not_before
    return attempts.scheme_limit_ends_at(decision.policy, use, decision.now)


def _awaits_an_outcome(decision: Decision) -> bool:
    """Past its horizon, only a person can close an attempt, and a card is not kept waiting for that."""
    return any(
        each.is_open and not decision.policy.of(each).is_forgotten(each, decision.now)
        for each in decision.payment.attempts
    )
