"""The provider's books: what it executed, what money moved, and who called."""

import hashlib
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from payments_worker.sandbox.options import CallKind, Kind, Status

# Of several executions under one id, the one that matters most to the customer speaks for it.
_WEIGHT = {"FAILED": 0, "REVERSED": 1, "RETURNED": 2, "PROCESSING": 3, "SUCCESS": 4}
ACCOUNT_CLOSED = "46"


class Execution(Struct, kw_only=True, eq=False):
    """One run of a request. A request that is run twice has two."""

    transaction_id: str
    kind: Kind
    amount_minor: int
    currency: str
    provider_reference: str
    received_at: float
    visible_at: float
    status: Status = "PROCESSING"
    code: str | None = None
    advice_code: str | None = None
    original_transaction_id: str | None = None
    # The execution that this operation changed.
    charge: "Execution | None" = None
    captured: bool = True
    # What was taken or held. The part of a hold that a capture leaves is no longer in it.
    paid_minor: int = 0
    returned_minor: int = 0
    disputed: bool | None = None
    # How often it has changed, which tells one callback from the next.
    revision: int = 0

    @property
    def standing_minor(self) -> int:
        return self.paid_minor - self.returned_minor

    @property
    def held_minor(self) -> int:
        return 0 if self.captured else self.standing_minor


class Amounts(Struct, frozen=True):
    """Over all executions of one id. `held_minor` is the part of `paid_minor` that awaits a capture."""

    paid_minor: int = 0
    held_minor: int = 0
    returned_minor: int = 0

    @property
    def standing_minor(self) -> int:
        return self.paid_minor - self.returned_minor


MovementKind = Literal[Kind, "hold", "release", "reversal", "return", "failed_refund"]


class Movement(Struct, frozen=True):
    transaction_id: str
    kind: MovementKind
    amount_minor: int
    currency: str
    provider_reference: str
    at: float
    # The charge that a capture, void or refund changed.
    original_transaction_id: str | None = None


class Call(Struct, frozen=True):
    """A call made to the sandbox, including one that a fault kept from taking effect."""

    transaction_id: str
    kind: CallKind
    at: float
    fault: str
    key: str | None = None
    request_digest: str | None = None


class Delivery(Struct, frozen=True):
    """One try at delivering a callback. `reply_status` is None if nothing answered."""

    transaction_id: str
    status: Status
    at: float
    reply_status: int | None


def request_digest(request: Mapping[str, object]) -> str:
    """Identifies a send's `request`, which may hold card data and so is not kept."""
    return hashlib.sha256(msgspec.json.encode(request, order="sorted")).hexdigest()


def leading(executions: Iterable[Execution]) -> Execution | None:
    return max(executions, key=lambda execution: _WEIGHT[execution.status], default=None)


def _send_back(execution: Execution, amount: int, status_when_empty: Status) -> None:
    execution.returned_minor += amount
    if not execution.standing_minor:
        execution.status = status_when_empty


Row = TypeVar("Row", Movement, Call, Delivery)


def _rows(book: Mapping[str, list[Row]], transaction_id: str | None) -> list[Row]:
    if transaction_id is not None:
        return list(book.get(transaction_id, ()))
    return sorted(chain.from_iterable(book.values()), key=lambda row: row.at)


