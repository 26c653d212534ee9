"""What answers say of the money. It is worked out apart from the rules, to judge adapters alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...domain.evidence import Answer, Status


@dataclass(frozen=True)
class Told:
    # Taken or held, less all that went back.
    standing_minor: int
    is_held: bool
    is_disputed: bool
    was_taken_back: bool


def flattened(answers: Iterable[Answer]) -> Iterator[Answer]:
    for answer in answers:
        yield answer
        yield from answer.others


def told(answers: Iterable[Answer], asked_minor: int) -> Told:
    """Of one execution, from answers in the order that they were given."""
    approved, paid, total_back = asked_minor, None, 0
    captures: dict[str, int] = {}
    returns: dict[str, int] = {}
    is_held = is_disputed = was_taken_back = False
    for answer in flattened(answers):
        amount, movement = answer.amount_minor, answer.movement_id
        is_disputed = is_disputed if answer.disputed is None else answer.disputed
        if answer.status not in (Status.SUCCESS, Status.REVERSED, Status.RETURNED):
            continue
        is_success = answer.status is Status.SUCCESS
        was_taken_back |= answer.status is Status.RETURNED and not answer.undone
        paid = paid if answer.paid_minor is None else answer.paid_minor
        if is_success and answer.captured is not None:
            is_held = not answer.captured
        if answer.returned_minor is not None:
            approved, total_back = amount or approved, max(total_back, answer.returned_minor)
        elif movement and not (is_success and answer.disputed is not None):
            moved = 0 if answer.undone else approved if amount is None else amount
            (captures if is_success else returns)[movement] = moved
        elif is_success:
            approved = amount or approved
        else:
            total_back = max(total_back, approved if amount is None else amount)
    captured = sum(captures.values())
    taken = captured or (approved if paid is None else paid)
    standing = max(taken - max(total_back, sum(returns.values())), 0)
    return Told(standing, is_held and not captured, is_disputed, was_taken_back)
