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
    for transaction in payment.attempts:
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
    last = payment.attempts[-1]
    on_method = attempts_on(payment, last.method_fingerprint)
    if last.is_operation or last.taken_back or any(map(was_paid_and_given_back, payment.attempts)):
        return PaymentState.FAILED
    if any(each.decline_class is DeclineClass.HARD for each in on_method):
        return PaymentState.NEEDS_NEW_METHOD
    if last.decline_class is DeclineClass.CUSTOMER_ACTION:
        return PaymentState.AWAITING_CUSTOMER
    if last.state is State.REVERSED and last.reversing is None:
        return PaymentState.FAILED
    may_try_again = last.renew_at if last.renewal else len(on_method) < attempt_budget
    return PaymentState.OPEN if may_try_again else PaymentState.FAILED


def was_paid_and_given_back(transaction: Transaction) -> bool:
    """Then nothing is owed. Money that a bank took back still is."""
    return transaction.state is State.REVERSED and transaction.told.succeeded and not transaction.taken_back


def attempts_on(payment: Payment, fingerprint: str | None) -> list[Transaction]:
    """A report may name no method. Its transaction then counts against the first method named."""
    attempts = payment.attempts
    first = next((each.method_fingerprint for each in attempts if each.method_fingerprint), None)
    return [each for each in attempts if (each.method_fingerprint or first) == (fingerprint or first)]


def next_action(payment: Payment) -> str:
    """What the gateway should do."""
    attempts = payment.attempts
    if any(each.renew_at for each in attempts):
        return "wait"
    if payment.state is PaymentState.FAILED and any(
        each.is_operation or was_paid_and_given_back(each) for each in attempts
    ):
        return "none"
    return _NEXT_ACTIONS[payment.state]
