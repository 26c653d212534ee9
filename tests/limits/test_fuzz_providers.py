"""Whatever a provider says gives a documented error, or evidence that the write path commits."""

import hmac
import json
import time
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from payments_worker.domain.decision import Outcome
from payments_worker.domain.evidence import Evidence, Status
from payments_worker.domain.model import Source
from payments_worker.providers.adapter import BadSignature, UnreadableCallback
from payments_worker.providers.double import drive, example_transaction
from payments_worker.providers.replies import Unanswered, storable
from payments_worker.services.inbound.evidence import receive
from payments_worker.settings import ConfigurationError
from payments_worker.transport.messages import Reply
from payments_worker.transport.webhooks import signed_headers
from tests.limits.fuzzing import damaged, places, spliced, text, tries
from tests.providers import paypal_double, razorpay_double
from tests.providers.builtin import adyen_double, portone_double, stripe_double, toss_double
from tests.providers.builtin.support import configured, reply
from tests.providers.mapped import load_example
from tests.support import config

SAID = {
    "transaction_id": "order-000001",
    "status": "SUCCESS",
    "amount_minor": 4990,
    "currency": "EUR",
    "provider_reference": "r",
    "code": "00",
}


class HttpDouble:
    def __init__(self):
        self.adapter = configured("http", callback_secret=config.CALLBACK_SECRET)

    transaction = staticmethod(example_transaction)

    def approve(self, transaction):
        pass

    def stored_request(self, transaction):
        return {}

    def handle(self, request):
        return reply(200, SAID)

    def callback(self, transaction):
        return {}, json.dumps(SAID).encode()


DOUBLES = {
    "http": HttpDouble,
    "stripe": stripe_double.StripeDouble,
    "toss": toss_double.TossDouble,
    "portone": portone_double.PortOneDouble,
    "adyen": adyen_double.AdyenDouble,
}


def approved(name):
    double = DOUBLES[name]()
    transaction = double.transaction("order-000001")
    double.approve(transaction)
    return double, transaction


def hear(name, double, document, old=b"", new=b""):
    """Signed as the provider would, so that the reader gets past the signature."""
    if name == "adyen":
        with suppress(LookupError, TypeError, UnicodeError, AttributeError):
            for envelope in document["notificationItems"]:
                item = envelope["NotificationRequestItem"]
                if isinstance(item["additionalData"]["hmacSignature"], str) and not new:
                    item.update(adyen_double.signed(item))
    body, now = json.dumps(document).encode().replace(old, new), int(time.time())
    secret = double.adapter.settings.callback_secret
    headers = {}
    if name == "stripe":
        signature = hmac.digest(stripe_double.SECRET.encode(), b"%d.%s" % (now, body), "sha256").hex()
        headers = {"stripe-signature": f"t={now},v1={signature}"}
    elif name in ("http", "portone"):
        headers = signed_headers([secret[0].get_secret_value()], "msg_1", datetime.now(UTC), body)
    return double.adapter.read_callback(headers, body).answers


@pytest.fixture
def commit(world):
    numbers = count()

    def commit(answer, source):
        name = f"t{next(numbers)}"
        world.report(name)
        (change,) = receive(world.core, [Evidence(name, source, answer, began_at=world.clock.time)])
        assert change.outcome not in (None, Outcome.ERROR), change.detail

    return commit


@pytest.mark.parametrize("name", DOUBLES)
def test_a_damaged_callback_is_refused_or_committed(name, commit):
    double, transaction = approved(name)
    good = json.loads(double.callback(transaction)[1])
    assert hear(name, double, good)

    @tries(25)
    @given(damaged(good))
    def read(document):
        with suppress(BadSignature, UnreadableCallback):
            for _, answer in hear(name, double, document):
                commit(storable(answer), Source.CALLBACK)

    read()


