"""The fake, held to the real API."""

from contextlib import suppress

import pytest

import payments_worker as pw
from payments_worker.testing import FakeClient, signed_event
from tests.adoption.conftest import served
from tests.support import config

__all__ = ["served"]

MONEY = {"amount_minor": 4990, "currency": "EUR"}
COMPARED = ("status", "state", "payment_state", "next_action", "transaction_id", "payment_id", "applied")


def story(client, fields):
    """What a gateway is told, step by step."""

    def pay(payment_id, status=None, **options):
        with client.pay(
            **MONEY | options, payment_id=payment_id, provider="van_a", method_fingerprint="c"
        ) as call:
            call.answered(status) if status else call.unknown("busy")
        return client.payment(payment_id)

    def attempt(key):
        return client.open_attempt(
            "g", **MONEY, provider="van_a", method_fingerprint="c", idempotency_key=key
        )

    def tell(name, status):
        return client.evidence(transaction_id=name, provider="van_a", status=status, **MONEY, extra="ignored")

    steps = [
        *[lambda: client.report_timeout(**fields("t"))] * 2,
        lambda: client.report_timeout(**fields("t", amount_minor=1)),
        lambda: client.report_timeout(**fields("u", provider="van_x")),
        lambda: client.report_timeout(**fields("u", kind="payment")),
        lambda: client.report_timeout(**fields("u") | {"sent_at": "2900-01-01T00:00:00Z"}),
        lambda: client.report_timeout(transaction_id="u"),
        lambda: client.report_timeouts([fields("u", currency="EURO")])[0],
        lambda: client.transaction("u"),
        lambda: client.payment("u"),
        lambda: client.outcome("t", wait=0),
        lambda: tell("t", "SUCCESS"),
        lambda: tell("unknown", "SUCCESS"),
        lambda: tell("t", "PAID"),
        lambda: pay("p", "FAILED"),
        lambda: pay("p", "SUCCESS", amount_minor=1),
        *[lambda: pay("p", "SUCCESS")] * 2,
        *[lambda: pay("q")] * 2,
        lambda: client.cancel("c"),
        lambda: pay("c", "SUCCESS"),
        *[lambda: attempt("click-1")] * 2,
        lambda: attempt("click-2"),
        lambda: tell("g:1", "SUCCESS"),
        lambda: attempt("click-1"),
        lambda: client.post_call_counts("van_x", 1),
    ]
    for step in steps:
        try:
            reply = step()
            yield {name: reply[name] for name in COMPARED if name in reply}
        except (pw.ClientError, pw.OutcomeUnknown) as error:
            yield type(error), getattr(error, "state", None)
    events = [each for each in client.events(limit=3) if each["type"].startswith("transaction.")]
    yield [(each["type"], each["data"]["transaction_id"], each["data"]["payment_state"]) for each in events]


def test_the_fake_tells_a_gateway_what_the_real_api_does(served):
    with pw.Client(served.url, config.GATEWAY, timeout=60, checkout_timeout=60) as real:
        assert list(story(FakeClient(["van_a", "van_b"]), served.fields)) == list(story(real, served.fields))


def test_what_was_kept_while_it_was_down_is_sent_by_flush():
    client = FakeClient()
    client.server.down = True
    with suppress(pw.OutcomeUnknown), client.watch(transaction_id="t", provider="van_a", **MONEY):
        raise TimeoutError
    assert (client.flush(), client.server.reports) == (False, [])

    client.server.down = False

    assert (client.flush(), client.transaction("t")["state"]) == (True, "TIMEOUT")


@pytest.mark.parametrize("kind", ["transaction.succeeded", "payment.authorised"])
def test_a_signed_event_verifies_and_has_a_real_ones_fields(served, kind):
    served.report("p:1", payment_id="p")
    served.tell("p:1", "SUCCESS")
    served.run(seconds=1)
    real = next(each for each in served.pushed if each["type"] == kind)

    made = pw.verify_event(
        *signed_event(kind, config.EVENTS_SECRET, transaction_id="p:1", payment_id="p"), config.EVENTS_SECRET
    )

    assert made.keys() == real.keys()
    assert made["data"] == {name: value for name, value in real["data"].items() if name != "source"}


def test_a_misspelt_type_of_event_is_refused():
    with pytest.raises(ValueError, match=r"transaction\.succeeded"):
        signed_event("transaction.success", config.EVENTS_SECRET)
