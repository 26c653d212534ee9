"""Rule 20 where no version can vouch for what an operator has seen."""

from dataclasses import dataclass

from ...domain.decision import Outcome
from ...domain.model import Source, State, Transaction
from ...domain.money import format_money
from ...domain.resolutions import what_changed
from ...store.search import Seen
from ..writing.changes import Result

_LOOK_FIRST = "look at it first, then resolve it by itself, naming version {version}"


@dataclass(frozen=True, slots=True)
class Resolution:
    state: State
    actor: str
    paid_minor: int | None
    # The operator was shown a count, and not each transaction.
    unseen: bool

    def leaves(self, seen: Seen, transaction: Transaction, matches: bool) -> tuple[Outcome, str] | None:
        """Why it is not even put to the rules. They check the version themselves, as they write."""
        has_changed = seen.version not in (None, transaction.version)
        if not matches and not (has_changed and transaction.decided_by is Source.OPERATOR):
            return Outcome.NOTED, f"it no longer matches the filter; it is {transaction.state}"
        if not has_changed and (self.unseen or seen.version is None) and (why := self._surprise(transaction)):
            return Outcome.CONFLICT, f"{why}; {_LOOK_FIRST.format(version=transaction.version)}"
        return None

    def outcome_of(self, result: Result) -> Outcome:
        transaction = result.transaction
        if result.outcome is Outcome.CONFLICT and transaction and self._is_done(transaction):
            return Outcome.REPEATED
        return Outcome.REFUSED if result.outcome is Outcome.NOTED else result.outcome

    def _surprise(self, transaction: Transaction) -> str | None:
        if transaction.decided_by is Source.OPERATOR and transaction.resolved_by not in (None, self.actor):
            is_refund = (transaction.state, self.state) == (State.SUCCESS, State.REVERSED)
            return None if is_refund or self._agrees(transaction) else what_changed(transaction)
        if self.state is State.FAILED and transaction.is_open and transaction.contested:
            paid = (
                format_money(transaction.paid_minor, transaction.currency)
                if transaction.paid_minor
                else "money"
            )
            return f"left alone: the provider says that {paid} was paid"
        return None

    def _is_done(self, transaction: Transaction) -> bool:
        """By an earlier run of the same command, which broke off."""
        is_own = transaction.decided_by is Source.OPERATOR and transaction.resolved_by == self.actor
        return is_own and self._agrees(transaction) and not transaction.contested

    def _agrees(self, transaction: Transaction) -> bool:
        return transaction.state is self.state and self.paid_minor in (None, transaction.paid_minor)
