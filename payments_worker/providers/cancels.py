"""Refunds at Toss and PortOne, where a cancel has no field for our reference: it goes in the reason."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..domain.evidence import Answer, Status, no_answer
from ..domain.model import DeclineClass
from .facts import TransactionFacts

REVERSAL_REASON = "Reversed after a timeout"

_MARK = re.compile(r"\[ref:(.+)\]\Z", re.DOTALL)


class Cancel(NamedTuple):
    id: str
    reason: str
    status: Status
    amount_minor: int
    currency: str


def marked(reason: str | None, refund: TransactionFacts) -> str:
    """The reason, ending in the refund's reference and no other."""
    if reason and reference_in(reason) == refund.id:
        return reason
    return f"{_MARK.sub('', reason or '').rstrip()} [ref:{refund.id}]".lstrip()


def reference_in(reason: str) -> str | None:
    return match[1] if (match := _MARK.search(reason)) else None


def refund_answer(refund: TransactionFacts, cancels: Sequence[Cancel]) -> Answer:
    """What a payment's cancels say of one refund."""
    ours = [cancel for cancel in cancels if reference_in(cancel.reason) == refund.id]
    standing = [cancel for cancel in ours if cancel.status is not Status.FAILED]
    if len(standing) > 1:
        return no_answer("several cancels carry this reference")
    if ours:
        return cancel_answer((standing or ours)[0])
    if any(each.amount_minor == refund.amount_minor and not reference_in(each.reason) for each in cancels):
        return no_answer("a cancel of this amount has no [ref:ID] in its reason, so it may be this refund")
    return Answer(Status.NOT_FOUND)


def cancel_answer(cancel: Cancel) -> Answer:
    if cancel.status is Status.FAILED:
        return refund_refused(None, cancel.id)
    return Answer(cancel.status, cancel.amount_minor, cancel.currency, cancel.id)


def refund_refused(code: str | None, provider_reference: str | None = None) -> Answer:
    # Hard, because no other provider can return what this one charged.
    return Answer(
        Status.FAILED, code=code, decline_class=DeclineClass.HARD, provider_reference=provider_reference
    )
