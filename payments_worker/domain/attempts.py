"""Rule 9: the one gate through which attempts are opened, for checkout, compensation and renewals."""

from datetime import datetime, timedelta
from hashlib import sha256

from . import sends
from .commands import OpenAttempt
from .decision import Action, Decision, Outcome
from .model import (
    OPERATIONS,
    TRANSACTIONS_MAX,
    DeclineClass,
    Origin,
    Payment,
    PaymentState,
    Source,
    State,
    Transaction,
)
from .payment_state import attempts_on, derive_state, was_paid_and_given_back
from .policy import MethodUse, Mode, Policy, ProviderPolicy


def open_for_checkout(decision: Decision, request: OpenAttempt) -> None:
    for known in decision.payment.transactions:
        if request.opening_key and known.opening_key == request.opening_key:
            _replay(decision, request, known)
            return
    if reason := refusal(decision, request):
        decision.answer(Outcome.REFUSED, reason)
    elif provider := request.provider or _choose_provider(decision, request.merchant_id):
        decision.reply.transaction = open_attempt(decision, request, provider)
    else:
        decision.answer(Outcome.REFUSED, "no provider is taking new attempts; name one")


def _replay(decision: Decision, request: OpenAttempt, known: Transaction) -> None:
    """The same attempt again means "send", so it is given only while that is still safe."""
    if not _asks_for(request, known):
        decision.answer(Outcome.CONFLICT, "this Idempotency-Key was used for an attempt with other details")
    elif known.state is not State.PENDING:
        decision.answer(
            Outcome.REFUSED, f"this Idempotency-Key's attempt, {known.id}, is {known.state} by now"
        )
    elif not sends.is_only_chance(decision, known):
        decision.answer(
            Outcome.REFUSED, "the payment is cancelled, or has another attempt that is open or paid"
        )
    else:
        decision.answer(Outcome.REPEATED)
        decision.reply.transaction = known


def refusal(decision: Decision, request: OpenAttempt) -> str | None:
    """Why the attempt may not be opened, if it may not."""
    payment, attempts = decision.payment, decision.payment.attempts
    if attempts and attempts[0].is_operation and request.kind not in OPERATIONS:
        attempts, payment = [], Payment(id=payment.id, cancelled_at=payment.cancelled_at)
    state = derive_state(payment, decision.policy.attempt_budget)
    if state is PaymentState.CANCELLED:
        return "the payment is cancelled"
    if attempts and request.kind in OPERATIONS and attempts[0].kind is not request.kind:
        return f"the payment is a {attempts[0].kind}; a {request.kind} needs a payment id of its own"
    if state is PaymentState.AUTHORISED or any(map(was_paid_and_given_back, attempts)):
        return "an attempt has already succeeded"
    if state in (PaymentState.BLOCKED, PaymentState.ATTEMPTING):
        return "another attempt has no outcome yet"
    for first in attempts[:1]:
        if any(
            getattr(first, name) != getattr(request, name) for name in ("amount_minor", "currency", "kind")
        ):
            return f"the payment is a {first.kind} of {first.amount_minor} {first.currency} (minor units)"
    if len(decision.payment.transactions) >= TRANSACTIONS_MAX:
        return f"a payment has at most {TRANSACTIONS_MAX} transactions"
    return None if request.kind in OPERATIONS else _method_refusal(decision, payment, request, state)


def _method_refusal(
    decision: Decision, payment: Payment, request: OpenAttempt, state: PaymentState
) -> str | None:
    earlier = attempts_on(payment, request.method_fingerprint)
    use = decision.method_use(request.merchant_id, request.method_fingerprint)
    if use.declined_hard or any(each.decline_class is DeclineClass.HARD for each in earlier):
        return "this payment method was declined for good; ask for another"
    if request.origin is not Origin.RENEWAL and earlier:
        spent = len(earlier) >= decision.policy.attempt_budget
        if spent or (state is PaymentState.FAILED and earlier[-1] is payment.attempts[-1]):
            return "this payment method has no attempts left; ask for another"
    advised = [each.retry_not_before for each in earlier]
    waits = [at for at in (*advised, use.retry_not_before) if at]
    if waits and decision.now < max(waits):
        return f"the issuer asks for no new attempt before {max(waits):%Y-%m-%dT%H:%M:%SZ}"
    if request.origin is not Origin.CHECKOUT and scheme_limit_ends_at(decision.policy, use, decision.now):
        return "the card schemes' limit on repeated attempts is reached"
    return None


