"""Answers about what follows a charge: money that goes back, disputes, and operations that are refused."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ..domain.evidence import Answer, Status
from ..domain.model import DeclineClass


def after_returns(success: Answer, returns: Sequence[Answer], *, is_emptied: bool = False) -> Answer:
    """A success, with all the REVERSED and RETURNED movements that the provider lists for it.

    `is_emptied` is the provider's word that nothing is left, which discounts can hide from the sum.
    """
    paid_minor = success.paid_minor or success.amount_minor or 0
    standing = [each for each in returns if not each.undone]
    moved_minor = sum(each.amount_minor or 0 for each in standing)
    returned_minor = paid_minor if is_emptied else min(moved_minor, paid_minor)
    answer = replace(success, returned_minor=returned_minor or None, others=(*success.others, *returns))
    if returned_minor and returned_minor == paid_minor:
        is_taken_back = any(each.status is Status.RETURNED for each in standing)
        status = Status.RETURNED if is_taken_back else Status.REVERSED
        return replace(answer, status=status, disputed=None, movement_id=None)
    return answer


def after_disputes(success: Answer, is_open: Mapping[str, bool]) -> Answer:
    """A success, with each of its disputes by id. An open one goes first, so nothing is built on it."""
    disputes = [
        replace(success, disputed=is_open[each], movement_id=each)
        for each in sorted(is_open, key=lambda each: not is_open[each])
    ]
    return replace(disputes[0], others=tuple(disputes[1:])) if disputes else success


def as_separate(answer: Answer) -> Answer:
    """For a provider whose every id of a charge is a payment of its own, which `reverse` can address."""
    others = tuple(map(as_separate, answer.others))
    return replace(answer, separate=answer.provider_reference is not None, others=others)


def operation_refused(
    code: str | None, provider_reference: str | None = None, movement_id: str | None = None
) -> Answer:
    # Hard, because no other provider can capture or return what this one charged.
    return Answer(
        Status.FAILED,
        code=code,
        decline_class=DeclineClass.HARD,
        provider_reference=provider_reference,
        movement_id=movement_id,
    )
