"""Cancels at Toss and PortOne. One call both voids and refunds, and our reference goes in its reason."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..domain.evidence import Answer, Status, no_answer
from ..domain.model import Kind
from .facts import TransactionFacts
from .movements import operation_refused

REVERSAL_REASON = "Reversed after a timeout"
CANCEL_KINDS = (Kind.REFUND, Kind.VOID)

_MARK = re.compile(r"\[ref:(.+)\]\Z", re.DOTALL)


class Cancel(NamedTuple):
    id: str
    reason: str
    status: Status
    amount_minor: int
    currency: str
    payment_reference: str
    is_chargeback: bool = False

    def answer(self, status: Status) -> Answer:
        return Answer(status, self.amount_minor, self.currency, self.payment_reference, movement_id=self.id)


def marked(reason: str | None, operation: TransactionFacts) -> str:
    """The reason, ending in the operation's reference and no other."""
    if reason and reference_in(reason) == operation.id:
        return reason
    return f"{_MARK.sub('', reason or '').rstrip()} [ref:{operation.id}]".lstrip()


def reference_in(reason: str) -> str | None:
    return match[1] if (match := _MARK.search(reason)) else None


def returns_of(cancels: Sequence[Cancel]) -> list[Answer]:
    """What a payment's cancels say of its charge. Only one that has finished has returned anything."""
    return [
        each.answer(Status.RETURNED if each.is_chargeback else Status.REVERSED)
        for each in cancels
        if each.status is Status.SUCCESS
    ]


def operation_answer(operation: TransactionFacts, cancels: Sequence[Cancel]) -> Answer:
    """What a payment's cancels say of one refund or void."""
    ours = [cancel for cancel in cancels if reference_in(cancel.reason) == operation.id]
    if standing := [each.answer(each.status) for each in ours if each.status is not Status.FAILED]:
        first, *others = sorted(standing, key=lambda each: each.status is not Status.SUCCESS)
        return replace(first, others=tuple(others))
    if ours:
        return operation_refused(None, ours[0].payment_reference, ours[0].id)
    unmarked = [each for each in cancels if not (reference_in(each.reason) or each.is_chargeback)]
    if any(each.amount_minor == operation.amount_minor for each in unmarked):
        return no_answer("a cancel of this amount has no [ref:ID] in its reason, so it may be this one")
    return Answer(Status.NOT_FOUND)
