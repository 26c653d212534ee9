"""A command on its way through the write path, and what became of it."""

from dataclasses import dataclass
from datetime import datetime

from ...domain.commands import Cancel, Command, OpenAttempt
from ...domain.decision import Decision, Outcome
from ...domain.model import Payment, Transaction


@dataclass(slots=True)
class Change:
    command: Command
    # The payment as last read. A claim brings it along, which saves reading it again.
    payment: Payment | None = None
    # Given back, or deleted, by the same write.
    lease: datetime | None = None
    letter_id: int | None = None
    # The payment that a report takes its transaction out of.
    leaves: Payment | None = None

    # Set once the decision is committed, or when there will be none.
    outcome: Outcome | None = None
    detail: str | None = None
    decision: Decision | None = None

    @property
    def transaction_id(self) -> str | None:
        return None if isinstance(self.command, (OpenAttempt, Cancel)) else self.command.transaction_id

    @property
    def transaction(self) -> Transaction | None:
        """As the decision left it."""
        return self.decision.transaction if self.decision else None
