"""Virtual accounts at Toss and PortOne, which the customer pays by a deposit that the bank can withdraw."""

from datetime import datetime, timedelta

from ..domain.evidence import Answer, Status
from ..domain.model import DeclineClass, State
from .facts import TransactionFacts

# No webhook tells of an expiry, so a slow poll needs this long to see it before it is overdue.
_NOTICED_WITHIN = timedelta(days=1)


def awaited_deposit(
    charge: TransactionFacts, reference: str, code: str, due_at: datetime | None, *, has_expired: bool
) -> Answer:
    """The account is empty. It looks the same before a deposit, after its withdrawal, and once expired."""
    if charge.state is State.SUCCESS:
        return Answer(Status.RETURNED, provider_reference=reference, code=code)
    if has_expired:
        return never_deposited(charge, reference, "EXPIRED")
    within = (due_at + _NOTICED_WITHIN - charge.sent_at).total_seconds() if due_at else None
    return Answer(Status.PROCESSING, provider_reference=reference, code=code, expected_within_seconds=within)


def never_deposited(charge: TransactionFacts, reference: str, code: str) -> Answer:
    if charge.is_being_reversed:
        return Answer(Status.REVERSED, provider_reference=reference, code=code)
    return Answer(Status.FAILED, None, None, reference, code, DeclineClass.CUSTOMER_ACTION)


def redeposits(charge: TransactionFacts, reference: str) -> list[Answer]:
    """The movements of a funded account: if we hold the charge as reversed, it has been paid again."""
    undone = Answer(Status.RETURNED, provider_reference=reference, undone=True)
    return [undone] if charge.state is State.REVERSED else []
