"""`watch` and `pay` against the real API. Money is judged by the provider's ledger."""

import asyncio
import json
from contextlib import suppress
from functools import partial

import pytest

from payments_worker import AsyncClient, Client, Conflict, OutcomeUnknown, Unavailable
from payments_worker.client.requests_link import RequestsLink
from payments_worker.services.work.sweep import sweep
from tests.adoption.conftest import served
from tests.support import config

__all__ = ["served"]

MONEY = {"amount_minor": 4990, "currency": "EUR"}
ORDER = {"payment_id": "p", "provider": "van_a", "method_fingerprint": "card", **MONEY}


class Shop:
    """A gateway whose provider is the world's van_a, on a real socket."""

    def __init__(self, world, serve, monkeypatch):
        self.world, self.provider, self.api_is_down = world, serve(self._reply), False
        self.client = Client(world.url, config.GATEWAY, timeout=60, checkout_timeout=60)
        send = RequestsLink.send

        def send_unless_down(link, request):
            if self.api_is_down:
                raise Unavailable("down")
            return send(link, request)

        monkeypatch.setattr(RequestsLink, "send", send_unless_down)
        self.client._calls._outbox._send = lambda request: self.client._calls._link.send(request)

    def _reply(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        body = json.dumps(request.body).encode()
        reply = self.world.van_a.handle("POST", "/transactions", headers, body, self.world.seconds)
        return "reset" if reply.dropped else (reply.status, reply.body)

    def click(self, name, **fields):
        """The released client's documented program."""
        known = {"transaction_id": name, **MONEY}
        try:
            with self.client.watch(**known, **{"payment_id": "p", "provider": "van_a"} | fields) as call:
                return call.post(self.provider.url, json=known, headers={"Idempotency-Key": name}).json()[
                    "status"
                ]
        except OutcomeUnknown:
            return "TIMEOUT"

    def pay(self, **options):
        try:
            with self.client.pay(**ORDER | options) as call:
                reply = call.post(
                    self.provider.url, json={"transaction_id": call.transaction_id, **MONEY}
                ).json()
                call.answered(reply["status"], code=reply["code"])
        except Conflict as refusal:
            return refusal.state
        except (OutcomeUnknown, Unavailable) as error:
            return type(error).__name__
        return call.state

    def run(self, **duration):
        assert self.client.flush(60)
        self.world.run(**duration)

    def standing(self):
        return sum(self.world.van_a.ledger.standing(f"p:{number}") for number in (1, 2, 3))

    def rows(self, table):
        return self.world.core.database.value(f"SELECT count(*) FROM payments_worker.{table}")


@pytest.fixture
def make_world(make_world):
    return partial(make_world, providers={"van_a": {"idempotency_window": "24h"}})


@pytest.fixture
def shop(served, serve, monkeypatch):
    shop = Shop(served, serve, monkeypatch)
    yield shop
    shop.api_is_down = False
    shop.client.close()


@pytest.mark.parametrize("lag_seconds", [0, 60])
def test_of_a_timeout_and_an_answered_second_click_one_stands(shop, lag_seconds):
    shop.world.script("p:1", sends=("reset",), lookup_lag_seconds=lag_seconds)
    assert shop.click("p:1") == "TIMEOUT"
    shop.run(seconds=1)

    assert shop.click("p:2") == "SUCCESS"
    shop.run(hours=1)

    assert (shop.standing(), shop.world.payment("p").state, shop.world.cases()) == (1, "authorised", [])
    assert sorted(shop.world.events(name)[-1] for name in ("p:1", "p:2")) == ["reversed", "succeeded"]


def test_one_stands_when_the_first_succeeds_after_we_said_failed(shop):
    shop.world.script("p:1", sends=("lands_late",), late_seconds=1800)
    shop.click("p:1")
    shop.run(minutes=15)
    assert shop.world.state("p:1") == "FAILED"

    shop.click("p:2")
    shop.run(days=2)

    assert (shop.standing(), shop.world.state("p:1"), shop.world.state("p:2")) == (1, "REVERSED", "SUCCESS")


def test_one_stands_when_the_second_click_is_answered_before_the_first_times_out(shop):
    shop.click("p:2")
    shop.run(minutes=3)
    shop.world.script("p:1", sends=("reset",))

    shop.click("p:1")
    shop.run(hours=1)

    assert (len(shop.world.payment("p").transactions), shop.standing()) == (2, 1)


def test_one_stands_when_both_clicks_came_while_our_api_was_down(shop):
    shop.api_is_down = True
    shop.world.script("p:1", sends=("reset",))
    assert [shop.click("p:1"), shop.click("p:2"), shop.standing()] == ["TIMEOUT", "SUCCESS", 2]

    shop.api_is_down = False
    shop.run(hours=1)

    assert shop.standing() == 1


def test_a_declined_second_click_reverses_nothing(shop):
    shop.world.script("p:1", sends=("reset",))
    shop.world.script("p:2", decline="51")

    assert [shop.click("p:1"), shop.click("p:2")] == ["TIMEOUT", "FAILED"]
    shop.run(hours=1)

    assert (shop.world.van_a.ledger.standing("p:1"), shop.world.state("p:2")) == (1, "FAILED")


def test_another_merchants_order_of_the_same_number_is_not_reversed(shop):
    shop.world.script("p:1", sends=("reset",))
    shop.click("p:1", merchant_id="m-1")
    shop.click("p:2", merchant_id="m-2")

    shop.run(hours=1)

    assert shop.standing() == 2


def test_ordinary_payments_leave_no_row_and_cost_no_inquiry(shop):
    for number in range(5):
        shop.click(f"t-{number}", payment_id=f"p-{number}")

    shop.run(minutes=11)
    sweep(shop.world.core)

    assert [shop.rows(each) for each in ("inbox", "payments", "transactions", "history", "events")] == [0] * 5
    assert shop.world.van_a.ledger.calls(None, "inquiry") == []


def test_pay_lets_a_decline_be_followed_and_a_success_not(shop):
    shop.world.script("p:1", decline="51")

    assert [shop.pay() for _ in range(3)] == ["FAILED", "SUCCESS", "authorised"]
    shop.run(hours=1)

    assert [seen.headers["Idempotency-Key"] for seen in shop.provider.seen] == ["p:1", "p:2"]
    assert (shop.standing(), shop.world.transaction("p:1").code) == (1, "51")
    assert shop.world.van_a.ledger.calls(None, "inquiry") == []


def test_pay_blocks_while_a_timeout_is_unknown(shop):
    shop.world.script("p:1", sends=("reset",))

    assert [shop.pay(wait=0.01), shop.pay()] == ["OutcomeUnknown", "blocked"]
    shop.run(seconds=1)

    assert (shop.pay(), shop.standing()) == ("authorised", 1)


@pytest.mark.parametrize(("script", "ending"), [({}, "SUCCESS"), ({"decline": "51"}, "OutcomeUnknown")])
def test_only_a_success_found_within_the_wait_ends_the_block_quietly(shop, script, ending):
    shop.world.script("p:1", sends=("reset",), **script)

    async def run():
        paying = asyncio.create_task(asyncio.to_thread(shop.pay, wait=30))
        while not paying.done():
            await asyncio.to_thread(shop.world.run, seconds=0)
        return paying.result()

    assert asyncio.run(run()) == ending
    assert shop.client.outcome("p:1")["state"] == ("FAILED" if script else "SUCCESS")


def test_while_our_api_is_down_pay_sends_nothing(shop):
    shop.api_is_down = True
    assert (shop.pay(), shop.provider.seen) == ("Unavailable", [])


@pytest.mark.parametrize(("fault", "ending"), [("ok", "SUCCESS"), ("reset", "OutcomeUnknown")])
def test_the_gate_learns_of_a_payment_that_went_round_it(shop, fault, ending):
    shop.api_is_down = True
    shop.world.script("p:1", sends=(fault,))
    assert shop.pay(fallback_id="p:1") == ending

    shop.api_is_down = False
    shop.run(days=1)

    assert (shop.pay(), shop.standing()) == ("authorised", 1)


def test_an_answer_is_kept_if_our_api_goes_down_in_mid_call(shop):
    with shop.client.pay(**ORDER) as call:
        shop.api_is_down = True
        call.answered("FAILED", code="51")
    shop.api_is_down = False

    assert shop.client.flush(60)
    assert shop.world.state("p:1") == "FAILED"


def test_an_answer_that_pay_is_not_told_is_asked_for(shop):
    with shop.client.pay(**ORDER) as call:
        call.post(shop.provider.url, json={"transaction_id": call.transaction_id, **MONEY})

    shop.run(seconds=1)

    assert (call.state, shop.world.state("p:1")) == (None, "SUCCESS")


@pytest.mark.parametrize("took_the_key", [False, True])
def test_a_request_that_never_arrived_is_sent_again_only_if_the_block_took_the_key(shop, took_the_key):
    with suppress(OutcomeUnknown), shop.client.pay(**ORDER, request={"card": "tok"}) as call:
        raise TimeoutError(took_the_key and call.idempotency_key)

    shop.run(hours=1)

    assert shop.standing() == took_the_key


def test_the_async_client_pays_and_follows_the_feed(shop):
    async def run():
        async with AsyncClient(shop.world.url, config.GATEWAY, checkout_timeout=60) as client:
            async with client.pay(**ORDER) as call:
                reply = await call.post(
                    shop.provider.url, json={"transaction_id": call.transaction_id, **MONEY}
                )
                call.answered(reply.json()["status"])
            with pytest.raises(Conflict):
                async with client.pay(**ORDER):
                    pass
            return [each["type"] async for each in client.events(limit=1)]

    assert asyncio.run(run()) == shop.world.events()
    assert (shop.world.state("p:1"), shop.standing()) == ("SUCCESS", 1)
