"""The Stripe adapter against someone else's stand-in, which has no search and ignores idempotency keys."""

import socket
import subprocess
import sys
from contextlib import closing

import pytest
import requests

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import DeclineClass, Kind
from payments_worker.providers.double import example_transaction
from payments_worker.providers.replies import guarded
from payments_worker.transport.drivers import open_transport, run
from tests.providers.builtin.support import configured

API_KEY = "sk_test_localstripe"

# localstripe is under the GPL, so it only ever runs as a process of its own. Its command would listen on
# every interface and keep its state in a file that all users share.
SERVE = """
import socket, sys
from aiohttp import web
from localstripe.resources import Store
from localstripe.server import app
Store.dump_to_disk = lambda self: None
web.run_app(app, sock=socket.socket(fileno=int(sys.argv[1])), print=None)
"""


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", SERVE, str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
        port = listener.getsockname()[1]
    yield f"http://127.0.0.1:{port}"
    server.kill()
    server.wait()


@pytest.fixture
def adapter(url):
    return configured("stripe", base_url=url, api_key=API_KEY)


@pytest.fixture
def call(adapter):
    with closing(open_transport(adapter.settings)) as transport:
        yield lambda operation: run(transport, guarded(operation), 30, 30, 60)


@pytest.fixture
def gateway(url):
    with requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {API_KEY}"
        yield lambda method, path, **form: session.request(
            method, f"{url}/v1/{path}", data=form, timeout=30
        ).json()


def pay(gateway, transaction, **form):
    form = {"payment_method": "pm_card_visa", "metadata[transaction_id]": transaction.id} | form
    gateway("POST", "payment_intents", amount=4990, currency="eur", confirm="true", **form)


def charged(gateway, transaction):
    intents = gateway("GET", "payment_intents?limit=100")["data"]
    return [
        each["amount"] - each["latest_charge"]["amount_refunded"]
        for each in intents
        if each["metadata"]["transaction_id"] == transaction.id and each["status"] == "succeeded"
    ]


def test_a_charge_whose_reply_was_lost_is_found(adapter, call, gateway):
    transaction = example_transaction("lost:1")
    assert call(adapter.inquire(transaction)).status is Status.NOT_FOUND
    pay(gateway, transaction)

    answer = call(adapter.inquire(transaction))

    assert (answer.status, answer.amount_minor, answer.currency) == (Status.SUCCESS, 4990, "EUR")
    assert answer.captured
    assert charged(gateway, transaction) == [4990]


def test_a_duplicate_is_refunded_once(adapter, call, gateway):
    late, kept = example_transaction("twice:1"), example_transaction("twice:2")
    assert (
        call(adapter.send(kept, {"payment_method": "pm_card_visa", "confirm": True})).status is Status.SUCCESS
    )
    pay(gateway, late)

    assert [call(adapter.reverse(late)).status for _ in range(2)] == [Status.REVERSED] * 2

    assert call(adapter.inquire(late)).status is Status.REVERSED
    assert (charged(gateway, late), charged(gateway, kept)) == ([0], [4990])


def test_a_hold_is_released(adapter, call, gateway):
    transaction = example_transaction("held:1")
    pay(gateway, transaction, capture_method="manual")

    assert call(adapter.inquire(transaction)).captured is False
    assert call(adapter.reverse(transaction)).status is Status.REVERSED
    assert gateway("GET", "payment_intents?limit=100")["data"][-1]["status"] == "canceled"


@pytest.mark.parametrize("kind", [Kind.CAPTURE, Kind.VOID])
def test_a_lost_capture_or_void_is_sent_and_then_found(adapter, call, gateway, kind):
    charge = example_transaction(f"before-{kind}:1")
    pay(gateway, charge, capture_method="manual")
    lookup = {"payment_intent": call(adapter.inquire(charge)).provider_reference}
    operation = example_transaction(kind.value, kind=kind, lookup=lookup)

    assert call(adapter.inquire(operation)).status is Status.NOT_FOUND
    assert call(adapter.send(operation, {})).status is Status.SUCCESS
    assert call(adapter.inquire(operation)).status is Status.SUCCESS
    assert charged(gateway, charge) == ([4990] if kind is Kind.CAPTURE else [])


def test_a_decline_is_read_from_the_reply_and_by_inquiry(adapter, call, gateway):
    card = {
        "card[number]": "4000000000000341",
        "card[exp_month]": 1,
        "card[exp_year]": 2040,
        "card[cvc]": "123",
    }
    request = {
        "payment_method": gateway("POST", "payment_methods", type="card", **card)["id"],
        "confirm": True,
    }
    transaction = example_transaction("declined:1")

    for answer in (call(adapter.send(transaction, request)), call(adapter.inquire(transaction))):
        assert (answer.status, answer.decline_class) == (Status.FAILED, DeclineClass.SOFT)
