"""A command on its way through the write path, and what became of it."""

from datetime import datetime

from msgspec import Struct

from ...domain.commands import Command, transaction_id_of
from ...domain.decision import Decision, Outcome, Reply
from ...domain.model import Payment, Transaction


class Change(Struct, frozen=True):
    command: Command
    # The payment as a claim brought it along, which saves reading it again.
    payment: Payment | None = None
    # Given back, or deleted, by the same write.
    lease: datetime | None = None
    inbox_id: int | None = None

    @property
    def transaction_id(self) -> str | None:
        return transaction_id_of(self.command)


class Result(Struct, frozen=True):
    change: Change
    reply: Reply
    # As committed. It covers all the commands of the batch that were about its payment.
    decision: Decision | None = None

    @property
    def transaction_id(self) -> str | None:
        return self.change.transaction_id

    @property
    def outcome(self) -> Outcome:
        return self.reply.outcome

    @property
    def detail(self) -> str | None:
        return self.reply.detail

    @property
    def transaction(self) -> Transaction | None:
        """As the decision left it."""
        return self.reply.transaction
