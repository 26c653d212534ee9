"""The methods by which any thread steers one account of a running sandbox, and reads its books."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import date

from payments_worker.sandbox.ledger import Amounts, Call, Delivery, Movement
from payments_worker.sandbox.options import CallKind, Incident, Script, Seed, parse
from payments_worker.sandbox.provider import Provider
from payments_worker.sandbox.settlement import settlement_csv


class Handle:
    def __init__(self, provider: Callable[[], AbstractContextManager[Provider]]) -> None:
        # Gives the provider, up to date. No call is answered during the block.
        self.provider = provider

    def open_account(self, name: str, **keys: object) -> "Handle":
        with self.provider() as provider:
            provider.open_account(name, **keys)
        return self.account(name)

    def account(self, name: str) -> "Handle":
        @contextmanager
        def account() -> Iterator[Provider]:
            with self.provider() as provider:
                yield provider.account(name)

        return Handle(account)

    def configure(self, **settings: object) -> None:
        with self.provider() as provider:
            provider.configure(settings)

    def set_faults(self, **faults: object) -> None:
        with self.provider() as provider:
            provider.set_faults(faults)

    def heal(self) -> None:
        with self.provider() as provider:
            provider.heal()

    def script(self, transaction_id: str, **script: object) -> None:
        with self.provider() as provider:
            provider.script(transaction_id, parse(Script, script))

    def seed(self, transaction_id: str, amount_minor: int, currency: str, **fields: object) -> None:
        order = {"transaction_id": transaction_id, "amount_minor": amount_minor, "currency": currency}
        self.seed_many([order | fields])

    def seed_many(self, seeds: Iterable[Mapping[str, object]]) -> None:
        checked = parse(list[Seed], list(seeds))
        with self.provider() as provider:
            provider.seed(checked, time.time())

    def finish(self, transaction_id: str, decline: str | None = None) -> None:
        with self.provider() as provider:
            provider.finish(transaction_id, time.time(), decline)

    def befall(self, transaction_id: str, incident: Incident, **target: object) -> None:
        with self.provider() as provider:
            provider.befall(transaction_id, incident, time.time(), **target)

    def call_back(self, transaction_id: str) -> None:
        with self.provider() as provider:
            provider.call_back(transaction_id, time.time())

    def status(self, transaction_id: str) -> str:
        with self.provider() as provider:
            return provider.ledger.status(transaction_id)

    def statuses(self) -> dict[str, str]:
        with self.provider() as provider:
            return provider.ledger.statuses()

    def standing(self, transaction_id: str) -> int:
        with self.provider() as provider:
            return provider.ledger.standing(transaction_id)

    def amounts(self, transaction_id: str) -> Amounts:
        with self.provider() as provider:
            return provider.ledger.amounts(transaction_id)

    def movements(self, transaction_id: str | None = None) -> list[Movement]:
        with self.provider() as provider:
            return provider.ledger.movements(transaction_id)

    def calls(self, transaction_id: str | None = None, kind: CallKind | None = None) -> list[Call]:
        with self.provider() as provider:
            return provider.ledger.calls(transaction_id, kind)

    def deliveries(self, transaction_id: str | None = None) -> list[Delivery]:
        with self.provider() as provider:
            return provider.ledger.deliveries(transaction_id)

    def settlement_csv(self, day: date | None = None) -> str:
        with self.provider() as provider:
            return settlement_csv(provider.ledger, day)
