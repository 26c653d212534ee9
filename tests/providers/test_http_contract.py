"""The contract suite on the reference protocol, the examples in config/ and the examples in the docs."""

import hmac
import json
import subprocess
import sys
import time
import tomllib
from decimal import Decimal
from urllib.parse import unquote

import pytest

from payments_worker.domain.evidence import Answer, Status
from payments_worker.providers.contract import AdapterContract, Double
from payments_worker.providers.http import HttpAdapter
from payments_worker.sandbox.options import Seed, Settings
from payments_worker.sandbox.provider import Provider
from payments_worker.transport.messages import Reply, Request
from tests.providers import paypal_double, razorpay_double
from tests.providers.books_double import Books
from tests.providers.mapped import BASE_URL, SECRET, load, load_example, reply, snippets
from tests.providers.van_doubles import Dozn, Hyphen


class Sandbox(Double):
    def __init__(self):
        self.provider = Provider(Settings(api_key="key", callback_url=BASE_URL, callback_secret=SECRET))

    def handle(self, request):
        path = request.url.removeprefix(BASE_URL)
        said = self.provider.handle(request.method, path, request.headers, request.body or b"", time.time())
        return Reply(said.status, said.headers, said.body)

    def enter(self, transaction, status):
        order = {"amount_minor": transaction.amount_minor, "currency": transaction.currency}
        self.provider.seed([Seed(transaction_id=transaction.id, status=status, **order)], time.time())

    def approve(self, transaction):
        self.enter(transaction, "SUCCESS")

    def decline(self, transaction):
        self.enter(transaction, "FAILED")

    def leave_processing(self, transaction):
        self.enter(transaction, "PROCESSING")

    def paid_minor(self, transaction):
        return self.provider.ledger.standing(transaction.id) * transaction.amount_minor

    def callback(self, transaction):
        self.provider.call_back(transaction.id, time.time())
        callback = self.provider.advance(time.time())[-1]
        return callback.headers, callback.body


class Acme(Double):
    """The provider that docs/providers/http.md maps."""

    def __init__(self):
        self.orders, self.keys, self.paid = {}, set(), {}

    def handle(self, request):
        match request.method, request.url.split("/")[4:]:
            case "POST", ["orders"]:
                sent = json.loads(request.body)
                reference = sent["merchant_ref"]
                if request.headers["Idempotency-Key"] not in self.keys and sent["card"] == "tok_1":
                    self.keys.add(request.headers["Idempotency-Key"])
                    self.book(reference, int(Decimal(sent["total"]) * 100), "paid")
            case method, ["orders", encoded, *_]:
                reference = unquote(encoded)
                if reference not in self.orders:
                    return reply({"error": {"type": "no_such_order"}}, 404)
                if method == "POST" and self.orders[reference]["state"] == "voided":
                    return reply({"error": {"type": "already_voided"}}, 409)
                if method == "POST":
                    self.orders[reference]["state"], self.paid[reference] = "voided", 0
        return reply({"order": self.orders[reference]})

    def book(self, reference, cents, state):
        self.orders[reference] = {"merchant_ref": reference, "total": cents / 100, "currency": "eur"}
        self.orders[reference]["state"] = state
        self.paid[reference] = self.paid.get(reference, 0) + (cents if state == "paid" else 0)

    def approve(self, transaction):
        self.book(transaction.id, transaction.amount_minor, "paid")

    def decline(self, transaction):
        self.book(transaction.id, transaction.amount_minor, "declined")

    def leave_processing(self, transaction):
        self.book(transaction.id, transaction.amount_minor, "pending")

    def paid_minor(self, transaction):
        return self.paid.get(transaction.id, 0)

    def stored_request(self, transaction):
        return {"card": "tok_1", "merchant_ref": "someone-else"}

    def callback(self, transaction):
        body, now = json.dumps({"order": self.orders[transaction.id]}), int(time.time())
        signature = hmac.digest(b"shared", f"{now}.{body}".encode(), "sha256").hex()
        return {"Acme-Signature": f"t={now},v1=00,v1={signature}"}, body.encode()


class TestReferenceProtocol(AdapterContract):
    def build(self):
        return load(api_key="key", callback_secret=SECRET, idempotency_window="1d"), Sandbox()


