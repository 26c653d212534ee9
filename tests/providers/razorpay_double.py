"""Razorpay as its documents describe it: orders with payments, refunds, payouts and webhooks."""

import hmac
import json
import re
from base64 import b64encode
from itertools import count
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec.structs import replace

from payments_worker.domain.model import Kind
from payments_worker.providers.contract import Double, example_transaction
from tests.providers.mapped import reply

SETTINGS = {"basic_auth": {"username": "rzp_test_1", "password": "s"}, "callback_secret": "hook"}
ACCOUNT = "7878780080316316"


def refusal(description):
    return reply({"error": {"code": "BAD_REQUEST_ERROR", "description": description}}, 400)


def collection(rows, query):
    page = rows[::-1][: int(query.get("count", 10))]
    return {"entity": "collection", "count": len(page), "items": page}


class Razorpay(Double):
    operations = (Kind.REFUND,)
    releases_holds = sends_attempts = False

    def __init__(self):
        self.orders, self.payments, self.refunds, self.payouts = [], {}, [], []
        self.keys, self.callbacks, self.numbers = {}, [], count(10**13)
        self.refund_status = "processed"

    def handle(self, request):
        if request.headers.get("Authorization") != "Basic " + b64encode(b"rzp_test_1:s").decode():
            return reply({"error": {"code": "BAD_REQUEST_ERROR"}}, 401)
        url, body = urlsplit(request.url), json.loads(request.body or "{}")
        query, path = dict(parse_qsl(url.query)), [unquote(part) for part in url.path.split("/")[2:]]
        if path[0] == "payments" and path[1] not in self.payments:
            return refusal("The id provided does not exist")
        match request.method, path:
            case "GET", ["orders"]:
                found = [each for each in self.orders if query.get("receipt", "") in each["receipt"]]
                return reply(collection([self.shown(each, query) for each in found], query))
            case "GET", ["payments", payment]:
                return reply(self.payments[payment])
            case "GET", ["payments", payment, "refunds"]:
                return reply(
                    collection([each for each in self.refunds if each["payment_id"] == payment], query)
                )
            case "POST", ["payments", payment, "capture"]:
                return self.take(self.payments[payment], body["amount"])
            case "POST", ["payments", payment, "refund"]:
                key = request.headers.get("X-Refund-Idempotency")
                if not re.fullmatch(r"[\w-]{10,}", key):
                    return refusal("The idempotency key is invalid.")
                return self.once(key, body, lambda: self.refund(self.payments[payment], **body))
            case "GET", ["payouts"] if query["account_number"] == ACCOUNT:
                found = [each for each in self.payouts if each["reference_id"] == query["reference_id"]]
                return reply(collection(found, query))
            case "POST", ["payouts"]:
                key = request.headers["X-Payout-Idempotency"]
                return self.once(key, body, lambda: reply(self.pay_out("processed", **body)))
        return refusal("The requested URL was not found on the server.")

    def once(self, key, body, act):
        if key not in self.keys:
            self.keys[key] = body, act()
        first, said = self.keys[key]
        return said if first == body else refusal("Different request with the same idempotency key")

    def new(self, prefix, entity, **fields):
        return {"id": f"{prefix}_{next(self.numbers)}", "entity": entity, **fields}

    def shown(self, order, query):
        payments = [each for each in self.payments.values() if each["order_id"] == order["id"]]
        expanded = {"payments": collection(payments, {})} if query.get("expand[]") == "payments" else {}
        return order | {"attempts": len(payments)} | expanded

    def announce(self, event, **entities):
        payload = {name: {"entity": entity} for name, entity in entities.items()}
        body = json.dumps({"entity": "event", "event": event, "payload": payload}).encode()
        self.callbacks.append(({"X-Razorpay-Signature": hmac.digest(b"hook", body, "sha256").hex()}, body))

    def order(self, transaction):
        money = {"amount": transaction.amount_minor, "currency": transaction.currency}
        self.orders.append(self.new("order", "order", receipt=transaction.id, **money))

    def pay(self, transaction, status, **fields):
        if not any(each["receipt"] == transaction.id for each in self.orders):
            self.order(transaction)
        order = [each for each in self.orders if each["receipt"] == transaction.id][-1]
        payment = self.new("pay", "payment", status=status, order_id=order["id"], amount_refunded=0, **fields)
        payment |= {
            "amount": order["amount"],
            "currency": order["currency"],
            "captured": status == "captured",
        }
        self.payments[payment["id"]] = payment
        payment["notes"] = {"transaction_id": transaction.id}
        self.announce(f"payment.{status}", payment=payment)
        return payment

    def payments_of(self, reference):
        orders = {each["id"] for each in self.orders if each["receipt"] == reference}
        return [each for each in self.payments.values() if each["order_id"] in orders]

    def take(self, payment, amount):
        if payment["status"] != "authorized" or amount != payment["amount"]:
            return refusal("Capture amount must be equal to the amount authorized.")
        payment |= {"status": "captured", "captured": True}
        return reply(payment)

    def refund(self, payment, amount=None, receipt=None):
        amount = amount or payment["amount"]
        if payment["status"] != "captured" or amount > payment["amount"] - payment["amount_refunded"]:
            return refusal("The refund amount provided is greater than amount captured.")
        payment["amount_refunded"] += amount
        payment["status"] = "refunded" if payment["amount_refunded"] == payment["amount"] else "captured"
        refund = self.new("rfnd", "refund", amount=amount, currency=payment["currency"], receipt=receipt)
        self.refunds.append(refund | {"payment_id": payment["id"], "status": self.refund_status})
        self.announce("refund.processed", refund=self.refunds[-1], payment=payment)
        return reply(self.refunds[-1])

    def pay_out(self, status, **fields):
        self.payouts.append(self.new("pout", "payout", status=status, **fields))
        self.announce(f"payout.{status}", payout=self.payouts[-1])
        return self.payouts[-1]

    def transaction(self, reference):
        return example_transaction(reference, currency="INR")

    def operation(self, charge, kind, reference, amount_minor):
        lookup = {"payment": self.payments_of(charge.id)[0]["id"]}
        return replace(super().operation(charge, kind, reference, amount_minor), lookup=lookup)

    def approve(self, transaction):
        if transaction.kind is Kind.REFUND:
            self.refund(
                self.payments[transaction.lookup["payment"]], transaction.amount_minor, transaction.id
            )
        else:
            self.pay(transaction, "captured")

    def approve_again(self, transaction):
        self.order(transaction)
        self.approve(transaction)

    def decline(self, transaction):
        self.pay(transaction, "failed", error_reason="payment_timed_out")

    def leave_processing(self, transaction):
        self.pay(transaction, "created")

    def hold(self, charge):
        self.pay(charge, "authorized")

    def give_back(self, charge, amount_minor):
        self.refund(self.payments_of(charge.id)[0], amount_minor)

    def paid_minor(self, transaction):
        moved = [
            each for each in self.payments_of(transaction.id) if each["status"] not in ("created", "failed")
        ]
        return sum(each["amount"] - each["amount_refunded"] for each in moved)

    def callback(self, transaction):
        return self.callbacks[-1]

    def sent_callbacks(self):
        return self.callbacks


class RazorpayX(Razorpay):
    operations = ()
    sends_attempts = True
    reverses = False
    approve_again, hold, give_back = Double.approve_again, Double.hold, Double.give_back

    def transaction(self, reference):
        lookup = {"account_number": ACCOUNT}
        return example_transaction(reference, kind=Kind.TRANSFER, currency="INR", lookup=lookup)

    def enter(self, transaction, status):
        money = {"amount": transaction.amount_minor, "currency": transaction.currency}
        self.pay_out(status, reference_id=transaction.id, **money)

    def approve(self, transaction):
        self.enter(transaction, "processed")

    def decline(self, transaction):
        self.enter(transaction, "failed")

    def leave_processing(self, transaction):
        self.enter(transaction, "processing")

    def take_back(self, transaction):
        self.payouts[-1]["status"] = "reversed"
        self.announce("payout.reversed", payout=self.payouts[-1])

    def paid_minor(self, transaction):
        ours = [each for each in self.payouts if each["reference_id"] == transaction.id]
        return sum(each["amount"] for each in ours if each["status"] == "processed")
