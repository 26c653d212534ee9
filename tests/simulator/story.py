"""What really happened to a payment outside payments-worker. With the ledgers, this is the truth."""

from dataclasses import dataclass, field
from typing import NamedTuple

OPERATIONS = ("capture", "void", "refund")


class Debt(NamedTuple):
    """What one customer owes. A gateway that reuses a payment id puts several under it."""

    amount_minor: int
    merchant_id: str | None = None
    order_id: str | None = None


class Move(NamedTuple):
    """A call of ours that moves money."""

    transaction_id: str
    source: str
    # When it was committed.
    at: float
    # What stood then in the ledgers, by execution: (transaction id, provider's reference) to an amount.
    standing: dict


@dataclass(slots=True)
class Story:
    id: str
    kind: str
    debt: Debt
    renewal: bool = False
    stores_request: bool = False
    has_alternates: bool = False
    is_hold: bool = False
    # The gateway's key for what it sends on its own: "stated" in the report, "unstated", or "none" sent.
    key: str = "stated"
    # For an operation, the transaction that it is on.
    original: str | None = None
    operations: list = field(default_factory=list, repr=False)
    # The provider of each transaction that the gateway sent, or meant to; and of each that we sent.
    sent: dict = field(default_factory=dict)
    sent_by_us: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)
    # Only where the gateway has put several under this id.
    debts: dict = field(default_factory=dict)
    cancelled_at: float | None = None
    # What others did to a transaction at the provider: (transaction id, incident, when).
    incidents: list = field(default_factory=list)
    resolved_wrongly: bool = False
    # When each operator, by name, was shown the transaction that they later resolved.
    previews: dict = field(default_factory=dict)
    # Transactions about which a settlement file was wrong: (transaction id, "units" or "file").
    misfiled: set = field(default_factory=set)
    # Transactions with a send of ours that a worker made after its deadline.
    sent_frozen: set = field(default_factory=set)
    moves: list = field(default_factory=list, repr=False)
    # The ids of the events that the gateway took, by sequence, in the order of their first arrival.
    heard: dict = field(default_factory=dict)
    refuses_events: bool = False
    # An operation that was answered in time is never ours.
    is_reported: bool = True

    def request(self, provider):
        return {"card": f"secret of {self.id} for {provider}", "captured": not self.is_hold}

    def executions(self, providers):
        sent = self.sent | self.sent_by_us
        return [
            each for name, provider in sent.items() for each in providers[provider].ledger.executions(name)
        ]

    def befell(self, transaction_id, *incidents):
        """When it met any of these incidents, or with none named any at all."""
        own = (each for each in self.incidents if each[0] == transaction_id)
        return [at for _, incident, at in own if incident in incidents or not incidents]


def payment_of(transaction_id):
    return transaction_id.partition(":")[0]
