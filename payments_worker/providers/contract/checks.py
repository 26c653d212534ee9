"""What the parts of the contract suite share."""

from abc import ABC, abstractmethod
from itertools import count
from unittest import SkipTest

from ...domain.evidence import Answer, Status
from ...domain.model import TimeoutType
from ...transport.messages import NoReply, Operation, reaches_peer
from ..adapter import Adapter
from ..double import Double
from ..facts import TransactionFacts


def expect(holds: object, promise: str, seen: object) -> None:
    if not holds:
        raise AssertionError(f"{promise}, but got {seen}")


def expect_status(answer: Answer, *statuses: Status) -> None:
    expect(answer.status in statuses, f"expected {' or '.join(statuses)}", answer)


def expect_success(answer: Answer, transaction: TransactionFacts) -> None:
    expect_status(answer, Status.SUCCESS)
    money = (transaction.amount_minor, transaction.currency)
    expect((answer.amount_minor, answer.currency) == money, f"the provider has {money}", answer)


def needs(feature: object, what: str) -> None:
    if not feature:
        raise SkipTest(f"the provider has no {what}")


def losing_reply(operation: Operation[Answer], position: int) -> Operation[Answer]:
    """The provider gets the call at that position, and its reply is lost."""
    positions = count()
    try:
        step = next(operation)
        while True:
            reply = yield step
            if reaches_peer(step) and next(positions) == position:
                raise NoReply(TimeoutType.READ, "lost")
            step = operation.send(reply)
    except StopIteration as stop:
        answer: Answer = stop.value
        return answer
    finally:
        operation.close()


class Suite(ABC):
    @abstractmethod
    def build(self) -> tuple[Adapter, Double]:
        """A configured adapter, and the double that it talks to, with an empty ledger."""

    def setup_method(self) -> None:
        self.adapter, self.double = self.build()
        self.transaction = self.double.transaction("order-000001")

    @property
    def _can_send(self) -> bool:
        return self.adapter.has_send and self.double.sends_attempts

    @property
    def _can_reverse(self) -> bool:
        return self.adapter.has_reversal and self.double.reverses

    def _send(self, transaction: TransactionFacts) -> Operation[Answer]:
        return self.adapter.send(transaction, self.double.stored_request(transaction))

    def _expect_ledger(self, transaction: TransactionFacts, amount_minor: int) -> None:
        paid = self.double.paid_minor(transaction)
        expect(paid == amount_minor, f"the ledger shows {amount_minor} paid", paid)
