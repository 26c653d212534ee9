"""A double in a provider's place, behind the real rules. The sandbox's van_b is there to compensate with."""

import pytest
from requests.structures import CaseInsensitiveDict

from payments_worker.transport.messages import Reply


class Shop:
    def __init__(self, world, double):
        self.world, self.double, self.delivered = world, double, 0
        self.run, self.state, self.events = world.run, world.state, world.events
        serve = world._serve
        world._serve = lambda request: (self._serve if "//double/" in request.url else serve)(request)
        double.now = int(world.seconds)

    def _serve(self, request):
        self.double.now = int(self.world.seconds)
        said = self.double.handle(request)
        return Reply(said.status, CaseInsensitiveDict(said.headers), said.body)

    def report(self, transaction, **fields):
        names = ("kind", "amount_minor", "currency", "idempotency_key", "lookup", "original_transaction_id")
        known = {name: value for name in names if (value := getattr(transaction, name))}
        receipt = self.world.report(transaction.id, provider="double", **known | fields)
        assert receipt.verdict == "accepted", receipt

    def deliver(self, *callbacks):
        """Posts these webhooks, or else those that the double has sent since last time."""
        if not callbacks:
            sent = self.double.sent_callbacks()
            callbacks, self.delivered = sent[self.delivered :], len(sent)
        for headers, body in callbacks:
            assert self.world.api.post("/v1/callbacks/double", content=body, headers=headers).is_success
        self.run(seconds=5)

    def books(self, transaction):
        """State, paid and returned. What they leave must be what the provider's ledger has."""
        ours = self.world.transaction(transaction.id)
        assert ours.paid_minor - ours.returned_minor == self.double.paid_minor(transaction)
        return ours.state, ours.paid_minor, ours.returned_minor

    def cases(self):
        return [reason for _, reason in self.world.cases()]

    def paid_elsewhere(self):
        query = "SELECT id FROM payments_worker.transactions WHERE provider = 'van_b'"
        return list(self.world.core.database.run(query))


@pytest.fixture
def open_shop(make_world):
    def open_shop(double, **settings):
        section = double.section | {"base_url": "http://double", "compensate_with": ["van_b"]} | settings
        return Shop(make_world(providers={"double": section}), double)

    return open_shop
