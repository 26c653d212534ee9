"""What the readers of banks' statements give."""

from datetime import date
from typing import NamedTuple


class Booking(NamedTuple):
    """One payment that the bank has booked, alone or in a batch."""

    # The end-to-end reference, or "" if it has none. Then only `day` may be known.
    reference: str
    # In major units, with a decimal point and no sign. What was ordered, where the bank says: before charges.
    amount: str
    currency: str
    is_credit: bool
    # The bank marks it as undoing an earlier booking.
    is_return: bool
    day: date | None
    # The bank's code for this sort of booking.
    code: str
