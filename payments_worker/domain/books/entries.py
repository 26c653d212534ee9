"""The lines of the books."""

from datetime import date
from enum import StrEnum

from msgspec import Struct


class Movement(StrEnum):
    PROCESSING = "processing"
    DECLINED = "declined"
    # Approvals: of money that is only held, that was taken, or of which the provider does not say.
    HELD = "held"
    TAKEN = "taken"
    APPROVED = "approved"
    # Taken out of a hold.
    CAPTURED = "captured"
    # Let go out of a hold.
    RELEASED = "released"
    GIVEN_BACK = "given_back"
    TAKEN_BACK = "taken_back"
    # An earlier movement, or a dispute, has been undone.
    RESTORED = "restored"
    DISPUTED = "disputed"
    # The provider has since called a success failed, or has not confirmed it when asked.
    DENIED = "denied"
    UNCONFIRMED = "unconfirmed"


APPROVALS = frozenset({Movement.HELD, Movement.TAKEN, Movement.APPROVED})
RETURNS = frozenset({Movement.RELEASED, Movement.GIVEN_BACK, Movement.TAKEN_BACK})
DOUBTS = frozenset({Movement.DENIED, Movement.UNCONFIRMED})


class Witness(StrEnum):
    """Two witnesses may tell of the same money, so their sums are compared and never added."""

    PROVIDER = "provider"
    OPERATION = "operation"
    SETTLEMENT = "settlement"
    OPERATOR = "operator"


class Entry(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Equal entries are the same news, except in a settlement report, where equal rows are two."""

    movement: Movement
    # Of money that went back: None is all of it.
    amount_minor: int | None = None
    # None is the transaction's own.
    currency: str | None = None
    # The provider's id of the payment, where it was given.
    execution: str | None = None
    # The adapter vouches that this execution is a payment of its own.
    separate: bool = False
    witness: Witness = Witness.PROVIDER
    # Of the refund, capture, dispute, operation or row.
    movement_id: str | None = None
    # The amount is all so far, and not one movement.
    is_total: bool = False
    # Set aside by a person or by an inquiry. It stays, so that the same news does not count again.
    dismissed: bool = False
    # Of a settlement row: its day, the runs that listed it, and the run that gave it again with the right
    # amount.
    day: date | None = None
    runs: tuple[int, ...] = ()
    corrected_in: int | None = None

    @property
    def counts(self) -> bool:
        return not self.dismissed and self.corrected_in is None


Books = tuple[Entry, ...]
