"""What really happened to a payment outside payments-worker. With the ledgers, this is the truth."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Story:
    id: str
    kind: str
    amount_minor: int
    renewal: bool
    stores_request: bool
    has_alternates: bool
    # The provider of each transaction that the gateway sent, or meant to.
    sent: dict = field(default_factory=dict)
    cancelled_at: float | None = None
    # Transactions that someone else voided or returned at the provider.
    undone: set = field(default_factory=set)
    resolved_wrongly: bool = False
    # Transactions with a send of ours that a worker made after its deadline.
    sent_frozen: set = field(default_factory=set)
    # Our calls that move money: (transaction id, source, when it was committed).
    moves: list = field(default_factory=list)
    # The ids of the events that the gateway took, by sequence, in the order of their first arrival.
    heard: dict = field(default_factory=dict)
    refuses_events: bool = False

    def request(self, provider):
        return {"card": f"secret of {self.id} for {provider}"}


def payment_of(transaction_id):
    return transaction_id.partition(":")[0]
