"""What a transaction's state and amount leave unsaid, in the words that every interface uses."""

from ...domain.events import TransactionData
from ...domain.machines import Hold, InquiryPhase
from ...domain.model import Kind, State, Transaction
from ...domain.money import format_money
from ...domain.work import held_by

_PAID = {Kind.CAPTURE: "taken", Kind.REFUND: "refunded", Kind.VOID: "released", Kind.TRANSFER: "sent"}
_HOLDS = {
    Hold.BLIND: "look-up is blind",
    Hold.NO_CONTROL: "look-up is unproven",
    Hold.BRAKE: "held by the brake",
}


def amounts(of: Transaction | TransactionData) -> str | None:
    """The money that has moved, such as "49.90 EUR taken, 1.00 EUR returned"."""
    is_hold = of.captured is False
    # Some providers never say whether they have captured it.
    paid = _PAID.get(of.kind, "taken" if of.captured else "paid")
    parts = [
        (of.paid_minor, "held" if is_hold else paid),
        (of.returned_minor, "released" if is_hold else "returned"),
    ]
    return ", ".join(f"{format_money(minor, of.currency)} {word}" for minor, word in parts if minor) or None


def remarks(transaction: Transaction) -> list[str]:
    held, is_success = held_by(transaction), transaction.state is State.SUCCESS
    said = {
        "contested": transaction.contested,
        "pending": transaction.is_open and transaction.inquiring.phase is InquiryPhase.PENDING,
        "focused": transaction.is_open and transaction.focused,
        "not captured": is_success and transaction.captured is False,
        "partly returned": is_success and transaction.returned_minor,
        "taken back": transaction.taken_back,
        "to be reversed": is_success and not transaction.stands,
    }
    return [word for word, holds in said.items() if holds] + (
        [_HOLDS[held.hold]] if held and held.hold in _HOLDS else []
    )
