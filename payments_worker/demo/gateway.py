"""A mock gateway. It knows only what a real one would: its providers' replies, and our events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import Client, OutcomeUnknown
from .audit import Record
from .endpoint import EventEndpoint

TIMEOUT_SECONDS = 1.5


@dataclass(frozen=True)
class Order:
    payment_id: str
    provider: str
    amount_minor: int
    # Further fields of its report.
    extras: Mapping[str, Any] = field(default_factory=dict)
    kind: str = "charge"
    captured: bool = True

    @property
    def transaction_id(self) -> str:
        return self.charge_id if self.kind == "charge" else f"{self.payment_id}:{self.kind}"

    @property
    def charge_id(self) -> str:
        return f"{self.payment_id}:1"


class Gateway:
    def __init__(self, client: Client, provider_urls: Mapping[str, str], endpoint: EventEndpoint) -> None:
        self._client, self._provider_urls, self._endpoint = client, provider_urls, endpoint
        self._answered: list[Record] = []
        self.timed_out: list[Order] = []
        # Reports that payments-worker did not acknowledge.
        self.unreported: list[Mapping[str, Any]] = []

    def charge(self, order: Order) -> None:
        """Sends the order's charge, or the operation on it."""
        fields = {
            "transaction_id": order.transaction_id,
            "kind": order.kind,
            "amount_minor": order.amount_minor,
            "currency": "EUR",
        }
        if order.kind != "charge":
            fields["original_transaction_id"] = order.charge_id
        known: dict[str, Any] = {"payment_id": order.payment_id, "provider": order.provider, **fields}
        body = fields | {"captured": order.captured}
        url, key = f"{self._provider_urls[order.provider]}/transactions", order.transaction_id
        try:
            with self._client.watch(**known, **order.extras) as call:
                reply = call.post(url, json=body, headers={"Idempotency-Key": key}, timeout=TIMEOUT_SECONDS)
                said = reply.json()
        except OutcomeUnknown as unknown:
            if not unknown.reported:
                self.unreported.append(unknown.report)
            self.timed_out.append(order)
        else:
            paid = said["amount_minor"] if said["status"] == "SUCCESS" else 0
            self._answered.append(known | {"state": said["status"], "paid_minor": paid})

    def report_again(self) -> None:
        while self.unreported:
            self._client.report_timeout(**self.unreported[0])
            del self.unreported[0]

    def books(self) -> dict[str, Record]:
        """What the gateway believes, by transaction id."""
        told = [each["data"] for each in self._endpoint.events() if each["type"].startswith("transaction.")]
        return {record["transaction_id"]: record for record in (*self._answered, *told)}

    def records(self) -> list[Record]:
        """The same transactions, with those that timed out as payments-worker has them."""
        charges = [order for order in self.timed_out if order.kind == "charge"]
        payments = [self._client.payment(order.payment_id) for order in charges]
        operations = [
            self._client.transaction(each.transaction_id) for each in self.timed_out if each.kind != "charge"
        ]
        return (
            self._answered + [each for payment in payments for each in payment["transactions"]] + operations
        )

    def focused(self) -> set[str]:
        events = self._endpoint.events()
        return {each["data"]["transaction_id"] for each in events if each["type"] == "transaction.focused"}
