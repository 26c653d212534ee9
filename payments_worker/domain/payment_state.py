"""A payment's state, derived from its transactions."""

from .model import DeclineClass, Payment, PaymentState, State, Transaction

_NEXT_ACTIONS = {
    PaymentState.OPEN: "attempt",
    PaymentState.ATTEMPTING: "wait",
    PaymentState.BLOCKED: "wait",
    PaymentState.AUTHORISED: "none",
    PaymentState.CANCELLED: "none",
    PaymentState.AWAITING_CUSTOMER: "ask_customer",
    PaymentState.NEEDS_NEW_METHOD: "ask_for_new_method",
    PaymentState.FAILED: "ask_for_new_method",
}


def derive_state(payment: Payment, attempt_budget: int) -> PaymentState:
    """A success wins over everything, and an unknown blocks everything, before any decline is read."""
    states = []
    for transaction in payment.transactions:
        if transaction.stands:
            return PaymentState.AUTHORISED
        states.append(transaction.state)
    if payment.cancelled_at:
        return PaymentState.CANCELLED
    # A success that is left here is being reversed, and the money has not come back yet.
    if State.TIMEOUT in states or State.PROCESSING in states or State.SUCCESS in states:
        return PaymentState.BLOCKED
    if State.PENDING in states:
        return PaymentState.ATTEMPTING
    return _after_failure(payment, attempt_budget) if states else PaymentState.OPEN


def _after_failure(payment: Payment, attempt_budget: int) -> PaymentState:
    last = payment.transactions[-1]
    on_method = attempts_on(payment, last.method_fingerprint)
    if any(was_paid_and_returned(each) for each in payment.transactions):
        return PaymentState.FAILED
    if any(each.decline_class is DeclineClass.HARD for each in on_method):
        return PaymentState.NEEDS_NEW_METHOD
    if last.decline_class is DeclineClass.CUSTOMER_ACTION:
        return PaymentState.AWAITING_CUSTOMER
    if last.state is State.REVERSED and last.progress.reversal is None:
        return PaymentState.FAILED
    may_try_again = last.progress.renew_at if last.renewal else len(on_method) < attempt_budget
    return PaymentState.OPEN if may_try_again else PaymentState.FAILED


def was_paid_and_returned(transaction: Transaction) -> bool:
    return transaction.state is State.REVERSED and transaction.progress.announced_success


def attempts_on(payment: Payment, fingerprint: str | None) -> list[Transaction]:
    """A report may name no method. Its transaction then counts against the first method named."""
    named = [each.method_fingerprint for each in payment.transactions if each.method_fingerprint]
    first = named[0] if named else None
    return [
        each for each in payment.transactions if (each.method_fingerprint or first) == (fingerprint or first)
    ]


def next_action(payment: Payment) -> str:
    """What the gateway should do."""
    if any(each.progress.renew_at for each in payment.transactions):
        return "wait"
    if payment.state is PaymentState.FAILED and any(map(was_paid_and_returned, payment.transactions)):
        return "none"
    return _NEXT_ACTIONS[payment.state]
