"""The provider's books: what it executed, what money moved, and who called."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from payments_worker.sandbox.options import CallKind, Kind, Status

# Of several executions under one id, the one that matters most to the customer speaks for it.
_WEIGHT = {"FAILED": 0, "REVERSED": 1, "PROCESSING": 2, "SUCCESS": 3}


class Execution(Struct, kw_only=True):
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


class Movement(Struct, frozen=True):
    transaction_id: str
    kind: Kind | Literal["reversal"]
    amount_minor: int
    currency: str
    provider_reference: str
    at: float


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


Row = TypeVar("Row", Movement, Call, Delivery)


def _rows(book: Mapping[str, list[Row]], transaction_id: str | None) -> list[Row]:
    if transaction_id is not None:
        return list(book.get(transaction_id, ()))
    return sorted(chain.from_iterable(book.values()), key=lambda row: row.at)


class Ledger:
    """Its answers are the truth, whatever the provider's replies have said."""

    def __init__(self) -> None:
        self._executions: defaultdict[str, list[Execution]] = defaultdict(list)
        self._movements: defaultdict[str, list[Movement]] = defaultdict(list)
        self._calls: defaultdict[str, list[Call]] = defaultdict(list)
        self._deliveries: defaultdict[str, list[Delivery]] = defaultdict(list)

    def add_execution(self, execution: Execution) -> None:
        self._executions[execution.transaction_id].append(execution)

    def add_call(self, call: Call) -> None:
        self._calls[call.transaction_id].append(call)

    def add_delivery(self, delivery: Delivery) -> None:
        self._deliveries[delivery.transaction_id].append(delivery)

    def approve(self, execution: Execution, now: float) -> None:
        execution.status, execution.code = "SUCCESS", "00"
        self._move(execution, execution.kind, now)

    def decline(self, execution: Execution, code: str, advice_code: str | None) -> None:
        execution.status, execution.code, execution.advice_code = "FAILED", code, advice_code

    def reverse(self, execution: Execution, now: float) -> None:
        # One that was still processing has moved no money to give back.
        if execution.status == "SUCCESS":
            self._move(execution, "reversal", now)
        execution.status, execution.code = "REVERSED", "00"

    def _move(self, of: Execution, kind: Kind | Literal["reversal"], now: float) -> None:
        self._movements[of.transaction_id].append(
            Movement(of.transaction_id, kind, of.amount_minor, of.currency, of.provider_reference, now)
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
