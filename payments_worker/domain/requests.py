"""Stored requests: how long they are kept, and what a new attempt may take from one."""

from datetime import datetime
from typing import Any

from .decision import Decision
from .model import Payment, State, Transaction
from .sends import OUR_ATTEMPTS, resend_until


def erase(decision: Decision, transaction: Transaction) -> datetime | None:
    """A stored request lives only while it can still be sent."""
    if not (transaction.sealed_request or transaction.sealed_alternates):
        return None
    policy = decision.policy.of(transaction)
    window_ends_at = transaction.sent_at + policy.resend_within
    pending = transaction.state is State.PENDING
    in_window = transaction.is_open and decision.now < window_ends_at and not decision.payment.cancelled_at
    if transaction.is_operation or not (pending or in_window):
        transaction.sealed_alternates = None
    horizon = transaction.sent_at + policy.lookup_horizon
    may_renew = (
        transaction.renewal
        and transaction.is_open
        and decision.now < horizon
        and len(decision.payment.transactions) <= len(decision.policy.renewal_delays)
        and not decision.payment.cancelled_at
    )
    until = resend_until(decision, transaction) if in_window and transaction.sealed_request else None
    may_resend = until is not None and decision.now < until
    # The hook's report may yet give the key that a polled row lacked.
    may_learn_key = in_window and not transaction.key_is_known and not transaction.reported
    # The worker reads the request from the decision that commits its intent.
    about_to_send = any(each.call and each.transaction is transaction for each in decision.replies)
    if not (pending or may_resend or may_learn_key or may_renew or transaction.renew_at or about_to_send):
        transaction.sealed_request = None
    if may_resend:
        return until
    if in_window and (transaction.sealed_request or transaction.sealed_alternates):
        return window_ends_at
    return horizon if may_renew and transaction.sealed_request else None


def renamed(request: dict[str, Any], payment: Payment, transaction: Transaction) -> dict[str, Any]:
    """Rule 19. The gateway wrote it for its own attempt, whose id and key may stand anywhere in it."""
    if transaction.origin not in OUR_ATTEMPTS:
        return request
    earlier = payment.transactions[: transaction.attempt - 1]
    names = {each.idempotency_key: transaction.idempotency_key for each in earlier}
    names |= {each.id: transaction.id for each in earlier}
    # These also name what the attempts share, and a short number may be anything, such as an amount.
    shared = (payment.id, transaction.order_id, transaction.merchant_id)
    names = {
        old: new for old, new in names.items() if old not in shared and not (old.isdigit() and len(old) < 9)
    }

    def rename(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: rename(each) for key, each in value.items()}
        if isinstance(value, list):
            return [rename(each) for each in value]
        return names.get(value, value) if isinstance(value, str) else value

    return {key: rename(value) for key, value in request.items()}