class TestReferenceProtocolWithAmounts(AdapterContract):
    def build(self):
        return load(callback_secret=SECRET, idempotency_window="1d"), Books()


class TestDocumentedMapping(AdapterContract):
    def build(self):
        section = tomllib.loads("".join(snippets("http.md", "toml")))["providers"]["acme"]
        return load(**section, callback_secret="shared", idempotency_window="1d"), Acme()


class TestDoznExample(AdapterContract):
    def build(self):
        return load_example("dozn", api_key="dozn-key", secrets={"org_code": "10000262"}), Dozn()


class TestHyphenExample(AdapterContract):
    def build(self):
        return load_example("hyphen", secrets={"kscode": "k", "ekey": "e+&=", "msalt": "m"}), Hyphen()


class TestRazorpayExample(AdapterContract):
    def build(self):
        return load_example("razorpay", **razorpay_double.SETTINGS), razorpay_double.Razorpay()


class TestRazorpayPayouts(AdapterContract):
    def build(self):
        return load_example("razorpay", **razorpay_double.SETTINGS), razorpay_double.RazorpayX()


class TestPayPalExample(AdapterContract):
    def build(self):
        return load_example("paypal", **paypal_double.SETTINGS), paypal_double.PayPal()


def test_guide_to_writing_an_adapter_runs(tmp_path):
    for name, code in zip(("bank_adapter.py", "test_bank.py"), snippets("custom.md", "python"), strict=True):
        (tmp_path / name).write_text(code)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "test_bank.py"]

    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert finished.returncode == 0, finished.stdout
    assert "8 passed" in finished.stdout


class TrustsAny404(HttpAdapter):
    def inquire(self, transaction):
        said = yield Request("GET", f"{BASE_URL}/transactions/{transaction.id}", {})
        return Answer(Status.NOT_FOUND if said.status == 404 else Status.NO_ANSWER)


class EchoesOurAmount(HttpAdapter):
    def inquire(self, transaction):
        yield from super().inquire(transaction)
        return Answer(Status.SUCCESS, transaction.amount_minor, transaction.currency)


class ForgetsItsKey(HttpAdapter):
    def send(self, transaction, request):
        transaction.idempotency_key += "x"
        return super().send(transaction, request)


@pytest.mark.parametrize(
    ("faulty", "test"),
    [
        (TrustsAny404, "test_garbage_is_no_answer"),
        (TrustsAny404, "test_no_id_changes_the_path"),
        (EchoesOurAmount, "test_inquiry_gives_the_providers_amount_and_not_ours"),
        (EchoesOurAmount, "test_a_reply_about_another_reference_is_no_outcome"),
        (ForgetsItsKey, "test_resend_after_a_lost_reply_pays_once"),
    ],
)
def test_suite_catches_a_faulty_adapter(faulty, test):
    suite = TestReferenceProtocol()
    suite.setup_method()
    suite.adapter = faulty(suite.adapter.settings)

    with pytest.raises(AssertionError):
        getattr(suite, test)()


@pytest.mark.parametrize(
    ("misreading", "test"),
    [
        ({"captured": None}, "test_a_hold_is_told_from_money_taken"),
        ({"paid": None}, "test_a_partial_capture_gives_what_was_taken"),
        ({"returned": None}, "test_refunds_in_parts_add_up"),
        ({"provider_reference": "returned_minor"}, "test_a_refund_does_not_rename_the_execution"),
        ({"disputed": None}, "test_an_open_dispute_is_told"),
        ({"statuses": {"RETURNED": "FAILED"}}, "test_money_taken_back_is_a_return_and_no_decline"),
        ({"statuses": {"RETURNED": "REVERSED"}}, "test_money_taken_back_is_a_return_and_no_decline"),
        ({"kind": "'charge'"}, "test_an_operation_is_found_with_its_own_amount"),
    ],
)
def test_suite_catches_a_misread_amount(misreading, test):
    suite = TestReferenceProtocolWithAmounts()
    suite.setup_method()
    inquiry = {"method": "GET", "path": "/transactions/{transaction_id}", "reply": misreading}
    suite.adapter = load(callback_secret=SECRET, inquiry=inquiry)

    with pytest.raises(AssertionError):
        getattr(suite, test)()
