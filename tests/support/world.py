"""The real services and SQL in the test's own process, on simulated time, against sandbox ledgers."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient
from requests.structures import CaseInsensitiveDict

from payments_worker.api.app import create_app
from payments_worker.domain.model import Queue, TimeoutType
from payments_worker.providers.double import perform
from payments_worker.sandbox import Provider, Script, Seed
from payments_worker.services import views
from payments_worker.services.inbound import intake
from payments_worker.services.work import holds, sweep
from payments_worker.services.work.calls import ProviderCalls
from payments_worker.services.work.delivery import Deliveries
from payments_worker.settings import Settings
from payments_worker.store import cases, events, migrations
from payments_worker.store.work import Lane
from payments_worker.transport.messages import NoReply, Reply, Request
from payments_worker.transport.webhooks import signed_headers
from payments_worker.wiring import build_core

from . import config


class SimulatedClock:
    def __init__(self):
        self.time = datetime(2027, 1, 4, 9, tzinfo=UTC)

    def now(self):
        return self.time


class RecordingWaker:
    """Nothing needs waking here: `World.run` does whatever is due."""

    def __init__(self):
        self.wakeups = []

    def wake(self, wakeups, now, *, merge=True):
        self.wakeups += wakeups

    def woken(self, wakeup):
        pass

    def close(self):
        pass


class World:
    """Two providers, van_a and van_b, on the real schedule. Calls take no time."""

    def __init__(self, database_url, redis_url, **settings):
        providers = {name: config.provider(f"http://{name}") for name in ("van_a", "van_b")}
        urls = {"database_url": database_url, "redis_url": redis_url}
        self.settings = Settings(**config.merged(config.BASE, urls, {"providers": providers}, settings))
        self.clock = SimulatedClock()
        self.started_at = self.clock.time
        self.core = build_core(self.settings, clock=self.clock, waker=RecordingWaker())
        migrations.migrate(self.core.database)
        self.providers = {name: Provider() for name in self.settings.providers}
        self.van_a, self.van_b = self.providers["van_a"], self.providers["van_b"]
        # The gateway's event endpoint, at http://gateway: what it took, and what it answers.
        self.pushed, self.gateway_status = [], 200
        # Time moves by at least this, so that a crowd whose times differ only by jitter is handled together.
        self.tick = timedelta()
        self._api = None

    @property
    def api(self):
        """An HTTP client with the gateway's token."""
        self._api = self._api or TestClient(create_app(self.core), headers=config.bearer(config.GATEWAY))
        return self._api

    @property
    def seconds(self):
        return self.clock.time.timestamp()

    def seed(self, transaction_id, provider="van_a", amount_minor=4990, currency="EUR", **fields):
        """The gateway's request did arrive."""
        seed = Seed(transaction_id=transaction_id, amount_minor=amount_minor, currency=currency, **fields)
        self.providers[provider].seed([seed], self.seconds)

    def script(self, transaction_id, provider="van_a", **script):
        self.providers[provider].script(transaction_id, Script(**script))

    def fields(self, transaction_id, **fields):
        if "request" in fields:
            fields.setdefault("idempotency_key", transaction_id)
        return config.report_fields(transaction_id, fields.pop("sent_at", self.clock.time), **fields)

    def report(self, transaction_id, **fields):
        (receipt,) = intake.report_timeouts(self.core, [self.fields(transaction_id, **fields)])
        return receipt

    def callback(self, transaction_id, status, provider="van_a", secret=config.CALLBACK_SECRET, **fields):
        said = {"transaction_id": transaction_id, "status": status, "amount_minor": 4990, "currency": "EUR"}
        body = json.dumps(said | fields).encode()
        headers = signed_headers([secret], "msg_1", datetime.now(UTC), body)
        return self.api.post(f"/v1/callbacks/{provider}", content=body, headers=headers)

    def attempt(self, payment_id, headers=None, **fields):
        body = {"amount_minor": 4990, "currency": "EUR", "method_fingerprint": "card-1"} | fields
        return self.api.post(f"/v1/payments/{payment_id}/attempts", json=body, headers=headers)

    def tell(self, transaction_id, status, provider="van_a", **fields):
        """The gateway passes on what it learned."""
        body = {"transaction_id": transaction_id, "provider": provider, "status": status}
        return self.api.post("/v1/evidence", json=body | {"amount_minor": 4990, "currency": "EUR"} | fields)

    def calls(self, transaction_id, kind, provider="van_a"):
        """When the provider got each call of this kind, in seconds from the start."""
        calls = self.providers[provider].ledger.calls(transaction_id, kind)
        return [round(call.at - self.started_at.timestamp(), 3) for call in calls]

    def run(self, **duration):
        """Do everything that falls due from now until that much later."""
        until = self.clock.time + timedelta(**duration)
        while True:
            assert any(not self._step() for _ in range(200)), "work is due at the same instant for ever"
            next_at = self._next_due_at()
            if next_at is None or next_at > until:
                self.clock.time = until
                return
            self.clock.time = min(max(next_at, self.clock.time + self.tick), until)

    def claim(self, provider="van_a", queue=Queue.INQUIRY):
        """The first half of a worker's turn. Give the result to `call` and then `record`."""
        source = ProviderCalls(self.core, Lane(queue, provider))
        return source, source.claim(200).jobs

    def claim_pushes(self):
        source = Deliveries(self.core)
        return source, source.claim(200).jobs

    def call(self, claimed):
        for job in claimed[1]:
            job.result = self.perform(job.operation)
        return claimed

    def record(self, claimed):
        source, jobs = claimed
        return source.record(jobs) if jobs else {}

    def perform(self, operation):
        try:
            request = next(operation)
            while True:
                reply = self._serve(request) if isinstance(request, Request) else perform(request, None)
                request = operation.throw(reply) if isinstance(reply, NoReply) else operation.send(reply)
        except StopIteration as stop:
            return stop.value

    def transaction(self, transaction_id):
        return views.find_transaction(self.core, transaction_id)

    def state(self, transaction_id):
        return self.transaction(transaction_id).state

    def payment(self, payment_id):
        return views.payment_view(views.find_payment(self.core, payment_id))

    def events(self, transaction_id=None):
        """The types in the feed: a transaction's own without their prefix, or else all."""
        feed = events.feed(self.core.database, 0, 100_000)
        if transaction_id is None:
            return [each.type for each in feed]
        own = [each for each in feed if json.loads(bytes(each.data))["transaction_id"] == transaction_id]
        return [
            each.type.removeprefix("transaction.") for each in own if each.type.startswith("transaction.")
        ]

    def cases(self):
        return [
            (each.transaction_id, each.reason) for each in cases.list_open(self.core.database, most=10_000)
        ]

    def _step(self):
        self.core.waker.wakeups.clear()
        done = sweep.apply_waiting(self.core) + holds.tend(self.core) + sweep.review_due(self.core)
        for provider in self.providers:
            for queue in (Queue.INQUIRY, Queue.FOCUSED):
                done += len(self.record(self.call(self.claim(provider, queue))))
        done += len(self.record(self.call(self.claim_pushes())))
        return done or any(not wakeup.second for wakeup in self.core.waker.wakeups)

    def _next_due_at(self):
        return self.core.database.value(
            """SELECT min(at) FROM (
                SELECT unnest(ARRAY[due_at, review_at, leased_until]) FROM payments_worker.work
                UNION ALL SELECT unnest(ARRAY[due_at, leased_until]) FROM payments_worker.deliveries
                UNION ALL SELECT ask_after FROM payments_worker.lookups
                UNION ALL SELECT retry_at FROM payments_worker.inbox) times(at) WHERE at > :now""",
            now=self.clock.time,
        )

    def _serve(self, request):
        address = urlsplit(request.url)
        if address.netloc == "gateway":
            if self.gateway_status < 300:
                self.pushed.append(json.loads(request.body))
            return Reply(self.gateway_status, {}, b"")
        provider = self.providers[address.netloc]
        provider.advance(self.seconds)
        headers = {name.lower(): value for name, value in request.headers.items()}
        response = provider.handle(request.method, address.path, headers, request.body or b"", self.seconds)
        if response.dropped or response.delay_seconds > 20:
            return NoReply(TimeoutType.READ, "read timeout")
        return Reply(response.status, CaseInsensitiveDict(response.headers), response.body)


@pytest.fixture
def make_world(database_url, redis_url):
    """Call it with settings, such as `providers={"van_a": {"idempotency_window": "24h"}}`."""
    worlds = []

    def make(**settings):
        worlds.append(World(database_url, redis_url, **settings))
        return worlds[-1]

    yield make
    for world in worlds:
        world.core.close()


@pytest.fixture
def world(make_world):
    return make_world()