def scheme_limit_ends_at(policy: Policy, use: MethodUse, now: datetime) -> datetime | None:
    limits = ((policy.method_limit_per_day, 1), (policy.method_limit_per_30_days, 30))
    ends = [
        use.unpaid_at[-most] + timedelta(days=days) for most, days in limits if len(use.unpaid_at) >= most
    ]
    return max(ends) if ends and max(ends) > now else None


def open_attempt(decision: Decision, request: OpenAttempt, provider: str) -> Transaction:
    """Call only when there is no `refusal`."""
    payment = decision.payment
    reference, key = _derive_names(payment, decision.policy.providers[provider])
    for earlier in payment.transactions:
        earlier.renew_at = None
    transaction = payment.add(
        reference,
        decision.now,
        provider=provider,
        idempotency_key=key,
        key_is_known=True,
        opening_key=request.opening_key,
        **{name: getattr(request, name) for name in _COPIED_FIELDS},
    )
    by_gateway = request.origin is Origin.CHECKOUT
    if not by_gateway:
        sends.plan(transaction, decision.now)
    reason = f"{request.origin} through {provider}"
    decision.note(transaction, Action.OPENED, reason, Source.GATEWAY if by_gateway else Source.WORKER)
    return transaction


_COPIED_FIELDS = (
    "kind",
    "amount_minor",
    "currency",
    "origin",
    "method_fingerprint",
    "merchant_id",
    "order_id",
    "original_transaction_id",
    "previous_transaction_id",
    "renewal",
    "lookup",
    "metadata",
    "traceparent",
    "sealed_request",
    "sealed_alternates",
)


def follow_up(failed: Transaction, origin: Origin, lookup_keys: tuple[str, ...] = ()) -> OpenAttempt:
    """The attempt that we would make after this one. Rule 19: of `lookup` it gets only these keys."""
    fields = {name: getattr(failed, name) for name in _COPIED_FIELDS}
    lookup = {key: value for key, value in (failed.lookup or {}).items() if key in lookup_keys}
    fields |= {"origin": origin, "previous_transaction_id": failed.id, "lookup": lookup or None}
    return OpenAttempt(payment_id=failed.payment_id, **fields)


def _asks_for(request: OpenAttempt, known: Transaction) -> bool:
    names = ("amount_minor", "currency", "method_fingerprint", "kind")
    same = all(getattr(request, name) == getattr(known, name) for name in names)
    return same and request.provider in (None, known.provider)


def _derive_names(payment: Payment, policy: ProviderPolicy) -> tuple[str, str]:
    """The transaction id and idempotency key: PAYMENT:N, or a digest where the provider forbids that."""
    digest = sha256(payment.id.encode()).hexdigest()[:32]
    taken = {name for each in payment.transactions for name in (each.id, each.idempotency_key)}

    def spellings(number: int) -> tuple[str, str, str]:
        return f"{payment.id}:{number}", f"pw-{digest}-{number}", f"pw{digest[:27]}{number:03}"

    number = len(payment.transactions) + 1
    while taken.intersection(spellings(number)):
        number += 1
    names = spellings(number)
    return (
        next(filter(policy.legal_reference.fullmatch, names), names[-1]),
        next(filter(policy.legal_key.fullmatch, names), names[-1]),
    )


def _choose_provider(decision: Decision, merchant_id: str | None) -> str | None:
    """By traffic share, among the untried if there are any. The payment id stands in for a random number."""
    usable = {
        name: policy
        for name, policy in decision.policy.providers.items()
        if policy.mode is not Mode.PAUSED and policy.weight and policy.serves(merchant_id)
    }
    tried = {each.provider for each in decision.payment.transactions}
    candidates = {name: policy for name, policy in usable.items() if name not in tried} or usable
    shares = traffic_shares(candidates)
    point = int.from_bytes(sha256(decision.payment.id.encode()).digest()[:4]) / 2**32
    for name, share in shares.items():
        point -= share
        if point < 0:
            return name
    return max(shares, key=shares.__getitem__, default=None)


def traffic_shares(providers: dict[str, ProviderPolicy]) -> dict[str, float]:
    """Each provider's part of new attempts. When all are sick, some must still be tried."""
    weights = {name: 0 if each.mode is Mode.PAUSED else each.weight for name, each in providers.items()}
    healthy = {name: weight * providers[name].health for name, weight in weights.items()}
    shares = healthy if any(healthy.values()) else weights
    total = sum(shares.values()) or 1
    return {name: share / total for name, share in shares.items()}
