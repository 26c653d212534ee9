"""Rule 14: what a capture, void or refund means for the books of its charge."""

from msgspec.structs import replace

from .decision import Decision
from .evidence import Answer, Evidence, Status
from .model import Kind, Source, State, Transaction


def in_own_books(answer: Answer) -> Answer:
    """What is one movement of the charge is the operation's own execution, and two of them are a double."""
    others = tuple(map(in_own_books, answer.others))
    is_outcome = answer.status in (Status.PROCESSING, Status.FAILED, Status.SUCCESS)
    if answer.movement_id and is_outcome and not answer.undone and answer.disputed is None:
        return replace(answer, provider_reference=answer.movement_id, movement_id=None, others=others)
    return replace(answer, others=others)


def tell_charge(decision: Decision, before: Transaction, operation: Transaction) -> None:
    """The charge is another payment, so this goes to it as evidence, which waits if we do not have it yet."""
    moved, moved_before = _moved(operation), _moved(before)
    if moved == moved_before or not operation.is_operation or not operation.original_transaction_id:
        return
    taken, given_back = moved
    own = {
        "currency": operation.currency,
        "movement_id": operation.id,
        "reason": f"{operation.kind} {operation.id}",
    }
    answer = Answer(Status.REVERSED, given_back, **own)  # type: ignore[arg-type]
    if operation.kind is Kind.CAPTURE:
        answer = Answer(Status.SUCCESS, taken, others=(answer,), **own)  # type: ignore[arg-type]
    elif operation.kind is Kind.VOID:
        answer.captured = False
    answer.undone = taken < moved_before[0] or given_back < moved_before[1]
    decision.for_charges.append(
        Evidence(
            operation.original_transaction_id, Source.OPERATION, answer, operation.provider, kind=Kind.CHARGE
        )
    )


def _moved(operation: Transaction) -> tuple[int, int]:
    """What it has taken from the customer, and what it has given back."""
    if operation.state not in (State.SUCCESS, State.REVERSED):
        return 0, 0
    if operation.kind is Kind.CAPTURE:
        return operation.paid_minor, operation.returned_minor
    return 0, operation.paid_minor - operation.returned_minor
