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

    @property
    def transaction_id(self) -> str:
        return f"{self.payment_id}:1"


class Gateway:
    def __init__(self, client: Client, provider_urls: Mapping[str, str], endpoint: EventEndpoint) -> None:
        self._client, self._provider_urls, self._endpoint = client, provider_urls, endpoint
        self._answered: list[Record] = []
        self.timed_out: list[Order] = []
        # Reports that payments-worker did not acknowledge.
        self.unreported: list[Mapping[str, Any]] = []

    def charge(self, order: Order) -> None:
        charge = {
            "transaction_id": order.transaction_id,
            "amount_minor": order.amount_minor,
            "currency": "EUR",
        }
        known: dict[str, Any] = {"payment_id": order.payment_id, "provider": order.provider, **charge}
        url, key = f"{self._provider_urls[order.provider]}/transactions", order.transaction_id
        try:
            with self._client.watch(**known, **order.extras) as call:
                reply = call.post(url, json=charge, headers={"Idempotency-Key": key}, timeout=TIMEOUT_SECONDS)
                status = reply.json()["status"]
        except OutcomeUnknown as unknown:
            if not unknown.reported:
                self.unreported.append(unknown.report)
            self.timed_out.append(order)
        else:
            self._answered.append(known | {"state": status})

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
        payments = [self._client.payment(order.payment_id) for order in self.timed_out]
        return self._answered + [each for payment in payments for each in payment["transactions"]]

    def focused(self) -> set[str]:
        events = self._endpoint.events()
        return {each["data"]["transaction_id"] for each in events if each["type"] == "transaction.focused"}
