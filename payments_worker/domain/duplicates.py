"""Rule 16: when a success is surely a duplicate."""

from datetime import timedelta

from .books.balance import Balance, balance_of
from .books.entries import Movement
from .books.executions import Execution
from .decision import Decision
from .model import Origin, Payment, Source, Transaction

# A confirmation older than this is no longer "just now".
CONFIRMED_FOR = timedelta(minutes=5)
# What programs write for an id that they do not have.
_NO_IDS = frozenset({"none", "null", "nil", "undefined", "nan", "0", "-", "n/a", "[object object]"})


def sure_twin(decision: Decision, transaction: Transaction) -> Transaction | None:
    """The success that we would keep."""
    others = decision.payment.others(transaction)
    return next((each for each in others if each.stands and not doubt(decision, transaction, each)), None)


def doubt(decision: Decision, extra: Transaction, kept: Transaction) -> str | None:
    """Why the one may not be reversed as a duplicate of the other, if it may not."""
    if mixed := _difference(decision.payment, extra, kept):
        return mixed
    if (extra.kind, extra.amount_minor, extra.currency) != (kept.kind, kept.amount_minor, kept.currency):
        return "they are for different amounts"
    is_named = extra.provider_reference is not None and extra.provider == kept.provider
    if is_named and extra.provider_reference == kept.provider_reference:
        return "the provider gives both the same id, so they may be one payment"
    if extra.origin is Origin.IMPORT:
        return "this one is from an imported backlog"
    # Rule 12: an operator's word never reverses another attempt.
    if kept.decided_by in (Source.OPERATOR, Source.OPERATION):
        return "the provider itself has not said that the other succeeded"
    if kept.contested:
        return "the other is contested"
    if extra.contested and (not extra.reversing or balance_of(extra).doubt is Movement.DISPUTED):
        return "this one is contested"
    if kept.paid_minor - kept.returned_minor < extra.paid_minor - extra.returned_minor:
        return "less is left of the other"
    if kept.captured is False and extra.captured is not False:
        return "the other is only held"
    return "the other is too old to be confirmed" if _is_forgotten(decision, kept) else None


def extra_execution(decision: Decision, transaction: Transaction, balance: Balance) -> Execution | None:
    """Of several under one reference: one that the adapter vouches for and can address."""
    standing = balance.standing
    if len(standing) < 2 or len(standing) != balance.times_paid or balance.wrong or balance.doubt:
        return None
    if transaction.origin is Origin.IMPORT or _is_forgotten(decision, transaction):
        return None
    kept, extra = standing[0], standing[-1]
    returned = sum(each.returned_minor for each in balance.executions)
    is_whole = not kept.returned_minor and returned == balance.returned_minor
    is_equal = kept.paid_minor == extra.paid_minor and (kept.captured is not False or extra.captured is False)
    return extra if kept.separate and extra.separate and is_whole and is_equal else None


def names_several_payments(payment: Payment) -> str | None:
    """How its transactions show that the gateway has used its id for more than one thing, if they do."""
    attempts = payment.attempts
    if len(attempts) > 1 and payment.id.strip().lower() in _NO_IDS:
        return f'"{payment.id}" is no real payment id'
    for name, what in (("merchant_id", "merchants"), ("order_id", "orders")):
        if len({getattr(each, name) for each in attempts} - {None}) > 1:
            return f"they are for different {what}"
    return None


def _difference(payment: Payment, one: Transaction, other: Transaction) -> str | None:
    return names_several_payments(Payment(id=payment.id, transactions=[one, other]))


def _is_forgotten(decision: Decision, transaction: Transaction) -> bool:
    policy = decision.policy.of(transaction)
    return policy.has_inquiry and policy.is_forgotten(transaction, decision.now)