class Ledger:
    """Its answers are the truth, whatever the provider's replies have said."""

    def __init__(self) -> None:
        self._executions: defaultdict[str, list[Execution]] = defaultdict(list)
        self._numbered: list[Execution] = []
        self._arrivals: list[tuple[float, int]] = []
        self._movements: defaultdict[str, list[Movement]] = defaultdict(list)
        self._calls: defaultdict[str, list[Call]] = defaultdict(list)
        self._deliveries: defaultdict[str, list[Delivery]] = defaultdict(list)

    def add_execution(self, execution: Execution) -> None:
        self._executions[execution.transaction_id].append(execution)
        insort(self._arrivals, (execution.received_at, len(self._numbered)))
        self._numbered.append(execution)

    def add_call(self, call: Call) -> None:
        self._calls[call.transaction_id].append(call)

    def add_delivery(self, delivery: Delivery) -> None:
        self._deliveries[delivery.transaction_id].append(delivery)

    def approve(self, execution: Execution, now: float) -> None:
        """An operation also changes its charge, which must have room for it."""
        amount, charge = execution.amount_minor, execution.charge
        execution.status, execution.code, execution.paid_minor = "SUCCESS", "00", amount
        self._move(execution, execution.kind if execution.captured else "hold", amount, now, charge)
        if charge is None:
            return
        if execution.kind == "capture":
            charge.paid_minor, charge.captured = charge.returned_minor + amount, True
        elif execution.kind == "void":
            self.reverse(charge, now, amount)
        else:
            _send_back(charge, amount, "REVERSED")

    def decline(self, execution: Execution, code: str, advice_code: str | None) -> None:
        execution.status, execution.code, execution.advice_code = "FAILED", code, advice_code
        execution.paid_minor = execution.returned_minor = 0

    def reverse(self, execution: Execution, now: float, amount: int | None = None) -> None:
        amount = amount or execution.standing_minor
        # One that was still processing has moved no money to give back.
        if amount:
            self._move(execution, "reversal" if execution.captured else "release", amount, now)
        execution.code = "00"
        _send_back(execution, amount, "REVERSED")

    def refund_by_hand(self, charge: Execution, amount: int, now: float) -> None:
        self._move(charge, "refund", amount, now, charge)
        _send_back(charge, amount, "REVERSED")

    def take_back(self, execution: Execution, amount: int, now: float) -> None:
        self._move(execution, "return", amount, now)
        _send_back(execution, amount, "RETURNED")

    def fail_refund(self, of: Execution, amount: int, now: float) -> None:
        """`of` is the refund, or the charge that was refunded by hand."""
        charge = of.charge if of.kind == "refund" else of
        self._move(of, "failed_refund", amount, now, charge)
        if of.kind == "refund":
            self.decline(of, ACCOUNT_CLOSED, None)
        if charge:
            charge.status, charge.returned_minor = "SUCCESS", charge.returned_minor - amount

    def _move(
        self, of: Execution, kind: MovementKind, amount: int, now: float, charge: Execution | None = None
    ) -> None:
        original = charge.transaction_id if charge else None
        self._movements[of.transaction_id].append(
            Movement(of.transaction_id, kind, amount, of.currency, of.provider_reference, now, original)
        )

    def arrivals(self, start: float, end: float, after: int | None) -> Iterator[tuple[int, Execution]]:
        """Executions by time of arrival, each with its number, from the one that follows number `after`."""
        first: tuple[float, int] = (start, -1)
        if after is not None and after < len(self._numbered):
            first = max(first, (self._numbered[after].received_at, after))
        for place in range(bisect_right(self._arrivals, first), bisect_right(self._arrivals, (end, -1))):
            _, number = self._arrivals[place]
            yield number, self._numbered[number]

    def amounts(self, transaction_id: str) -> Amounts:
        executions = self.executions(transaction_id)
        return Amounts(
            paid_minor=sum(each.paid_minor for each in executions),
            held_minor=sum(each.held_minor for each in executions),
            returned_minor=sum(each.returned_minor for each in executions),
        )

    def executions(self, transaction_id: str) -> list[Execution]:
        return list(self._executions.get(transaction_id, ()))

    def status(self, transaction_id: str) -> Status | Literal["NOT_FOUND"]:
        execution = leading(self.executions(transaction_id))
        return execution.status if execution else "NOT_FOUND"

    def statuses(self) -> dict[str, str]:
        return {transaction_id: self.status(transaction_id) for transaction_id in self._executions}

    def standing(self, transaction_id: str) -> int:
        """How many times money moved under this id and was not given back. Above 1 is a double charge."""
        return sum(execution.status == "SUCCESS" for execution in self.executions(transaction_id))

    def movements(self, transaction_id: str | None = None) -> list[Movement]:
        return _rows(self._movements, transaction_id)

    def calls(self, transaction_id: str | None = None, kind: CallKind | None = None) -> list[Call]:
        return [call for call in _rows(self._calls, transaction_id) if kind in (None, call.kind)]

    def deliveries(self, transaction_id: str | None = None) -> list[Delivery]:
        return _rows(self._deliveries, transaction_id)
