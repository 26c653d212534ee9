"""At a provider with merchants' own accounts, a merchant who has none waits."""

from datetime import datetime

from . import work
from .cases import CaseReason
from .decision import Decision
from .model import State, Transaction
from .policy import POLL


def await_account(decision: Decision, transaction: Transaction) -> datetime | None:
    """A standing rule. While its case has a cause, no call is due, so no inquiry or send is spent."""
    why_not = decision.policy.of(transaction).why_no_account
    if why_not and _needs_provider(decision, transaction) and (lack := why_not(transaction.merchant_id)):
        decision.open_case_once(transaction, CaseReason.NO_ACCOUNT, f"No call is made, as {lack}.")
        return decision.now + POLL
    decision.end_condition(transaction, CaseReason.NO_ACCOUNT, "It no longer waits for an account.")
    return None


def _needs_provider(decision: Decision, transaction: Transaction) -> bool:
    """An attempt that the gateway is still sending needs nothing of us."""
    is_unknown = transaction.is_open and transaction.state is not State.PENDING
    return (
        is_unknown
        or work.is_due(transaction.renew_at, decision.now)
        or bool(work.planned_call_at(transaction))
    )