@pytest.mark.parametrize("name", DOUBLES)
def test_deep_nesting_anywhere_in_a_callback_is_refused_or_ignored(name):
    double, transaction = approved(name)
    document = json.loads(double.callback(transaction)[1])
    refused = 0
    for holder, key in list(places(document)):
        kept, holder[key] = holder[key], "HERE"
        for depth in (*range(850, 1000, 3), 1400, 5000, 9000, 400_000):
            try:
                hear(name, double, document, b'"HERE"', b"[" * depth + b"]" * depth)
            except (BadSignature, UnreadableCallback):
                refused += 1
        holder[key] = kept
    assert refused


@pytest.mark.parametrize("name", DOUBLES)
def test_a_damaged_reply_gives_an_answer_that_is_committed(name, commit):
    sources = [Source.REVERSAL, Source.RESEND] + [Source.INQUIRY] * (name != "adyen")

    @tries(20)
    @given(st.data(), st.sampled_from(sources))
    def call(data, source):
        double, transaction = approved(name)
        adapter = double.adapter

        def handle(request):
            good = double.handle(request)
            status = data.draw(st.sampled_from([good.status] * 4 + [402, 404, 409, 429]))
            body = json.dumps(data.draw(damaged(json.loads(good.body)))).encode()
            return Reply(status, {"retry-after": data.draw(text)}, body)

        if source is Source.RESEND:
            operation = adapter.send(transaction, double.stored_request(transaction))
        else:
            operation = (adapter.inquire if source is Source.INQUIRY else adapter.reverse)(transaction)
        commit(drive(operation, handle), source)

    call()


@pytest.mark.parametrize(
    ("name", "settings", "double_class"),
    [
        ("razorpay", razorpay_double.SETTINGS, razorpay_double.Razorpay),
        ("paypal", paypal_double.SETTINGS, paypal_double.PayPal),
    ],
)
def test_a_damaged_list_or_step_gives_an_answer_that_is_committed(name, settings, double_class, commit):
    adapter = load_example(name, **settings)

    @tries(20)
    @given(st.data(), st.sampled_from([Source.INQUIRY, Source.REVERSAL]))
    def call(data, source):
        double = double_class()
        double.approve(transaction := double.transaction("order-000001"))

        def handle(request):
            good = double.handle(request)
            if request.url.endswith("/token"):
                return good
            return reply(good.status, data.draw(damaged(json.loads(good.body))))

        operate = adapter.inquire if source is Source.INQUIRY else adapter.reverse
        commit(drive(operate(transaction), handle), source)

    call()


def mapped(path, **call):
    reply = {"status": "s", "statuses": {"NO": "FAILED"}}
    return configured("http", timezone="UTC", inquiry={"method": "GET", "path": path, "reply": reply, **call})


@tries(60)
@given(
    spliced("{", "}", "{transaction_id}", "{sent_at:", "{amount_minor:", "{lookup.", "%Y", "!r", ":", "[0]")
)
def test_a_template_is_refused_at_start_up_or_builds_a_request(template):
    with suppress(ConfigurationError, Unanswered):
        adapter = mapped("/t/{transaction_id}", query={"q": template.replace("\ud800", "")})
        assert next(adapter.inquire(example_transaction("t"))).url.isascii()


def test_no_id_changes_the_path_that_we_call():
    adapter = mapped("/t/{transaction_id}/status", headers={"X-Key": "{idempotency_key}"})

    @tries(100)
    @given(spliced("?", "#", "%2e", ".", ";", "@", "{", "\r"))
    def ask(name):
        def handle(request):
            urls.append(urlsplit(request.url))
            return reply(200, {"s": "NO"})

        urls = []
        answer = drive(adapter.inquire(example_transaction(name)), handle)
        assert urls or answer.status is Status.NO_ANSWER
        for url in urls:
            assert [unquote(part) for part in url.path.split("/")] == ["", "t", name, "status"]
            assert (url.query, url.fragment, name in (".", "..")) == ("", "", False)

    ask()
