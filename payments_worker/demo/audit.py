"""Holds records against the providers' ledgers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..sandbox import Amounts, SandboxServer

# A transaction as the API and events give it.
Record = Mapping[str, Any]

# A request that never arrived has failed, and one whose money was taken back is reversed.
_STATES = {"NOT_FOUND": "FAILED", "RETURNED": "REVERSED"}


class Difference(NamedTuple):
    transaction_id: str
    recorded: str
    ledger: str


class Audit(NamedTuple):
    differences: list[Difference]
    # Payments for which money moved more than once and was not given back.
    double_charges: list[str]

    @property
    def is_clean(self) -> bool:
        return not (self.differences or self.double_charges)


def audit(records: Iterable[Record], providers: Mapping[str, SandboxServer]) -> Audit:
    """Looks both ways: a transaction that only a ledger knows is a difference too."""
    unmatched = {name: provider.statuses() for name, provider in providers.items()}
    differences, charges = [], Counter[str]()
    for record in records:
        transaction_id, state, provider = record["transaction_id"], record["state"], record["provider"]
        status = unmatched[provider].pop(transaction_id, "NOT_FOUND")
        recorded, true = _amounts(record), providers[provider].amounts(transaction_id)
        if (state, recorded) != (_STATES.get(status, status), true):
            differences.append(Difference(transaction_id, _text(state, recorded), _text(status, true)))
        charges[record["payment_id"]] += providers[provider].standing(transaction_id)
    for statuses in unmatched.values():
        differences += [Difference(each, "nothing", status) for each, status in statuses.items()]
    return Audit(differences, [payment_id for payment_id, count in charges.items() if count > 1])


def _amounts(record: Record) -> Amounts:
    paid, returned = record.get("paid_minor") or 0, record.get("returned_minor") or 0
    return Amounts(paid, paid - returned if record.get("captured") is False else 0, returned)


def _text(state: str, amounts: Amounts) -> str:
    return (
        f"{state} (paid {amounts.paid_minor}, held {amounts.held_minor}, returned {amounts.returned_minor})"
    )
