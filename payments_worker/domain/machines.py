"""What the rules remember about a transaction between decisions. One module writes each, and it is named.

Each is stored as a JSON value. A field that this code does not know makes the row unreadable, so that it is
never written back without it.
"""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct


class Machine(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class FrozenMachine(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Replaced whole, so a decision need not copy it."""


class InquiryPhase(StrEnum):
    IDLE = "idle"
    # It is unknown.
    ASKING = "asking"
    # Rule 15: the provider has it, and it may take days.
    PENDING = "pending"
    # It was closed on a guess: no record, or an operator's word.
    RECHECKING = "rechecking"
    # A success is in doubt, or must be confirmed before its duplicate is reversed.
    CONFIRMING = "confirming"


class Inquiring(Machine):
    """inquiries.py"""

    phase: InquiryPhase = InquiryPhase.IDLE
    due_at: datetime | None = None
    # Inquiries spent in this phase. PENDING goes on counting from ASKING.
    count: int = 0
    # A backlog's transactions wait their turn, and the time to focus counts from it.
    first_at: datetime | None = None
    # A re-drive or a hint asks outside the schedule, and spends none of it.
    extra_at: datetime | None = None
    # When the last inquiry began, if it found nothing.
    not_found_at: datetime | None = None
    # The provider's last word is that it is working on it, and when its adapter expects that to end.
    is_processing: bool = False
    expected_by: datetime | None = None
    # When the last inquiry began, if it found the success standing.
    confirmed_at: datetime | None = None
    # The next answer also shows whether the look-up works.
    is_control: bool = False


class SendPhase(StrEnum):
    IDLE = "idle"
    PLANNED = "planned"
    # The stored request cannot be decrypted.
    AWAITING_KEY = "awaiting_key"


class Sending(Machine):
    """sends.py"""

    phase: SendPhase = SendPhase.IDLE
    due_at: datetime | None = None
    sends: int = 0
    resends: int = 0
    without_end: int = 0
    ended_at: datetime | None = None


class ReversalReason(StrEnum):
    DUPLICATE = "duplicate"
    CANCELLED = "cancelled"
    LATE = "late"
    GIVE_UP = "give_up"
    # Not ours: the money was taken back.
    RETURNED = "returned"


class ReversalPhase(StrEnum):
    # Rule 18: the brake has yet to count it, or holds it.
    AWAITING_PERMIT = "awaiting_permit"
    BRAKED = "braked"
    # It goes out, and again if need be, until the provider accepts it.
    SENDING = "sending"
    ACCEPTED = "accepted"
    REFUSED = "refused"


class Reversing(Machine):
    """reversals.py"""

    reason: ReversalReason
    phase: ReversalPhase
    committed_at: datetime
    due_at: datetime | None = None
    sent: int = 0
    checks: int = 0
    # Its provider is in observe mode.
    withheld: bool = False
    # The provider's id of what is being undone.
    execution: str | None = None
    # Only that execution is undone, as a duplicate of another, and the transaction stands.
    is_partial: bool = False


class Intent(FrozenMachine, frozen=True):
    """intents.py. A call that moves money is under way: until its deadline, nobody else calls."""

    since: datetime
    until: datetime


class Hold(StrEnum):
    """What a transaction waits for, by rules 17 and 18."""

    # These two pass within seconds.
    CONTROL = "control"
    PERMIT = "permit"
    # These last until the look-up works, or a person releases them.
    BLIND = "blind"
    NO_CONTROL = "no_control"
    BRAKE = "brake"


class Doubting(FrozenMachine, frozen=True):
    """lookups.py. A not-found that would close it or allow a resend, if the look-up works."""

    hold: Hold
    since: datetime
    account: str
    closes: bool


class Told(FrozenMachine, frozen=True):
    """decision.py. What the gateway and the operators have heard."""

    # The last word on its outcome, a reversal aside, was `succeeded`.
    succeeded: bool = False
    # Ever.
    failed: bool = False
    pending: bool = False
    contested: bool = False
    # The key for "once": cases about a condition that still lasts. A person may have closed them.
    cases: tuple[str, ...] = ()
