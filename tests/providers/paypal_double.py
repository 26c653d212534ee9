"""PayPal as its OpenAPI files describe it: orders with their authorizations, captures and refunds."""

import json
from base64 import b64encode
from decimal import Decimal
from itertools import count
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from payments_worker.domain.model import Kind
from payments_worker.providers.contract import Double, example_transaction
from tests.providers.mapped import reply

SETTINGS = {"oauth": {"client_id": "id", "client_secret": "s"}}
TAKEN = ("COMPLETED", "PARTIALLY_REFUNDED", "REFUNDED")


class Refusal(Exception):
    def __init__(self, issue, status=422):
        self.reply = reply({"name": "ERROR", "details": [{"issue": issue}]}, status)


def money(amount_minor, currency="EUR"):
    return {"currency_code": currency, "value": str(Decimal(amount_minor).scaleb(-2))}


def cents(row):
    return int(Decimal(row["amount"]["value"]) * 100)


class PayPal(Double):
    """The gateway made the order, the payer approved it, and the request to pay it timed out."""

    operations = (Kind.CAPTURE, Kind.VOID, Kind.REFUND)

    def __init__(self):
        self.orders, self.rows, self.keys, self.callbacks = {}, {}, {}, []
        self.numbers, self.by_invoice, self.requests = count(10**16), {}, []

    def handle(self, request):
        path = [unquote(part) for part in urlsplit(request.url).path.split("/")[2:]]
        if path == ["oauth2", "token"]:
            if request.headers["Authorization"] != "Basic " + b64encode(b"id:s").decode():
                return reply({"error": "invalid_client"}, 401)
            return reply({"access_token": "A21", "token_type": "Bearer", "expires_in": 32400})
        if request.headers["Authorization"] != "Bearer A21":
            return reply({"error": "invalid_token"}, 401)
        self.requests.append((request.method, *path))
        key = (request.headers.get("Paypal-Request-Id"), *path)
        try:
            # A replay gives the present state of what the first request made.
            row = self.keys.get(key) or self.route(request.method, path, json.loads(request.body or "{}"))
        except Refusal as refusal:
            return refusal.reply
        if key[0]:
            self.keys[key] = row
        if request.method == "POST" and request.headers.get("Prefer") != "return=representation":
            row = {"id": row["id"], "status": row["status"]}
        return reply(row, 201 if key[0] else 200)

    def route(self, method, path, body):
        if len(path) > 2 and path[2] not in self.orders | self.rows:
            raise Refusal("INVALID_RESOURCE_ID", 404)
        match method, path:
            case "GET", ["checkout", "orders", order]:
                return self.orders[order]
            case "POST", ["checkout", "orders"]:
                (unit,) = body["purchase_units"]
                return self.pay(
                    self.order(unit["invoice_id"], unit["amount"], body["intent"]), body["intent"]
                )
            case "POST", ["checkout", "orders", order, "capture" | "authorize" as action]:
                return self.pay(self.orders[order], action.upper())
            case "GET", ["payments", "authorizations" | "captures" | "refunds", row]:
                return self.rows[row][1]
            case "POST", ["payments", "authorizations", hold, "capture"]:
                return self.take(hold, **body)
            case "POST", ["payments", "authorizations", hold, "void"]:
                return self.void(hold)
            case "POST", ["payments", "captures", capture, "refund"]:
                return self.refund(capture, **body)
        raise Refusal("INVALID_RESOURCE_ID", 404)

    def order(self, invoice_id, amount, intent="CAPTURE"):
        unit = {"reference_id": "default", "invoice_id": invoice_id, "amount": amount}
        order = {
            "id": str(next(self.numbers)),
            "intent": intent,
            "status": "APPROVED",
            "purchase_units": [unit],
        }
        self.orders[order["id"]] = order
        self.by_invoice.setdefault(invoice_id, []).append(order)
        return order

    def add(self, unit, book, status, amount, invoice_id=None):
        row = {"id": str(next(self.numbers)), "status": status, "amount": amount}
        row["invoice_id"] = invoice_id or unit["invoice_id"]
        unit.setdefault("payments", {}).setdefault(book, []).append(row)
        self.rows[row["id"]] = unit, row
        self.callbacks.append(({}, json.dumps({"id": "WH-1", "resource": row}).encode()))
        return row

    def pay(self, order, action, status=None):
        if action != order["intent"]:
            raise Refusal("ACTION_DOES_NOT_MATCH_INTENT")
        if order["status"] == "COMPLETED":
            raise Refusal("ORDER_ALREADY_CAPTURED" if action == "CAPTURE" else "ORDER_ALREADY_AUTHORIZED")
        order["status"], (unit,) = "COMPLETED", order["purchase_units"]
        book, done = ("captures", "COMPLETED") if action == "CAPTURE" else ("authorizations", "CREATED")
        self.add(unit, book, status or done, unit["amount"])
        return order

    def take(self, hold, amount, invoice_id=None, final_capture=False):
        unit, row = self.rows[hold]
        if row["status"] not in ("CREATED", "PARTIALLY_CAPTURED"):
            raise Refusal(
                "AUTHORIZATION_VOIDED" if row["status"] == "VOIDED" else "AUTHORIZATION_ALREADY_CAPTURED"
            )
        row["status"] = "CAPTURED" if final_capture or amount == row["amount"] else "PARTIALLY_CAPTURED"
        return self.add(unit, "captures", "COMPLETED", amount, invoice_id)

    def void(self, hold):
        _, row = self.rows[hold]
        if row["status"] in ("VOIDED", "CAPTURED"):
            raise Refusal(f"PREVIOUSLY_{row['status']}")
        row["status"] = "VOIDED"
        return row

    def refund(self, capture, amount=None, invoice_id=None):
        unit, row = self.rows[capture]
        left = cents(row) - sum(map(cents, unit["payments"].get("refunds", [])))
        amount = amount or money(left)
        if not left or cents({"amount": amount}) > left:
            raise Refusal("REFUND_AMOUNT_EXCEEDED" if left else "CAPTURE_FULLY_REFUNDED")
        row["status"] = "REFUNDED" if amount == money(left) else "PARTIALLY_REFUNDED"
        return self.add(unit, "refunds", "COMPLETED", amount, invoice_id)

    def order_of(self, transaction):
        order = self.by_invoice[transaction.id][0]
        order["purchase_units"][0]["amount"] = money(transaction.amount_minor)
        return order

    def first(self, charge, book):
        rows = self.by_invoice[charge.id][0]["purchase_units"][0]["payments"].get(book)
        return rows and rows[0]["id"]

    def transaction(self, reference):
        return example_transaction(reference, lookup={"order": self.order(reference, money(4990))["id"]})

    def operation(self, charge, kind, reference, amount_minor):
        ids = {
            "authorization": self.first(charge, "authorizations"),
            "capture": self.first(charge, "captures"),
        }
        lookup = charge.lookup | {name: found for name, found in ids.items() if found}
        operation = example_transaction(reference, kind=kind, amount_minor=amount_minor, lookup=lookup)
        return replace(operation, original_transaction_id=charge.id)

    def stored_request(self, transaction):
        if transaction.lookup:
            return {"final_capture": True} if transaction.kind is Kind.CAPTURE else {}
        unit = {"invoice_id": transaction.id, "amount": money(transaction.amount_minor)}
        return {"intent": "CAPTURE", "purchase_units": [unit], "payment_source": {"card": {"vault_id": "v1"}}}

    def approve(self, transaction):
        amount, lookup = money(transaction.amount_minor), transaction.lookup
        match transaction.kind:
            case Kind.CHARGE:
                self.pay(self.order_of(transaction), "CAPTURE")
            case Kind.CAPTURE:
                self.take(lookup["authorization"], amount, transaction.id, final_capture=True)
            case Kind.VOID:
                self.void(lookup["authorization"])
            case Kind.REFUND:
                self.refund(lookup["capture"], amount, transaction.id)

    def decline(self, transaction):
        self.pay(self.order_of(transaction), "CAPTURE", "DECLINED")

    def leave_processing(self, transaction):
        self.pay(self.order_of(transaction), "CAPTURE", "PENDING")

    def hold(self, charge):
        self.order_of(charge)["intent"] = "AUTHORIZE"
        self.pay(self.order_of(charge), "AUTHORIZE")

    def capture(self, charge, amount_minor):
        self.take(self.first(charge, "authorizations"), money(amount_minor), final_capture=True)

    def give_back(self, charge, amount_minor):
        self.refund(self.first(charge, "captures"), money(amount_minor))

    def paid_minor(self, transaction):
        total = 0
        for order in self.by_invoice.get(transaction.id, []):
            books = order["purchase_units"][0].get("payments", {})
            total += sum(cents(row) for row in books.get("authorizations", []) if row["status"] == "CREATED")
            total += sum(cents(row) for row in books.get("captures", []) if row["status"] in TAKEN)
            total -= sum(map(cents, books.get("refunds", [])))
        return total

    def callback(self, transaction):
        return self.callbacks[-1]

    def sent_callbacks(self):
        return self.callbacks
