"""What the contract suite needs from a stand-in for a provider, and how to run an adapter against one."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any
from unittest import SkipTest

from msgspec.structs import replace
from requests.structures import CaseInsensitiveDict

from ..domain.evidence import Answer
from ..domain.model import Kind, State
from ..transport.messages import DONE, Blocking, Deadline, NoReply, Operation, Pause, Reply, Request, Step
from .facts import TransactionFacts
from .replies import guarded

Handler = Callable[[Request], Reply]

_PATIENCE_SECONDS = 10


def example_transaction(reference: str, **changes: Any) -> TransactionFacts:
    now = datetime.now(UTC)
    fields: dict[str, Any] = {
        "id": reference,
        "payment_id": reference,
        "provider": "double",
        "kind": Kind.CHARGE,
        "amount_minor": 4990,
        "currency": "EUR",
        "idempotency_key": reference,
        "sent_at": now,
        "reported_at": now,
        "state": State.TIMEOUT,
    }
    return TransactionFacts(**fields | changes)


def drive(operation: Operation[Answer], handle: Handler) -> Answer:
    """Run an operation as the worker does, with `handle` in place of the network. It may raise NoReply."""
    running = guarded(operation)
    try:
        step = next(running)
        while True:
            outcome = perform(step, handle)
            step = running.throw(outcome) if isinstance(outcome, NoReply) else running.send(outcome)
    except StopIteration as stop:
        answer: Answer = stop.value
        return answer


def perform(step: Step, handle: Handler) -> Reply | NoReply:
    """Take one step on this thread."""
    if isinstance(step, Pause):
        time.sleep(step.seconds)
        return DONE
    if isinstance(step, Blocking):
        return step.run(Deadline(_PATIENCE_SECONDS, _PATIENCE_SECONDS, math.inf))
    try:
        reply = handle(step)
    except NoReply as error:
        return error
    return Reply(reply.status, CaseInsensitiveDict(reply.headers), reply.body)


class Double(ABC):
    """A provider in memory, with a ledger. Write it from the provider's documents, not from the adapter."""

    # Set to False what the provider's replies do not tell.
    tells_not_found = True
    tells_processing = True
    tells_decline = True
    echoes_reference = True
    # Set to False what the provider does for other kinds or states, but not for these.
    sends_attempts = True
    reverses = True
    releases_holds = True
    # Of capture, void and refund, those that `approve` can carry out and the adapter can follow.
    operations: tuple[Kind, ...] = ()

    @abstractmethod
    def handle(self, request: Request) -> Reply:
        """Answer a request as the provider would, moving money in the ledger if the request does."""

    @abstractmethod
    def approve(self, transaction: TransactionFacts) -> None:
        """The gateway's original request arrived, and the money moved."""

    @abstractmethod
    def decline(self, transaction: TransactionFacts) -> None:
        """The original request arrived, and was declined."""

    @abstractmethod
    def leave_processing(self, transaction: TransactionFacts) -> None:
        """The original request arrived, and has no result yet."""

    @abstractmethod
    def paid_minor(self, transaction: TransactionFacts) -> int:
        """The money taken or held under this reference, less what was given back, in ISO minor units."""

    def transaction(self, reference: str) -> TransactionFacts:
        """A timed-out transaction as the gateway would report it. Override to set a currency or `lookup`."""
        return example_transaction(reference)

    def stored_request(self, transaction: TransactionFacts) -> dict[str, Any]:
        """The report's `request`, which the provider would approve."""
        return {}

    def callback(self, transaction: TransactionFacts) -> tuple[Mapping[str, str], bytes] | None:
        """The headers and body that announce the transaction's approval, if the provider sends any."""
        return None

    def sent_callbacks(self) -> Sequence[tuple[Mapping[str, str], bytes]]:
        """The headers and body of every callback that the provider would have sent so far."""
        return ()

    def operation(
        self, charge: TransactionFacts, kind: Kind, reference: str, amount_minor: int
    ) -> TransactionFacts:
        """A timed-out operation on the charge, as the gateway would report it. Override to set `lookup`."""
        return replace(
            self.transaction(reference),
            kind=kind,
            amount_minor=amount_minor,
            original_transaction_id=charge.id,
        )

    # What follows happens at the provider, without us. A test that needs one that is not defined is skipped.

    def hold(self, charge: TransactionFacts) -> None:
        """The original request arrived, and the money is held but not captured."""
        raise SkipTest("the double has no holds")

    def capture(self, charge: TransactionFacts, amount_minor: int) -> None:
        """This much of the hold is captured, and the rest is let go."""
        raise SkipTest("the double has no partial captures")

    def give_back(self, charge: TransactionFacts, amount_minor: int) -> None:
        """The merchant refunds this much, under no reference of ours."""
        raise SkipTest("the double has no refunds")

    def dispute(self, charge: TransactionFacts) -> None:
        """The customer disputes the charge, and nothing is decided yet."""
        raise SkipTest("the double has no disputes")

    def take_back(self, transaction: TransactionFacts) -> None:
        """All of it is taken back after its success: a bank's return, or a lost dispute."""
        raise SkipTest("the double has no returns")

    def approve_again(self, transaction: TransactionFacts) -> None:
        """The money moves a second time under the same reference of ours."""
        raise SkipTest("the double pays once for a reference")


class BlockingDouble(Double):
    """For a blocking adapter, which reaches the double by itself: by a socket or a stand-in SDK."""

    def handle(self, request: Request) -> Reply:
        raise NotImplementedError("a blocking adapter made an HTTP request: define handle")

    @abstractmethod
    def garble(self) -> Iterator[object]:
        """Before each yield, start answering every call with another reply that says nothing."""

    def answer_about(self, transaction: TransactionFacts) -> None:
        """From now on, answer every inquiry as if it had been about this transaction."""
        raise SkipTest("the double does not mix up its replies")
