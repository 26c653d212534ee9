"""Holds records against the providers' ledgers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..sandbox import SandboxServer

# A transaction as the API and events give it: transaction_id, payment_id, provider and state.
Record = Mapping[str, Any]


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
        # A request that never arrived has failed.
        if state != status.replace("NOT_FOUND", "FAILED"):
            differences.append(Difference(transaction_id, state, status))
        charges[record["payment_id"]] += providers[provider].standing(transaction_id)
    for statuses in unmatched.values():
        differences += [Difference(each, "nothing", status) for each, status in statuses.items()]
    return Audit(differences, [payment_id for payment_id, count in charges.items() if count > 1])
